"""The weekly commands on a run of stored format 2."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from abtails import InputError, score

pytestmark = pytest.mark.filterwarnings("ignore:This run was made by an earlier")
RELEASED = Path(__file__).parent / "version_2"
RUN, NEW = RELEASED / "runs/small", pd.read_csv(RELEASED / "small_new.csv")


@pytest.mark.parametrize("results", ["whole", "with no release chapter"])
def test_a_rule_that_the_team_never_followed_is_not_applied(tmp_path, results):
    run = shutil.copytree(RUN, tmp_path / "run")
    if results != "whole":
        (run / "results.json").write_text('{"release": null}')
    then, now = pd.read_csv(RELEASED / "small_scored.csv"), score(run, NEW)
    assert (then.query("decision == 'ship'")["goal_posterior_mean"] < 0).any()
    assert (now.query("decision == 'ship'")["goal_posterior_mean"] > 0).all()
    assert not now["reason"].str.contains("today's rule").any()


def test_a_weekly_file_is_measured_against_that_runs_history():
    one = NEW[NEW["experiment"] == NEW["experiment"].iloc[0]]
    broken = one.assign(n=one["n"].mask(one["variant"] == "control", one["n"] * 0.93).round())
    assert set(score(RUN, broken)["excluded_by"]) == {"split_mismatch"}
    fractions = pd.DataFrame({"experiment": ["a"], "metric": "conversion", "n": 500_000, "effect": 0.02, "se": 0.009})
    with pytest.raises(InputError, match="the units differ"):
        score(RUN, fractions)


def test_a_rerun_is_pooled_with_that_runs_history():
    rerun = NEW[NEW["experiment"] == NEW["experiment"].iloc[0]].query("metric != 'ltv_90d'")
    pooled, fresh = (score(RUN, rerun.assign(idea=idea)) for idea in ("free delivery", ""))
    assert pooled["reason"].str.contains("with the other runs of its idea").all()
    assert not fresh["reason"].str.contains("other runs").any()


def test_a_running_test_is_judged_as_by_a_run_with_no_snapshots():
    scored = score(RUN, NEW.assign(status="running", days=7, planned_days=28))
    assert scored["prob_flip"].between(0, 1).all()
    assert scored["reason"].str.contains("ASOS|^Stop it now").all()
