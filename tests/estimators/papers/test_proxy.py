from dataclasses import replace

import arviz
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from abtails import InputError, ReportError, fit_proxy
from abtails.advice.checks.pair import fit_history
from abtails.data.pairing import pair_with_noise
from abtails.estimators.proxy import importance, marginal2d
from abtails.estimators.proxy import in_pymc as proxy_pymc
from abtails.estimators.proxy.importance import Hyperpriors
from abtails.parameters.model import PriorParameters
from tests.support import frame, real
from validation.paper import ESTIMATOR, WORLD


def fit(pairs, **params):
    return fit_proxy(frame(pairs), proxy="p", goal="g", **{"noise_correlation": 0.9} | params)


@pytest.fixture
def corpus(rng):
    return WORLD.corpus(40, rng)[0]


def test_asos_is_consistent_with_the_reference_maximum(rng):
    table = real("asos").table
    n, mean, variance = (table[[f"control_{x}", f"treatment_{x}"]].to_numpy(float) for x in ("n", "mean", "variance"))
    # The reference takes each arm's own variance, where the reader pools them.
    se = 100 * np.sqrt((variance / n).sum(axis=1)) * n.sum(axis=1) / (n * mean).sum(axis=1)
    pairs = pair_with_noise(table.assign(se=se), "1", "4", "nested").pairs.complete
    best = {"scale_proxy": 0.1791, "scale_goal": 0.2272, "true_corr": 0.849, "nu": 1.442}
    assert marginal2d.log_density(pairs, np.array([*best.values(), 0, 0])).sum() == pytest.approx(-117.910, abs=0.002)
    priors = Hyperpriors.for_pairs(pairs, **dict(PriorParameters(locations="zero")))
    found = fit_history(pairs, priors, rng, engine="importance")
    for name, value in best.items():
        assert 0.2 < found.weights @ (found.draws[:, marginal2d.PARAMETERS.index(name)] < value) < 0.8, name


def test_noise_alone_is_not_mistaken_for_a_link(rng):
    pairs = WORLD.corpus(3000, rng)[0]
    found = fit(pairs).estimate("true_corr")
    assert np.corrcoef(pairs.proxy, pairs.goal)[0, 1] > 0.4
    assert found.mean == pytest.approx(-0.2, abs=found.upper - found.lower)
    assert found.upper < 0.1


@pytest.mark.slow
def test_nuts_takes_over_a_failed_fit_and_agrees(corpus, monkeypatch):
    ours = fit(corpus)
    monkeypatch.setattr(importance, "MAX_PARETO_K", -np.inf)
    theirs = fit(corpus)
    assert (ours.engine, theirs.engine) == ("importance", "nuts")
    a, b = ours.posterior(corpus), theirs.posterior(corpus)
    assert_allclose(a.goal_prob_positive, b.goal_prob_positive, atol=0.02)
    assert_allclose(a.goal_mean / a.goal_sd, b.goal_mean / a.goal_sd, atol=0.05)
    for each in ours, theirs:
        table = arviz.summary(each.to_arviz(), var_names=["true_corr"], kind="stats")
        assert float(table["mean"].iloc[0]) == pytest.approx(each.estimate("true_corr").mean, abs=0.02)


@pytest.mark.slow
def test_the_papers_latent_model_agrees(rng):
    """A short run, held to its own Monte Carlo error. `make validate` has the long ones."""
    pairs = WORLD.corpus(20, rng)[0]
    ours = fit_history(pairs, ESTIMATOR.priors, rng, engine="importance")
    found = proxy_pymc.compare_with_latent(ours, pairs, ESTIMATOR.priors, rng, draws=500)
    assert found["mean_gap"] < 4 / np.sqrt(found["ess"])
    assert found["prob_positive_gap"] < 2 / np.sqrt(found["ess"])


def test_a_fit_that_fails_every_engine_is_no_answer(corpus, monkeypatch):
    failed = replace(fit(corpus), sound=False)
    monkeypatch.setattr(proxy_pymc, "fit_nuts", lambda *_, **__: failed)
    with pytest.raises(ReportError, match="failed its diagnostics"):
        fit(corpus, engine="nuts")


@pytest.mark.parametrize(("proxy", "goal"), [(1e-8, 1e-8), (1e8, 1e8), (100.0, 1e-6)])
def test_units_change_no_correlation_and_no_probability(corpus, proxy, goal):
    scaled = replace(corpus, proxy=corpus.proxy * proxy, proxy_se=corpus.proxy_se * proxy)
    scaled = replace(scaled, goal=corpus.goal * goal, goal_se=corpus.goal_se * goal)
    a, b = fit(corpus), fit(scaled)
    for name in "true_corr", "nu":
        assert b.estimate(name).mean == pytest.approx(a.estimate(name).mean, abs=1e-6)
    assert_allclose(b.posterior(scaled).goal_prob_positive, a.posterior(corpus).goal_prob_positive, atol=1e-6)


def test_priors_can_be_fixed(corpus):
    assert (fit(corpus, priors={"nu": "normal", "locations": "zero"}).draws[:, 3:] == [np.inf, 0, 0]).all()
    assert (fit(corpus, priors={"nu": 0.8}).draws[:, 3] == 0.8).all()


def test_nu_can_fall_below_one(rng):
    pairs = replace(WORLD, tail_factor=0.06).corpus(400, rng)[0]
    assert fit(pairs).estimate("nu").upper < 1


def test_copies_that_share_a_control_do_not_narrow_the_interval(rng):
    pairs = WORLD.corpus(300, rng)[0]
    copies = pd.concat(frame(pairs, variant=name) for name in "abcd")
    once, four = fit(pairs), fit_proxy(copies, proxy="p", goal="g", noise_correlation=0.9)
    assert four.design_effect == pytest.approx(4)
    assert vars(four.estimate("true_corr")) == pytest.approx(vars(once.estimate("true_corr")), abs=0.03)


def test_one_result_at_z_1000_is_taken_at_its_word(corpus):
    corpus.goal[0] = 1000 * corpus.goal_se[0]
    assert fit(corpus).posterior(corpus).goal_mean[0] == pytest.approx(corpus.goal[0], rel=1e-3)


def test_no_true_variation_leaves_the_correlation_unknown(rng):
    found = fit(replace(WORLD, null_share=1.0).corpus(200, rng)[0]).estimate("true_corr")
    assert found.upper - found.lower > 1.5


@pytest.mark.parametrize("value", [1, -1, 1.2, ""])
def test_an_impossible_noise_correlation_is_named(corpus, value):
    with pytest.raises(InputError, match=r"noise_correlation.*between -1 and 1"):
        fit(corpus, noise_correlation=value)


@pytest.mark.parametrize(
    ("value", "message"),
    [(1.0, "copy of the other"), (-1.0, "copy of the other"), (1.2, "noise_corr"), (np.nan, "needs the noise")],
)
def test_an_impossible_or_empty_column_is_named(corpus, value, message):
    with pytest.raises(InputError, match=message):
        fit_proxy(frame(corpus, noise_corr=value), proxy="p", goal="g")


def test_a_copy_of_the_goal_and_a_tiny_history_are_named(corpus):
    with pytest.raises(InputError, match="copy of the goal"):
        fit(replace(corpus, proxy=2 * corpus.goal, proxy_se=2 * corpus.goal_se))
    with pytest.raises(InputError, match="3 experiments have both metrics"):
        fit(corpus[:3])
