from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abtails
from abtails import EffectModel, form
from abtails.estimators.effects import chains
from abtails.estimators.effects.fit import Options, fit_model
from abtails.estimators.effects.groups import MOST_TOGETHER, group_metrics, moving_together
from abtails.estimators.effects.mixture import Mixture
from abtails.estimators.effects.reruns import disagreement, pooled
from tests.estimators.effects.support import comparisons, correlated
from validation.worlds import pitfalls


@pytest.fixture(scope="module")
def fitted(full_effort):
    data, true = correlated(1500, np.random.default_rng(0), noise_corr=0.6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chains, "SETTLED", full_effort)
        return data, true, fit_model(data, np.random.default_rng(0))


def test_with_normal_effects_it_is_nearly_as_good_as_knowing_the_truth(fitted):
    data, true, model = fitted
    signal, noise = (
        np.array([[1, 0.8], [0.8, 1]]),
        np.array([[1, 0.6], [0.6, 1]]) * data.se[:, None] * data.se[..., None],
    )
    best = np.linalg.solve(signal + noise, data.effect[..., None])[..., 0] @ signal
    found = model.posterior(data)
    assert model.converged
    assert ((found.mean - true) ** 2).mean(axis=0) == pytest.approx(((best - true) ** 2).mean(axis=0), rel=0.06)
    assert ((found.lower <= true) & (true <= found.upper)).mean() == pytest.approx(0.95, abs=0.025)
    known = stats.norm(0, np.hypot(1, data.se[:, 0])).logpdf(data.effect[:, 0]).mean()
    assert model.blocks[0].log_density(data, "m0").mean() == pytest.approx(known, abs=0.02)


def test_it_learns_the_noise_correlation_where_errors_vary(fitted):
    draws = fitted[2].blocks[0].noise[:, 0, 1]
    assert draws.mean() == pytest.approx(0.6, abs=3 * draws.std())
    assert draws.std() < 0.25  # Its prior's is over 0.5.


@pytest.mark.parametrize("alike", [0.0, 0.9])
def test_siblings_are_valued_nearly_as_well_as_if_their_likeness_were_known(alike, rng):
    signal, noise = (share + (1 - share) * np.eye(4) for share in (alike, 0.5))
    true, luck = (rng.multivariate_normal(np.zeros(4), each, 400) for each in (signal, noise))
    names = {"experiment": np.repeat([f"e{i:03}" for i in range(400)], 4), "variant": list("abcd") * 400}
    data = comparisons((true + luck).ravel(), 1.0, **names)
    best = ((true + luck) @ np.linalg.solve(signal + noise, signal)).ravel()
    found = fit_model(data, rng).posterior(data).mean[:, 0]
    assert np.mean((found - true.ravel()) ** 2) < 1.05 * np.mean((best - true.ravel()) ** 2)


def test_a_bug_in_one_metric_makes_no_lucky_goal_believable(rng):
    true = np.column_stack([0.3 * rng.standard_normal(400), -30 * rng.exponential(size=400) * (rng.random(400) < 0.2)])
    model = fit_model(comparisons(rng.normal(true), 1.0), rng)
    with_bug = model.posterior(comparisons([[2.5, -40.0]], 1.0)).mean[0, 0]
    assert with_bug == pytest.approx(2.5 * 0.09 / 1.09, abs=0.5)


def test_a_kind_may_pay_in_one_area_and_lose_in_another(rng):
    area, pull = np.tile(["pays", "loses"], 200), 4 * rng.standard_normal(400) * (rng.random(400) < 0.6)
    true = np.column_stack([np.where(area == "pays", 0.25, -0.25) * pull, pull])
    model = fit_model(comparisons(rng.normal(true), 1.0, area=area), rng)
    new = comparisons([[np.nan, 8.0]] * 2, 1.0, area=["pays", "loses"])
    # Each slope is known to 1/√(120·16), and so each effect to 0.18.
    assert model.posterior(new).mean[:, 0] == pytest.approx([1.9, -1.9], abs=0.55)


