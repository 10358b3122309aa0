from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abtails
from abtails.advice.release.choice import early_metrics, has_goal_on_time
from abtails.advice.release.policy import Policy
from abtails.advice.release.practice import find_practice
from abtails.advice.release.rules import GoalPosterior, Threshold
from abtails.simulators import company
from tests.advice.weekly import store
from tests.estimators.effects.support import comparisons
from tests.notebooks.harness import run_chapter
from validation.companies import company_wide
from validation.worlds import company as shop


def normal_history(count, rng, **columns):
    """Standard normal effects, measured with an error of 1. The likely effect is half the result."""
    return pd.DataFrame({"experiment": range(count), "effect": rng.normal(0, 2**0.5, count), "se": 1.0} | columns)


def test_a_rule_ships_the_best_safe_variant_of_an_experiment_and_an_idea_once():
    about = {"experiment": list("aaabcd"), "variant": list("xyzxxx"), "idea": ["", "", "", "i", "i", ""]}
    data = comparisons([1, 2, 3, 4, 1, 5], 1.0, **about)
    posterior = GoalPosterior(np.array([3, 2, 1, 1, 2, 0.4]), np.ones(6), {"g": np.array([0.4, 0.05, 0, 0, 0, 0])})
    assert Policy("m0", 0.5, {"g": 2}).ships(data, posterior).tolist() == [False, True, False, False, True, False]
    kept = Policy("m0", 0.0, {"g": 2}, Threshold("m0", 1.96, []))
    assert kept.ships(data, posterior).tolist() == [False, False, True, True, False, True]


def test_a_guardrail_fails_on_a_measured_breach_or_on_too_high_a_risk_whatever_the_gain():
    risk, breached = np.array([0.3, 0.35, 0.35, 0.0]), np.array([False, False, False, True])
    posterior = GoalPosterior(np.array([0.1, 0.1, 9.0, 9.0]), np.ones(4), {"g": risk}, breached={"g": breached})
    rule = Policy("m0", 0.0, {"g": 2})
    assert rule.meets_guardrails(posterior).tolist() == [True, False, False, False]
    assert replace(rule, guardrail_risk=0.5).meets_guardrails(posterior).tolist() == [True, True, True, False]


def test_todays_rule_is_recovered_from_what_shipped(rng):
    z = rng.normal(0, 2, (600, 4))
    data = comparisons(z, 1.0)
    record = pd.Series(
        (z[:, 2] > 1.645) & (z[:, 3] > -1.96), pd.MultiIndex.from_frame(data.about[["experiment", "variant"]])
    )
    practice = find_practice(data, record, "m0")
    assert (practice.verdict, practice.rule, practice.unexplained) == ("followed", Threshold("m2", 1.645, ["m3"]), 0)


def test_launches_on_each_tests_own_metric_are_explained(rng):
    z, primary = rng.normal(0, 1.5, (900, 4)), rng.integers(1, 4, 900)
    data = comparisons(z, 1.0)
    record = pd.Series(z[range(900), primary] > 1.96, pd.MultiIndex.from_frame(data.about[["experiment", "variant"]]))
    practice = find_practice(data, record, "m0")
    assert (practice.verdict, sorted(practice.drivers), practice.unexplained) == ("loose", ["m1", "m2", "m3"], 0)


def test_gains_are_those_that_normal_theory_gives(rng):
    analysis = abtails.analyse(normal_history(4000, rng))
    release, spread = analysis.release, 0.5**0.5
    least = (-2 * np.log(0.95)) ** 0.5  # The z-score of the likely effect above which 95% of the gain lies.
    assert release.rule.least_gain == np.floor(10 * least * spread) / 10
    least = release.rule.least_gain / spread
    best, today = 100 * spread * stats.norm.pdf([least, 1.96 * spread])
    assert (release.verdict, release.practice, release.pace.per) == ("switch", "assumed", "100 experiments")
    assert (release.best.gain.mean, release.today.gain.mean) == pytest.approx((best, today), rel=0.15)
    assert (release.best.launches, release.best.harmful) == pytest.approx((100 * stats.norm.sf(least), 0.19), rel=0.2)
    assert release.same_launches.lead.mean == pytest.approx(0, abs=0.2)
    replayed = 100 * stats.norm.pdf(least) / 2.25**0.5  # The replay decides with a fifth less traffic.
    assert analysis.backtest.gain.mean == pytest.approx(replayed, abs=4 * analysis.backtest.gain.error)


def test_todays_rule_is_kept_where_the_cost_of_shipping_makes_it_the_best(rng):
    release = abtails.analyse(normal_history(1000, rng), ship_cost=0.98, effects_are="pooled_percent").release
    assert (release.verdict, release.rule.threshold, release.rule.bar) == ("keep", Threshold("metric", 1.96, []), 0.98)


