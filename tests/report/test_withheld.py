"""Whatever the report withholds is withheld everywhere: in its files, its results, and the weekly commands."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from abtails import InputError, analyse, plan, priors, score
from tests.advice.weekly import store
from tests.notebooks.harness import results_of, run_chapters
from tests.report.agreement import POSTERIOR, table

WHY = "chosen by their outcome"


def study(goal, **params):
    """A history in which `clicks` was exported whole, and `sales` only where it won."""
    rng, each = np.random.default_rng(0), {"experiment": range(300), "area": ["Search", "Checkout"] * 150, "se": 1.0}
    clicks, sales = (pd.DataFrame(each | {"metric": m, "effect": rng.normal(0, 2, 300)}) for m in ("clicks", "sales"))
    rows = pd.concat([clicks, sales[sales["effect"] > 1.96]]).assign(n=10_000)
    analysis = analyse(rows, goal=goal, effects_are="pooled_percent", corpora=2, sensitivity_corpora=0, **params)
    assert list(analysis.audit.obstacles) == ["sales"]
    run, pages = store(analysis), run_chapters(analysis)
    return SimpleNamespace(run=run, pages=pages, found=results_of(pages), scored=score(run, rows))


@pytest.fixture(scope="module")
def as_goal():
    return study("sales", proxy="clicks", noise_correlation=0.0)


@pytest.fixture(scope="module")
def as_other():
    return study("clicks", proxy="sales", noise_correlation=0.0, guardrails={"sales": 1})


@pytest.mark.parametrize("role", ["as_goal", "as_other"])
def test_the_metric_has_no_posterior_plan_prior_or_verdict_and_the_other_has(role, request):
    case = request.getfixturevalue(role)
    for rows in table(case.run, "experiments"), case.scored:
        assert rows.loc[rows["metric"] == "sales", POSTERIOR].isna().all(axis=None)
        assert rows.loc[rows["metric"] == "clicks", POSTERIOR].notna().all(axis=None)
    with pytest.raises(InputError, match=WHY):
        plan(case.run, metric="sales")
    assert plan(case.run, metric="clicks", users=10_000)["se"][0] == pytest.approx(1)
    assert priors(case.run)["metric"].tolist() == ["clicks"]
    fits = case.found["tails"]["fits"] + (case.found["areas"] or {"fits": []})["fits"]
    assert {fit["verdict"] for fit in fits if fit["metric"] == "sales"} == {"cannot_tell"}
    assert {fit["alpha"] for fit in fits if fit["metric"] == "sales"} == {None}
    assert case.found["proxy"] is None
    assert WHY in case.found["summary"]["warnings"][0]


def test_a_withheld_goal_gets_no_table_total_decision_or_advice(as_goal):
    assert [path.name for path in as_goal.run.glob("*.csv")] == ["experiments.csv"]
    assert table(as_goal.run, "experiments")["launched"].isna().all()
    for chapter in "areas", "proxy", "release", "impact", "planning", "fit":
        assert as_goal.found[chapter] is None
        assert WHY in as_goal.pages[chapter]
    assert [page.finding.action for name, page in as_goal.pages.items() if name != "audit"] == [None] * 12
    assert set(as_goal.scored["decision"]) == {"cannot_tell"}
    assert as_goal.scored["reason"].str.contains(WHY).all()
    assert as_goal.scored.filter(regex="^goal_|^release_").isna().all(axis=None)
    with pytest.raises(InputError, match=WHY):
        plan(as_goal.run)


def test_another_withheld_metric_is_in_no_total_or_rule_and_the_goal_is_still_decided(as_other):
    found, scored = as_other.found, as_other.scored
    assert list(found["impact"]["metrics"]) == ["clicks"]
    assert not re.search("sales", str([found["impact"], found["release"], found["planning"]]))
    assert table(as_other.run, "proxy")["proxy_posterior_mean"].isna().all()
    assert scored["release_proxy_significant"].isna().all()
    # A guardrail that could not be checked must not pass for one that held.
    has_result = scored["experiment"].isin(scored.loc[scored["metric"] == "sales", "experiment"])
    assert set(scored.loc[has_result, "decision"]) <= {"ship", "do_not_ship"}
    assert set(scored.loc[~has_result, "decision"]) == {"cannot_tell", "do_not_ship"}
    assert scored.loc[scored["decision"] == "cannot_tell", "reason"].str.contains("sales cannot be checked").all()
    assert any("cannot check sales" in each for each in found["summary"]["warnings"])
