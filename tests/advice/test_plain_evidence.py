"""Single tests on which `score` must not overrule what anyone can see."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abtails
from tests.advice import histories, weekly
from tests.notebooks.harness import run_chapter
from validation.worlds import store

CASES = Path(__file__).parent / "cases"
LIFTS = {"effects_are": "pooled_percent"}


@cache
def crash_run(*, regressions):
    return weekly.store(abtails.analyse(histories.quiet_crashes(regressions=regressions), **histories.CRASHES))


@cache
def refund_run(tolerance=None, ships_on=None, **params):
    """Revenue, beside refunds that never moved."""
    revenue, _ = histories.one_metric(120, "revenue")
    refunds = revenue.assign(metric="refunds", effect=np.random.default_rng(100).normal(0, 1, 120), se=1.0)
    params |= {"guardrails": {"refunds": tolerance} if tolerance else {}, "practice": ships_on and {"metric": ships_on}}
    rows = pd.concat([revenue, refunds])
    return weekly.store(abtails.analyse(rows, goal="revenue", lower_is_better=["refunds"], **LIFTS, **params))


def with_refunds(run, revenue, refunds):
    pairs = zip(*np.broadcast_arrays(revenue, refunds), strict=True)
    tests = [pd.DataFrame({"experiment": f"t{i:02}", "effect": pair}) for i, pair in enumerate(pairs)]
    new = pd.concat(test.assign(metric=["revenue", "refunds"], se=[0.5, 1.0], valid_prob=1.0) for test in tests)
    return abtails.score(run, new).query("metric == 'revenue'")


def test_a_breach_of_a_guardrail_that_never_moved_is_believed_and_does_not_ship():
    scored = abtails.score(crash_run(regressions=False), CASES / "guardrail_breach_ships.csv")
    crashes = scored.query("metric == 'crashes'")
    assert crashes["decision"].tolist() == ["do_not_ship"] * 2
    assert (crashes["posterior_mean"] < -3).all()
    assert "It fails the guardrail on crashes (+15%, z = 4.7): that harm is significant" in crashes["reason"].iloc[0]
    assert crashes["reason"].iloc[1].startswith("Stop it now. It fails the guardrail on crashes (+20%, z = 9.8)")


def test_running_tests_that_multiply_crashes_all_stop():
    scored = abtails.score(crash_run(regressions=True), CASES / "running_harm_not_stopped.csv")
    assert {*scored["decision"], *scored["leaning"]} == {"do_not_ship"}
    assert scored["reason"].str.startswith("Stop it now. It fails the guardrail on crashes").all()


@pytest.mark.parametrize("case", ["unfinished_status", "planned_end_date"])
def test_a_win_on_day_three_of_twenty_one_keeps_running(case):
    scored = abtails.score(crash_run(regressions=True), CASES / f"{case}.csv")
    assert set(scored["decision"]) == {"keep_running"}
    assert set(scored["days_more"]) == {4}


@pytest.mark.parametrize("lacking", [["status"], ["planned_days"], ["snapshot"], ["status", "planned_days"]])
def test_a_planned_end_date_is_not_the_days_so_far(lacking):
    new = pd.read_csv(CASES / "planned_end_date.csv").drop(columns=lacking)
    assert set(abtails.score(crash_run(regressions=True), new)["decision"]) == {"keep_running"}


@pytest.mark.parametrize("status", [{}, {"status": ""}, {"status": "paused"}, {"status": "running"}])
def test_day_one_of_twenty_eight_does_not_ship(status):
    new = pd.DataFrame([{"experiment": "new", "metric": "revenue", "effect": 3.0, "se": 1.9, "days": 1} | status])
    assert set(abtails.score(refund_run(), new.assign(planned_days=28))["decision"]) == {"keep_running"}


def test_a_collapse_in_an_early_metric_stops_the_test_and_is_believed():
    goal, true = histories.one_metric(120, "ltv")
    early = goal.assign(metric="conversion", effect=true + 0.3 * np.random.default_rng(1).standard_normal(120), se=0.3)
    run = weekly.store(abtails.analyse(pd.concat([goal, early]), goal="ltv", **LIFTS))
    new = pd.DataFrame([{"days": day, "effect": drop} for day in (2, 4, 6) for drop in (-10, -15, -30)])
    new = new.assign(experiment=range(9), metric="conversion", se=0.3 * (28 / new["days"]) ** 0.5)
    scored = abtails.score(run, new.assign(status="running", planned_days=28)).query("metric == 'conversion'")
    assert set(scored["decision"]) == {"do_not_ship"}
    assert (scored["posterior_mean"] < 0.9 * scored["effect"]).all()
    assert (scored["goal_posterior_mean"] < 0.5 * scored["effect"]).all()  # In truth the two are the same.


@pytest.mark.parametrize("refunds", [1, 2, 2.5, 3, 4, 5])
def test_a_better_result_on_the_goal_is_not_held_against_a_guardrail(refunds):
    scored = with_refunds(refund_run(tolerance=2), [1, 1.5, 2.5, 4, 6], refunds)
    assert set(scored["decision"]) == {"ship" if refunds <= 2 else "do_not_ship"}


@pytest.mark.parametrize("revenue", [0.5, 0.8, 1.2, 3])
def test_more_refunds_do_not_bring_a_launch_where_they_are_no_guardrail(revenue):
    ships = with_refunds(refund_run(), revenue, [3, 5, 9, 20, 37])["decision"] == "ship"
    assert ships.is_monotonic_decreasing


def test_todays_rule_does_not_ship_significant_harm_to_the_goal():
    run = refund_run(rule="practice", ships_on="refunds")
    fine, harmful = with_refunds(run, [0.0, -1.1], -4.0).itertuples()
    assert (fine.decision, harmful.decision) == ("ship", "do_not_ship")
    assert "revenue (-1.1%, z = -2.2)" in harmful.reason


def test_todays_rule_says_when_its_z_score_is_over_several_runs():
    rows = pd.DataFrame({"experiment": ["a", "b"], "metric": "refunds", "effect": -1.6, "se": 1.0, "idea": "one"})
    reasons = abtails.score(refund_run(rule="practice", ships_on="refunds"), rows)["reason"]
    assert reasons.str.match(r"With the other runs of its idea, it passes today's rule: .* is 2.26").any()


def test_a_goal_that_should_fall_is_never_said_to_gain():
    run = weekly.normal_world(100, 0.0, 2.0, lower_is_better="sales", least_gain=0.5)[1]
    rows = pd.DataFrame({"experiment": ["fell", "barely"], "metric": "sales", "effect": [-4.0, -0.2], "se": 1.0})
    barely, fell = abtails.score(run, rows)["reason"]
    assert "the chance of a fall is over 99%, and of a rise under 1%. A launch needs a likely fall of at" in fell
    assert "less than the fall of 0.5% that a launch needs" in barely


def test_the_least_gain_and_the_guardrails_risk_can_be_chosen():
    usual, choosy = (with_refunds(refund_run(**each), [0.1, 1.0, 3.0], 0) for each in ({}, {"least_gain": 1.5}))
    assert usual["decision"].tolist() == ["do_not_ship", "ship", "ship"]
    assert choosy["decision"].tolist() == ["do_not_ship", "do_not_ship", "ship"]
    assert (
        "There is no reason to ship: the likely change is less than the gain of 1.5% that" in choosy["reason"].iloc[1]
    )
    careful = with_refunds(refund_run(tolerance=0.2, guardrail_risk=0.01), [3.0], 1.5)
    assert careful["reason"].str.contains("and the limit is 1%").all()


@pytest.mark.parametrize(
    "setting", [{"guardrails": {"refunds": 2}}, {"ship_cost": 0.1}, {"harm_margin": 0.5}, {"least_gain": 0.1}]
)
def test_a_size_of_effect_is_refused_until_the_units_are_known(setting):
    revenue, _ = histories.one_metric(80, "revenue")
    fractions = pd.concat([revenue, revenue.assign(metric="refunds")]).eval("effect = effect / 100\nse = se / 100")
    with pytest.raises(abtails.InputError, match=f"`{min(setting)}` cannot be applied. Set `effects_are`"):
        abtails.analyse(fractions, goal="revenue", **setting).history  # noqa: B018
    assert abtails.analyse(fractions, goal="revenue", effects_are="ratio", **setting).history.percent


@pytest.mark.slow
def test_where_the_models_rule_is_expected_to_lose_both_the_report_and_score_say_so(rng):
    """The team ships on something that the export lacks, and the least gain is too high for the noisy goal."""
    true = rng.standard_normal(600)
    rows = pd.DataFrame({"experiment": range(600), "effect": rng.normal(true, 2), "se": 2.0, "shipped": true > 0})
    analysis = abtails.analyse(rows, **LIFTS, least_gain=1.5, corpora=2, sensitivity_corpora=0)
    assert (analysis.release.verdict, analysis.release.expected_to_lose) == ("stay", "even_so")
    page = run_chapter("release", analysis)
    assert "Keep deciding as you do today" in page
    assert any("expected to gain less than today's" in warning for warning in page.finding.warnings)
    with pytest.warns(UserWarning, match="expected to gain less than today's practice"):
        scored = abtails.score(weekly.store(analysis), rows.head(5))
    assert scored["reason"].str.endswith("take this as a second opinion.").all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_the_store_is_never_advised_to_take_a_rule_that_is_expected_to_lose(seed):
    arms = store.simulate(seed)[0].query("metric in @store.METRICS")
    guarded = {"lower_is_better": store.GUARDRAILS, "guardrails": dict.fromkeys(store.GUARDRAILS, 2)}
    analysis = abtails.analyse(arms, goal=store.GOAL, **guarded)
    release = analysis.release
    assert release.verdict in ("keep", "stay") or release.within_guardrails.mean > 0
    assert bool(analysis.scorer.terms.loses) == (release.verdict != "keep" and release.best.lead.mean < 0)
