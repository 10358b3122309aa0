"""The Gibbs sampler against NUTS, on a statement of the model that shares only the prior's constants with it."""

import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats

from abtails.estimators.effects.covariates import Covariates
from abtails.estimators.effects.fit import Options, evidence_of
from abtails.estimators.effects.in_pymc import core_model
from abtails.estimators.effects.noise import noise_of
from abtails.estimators.effects.sampler import Chain
from abtails.estimators.proxy.in_pymc import sample
from tests.estimators.effects.support import comparisons


def small_history(rng):
    """Thirty tests with fat-tailed effects and shared noise, in six of which the goal is not in."""
    proxy, se = rng.standard_t(3, 30), rng.lognormal(0, 0.3, (30, 1)) * [1.0, 0.6]
    effect = np.outer(proxy, [0.6, 1.0]) + se * rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 30)
    effect[:6, 0] = np.nan
    data = comparisons(effect, se)
    evidence = evidence_of(data, np.ones(2), np.zeros((0, 2)), Covariates.of(data), Options())
    columns = evidence.columns
    without_levers = {name: getattr(columns, name)[: columns.levers] for name in ("width", "location", "entry_sd")}
    return evidence._replace(columns=columns._replace(**without_levers), surprising=np.zeros(2))


def gibbs(evidence, rng):
    chain = Chain(evidence, rng)
    for _ in range(200):
        chain.sweep(tuning=0.1)
    for _ in range(2500):
        effects, at = chain.sweep(), chain.point
        yield [at.links[1], noise_of(at.noise_root)[0, 1], at.weights[0], *at.slopes, *effects.ravel()]


@pytest.mark.slow
def test_the_sampler_agrees_with_nuts(rng):
    evidence = small_history(rng)
    trace = sample(core_model(evidence), rng, draws=1000, target_accept=0.9).posterior
    parts = trace["links"][..., 1], trace["noise"][..., 0, 1], trace["weights"][..., 0], trace["slopes"]
    theirs = np.dstack([*parts, trace["effects"].to_numpy().mT.reshape(4, 1000, -1)])
    ours = np.array([list(gibbs(evidence, stream)) for stream in rng.spawn(8)])
    assert float(az.rhat(trace, var_names=["effects"])["effects"].max()) < 1.05

    errors = np.hypot(*(array_stats.mcse(each, chain_axis=0, draw_axis=1) for each in (ours, theirs)))
    gaps = ours.mean(axis=(0, 1)) - theirs.mean(axis=(0, 1))
    assert np.abs(gaps / errors).max() < 4
    # So the comparison is sharp enough to show a fault of an eighth of a standard deviation in any true effect.
    assert (errors / ours.std(axis=(0, 1)))[-evidence.tests.z.size :].max() < 1 / 32