def test_in_a_company_it_decides_before_the_goal_and_truly_beats_the_house_rule(example):
    release, data = example.release, example.comparisons
    ships = release.rule.ships(data, release.rule.posterior(example.model, data.knowing(release.known)))
    true = company_wide(example.truth, data)[example.goal]
    assert {each.area: each.rule.metric for each in release.areas if each.area in company.TEAMS} == {
        area: "primary_metric" for area, team in company.TEAMS.items() if team.ships_on
    }
    assert not release.waits_for_goal
    assert sum(each.lead.mean for each in release.areas) == pytest.approx(release.best.lead.mean)
    assert true[ships].sum() > true[example.launches.launched].sum()
    assert release.best.breaking < release.today.breaking
    assert [each.launches for each in release.curve] == sorted(each.launches for each in release.curve)


def test_the_ranking_names_a_metric_that_opposes_the_goal_and_weighs_the_rest(rng):
    good, bad, own = rng.standard_normal((3, 800))
    true = {"goal": 0.8 * good - 0.6 * bad + 0.3 * own, "good": good, "bad": bad}
    se = {"goal": 1.0, "good": 0.3, "bad": 0.3}
    rows = pd.concat(
        pd.DataFrame({"experiment": range(800), "metric": m, "effect": rng.normal(t, se[m]), "se": se[m]})
        for m, t in true.items()
    )
    analysis = abtails.analyse(rows, goal="goal", proxy=["good", "bad"], noise_correlation=0)
    ranking = analysis.ranking
    assert [(each.metric, each.verdict) for each in ranking.candidates] == [("good", "helps"), ("bad", "opposes")]
    assert ranking.composite.weights == pytest.approx({"good": 0.8 / 1.09, "bad": -0.6 / 1.09}, abs=0.12)
    # With normal effects, shipping when a prediction is positive gains its standard deviation over √(2π).
    gain = ranking.composite.lead.mean + analysis.release.today.gain.mean
    assert gain / 100 == pytest.approx(np.sqrt(1 / 1.09 / (2 * np.pi)), rel=0.15)
    assert ranking.misleading == []  # Nobody ships on the bad one.


def record_of(data, shipped):
    return pd.Series(shipped, pd.MultiIndex.from_frame(data.about[["experiment", "variant"]]))


@pytest.mark.parametrize(("count", "share"), [(25, 0.05), (40, 0.3), (300, 0.9)])
def test_launches_picked_at_random_follow_no_rule(rng, count, share):
    verdicts = []
    for _ in range(20):
        data = comparisons(rng.normal(0, 1.3, (count, 10)), 1.0)
        practice = find_practice(data, record_of(data, rng.random(count) < share), "m0")
        verdicts.append(practice.verdict)
        assert practice.verdict == "followed" or practice.rule == Threshold("m0", 1.96, [])
    assert verdicts.count("followed") <= 1


def test_a_team_that_ships_whatever_does_no_harm_follows_that_rule(rng):
    z = rng.normal(0, 1.5, (300, 3))
    data = comparisons(z, 1.0)
    practice = find_practice(data, record_of(data, z[:, 1] > -1.96), "m0")
    assert (practice.verdict, practice.rule) == ("followed", Threshold("m1", -1.96, []))


@pytest.mark.slow
def test_where_no_rule_explains_the_record_the_models_is_applied(rng):
    arms = shop.simulate(shop.SHOP, 8, 120)[0]
    at_random = arms.groupby(["experiment", "variant"])["shipped"].transform(lambda _: rng.random() < 0.2)
    arms["shipped"] = at_random & (arms["variant"] != "control")
    guarded = {"lower_is_better": list(shop.SHOP.guardrails), "guardrails": dict.fromkeys(shop.SHOP.guardrails, 2)}
    analysis = abtails.analyse(arms, goal="ltv_90d", corpora=2, sensitivity_corpora=0, **guarded)
    release = analysis.release
    assert (release.practice, release.rule.threshold) == ("loose", None)
    assert "No simple rule explains the record" in run_chapter("release", analysis)
    shipped = abtails.score(store(analysis), shop.simulate(shop.SHOP, 9, 60)[0]).query("decision == 'ship'")
    assert len(shipped)
    assert (shipped["goal_posterior_mean"] > 0).all()


def test_a_blank_record_is_a_launch_only_for_a_significant_win_and_is_counted_apart(rng):
    rows = normal_history(200, rng)
    rows["shipped"] = np.where(rows.index < 100, rng.random(200) < 0.6, np.nan)
    impact = abtails.analyse(rows).impact
    assert impact.on_record == rows["shipped"].sum()
    assert impact.inferred.launches == (rows["effect"][100:] > 1.96).sum() == impact.total.launches - impact.on_record


