from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from abtails import InputError, Prior, analyse, fit_tails
from abtails.estimators.tails import fit as tails
from abtails.estimators.tails import marginal
from abtails.estimators.tails.description import envelopes
from tests.support import estimates, real

FAT = Prior(-0.1, 0.8, 1.4)
FIELDS = ["location", "scale", "alpha", "location_se", "scale_se", "alpha_se"]


def numbers(fit):
    return [asdict(fit)[name] for name in FIELDS]


@pytest.mark.parametrize(
    ("name", "metric", "n", "expected", "loglik"),
    [
        ("asos", "1", 99, [0.02029, 0.10553, 1.03076, 0.0277, 0.0329, 0.1871], -62.898),
        ("asos", "2", 94, [-0.03907, 0.18050, 1.13402, 0.0409, 0.0605, 0.2357], -91.433),
        ("asos", "3", 94, [0.00449, 0.21244, 1.30139, 0.0482, 0.0590, 0.2696], -97.212),
        ("asos", "4", 94, [0.02542, 0.24863, 1.42054, 0.0521, 0.0768, 0.3040], -104.333),
        ("upworthy", "metric", 14_493, [-4.233, 25.436, 5.336, 0.509, 0.633, 0.376], -74330.26),
    ],
)
def test_the_reference_fits(name, metric, n, expected, loglik):
    rows = real(name).table.query("excluded_by == '' and metric == @metric")
    fit = fit_tails(rows["effect"], rows["se"], cluster=rows["experiment"])
    assert (fit.n, fit.status) == (n, "ok")
    assert_allclose(numbers(fit), expected, rtol=0.005)
    assert fit.loglik == pytest.approx(loglik, abs=0.01)


@pytest.mark.parametrize("count", [150, 5000])
def test_the_interval_ends_where_the_profile_likelihood_says(count, rng):
    data = estimates(FAT, count, rng)[0]
    fit = tails.fit(data)

    def drop(alpha):
        def loss(point):
            return -marginal.log_density(data.effect, data.se, Prior(point[0], np.exp(point[1]), alpha)).sum()

        return 2 * (fit.loglik + optimize.minimize(loss, [0.0, 0.0], method="Nelder-Mead").fun)

    lower, upper = map(drop, fit.alpha_interval)
    assert lower == pytest.approx(upper, rel=0.01)
    assert 3.83 < lower < 1.5 * 3.84  # The sandwich may raise the cut, but never lowers it.


def test_a_large_history_recovers_the_truth(rng):
    fit = tails.fit(estimates(FAT, 30_000, rng)[0])
    errors = np.array(numbers(fit)[:3]) - [-0.1, 0.8, 1.4]
    assert (np.abs(errors) < 4 * np.array(numbers(fit)[3:])).all()
    # With this much data, the profile interval is Wald's.
    assert np.ptp(fit.alpha_interval) == pytest.approx(2 * 1.96 * fit.alpha_se, rel=0.05)
    assert fit.verdict == "fat"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([-8, 8]) | st.floats(-8, 8), st.floats(1e-3, 1e3))
def test_units_row_order_and_the_size_of_weights_change_nothing(seed, power, factor):
    rng, unit = np.random.default_rng(seed), 10.0**power
    data, weight, order = estimates(FAT, 150, rng)[0], rng.random(150), rng.permutation(150)
    plain = fit_tails(data.effect, data.se, weight=weight)
    other = fit_tails(data.effect[order] * unit, data.se[order] * unit, weight=weight[order] * factor)
    assert (other.status, other.verdict) == (plain.status, plain.verdict)
    assert_allclose(np.divide(numbers(other), [unit, unit, 1] * 2), numbers(plain), rtol=1e-6)
    assert_allclose(other.alpha_interval, plain.alpha_interval, rtol=1e-5)


def test_a_weight_of_zero_drops_the_row(rng):
    data = estimates(FAT, 200, rng)[0]
    with_fluke = fit_tails([*data.effect, 1e6], [*data.se, 1.0], weight=[1] * 200 + [0])
    assert with_fluke == fit_tails(data.effect, data.se)


def test_copies_within_an_experiment_add_no_certainty(rng):
    data = estimates(FAT, 300, rng)[0]
    copied = fit_tails(np.tile(data.effect, 4), np.tile(data.se, 4), cluster=np.tile(np.arange(300), 4))
    assert_allclose(numbers(copied), numbers(tails.fit(data)), rtol=1e-4)


@pytest.mark.parametrize("scale", [0.0, 0.01, 0.1, 0.3, 1.0])
@pytest.mark.parametrize("alpha", [1.0, 5.0, np.inf])
def test_the_fit_is_never_worse_than_any_normal(scale, alpha, rng):
    for _ in range(5):
        data = estimates(Prior(0.0, scale, alpha), 100, rng)[0]
        variance = data.se**2 + np.linspace(0, 3, 300)[:, None] ** 2
        mean = (data.effect / variance).sum(axis=1, keepdims=True) / (1 / variance).sum(axis=1, keepdims=True)
        normal = -0.5 * ((data.effect - mean) ** 2 / variance + np.log(2 * np.pi * variance)).sum(axis=1)
        assert tails.fit(data, interval=False).loglik >= normal.max() - 1e-6


@pytest.mark.parametrize(
    ("effect", "status", "verdict"),
    [
        (np.linspace(-30, 30, 19), "too_few", "cannot_tell"),
        (np.linspace(-1, 1, 200), "no_signal", "cannot_tell"),
        (np.zeros(200), "no_signal", "cannot_tell"),
        (np.linspace(-10, 10, 500), "normal_tails", "thin"),
    ],
)
def test_a_boundary_gets_a_status_and_no_standard_error(effect, status, verdict):
    fit = fit_tails(effect, np.ones(effect.size))
    assert (fit.status, fit.verdict) == (status, verdict)
    assert np.isnan(numbers(fit)[2:]).all()


def test_a_bad_error_is_refused_by_position():
    with pytest.raises(InputError, match="standard error at position 1"):
        fit_tails([1.0, 2.0], [1.0, 0.0])


def test_a_tail_faked_by_one_fluke_is_said_to_rest_on_it(rng):
    data = estimates(Prior(0.0, 2.0, np.inf), 25, rng)[0]
    rows = pd.DataFrame({"experiment": range(26), "effect": [*data.effect, 2000], "se": [*data.se, 1]})
    found = analyse(rows, effects_are="difference").tails
    assert (found.verdict, found.rests_on_one) == ("fat", True)


def test_a_wrong_tail_leaves_the_band_on_the_right_side(rng):
    data = estimates(Prior(0.0, 2.0, 3.0), 5000, rng)[0]
    thinner, fatter = (envelopes(data, Prior(0.0, 2.0, alpha), rng)[1] for alpha in (8.0, 1.5))
    assert (thinner.observed > thinner.upper)[25:].mean() > 0.5
    assert (fatter.observed < fatter.lower)[25:].mean() > 0.5
