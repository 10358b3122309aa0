"""What moved an estimate, what would change a decision, and which past tests are like a new one."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abtails import Comparisons, EffectModel, InputError, explain, score
from abtails.advice.release.rules import GoalPosterior
from abtails.advice.weekly.contributions import START, Contributions
from abtails.advice.weekly.precedents import most_alike
from abtails.advice.weekly.reasoning import Reasoning
from abtails.advice.weekly.scorer import Inference
from abtails.advice.weekly.scoring import infer
from abtails.advice.weekly.verdicts import Verdicts
from abtails.arrays import KEY
from abtails.estimators.effects.block import Block, Convergence
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.noise import OWN_NOISE
from abtails.estimators.effects.state import SIZES
from abtails.stored.fitted import Fitted
from tests.advice.test_primaries import history
from tests.advice.weekly import METRICS, normal_world, shop
from tests.estimators.effects.test_inference import model_at


def results(effects, metrics=("goal", "proxy"), se=1.0):
    wide = pd.DataFrame(effects, columns=metrics).rename_axis("experiment").reset_index().astype({"experiment": str})
    rows = wide.melt("experiment", var_name="metric", value_name="effect").assign(variant="", se=se)
    return Comparisons.from_rows(rows, metrics)


def normal_model(true_corr, noise_corr):
    """True effects and noise are each bivariate normal, with variances of 1."""
    true, noise = (np.array([[1, corr], [corr, 1]]) for corr in (true_corr, noise_corr))
    arrays = [SIZES == 1, np.linalg.cholesky(true), np.linalg.cholesky(noise - OWN_NOISE * np.eye(2)), np.zeros((2, 2))]
    draws = [np.array([each], dtype=float) for each in (*arrays, np.zeros(0))]
    return EffectModel(
        [Block(["goal", "proxy"], 2, np.ones(2), Covariates(), Convergence(1, 0, True), 1, *draws)], {}, 1
    )


def reasoning_of(model, new):
    goal = model.mixtures(new, ["goal"])["goal"]
    on_goal = GoalPosterior(goal.mean, goal.above(0), {}, sd=goal.sd)
    return Reasoning(None, Inference(new, new, None, None, on_goal, [], "", model=model), None)


def test_contributions_are_each_result_times_its_weight_in_a_normal_posterior():
    # The results' covariance is [[2, 0.5], [0.5, 2]], so the goal's weights are (2, −0.5) / 3.75. Alone, it has 1/2.
    why = reasoning_of(normal_model(true_corr=0, noise_corr=0.5), results([[3, 1.5], [3, np.nan], [np.nan, 1.5]]))
    expected = np.array([[1.6, -0.2], [1.5, np.nan], [np.nan, 0]])
    assert why.contributions.start == pytest.approx([0, 0, 0], abs=1e-5)
    assert why.contributions.moves == pytest.approx(expected, abs=1e-5, nan_ok=True)
    assert why.shared_luck.tolist() == [[False, True], [False, False], [False, False]]


@pytest.mark.parametrize("noise_corr", [0, 0.1])
def test_a_win_that_truly_goes_with_losses_is_not_put_down_to_luck(noise_corr):
    why = reasoning_of(normal_model(true_corr=-0.8, noise_corr=noise_corr), results([[3, 1.5], [np.nan, 1.5]]))
    assert why.contrary[:, 1].all()
    assert not why.shared_luck.any()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(1, 4))
def test_the_parts_add_up_and_a_result_of_zero_adds_nothing(seed, k):
    rng = np.random.default_rng(seed)
    model = model_at(rng, k, levers=2, siblings=True, draws=4, surprising=0.01)
    effects = rng.choice([0, 1, np.nan], (5, k), p=[0.2, 0.6, 0.2]) * 3 * rng.standard_cauchy((5, k))
    new = results(np.vstack([effects, np.ones(k)]), model.metrics)
    new = replace(
        new, about=new.about.assign(experiment=rng.choice(["a", "b", "c"], len(new)), variant=new.about.index)
    )
    estimates = model.posterior(new).mean[:, 0]
    moved = Contributions.split(model, new, estimates)
    assert moved.start + np.nansum(moved.moves, axis=1) == pytest.approx(estimates)
    assert moved.moves[new.effect == 0] == pytest.approx(0, abs=1e-9)
    assert (np.isnan(moved.moves) == np.isnan(new.effect)).all()


@cache
def week():
    arms = shop()[0]
    return arms[arms["experiment"].isin(arms["experiment"].unique()[:6])].assign(
        experiment=lambda x: x["experiment"] + "'"
    )


def test_explain_adds_up_to_what_score_gives_from_a_run_or_an_analysis():
    _, analysis, run = shop()
    parts, scored = explain(run, week()), score(analysis, week()).groupby(KEY)["goal_posterior_mean"].first().dropna()
    assert parts.groupby(KEY)["contribution"].sum().to_dict() == pytest.approx(scored.to_dict())
    assert set(parts.groupby(KEY)["metric"].first()) == {START}
    assert set(parts["metric"]) == {START, *METRICS}
    assert (parts["metric"] == START).sum() == len(scored)


def test_the_first_argument_is_named_in_the_error():
    with pytest.raises(InputError, match="a run's folder or an Analysis, not DataFrame"):
        score(week(), shop()[2])


def exported(analysis, z, **about):
    """Tests of the typical size with these z-scores, by experiment and variant, in the form of a run's own table."""
    se = pd.DataFrame(analysis.comparisons.se, columns=analysis.comparisons.metrics).median()
    rows = pd.DataFrame(z).T.rename_axis(KEY).reset_index().melt(KEY, var_name="metric").dropna()
    rows = rows.assign(se=rows["metric"].map(se), excluded_by="", weight=1, posterior_mean=0, **about)
    return rows.assign(effect=rows["value"] * rows["se"])


