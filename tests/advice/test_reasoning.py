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
from abtails.arrays import KEY
from abtails.estimators.effects.block import Block, Convergence
from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.noise import OWN_NOISE
from abtails.estimators.effects.state import SIZES
from abtails.stored.fitted import Fitted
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


def test_score_changes_its_decision_at_each_tipping_point():
    run, se = shop()[2], shop()[1].comparisons.on(METRICS).se
    se = dict(zip(METRICS, np.nanmedian(se, axis=0), strict=True))

    def tests(z):
        rows = pd.DataFrame(z).T.rename_axis("experiment").reset_index().melt("experiment", var_name="metric").dropna()
        rows["se"], rows["excluded_by"] = rows["metric"].map(se), ""
        # These columns mark a run's own table, whose effects are already signed so that positive is good.
        return rows.assign(effect=rows["value"] * rows["se"], variant="", weight=1, posterior_mean=0)

    z = {
        "win": pd.Series([3.0, 4, 1, 0], METRICS),
        "breach": pd.Series([3.0, 4, 1, -5], METRICS),
        "early": pd.Series([np.nan, 3, 2, 0], METRICS),
    }
    fitted, decisions = Fitted.of(run), score(run, tests(z)).groupby(KEY)["decision"].first()
    assert decisions.tolist() == ["do_not_ship", "ship", "ship"]
    why = Reasoning(fitted.scorer, infer(fitted.scorer, fitted.read(tests(z))), decisions)
    cases, moved, expected = why.tipping.dropna(), {}, {}
    assert {(0, "refund_rate"), (1, "ltv_90d"), (2, "ltv_90d"), (2, "refund_rate")} <= set(
        zip(cases["variant"], cases["metric"], strict=True)
    )
    for k, case in cases.iterrows():
        for step, ships in (0.5, True), (-0.5, False):
            own = z[decisions.index[case["variant"]][0]].copy()
            own[case["metric"]] = case["point"] / se[case["metric"]] + step
            moved[f"{k} {step}"], expected[f"{k} {step}"] = own, "ship" if ships else "do_not_ship"
    assert score(run, tests(moved)).groupby("experiment")["decision"].first().to_dict() == expected


def test_past_tests_are_matched_on_early_results_and_never_on_the_goal():
    past = results([[9, 0], [-9, 5.5], [np.nan, 5], [1, 2], [1, -5], [2, np.nan]])
    new = results([[9, 5], [9, np.nan]])
    new = replace(new, about=new.about.assign(experiment=["new", "goal alone"]))
    assert [each.tolist() for each in most_alike(new, past, ["goal"], past.metrics)] == [[1, 3, 0], []]
    assert 1 not in most_alike(past, past, ["goal"], past.metrics)[1]


def test_with_one_metric_the_start_and_the_result_share_the_estimate():
    new = pd.DataFrame({"experiment": ["flat", "win"], "metric": "sales", "effect": [0.0, 4.0], "se": 1.0})
    start, nothing, same_start, move = explain(normal_world(300, 0.5, 1.0)[1], new)["contribution"]
    # With a prior of N(0.5, 1) and an error of 1, the posterior mean is 0.25 plus half of the result.
    assert (nothing, same_start) == (0, start)
    assert (start, move) == pytest.approx((0.25, 2.0), abs=0.4)
