"""Tests whose split changes while they run."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from abtails import analyse, read_history
from tests.notebooks.harness import run_chapter
from validation.worlds import travel

EVEN, RAMP = (50_000, 50_000), (90_000, 10_000)


def phases(*stages, lift=0.0, **columns):
    """One test's stages, in which the rate halves after the first."""
    rows = [
        {"experiment": "ramp", "variant": variant, "phase": stage, "n": n, "successes": round(n * rate * (1 + gain))}
        for stage, (users, rate) in enumerate(zip(stages, [0.1, *[0.05] * 9], strict=False))
        for variant, n, gain in zip(["control", "new"], users, [0, lift], strict=True)
    ]
    return pd.DataFrame(rows).assign(**columns)


def as_snapshots(rows):
    totals = rows.groupby("variant")[["n", "successes"]].cumsum()
    return rows.assign(**totals).rename(columns={"phase": "snapshot"})


def as_comparisons(rows):
    wide = as_snapshots(rows).pivot(index=["experiment", "snapshot"], columns="variant", values=["n", "successes"])
    names = [f"{'control' if arm == 'control' else 'treatment'}_{field}" for field, arm in wide.columns]
    return wide.set_axis(names, axis=1).reset_index()


def read(form, rows):
    columns = {"part": "phase"} if form is pd.DataFrame else {}
    return read_history(
        form(rows), columns=columns, split_check="equal" if "planned_share" not in rows else "auto"
    ).iloc[0]


FORMS = pytest.mark.parametrize("form", [pd.DataFrame, as_snapshots, as_comparisons])


def test_the_case_has_no_effect():
    (row,) = read_history(Path(__file__).parent / "cases/ramp_phases.csv", columns={"part": "phase"}).itertuples()
    assert (row.effect, row.excluded_by) == (pytest.approx(0, abs=1e-9), "")


@FORMS
def test_arms_are_compared_within_each_stage(form):
    """The stages have 9,000 and twice 25,000 of information, so the control's weighted rate is 3,400 / 59,000."""
    row, rate = read(form, phases(RAMP, EVEN, EVEN, lift=0.1)), 3400 / 59_000
    pooled = rate * (190 + 1.1 * 110) / 300
    assert row["excluded_by"] == ""
    assert row["effect"] == pytest.approx(100 * 0.1 * rate / pooled)
    assert row["se"] == pytest.approx(100 * np.sqrt(pooled * (1 - pooled) / 59_000) / pooled)


@FORMS
@pytest.mark.parametrize(
    "stages",
    [
        [RAMP, (50_000, 47_000), (50_000, 47_000)],
        [RAMP, (50_000, 47_000), (50_000, 47_000), EVEN],
        [(50_000, 44_000), EVEN],
        [EVEN, (50_000, 14_000), EVEN],
    ],
    ids=["after a ramp", "within a ramp", "at first", "an outage"],
)
def test_a_broken_split_is_no_ramp(form, stages):
    assert read(form, phases(*stages))["excluded_by"] == "split_mismatch"


def test_a_ramp_may_step_between_snapshots():
    row = read(as_snapshots, phases((83_000, 17_000), (57_000, 43_000), EVEN))
    assert (row["excluded_by"], row["effect"]) == ("", pytest.approx(0, abs=1e-9))


@pytest.mark.parametrize("form", [pd.DataFrame, as_snapshots])
@pytest.mark.parametrize(("first", "reason"), [(RAMP, ""), ((90_000, 9000), "split_mismatch")])
def test_each_stage_is_held_to_its_own_plan(form, first, reason):
    assert read(form, phases(first, EVEN, planned_share=[0.9, 0.1, 0.5, 0.5]))["excluded_by"] == reason


def test_a_ramp_whose_early_users_go_on_counting_is_left_out():
    snapshots = as_snapshots(phases(RAMP, EVEN))
    snapshots["successes"] += [0, 0, 2700, 300]  # Another 3% of the first week's users convert in the second.
    assert read_history(snapshots)["excluded_by"].tolist() == ["uneven_exposure"]


def test_the_travel_site_loses_no_ramp_with_snapshots_and_is_told_of_them_without():
    arms = travel.simulate(0, weekly=True)[0]
    first = arms.query("snapshot == 1 and metric == 'margin'").pivot(index="experiment", columns="variant", values="n")
    ramped = first.index[first["treatment"] < first["control"] / 2]
    table = read_history(arms)
    assert len(ramped) > 30
    assert set(table.loc[table["experiment"].isin(ramped), "excluded_by"]) == {""}
    last = analyse(travel.simulate(0)[0], goal="margin")
    assert last.splits.failed >= 10
    assert "A ramp-up" in run_chapter("audit", last)


@pytest.mark.parametrize("form", [pd.DataFrame, as_snapshots])
@pytest.mark.parametrize("keep_empty_rows", [True, False])
@pytest.mark.parametrize(
    "stages",
    [[EVEN, (0, 100_000)], [(100_000, 0), EVEN], [EVEN, (50_000, 0)], [RAMP, EVEN, RAMP]],
    ids=["rolled out", "began late", "stopped early", "up and down"],
)
def test_only_stages_with_both_arms_compare_them(form, keep_empty_rows, stages):
    rows = form(phases(*stages))
    rows = rows if keep_empty_rows else rows[rows["n"] > 0]
    row = read_history(rows, columns={"part": "phase"} if form is pd.DataFrame else {}, split_check="equal").iloc[0]
    assert (row["excluded_by"], row["effect"]) == ("", pytest.approx(0, abs=1e-9))


def test_a_snapshot_that_is_only_missing_is_no_late_start():
    snapshots = as_snapshots(phases(EVEN, EVEN, EVEN, lift=0.1))
    whole, gappy = read_history(snapshots), read_history(snapshots.drop(index=1))
    pd.testing.assert_frame_equal(gappy, whole)


def test_users_who_are_logged_a_snapshot_late_change_nothing():
    snapshots = as_snapshots(phases(*[(5_000_000, 5_000_000)] * 2, (0, 20_000), (30_000, 10_000), EVEN))
    pd.testing.assert_frame_equal(read_history(snapshots), read_history(snapshots.tail(2)))