def test_metrics_that_correlate_alike_move_together_in_one_way(rng):
    """With a correlation of r among three, the largest eigenvalue is 1 + 2r. Ranks turn 0.5 into 0.483."""
    z = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 5000)
    assert moving_together(comparisons(z, 1.0)) == pytest.approx(np.full((1, 3), np.sqrt(2 * 0.483 / 3)), abs=0.03)
    assert moving_together(comparisons(z[:, 0], 1.0)).shape == (0, 1)


@pytest.mark.parametrize("seed", [0, 10])
def test_no_chain_sticks_far_from_the_mode_of_the_scales_slopes(seed):
    history = pitfalls.drying_up(np.random.default_rng(seed)).drop(columns="true")
    assert abtails.analyse(history).model.converged


@pytest.mark.parametrize("seed", range(3))
def test_nor_at_a_tiny_scale_with_large_sizes(seed, rng):
    history = pd.DataFrame({"experiment": range(4000), "effect": rng.normal(0, 2**0.5, 4000), "se": 1.0})
    assert abtails.analyse(history, seed=seed).model.converged


def test_a_measured_correlation_is_used(rng):
    data, _ = correlated(60, rng, se_spread=0.0)
    noise = pd.DataFrame([[np.nan, -0.7], [-0.7, np.nan]], data.metrics, data.metrics)
    assert fit_model(data, rng, Options(noise)).noise(data.metrics)[0, 1] == pytest.approx(-0.7, abs=0.03)


def test_a_missing_goal_is_predicted_from_the_other_metric(fitted):
    new = comparisons([[np.nan, 2.0]], [1.0, 0.3])
    assert fitted[2].posterior(new).mean[0, 0] == pytest.approx(0.8 * 2 / 1.09, abs=0.25)


def test_draws_moments_and_the_posterior_are_of_one_distribution(fitted, rng):
    data, model = fitted[0][:300], fitted[2]
    draws, (mean, variance) = model.draw(data, ["m0"], rng)["m0"], model.moments(data, ["m0"])["m0"]
    over_the_same_draws = model.mixtures(data, ["m0"], len(mean))["m0"]
    assert mean.mean(axis=0) == pytest.approx(over_the_same_draws.mean, abs=1e-9)
    scores = (draws - mean.mean(axis=0)) / np.sqrt(variance.mean(axis=0) + mean.var(axis=0))
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.03)
    fresh = model.ideas(data, ["m0", "m1"], rng)
    assert stats.spearmanr(fresh["m0"].ravel(), fresh["m1"].ravel())[0] == pytest.approx(0.79, abs=0.1)


def test_it_is_stored_and_loaded_whole(fitted):
    data, _, model = fitted
    assert (form.load(EffectModel, form.dump(model)).posterior(data[:9]).mean == model.posterior(data[:9]).mean).all()
    with pytest.raises(ValueError, match="matching shapes"):
        form.load(EffectModel, form.dump(model).replace(b'"units":[', b'"units":[1,'))


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(unit, rng):
    data, _ = correlated(80, rng)
    scaled = replace(data, effect=data.effect * unit, se=data.se * unit, own_se=data.se * unit)
    own, other = (fit_model(each, np.random.default_rng(1)).posterior(each) for each in (data, scaled))
    assert other.mean / unit == pytest.approx(own.mean, abs=1e-6)


def test_a_copy_of_a_metric_does_no_harm(rng):
    true = rng.standard_normal(200)
    seen = rng.normal(true)
    data = comparisons(np.column_stack([seen, -3 * seen]), [1.0, 3.0])
    assert np.mean((fit_model(data, rng).posterior(data).mean[:, 0] - true) ** 2) == pytest.approx(0.5, abs=0.15)


def test_a_metric_that_is_the_sum_of_two_others_is_fitted_apart(rng):
    parts = rng.normal(0, 2, (100, 3))
    data = comparisons(np.column_stack([parts, parts[:, 0] + parts[:, 2]]), 1.0)
    assert group_metrics(data, ["m2"]) == [(["m0", "m1", "m2"], 3), (["m3", "m2"], 1)]


def test_a_result_audited_as_doubtful_counts_in_part(fitted):
    sure, doubtful = (comparisons([[3.0, 3.0]], 0.3, valid_prob=p) for p in (1.0, 0.6))
    assert fitted[2].posterior(doubtful).mean == pytest.approx(0.6 * fitted[2].posterior(sure).mean)


