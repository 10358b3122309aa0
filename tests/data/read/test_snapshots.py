"""The looks that are read from a history's snapshots."""

import numpy as np
import pandas as pd
import pytest

from abtails import InputError, analyse, read_history
from validation.worlds import designs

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
    assert looks(arms().assign(days=21, snapshot=202600 + arms()["snapshot"])).empty


def test_a_broken_snapshot_is_passed_over():
    rows = arms().assign(successes=[90, 110, 200, np.nan, 310, 330])
    assert looks(rows)["days"].tolist() == [7, 21]


def test_a_ramp_up_has_no_looks():
    rows = arms().assign(n=[1800, 200, 2800, 1200, 3800, 2200], successes=[180, 20, 280, 120, 380, 220])
    assert looks(rows).empty


@pytest.mark.parametrize(
    "spelling", ["%d %b %Y", "%d %B %Y", "%B %d, %Y", "%d%b%Y", "%d %b %y", "%a, %d %b %Y %H:%M", "%Y %b %d", "%Y%m%d"]
)
def test_a_snapshot_may_be_spelt_as_any_date(spelling):
    rows = arms()
    dates = START + pd.to_timedelta(rows.pop("days") + 14, "D")
    assert looks(rows.assign(snapshot=dates.dt.strftime(spelling)))["days"].tolist() == pytest.approx([7, 14, 21])


@pytest.mark.parametrize(("first", "day"), [(46_083, 1), (1_772_409_600_000, 86_400_000)], ids=["spreadsheet", "unix"])
def test_a_snapshot_may_be_a_date_that_is_written_as_a_number(first, day):
    rows = arms()
    assert looks(rows.assign(snapshot=first + day * rows.pop("days")))["days"].tolist() == pytest.approx([7, 14, 21])


@pytest.mark.parametrize("shape", [lambda world: world, designs.as_lifts], ids=["arms", "lifts"])
@pytest.mark.parametrize("swing", [0.0, 0.15])
def test_snapshots_of_each_day_alone_are_refused(rng, shape, swing):
    with pytest.raises(InputError, match=r"column 'snapshot' .* must be cumulative"):
        read_history(shape(designs.snapshots(20, 14, swing, cumulative=False))(rng))
    assert len(read_history(shape(designs.snapshots(20, 14, swing, cumulative=True, novelty=0.3))(rng))) == 20


def test_days_with_exactly_the_same_users_and_errors_are_refused(rng):
    test, day = np.divmod(np.arange(70), 7)
    rows = pd.DataFrame({"experiment": test, "snapshot": day, "effect": rng.normal(size=70), "se": 1.0, "n": 5000})
    with pytest.raises(InputError, match="no gain in precision"):
        read_history(rows)


def test_one_test_that_loses_users_is_refused_and_the_remedy_adds_its_days_up():
    rows = arms().drop(columns="days").assign(n=[1000, 1000, 900, 900, 1100, 1100])
    with pytest.raises(InputError, match=r"fewer users .*`columns: {part: \"snapshot\", snapshot: null}`"):
        read_history(rows)
    assert read_history(rows, columns={"part": "snapshot", "snapshot": None})["n"].item() == 6000


def test_a_fixed_cohort_whose_errors_grow_is_cumulative(rng):
    assert len(read_history(designs.fixed_cohort(rng))) == 60
