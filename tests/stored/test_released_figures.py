"""Runs of earlier formats give the figures that their own releases printed."""

from pathlib import Path

import pandas as pd
import pytest

from abtails import plan, priors, score

pytestmark = [
    pytest.mark.filterwarnings("ignore:This run was made by an earlier"),
    pytest.mark.parametrize(("version", "name"), [(2, "small"), (3, "quiet")]),
]


def released(version, name, table):
    """The run's folder, and one of the tables that were saved with it."""
    folder = Path(__file__).parent / f"version_{version}"
    return folder / "runs" / name, pd.read_csv(folder / f"{name}_{table}.csv")


def assert_same(now, then):
    then = then.select_dtypes("float").dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=1e-6, atol=1e-9)


def test_posteriors_are_the_same(version, name):
    run, then = released(version, name, "scored")
    now = score(run, released(version, name, "new")[1])
    assert_same(now, then.drop(columns=["prob_flip", "days_more"], errors="ignore"))  # These two follow the rule.


def test_priors_are_the_same(version, name):
    run, then = released(version, name, "priors")
    assert_same(priors(run), then)


def test_plans_have_the_same_sizes_and_their_rates_lie_within_what_that_release_allowed(version, name):
    run, then = released(version, name, "plan")
    now = plan(run)
    assert_same(now, then.filter(["users", "days", "se", "mde"]))
    for rate in "win_rate", "false_win_rate", "exaggeration":
        assert now[rate].between(then[f"{rate}_lower"], then[f"{rate}_upper"]).all()