def test_a_sampler_that_does_not_converge_is_retried_and_reported(rng, monkeypatch):
    monkeypatch.setattr(chains, "SETTLED", replace(chains.ROUGH, ess=1e6, most_sweeps=1000))
    analysis = abtails.analyse(pd.DataFrame({"experiment": range(30), "effect": rng.normal(0, 2, 30), "se": 1.0}))
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not analysis.model.converged
    assert (analysis.fitting.retries, "did not converge" in analysis.fitting.warning) == (2, True)


def test_of_many_metrics_the_goal_is_modelled_with_those_that_tell_most_about_it(rng):
    effect = rng.standard_normal((400, 60))
    effect[:, 0] += effect[:, 17] - effect[:, 44]
    (main, _), *others = groups = group_metrics(comparisons(effect, 1.0), ["m5"])
    assert (main[:2], set(main[2:4]), len(main)) == (["m0", "m5"], {"m17", "m44"}, MOST_TOGETHER)
    assert sorted(m for metrics, own in groups for m in metrics[:own]) == sorted(f"m{j}" for j in range(60))
    assert all("m5" in metrics for metrics, _ in others)


def test_runs_that_agree_are_pooled_and_those_that_do_not_are_kept_apart():
    data = comparisons([3.0, 1.0, 20.0, 0.0, 5.0], [[1.0], [2.0], [1.0], [1.0], [1.0]], idea=["a", "a", "b", "b", ""])
    found = pooled(data, np.zeros(1))
    assert found.effect[:, 0] == pytest.approx([2.6, 2.6, 20, 0, 5], abs=0.06)
    assert found.se[:, 0] == pytest.approx([0.8**0.5, 0.8**0.5, 1, 1, 1], abs=0.01)


def test_variations_of_an_idea_disagree_and_a_winners_luck_does_not(rng):
    ideas, first = np.repeat(np.arange(500), 2).astype(str), rng.standard_normal(40_000)
    reruns = np.column_stack([first[first > 1.96][:500], rng.standard_normal(500)]).ravel()
    assert disagreement(comparisons(reruns, 1.0, idea=ideas)) == [0]
    assert disagreement(comparisons(rng.normal(0, 2, 1000), 1.0, idea=ideas)) == pytest.approx([3], abs=0.8)


def test_a_mixtures_interval_is_never_collapsed_onto_zero():
    mixture = Mixture(np.array([[1.0, 0.01, 0.9]]), np.array([[5.0, 0.0, 5.0]]), np.ones((1, 3)))
    assert np.transpose(mixture.interval()) == pytest.approx(
        np.array([[3.04, 6.96], [-1.96, 1.96], [0, 6.96]]), abs=0.01
    )
    assert mixture.above(0.0) == pytest.approx([1, 0.005, 0.9], abs=1e-6)
    assert mixture.below(0.0) == pytest.approx([0, 0.005, 0], abs=1e-6)


@pytest.mark.usefixtures("settled")
def test_a_fit_runs_until_two_seeds_agree():
    data, _ = correlated(60, np.random.default_rng(0), noise_corr=0.5)
    models = [fit_model(data, np.random.default_rng(seed)) for seed in (1, 2)]
    for convergence in (model.blocks[0].convergence for model in models):
        assert (convergence.converged, convergence.rhat < 1.01, convergence.ess >= 400) == (True, True, True)
    one, other = (model.mixtures(data, ["m0"])["m0"] for model in models)
    # Each has an error of at most a twentieth of a standard deviation.
    assert np.sqrt(np.mean(((one.mean - other.mean) / one.sd) ** 2)) < np.sqrt(2) / 20


def test_the_diagnosis_sees_a_total_that_drifts_or_many_effects_that_do(rng):
    def settles(drifting, by=1.0):
        trace = rng.standard_normal((4, 500, 41))
        trace[0][:, drifting] += by
        rhat, ess = chains.diagnose(trace)
        return rhat < 1.01 and ess > 400

    assert [settles(each) for each in ([], [0], range(1, 9))] == [True, False, False]
    # One effect may mix slowly, but may not be stuck.
    assert [settles([7], by) for by in (0.5, 10)] == [True, False]
    assert chains.diagnose(np.zeros((4, 500, 3))) == (1.0, 2000)