def test_a_metric_that_is_pure_noise_does_not_help_though_the_average_idea_is_good(rng):
    true = rng.normal(1.0, 0.8, 400)
    seen = {"goal": rng.normal(true, 1), "useful": rng.normal(1.5 * true - 1, 1), "noise": rng.standard_normal(400)}
    rows = pd.concat(
        pd.DataFrame({"experiment": range(400), "metric": m, "effect": y, "se": 1.0}) for m, y in seen.items()
    )
    useful, noise = abtails.analyse(rows, goal="goal", proxy="useful", noise_correlation=0).ranking.candidates
    assert (useful.metric, useful.verdict, noise.verdict) == ("useful", "helps", "unclear")


@pytest.mark.parametrize("count", [40, 120, 1000])
def test_a_late_metric_is_not_early_in_a_history_of_any_size(rng, count):
    area, z = rng.choice(["a", "b"], count), rng.standard_normal((count, 5))
    area[-3:] = "a"
    z[-count // 12 :, :2] = np.nan
    z[area == "a", 3] = np.nan  # Only one team measures it.
    z[:-3:4, 4] = np.nan
    data = comparisons(z, 1.0, area=area, date=pd.date_range("2024-01-01", periods=count))
    assert early_metrics(data, "m0") == ["m2", "m3", "m4"]


def test_nor_does_a_metric_that_ideas_lift_for_reasons_of_its_own(rng):
    seen = {"goal": rng.normal(1, 1.41, 300), "clicks": rng.normal(1, 1.3, 300)}
    rows = pd.concat(
        pd.DataFrame({"experiment": range(300), "metric": m, "effect": y, "se": 1.0}) for m, y in seen.items()
    )
    ranking = abtails.analyse(rows, goal="goal").ranking
    assert (ranking.verdict, ranking.candidates[0].verdict) == ("cannot_tell", "unclear")


def test_shipping_against_clear_harm_takes_strong_evidence():
    data = comparisons([1.0, 1.0, 1.0], 1.0)
    harmed = {"payers": np.array([True, True, False])}
    posterior = GoalPosterior(np.ones(3), np.array([0.6, 0.95, 0.6]), {}, harmed)
    rule = Policy("m0", 0.0, {})
    assert rule.ships(data, posterior).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("gains", "least"), [([10.0, 8.7654, 0.5, 0.4], 8.0), ([1.0, 1.0, 0.3, 0.01], 0.3), ([-1.0] * 4, 0.0)]
)
def test_the_usual_least_gain_is_the_highest_that_keeps_most_of_the_gain(gains, least):
    posterior = GoalPosterior(np.array(gains), np.ones(4), {})
    assert Policy("m0", 0.0, {}).with_usual_least_gain(comparisons(np.ones(4), 1.0), posterior).least_gain == least


def test_a_variant_that_would_not_ship_with_less_harm_does_not_ship():
    posterior = GoalPosterior(np.ones(3), np.ones(3), {"g": np.zeros(3)})
    milder = replace(posterior, mean=np.array([1.0, 0.1, 1.0]), risk={"g": np.array([0.0, 0.0, 0.5])})
    rule = Policy("m0", 0.0, {"g": 2}, least_gain=0.2)
    assert rule.ships(comparisons(np.ones(3), 1.0), replace(posterior, milder={"g": milder})).tolist() == [1, 0, 0]


def test_a_rule_whose_choices_nearly_always_ship_explains_them_among_many_other_launches(rng):
    z = rng.normal(0, 1.2, 600)
    shipped = (z > 1.96) | (rng.random(600) < 0.15)
    data = comparisons(z, 1.0)
    practice = find_practice(data, pd.Series(shipped, data.index), "m0")
    assert (practice.verdict, practice.unexplained) == ("loose", (shipped & (z <= 1.96)).sum())


@pytest.mark.parametrize(("late", "proxies", "on_time"), [(0, [], True), (5, [], False), (0, ["m1"], False)])
def test_a_goal_that_even_the_latest_tests_have_is_used(late, proxies, on_time, rng):
    effect = rng.standard_normal((40, 2))
    effect[40 - late :, 0] = np.nan
    data = comparisons(effect, 1.0)
    assert not has_goal_on_time(data, "m0", proxies)  # Without dates, nothing shows when it comes in.
    data = replace(data, about=data.about.assign(date=pd.date_range("2025", periods=40)))
    assert has_goal_on_time(data, "m0", proxies) == on_time
