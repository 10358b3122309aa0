"""The looks that are read from a history's snapshots."""

import numpy as np
import pandas as pd
import pytest

from abtails import analyse, read_history

START = pd.Timestamp("2026-03-02")


def arms():
    week = np.repeat([1, 2, 3], 2)
    rows = pd.DataFrame({"experiment": "a", "variant": ["control", "B"] * 3, "n": 1000 * week, "snapshot": week})
    return rows.assign(successes=[90, 110, 200, 220, 310, 330], days=7 * week)


def looks(rows, **params):
    return analyse(rows, **params).history.looks


def test_each_look_is_the_result_as_it_stood_then():
    found = looks(arms(), lower_is_better=["metric"])
    then = pd.concat(read_history(own, lower_is_better=["metric"]) for _, own in arms().groupby("snapshot"))
    columns = ["days", "effect", "se", "n"]
    assert found[columns].to_numpy() == pytest.approx(then[columns].to_numpy())
    assert found["effect"].iloc[0] == pytest.approx(-20)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.sample(frac=1, random_state=0),
        lambda rows: rows.assign(days=21),
        lambda rows: rows.assign(days=21, snapshot=rows["snapshot"] - 1),
        lambda rows: rows.assign(days=21, snapshot=rows["snapshot"] + 30),
        lambda rows: rows.assign(snapshot=START + pd.to_timedelta(rows["days"], "D"), days=21),
        lambda rows: rows.assign(snapshot=START + pd.to_timedelta(rows["days"], "D"), date=START).drop(columns="days"),
        lambda rows: rows.assign(snapshot=START + pd.to_timedelta(rows["days"], "D")).drop(columns="days"),
    ],
)
def test_the_days_so_far_follow_from_any_way_of_writing_them(change):
    assert looks(change(arms()))["days"].tolist() == pytest.approx([7, 14, 21])
    assert read_history(change(arms()))["days"].item() == 21


def test_snapshots_of_unknown_days_give_no_looks():
    assert looks(arms().drop(columns="days")).empty
    assert looks(arms().assign(days=21, snapshot=20260300 + arms()["days"])).empty


def test_a_broken_snapshot_is_passed_over():
    rows = arms().assign(successes=[90, 110, 200, np.nan, 310, 330])
    assert looks(rows)["days"].tolist() == [7, 21]


def test_a_ramp_up_has_no_looks():
    rows = arms().assign(n=[1800, 200, 2800, 1200, 3800, 2200], successes=[180, 20, 280, 120, 380, 220])
    assert looks(rows).empty
