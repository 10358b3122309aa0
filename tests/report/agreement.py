"""The check that everything a run gives out rests on one posterior."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from abtails import score
from abtails.arrays import KEY
from tests.support import results

POSTERIOR = ["posterior_mean", "prob_positive", "lower", "upper"]
ROW = [*KEY, "metric"]


def table(run, name):
    """A run's table, without the apostrophe that keeps a spreadsheet from taking a name for a formula."""
    rows = pd.read_csv(run / f"{name}.csv", dtype=dict.fromkeys(ROW, str))
    return rows.assign(variant=rows["variant"].str.removeprefix("'"))


def same(left, right):
    """Equal in every row of the first, to the digits that a file keeps."""
    assert len(left)
    assert_allclose(left, right.loc[left.index], rtol=1e-6, atol=1e-6)


def assert_one_posterior(run, data, goal, proxy=None):
    """The three tables, results.json, and `score` on the run's `data` and on its own table."""
    stored = table(run, "experiments").dropna(subset="posterior_mean").set_index(ROW)
    on_goal = stored.xs(goal, level="metric")
    impact, paired = table(run, "impact").set_index(KEY), table(run, "proxy").set_index(KEY)
    of_the_goal = ["goal_posterior_mean", "goal_prob_positive"]
    assert len(impact) == len(paired) == len(on_goal)
    same(on_goal[POSTERIOR], impact[POSTERIOR])
    same(on_goal[POSTERIOR[:2]], paired[of_the_goal])
    if proxy:
        same(stored.xs(proxy, level="metric")["posterior_mean"], paired["proxy_posterior_mean"])

    for rows in data, run / "experiments.csv":
        scored = score(run, rows).dropna(subset="posterior_mean").set_index(ROW)
        assert len(scored) == len(stored)
        same(stored[POSTERIOR], scored[POSTERIOR])
        same(on_goal[POSTERIOR[:2]], scored.xs(goal, level="metric")[of_the_goal])

    found = results(run)["impact"]
    assert found["total"] == found["metrics"][goal]["total"]
    assert found["total"]["launches"] == impact["launched"].sum() == on_goal["launched"].sum()
    totals = (stored["posterior_mean"] * stored["reach"].fillna(1))[stored["launched"]].groupby("metric").sum()
    delivered = {metric: each["total"]["delivered"]["mean"] for metric, each in found["metrics"].items()}
    if found["holdback"] != "none":
        totals, delivered = totals[[goal]], {goal: found["modelled"]["delivered"]["mean"]}
    if len(found["scenarios"]) == 1:
        assert delivered == pytest.approx(totals.to_dict(), rel=1e-5, abs=1e-5)
    else:  # The files hold only the first scenario's posterior.
        assert found["modelled"]["delivered"]["lower"] < totals[goal] < found["modelled"]["delivered"]["upper"]
    listed = pd.DataFrame(found["largest"] + found["riskiest"]).set_index(KEY)
    same(listed[["posterior_mean", "lower", "upper"]], impact[["posterior_mean", "lower", "upper"]])