def tipping_confirmed_by_score(analysis, new):
    """The tipping points, once `score` is seen to reverse each decision a little beyond its point."""
    fitted = Fitted.of(analysis)
    found = infer(fitted.scorer, read := fitted.read(new))
    cases, moved = Reasoning(fitted.scorer, found, Verdicts(found, fitted.scorer.terms, {}, read)).tipping, []
    cases[KEY[0]], cases["name"] = found.comparisons.about.loc[cases["variant"], KEY].to_numpy().T
    for k, case in cases.dropna().iterrows():
        test = new[new["experiment"] == case["experiment"]]
        own, effect = test["variant"] == case["name"], case["point"] + case["direction"] * case["se"] / 2
        row = test[own].head(1).assign(metric=case["metric"], effect=effect, se=case["se"])
        moved.append(pd.concat([test[~own | (test["metric"] != case["metric"])], row]).assign(experiment=str(k)))
    after = score(analysis, pd.concat(moved, ignore_index=True)).groupby(KEY)["decision"].first()
    for k, case in cases.dropna().iterrows():
        assert after[str(k), case["name"]] == ("do_not_ship" if case["ships"] else "ship"), case
    return cases.set_index(["experiment", "name", "metric"]).sort_index()


def test_score_changes_its_decision_past_each_tipping_point():
    z = {
        ("win", "B"): [3.0, 4, 1, 0],
        ("breach", "B"): [3.0, 4, 1, -5],
        ("early", "B"): [np.nan, 3, 2, 0],
        ("two", "B"): [2.0, 4, 1, 0],
        ("two", "C"): [4.0, 6, 2, 0],
        ("unchecked rival", "B"): [2.0, 4, 1, 0],
        ("unchecked rival", "C"): [4.0, 6, 2, np.nan],
    }
    analysis = shop()[1]
    cases = tipping_confirmed_by_score(analysis, exported(analysis, {key: pd.Series(z[key], METRICS) for key in z}))
    expected = [("breach", "B", "refund_rate"), ("early", "B", "ltv_90d"), ("unchecked rival", "B", "refund_rate")]
    assert cases.loc[expected, "point"].notna().all()
    assert cases.loc[("win", "B", "refund_rate"), "instead"] == -1
    assert cases.loc[("two", "C", "refund_rate"), "instead"] >= 0


def test_a_test_that_only_waits_for_its_goal_is_told_so():
    analysis, z = shop()[1], pd.Series([np.nan, 3, -3, 0], METRICS)
    new = exported(analysis, {("refactor", "B"): z}, test_type="non_inferiority")
    assert not tipping_confirmed_by_score(analysis, new).loc[("refactor", "B", "ltv_90d"), "firm"]


def test_a_decision_near_a_guardrails_limit_is_never_called_firm_where_score_would_reverse_it():
    analysis = shop()[1]
    won = {(f"{z:.2f}", "B"): pd.Series([8, 4, 1, z], METRICS) for z in np.arange(-3, 0, 0.05)}
    ships = score(analysis, exported(analysis, won)).query("decision == 'ship'")["experiment"].unique()
    nearest = sorted(ships, key=float)[:4]
    lost = {(name, "B"): pd.Series([-6, 4, 1, float(name)], METRICS) for name in nearest}
    cases = tipping_confirmed_by_score(analysis, exported(analysis, lost)).xs("ltv_90d", level="metric")
    assert len(ships) < len(won)
    assert cases[["ships", "firm"]].to_numpy().tolist() == [[False, False]] * 4


def test_a_weighted_goal_follows_the_part_that_is_moved():
    analysis = history()[2]
    z = pd.Series({"revenue": 1.0, "retention": 0.0, "conversion": 5.0, "support_contacts": 0.0})
    new = exported(analysis, {("a", "B"): z}, primary_metric="conversion")
    assert np.isfinite(tipping_confirmed_by_score(analysis, new).loc[("a", "B", "revenue"), "point"])


def test_past_tests_are_matched_on_early_results_and_never_on_the_goal():
    past = results([[9, 0], [-9, 5.5], [np.nan, 5], [1, 2], [1, -5], [2, np.nan]])
    new = results([[9, 5], [9, np.nan]])
    new = replace(new, about=new.about.assign(experiment=["new", "goal alone"]))
    assert [each.tolist() for each in most_alike(new, past, ["goal"], past.metrics)] == [[1, 3, 0], []]
    assert most_alike(replace(new, effect=0 * new.effect), past, ["goal"], past.metrics)[0].size == 0
    assert 1 not in most_alike(past, past, ["goal"], past.metrics)[1]


def test_with_one_metric_the_start_and_the_result_share_the_estimate():
    new = pd.DataFrame({"experiment": ["flat", "win"], "metric": "sales", "effect": [0.0, 4.0], "se": 1.0})
    start, nothing, same_start, move = explain(normal_world(300, 0.5, 1.0)[1], new)["contribution"]
    # With a prior of N(0.5, 1) and an error of 1, the posterior mean is 0.25 plus half of the result.
    assert (nothing, same_start) == (0, start)
    assert (start, move) == pytest.approx((0.25, 2.0), abs=0.4)
