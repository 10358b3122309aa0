"""What launches delivered, on histories as teams make them. `make validate` measures the coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abtails
from abtails import Withheld
from tests.notebooks.harness import run_chapter
from tests.support import ROOT
from validation.companies import aligned, company_wide
from validation.impact import pitfall
from validation.worlds import pitfalls


def total_and_truth(analysis, truth):
    true = aligned(truth, analysis.comparisons)[analysis.goal][analysis.launches.launched].sum()
    return analysis.impact.total, true


def precise(effects, **columns):
    """Results so precise that their true effects are what they show."""
    names = [f"e{k:03}" for k in range(len(effects))]
    return pd.DataFrame({"experiment": names, "effect": effects, "se": 0.01} | columns)


def test_early_stopping_does_not_inflate_the_total_even_with_no_days(rng):
    total, true = total_and_truth(*pitfall("stopped_early", rng, without=("days",)))
    assert abs(total.delivered.mean - true) < (total.claimed - true) / 4


def test_a_a_tests_stop_a_gain_being_claimed_from_errors_that_are_too_small(rng):
    impact = pitfall("small_errors", rng, aa=300)[0].impact
    assert impact.total.claimed > max(impact.total.delivered.upper, 0)
    assert not impact.clear_gain


def test_launches_that_no_result_explains_may_be_no_better_than_random_ideas(rng):
    impact = pitfall("hidden_reason", rng)[0].impact
    assert impact.unexplained.launches == impact.total.launches
    assert impact.total.delivered.lower < 0


def test_ideas_that_dry_up_are_said_to(rng):
    teams = pitfall("drying_up", rng)[0].teams
    assert teams.trend == "worse"
    assert teams.drift.mean == pytest.approx(-0.5, abs=0.2)


def test_an_experiment_launches_once_an_idea_once_and_those_left_out_are_named(rng):
    rows = precise(rng.normal(0, 2, 40), variant="b", idea="", shipped=False, valid_prob=np.nan, market="US")
    rows.loc[:5, ["effect", "shipped"]] = [[3, True], [1, True], [2, True], [2, True], [7, True], [8, True]]
    rows.loc[1, ["experiment", "variant"]] = "e000", "c"
    rows.loc[[2, 3], "idea"], rows.loc[4, "valid_prob"], rows.loc[5, "market"] = "twice", 0.0, "DE"
    impact = abtails.analyse(rows, complete_export=True, filters={"keep": {"market": "US"}}).impact
    assert (impact.total.launches, impact.repeats, impact.total.claimed) == (2, 1, 5)
    assert impact.total.delivered.mean == pytest.approx(5, abs=0.02)
    assert impact.left_out.set_index("experiment")["reason"].to_dict() == {
        "e004": "Audited as invalid",
        "e005": "Outside the chosen segment",
    }


def test_the_headline_is_exactly_the_mean_and_interval_of_its_draws(example):
    impact = example.impact
    draws, delivered = impact.total.draws, impact.total.delivered
    assert (delivered.mean, delivered.lower, delivered.upper) == (draws.mean(), *np.quantile(draws, [0.025, 0.975]))
    assert sum(each.share for each in impact.scenarios) == pytest.approx(1)
    assert sum(each.share * each.delivered.mean for each in impact.scenarios) == pytest.approx(delivered.mean)


def test_with_no_doubt_the_total_is_the_sum_of_the_models_own_draws(rng):
    rows = precise(rng.normal(0, 1.5, 80), se=1.0, days=14)
    analysis = abtails.analyse(rows)
    impact, launched = analysis.impact, analysis.launches.launched
    assert [each.name for each in impact.scenarios] == ["as_fitted"]
    assert impact.total.delivered.mean == pytest.approx(analysis.posterior.mean[launched, 0].sum())
    draws = [analysis.model.draw(analysis.comparisons, ["metric"], rng)["metric"] @ launched for _ in range(10)]
    assert impact.total.draws.std() == pytest.approx(np.std(draws), rel=0.1)


def test_launches_that_were_rolled_back_are_counted_apart(rng):
    rows = precise(rng.normal(0, 2, 40))
    rows["shipped"] = np.where(rows["effect"] > 1, "shipped", "not shipped")
    undone = rows.index[rows["effect"] > 1][:3]
    rows.loc[undone, "shipped"] = "rolled back"
    analysis = abtails.analyse(rows, complete_export=True)
    impact, live = analysis.impact, rows.loc[rows["shipped"] == "shipped", "effect"]
    assert (impact.total.launches, impact.total.delivered.mean) == (len(live), pytest.approx(live.sum(), abs=0.05))
    while_live = pytest.approx(rows.loc[undone, "effect"].sum(), abs=0.05)
    assert (impact.rolled_back.launches, impact.rolled_back.delivered.mean) == (3, while_live)
    assert analysis.experiments["launched"].sum() == len(live)
    assert analysis.practice.shipped.sum() == len(live) + 3
    assert analysis.release.today.launches == pytest.approx(100 * (len(live) + 3) / 40)
    assert "leaves out 3 launches that were rolled back" in run_chapter("impact", analysis).finding.answer


def test_lifts_too_large_to_add_up_are_given_for_each_launch(rng):
    rows = precise(rng.normal(0, 30, 100))
    assert not abtails.analyse(rows, effects_are="pooled_percent", complete_export=True).impact.additive
    assert abtails.analyse(rows.assign(effect=rows["effect"] / 30), effects_are="pooled_percent").impact.additive


@pytest.mark.parametrize("count", [1, 3])
def test_even_a_tiny_history_gets_a_total(count):
    total = abtails.analyse(precise([2.5, -1, 0][:count]).assign(se=1.0)).impact.total
    assert total.delivered.lower < 0.5 < total.claimed < total.delivered.upper


def test_every_metric_has_a_total_that_covers_the_truth_in_a_company(example):
    true, seen = company_wide(example.truth, example.comparisons), np.isfinite(example.comparisons.effect)
    assert list(example.impact.metrics) == example.metrics
    most_errors = stats.norm.isf(0.025 / len(example.metrics))  # By Bonferroni, all hold together at 95%.
    for j, (metric, found) in enumerate(example.impact.metrics.items()):
        delivered, counted = found.total.delivered, example.launches.launched & (seen[:, j] | (j == 0))
        assert abs(delivered.mean - true[metric][counted].sum()) < most_errors * delivered.error
        assert sum(year.delivered.mean for year in found.by_year.values()) == pytest.approx(delivered.mean)


def test_an_export_of_winners_withholds_every_decision_for_one_reason(rng):
    z = rng.normal(0, 1.5, 1000)
    analysis = abtails.analyse(precise(z[z > 1.96], se=1.0))
    parts = "model posterior launches impact holdbacks teams release backtest ranking planning impact_table proxy_table"
    (reason,) = {getattr(analysis, name) for name in parts.split()}
    assert isinstance(reason, Withheld)
    assert "chosen by their outcome" in reason.reason
    assert analysis.experiments["posterior_mean"].isna().all()


def test_a_running_test_has_not_launched():
    analysis = abtails.analyse(ROOT / "tests/data/read/cases/still_running.csv", effects_are="pooled_percent")
    assert (analysis.impact.total.launches, analysis.impact.inferred.launches, analysis.review.running) == (6, 0, 8)
    assert analysis.experiments["status"].eq("running").sum() == 8
    assert analysis.release.today.launches == pytest.approx(100 * 6 / 42)


def test_heavy_users_in_a_small_arm_are_no_gain():
    arms = pitfalls.unequal_split(np.random.default_rng(0), control=90_000, treated=10_000).drop(columns="true")
    impact = abtails.analyse(arms, complete_export=True).impact
    assert "heavy_users" in [each.name for each in impact.scenarios]
    assert impact.total.delivered.covers(0)
