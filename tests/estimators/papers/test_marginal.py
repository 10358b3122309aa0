from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from abtails import InputError
from abtails.estimators.tails import marginal
from abtails.estimators.tails.prior import Prior
from tests.support import estimates

TWO_SIDED = Prior(0.2, 0.7, 4.0, loss_scale=1.5, loss_alpha=1.2)


def test_the_reference_table():
    for row in pd.read_csv(Path(__file__).parent / "reference/marginal_1d.csv").itertuples():
        prior = Prior(row.location, row.scale, row.alpha)
        found = marginal.posterior(row.effect, row.se, prior)
        ours = [marginal.log_density(row.effect, row.se, prior), found.mean, found.sd, found.prob_positive]
        theirs = [row.log_density, row.posterior_mean, row.posterior_sd, row.prob_positive]
        assert_allclose(np.ravel(ours), theirs, rtol=0, atol=1e-6, err_msg=str(row))


def test_a_normal_prior_gives_the_textbook_posterior():
    found = marginal.posterior([3.0], [2.0], Prior(1.0, 1.0, np.inf))
    assert_allclose([found.mean, found.sd], [[1.4], [0.8**0.5]])
    assert_allclose(found.prob_positive, stats.norm.cdf(1.4 / 0.8**0.5))


@pytest.mark.parametrize("effect", [-30.0, -2.0, 0.1, 3.0, 12.0])
def test_two_sides_against_direct_integration(effect):
    def joint(t):
        prior = stats.t.pdf(t, 4.0, 0.2, 0.7) if t > 0.2 else stats.t.pdf(t, 1.2, 0.2, 1.5)
        return prior * stats.norm.pdf(effect, t)

    total = integrate.quad(joint, -45, 25, points=[0.2, effect])[0]
    mean = integrate.quad(lambda t: t * joint(t), -45, 25, points=[0.2, effect])[0] / total
    positive = integrate.quad(joint, 0, 25, points=[0.2, max(effect, 1)])[0] / total
    found = marginal.posterior(effect, 1.0, TWO_SIDED)
    ours = [marginal.log_density(effect, 1.0, TWO_SIDED), found.mean, found.prob_positive]
    assert_allclose(np.ravel(ours), [np.log(total), mean, positive], atol=1e-6)


@pytest.mark.parametrize("prior", [Prior(0.1, 0.3, 0.8), Prior(-1.0, 2.0, 30.0)])
def test_scores_and_hessian_agree_with_numerical_derivatives(prior, rng):
    data, weight = estimates(prior, 200, rng)[0], rng.random(200)
    names = ["location", "scale", "alpha"]

    def moved(name, step):
        value = getattr(prior, name)
        value = value + step if name == "location" else value * np.exp(step)
        return marginal.derivatives(data.effect, data.se, replace(prior, **{name: value}), weight)

    at = moved("location", 0.0)
    for k, name in enumerate(names):
        above, below = moved(name, 1e-3), moved(name, -1e-3)
        assert_allclose(at.scores[:, k], (above.log_density - below.log_density) / 2e-3, atol=1e-4)
        assert_allclose(at.hessian[k], weight @ (above.scores - below.scores) / 2e-3, rtol=1e-4, atol=1e-3)


def test_rows_do_not_depend_on_how_they_are_batched(rng):
    data = estimates(TWO_SIDED, 20_001, rng)[0]
    together = marginal.posterior(data.effect, data.se, TWO_SIDED)
    apart = marginal.posterior(data.effect[-3:], data.se[-3:], TWO_SIDED)
    assert_allclose(together.mean[-3:], apart.mean, atol=1e-6)


def test_a_scale_that_follows_the_error_is_held_inside_its_range():
    prior = replace(TWO_SIDED, se_power=0.5, se_reference=2.0, se_range=(0.5, 8.0))
    together = marginal.posterior([3.0, -40.0], [0.1, 32.0], prior)
    for k, (effect, se, factor) in enumerate([(3.0, 0.1, 0.5), (-40.0, 32.0, 2.0)]):
        fixed = replace(TWO_SIDED, scale=0.7 * factor, loss_scale=1.5 * factor)
        assert together.mean[k] == pytest.approx(marginal.posterior(effect, se, fixed).mean[0], abs=1e-6)


@pytest.mark.parametrize(
    ("se", "prior", "message"),
    [
        ([1.0, None], TWO_SIDED, "standard error at position 1"),
        (pd.array([1.0, pd.NA]), TWO_SIDED, "standard error at position 1"),
        ([-1.0, 1.0], TWO_SIDED, "standard error at position 0"),
        ([1.0], TWO_SIDED, "one length"),
        ([1.0, 1.0], None, "must be a Prior"),
        ([1.0, 1.0], Prior(0.0, 0.0, 2.0), "positive scale"),
    ],
)
def test_bad_input_is_named(se, prior, message):
    with pytest.raises(InputError, match=message):
        marginal.posterior([1.0, 2.0], se, prior)
