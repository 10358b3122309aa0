"""The core of the model of all metrics, stated in PyMC. A test checks that the Gibbs sampler agrees with it.

It leaves out the levers, siblings and surprises, and takes the standard errors as given. Each idea's size and true
effects are summed out, so NUTS sees only the parameters. The symbols are those of docs/methods.md.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from abtails.estimators.effects import noise, shares
from abtails.estimators.effects.sampler import Evidence
from abtails.estimators.effects.state import SIZES, Tests
from abtails.estimators.effects.widths import Columns


def core_model(evidence: Evidence) -> Any:
    """Its `effects` are each variant's posterior mean on each metric, given one draw of the parameters."""
    prior, w = evidence.columns, SIZES[:, None, None]
    with pm.Model() as model:
        # Every pattern of effects also reaches the goal, through a link from each other metric.
        links = pm.Deterministic("links", _patterns("link", evidence.links)[0])
        patterns = _patterns("column", prior)[:, : len(evidence.tests.z)]  # Only levers have tilts.
        patterns = pt.inc_subtensor(patterns[:, 0], patterns @ links)
        skew, centres, factors = patterns[0], patterns[1 : prior.dense], patterns[prior.dense : prior.levers]

        # An idea of size w has normal true effects. Axes are the size, the variant and the metric.
        scale = pt.exp(pm.Normal("slopes", shape=len(evidence.for_scale)) @ evidence.for_scale)[:, None] * (w > 0)
        mean = scale * (evidence.for_centre.T @ centres + (w - 1) * skew)
        covariance = (scale * w)[..., None] ** 2 * (factors.T @ factors)

        correlation = pm.Deterministic("noise", _noise_correlation(len(evidence.tests.z)))
        log_density, posterior_mean = _given_results(mean, covariance, correlation, evidence.tests)
        joint = pt.log(pm.Deterministic("weights", _size_weights()))[:, None] + log_density
        pm.Potential("results", pt.logsumexp(joint, axis=0).sum())
        pm.Deterministic("effects", (pt.special.softmax(joint, axis=0)[..., None] * posterior_mean).sum(axis=0))
    return model


def _patterns(name: str, prior: Columns) -> Any:
    """Each entry is normal, with a width that has a log-normal factor of its own, one for its pattern and one for its
    place. So most entries are small, and a few are large."""
    count, places = prior.width.shape
    log_factor = (
        pm.Normal(f"{name}_by_entry", 0, prior.entry_sd)
        + pm.Normal(f"{name}_by_pattern", 0, prior.column_sd, shape=(count, 1))
        + pm.Normal(f"{name}_by_place", 0, prior.place_sd, shape=places)
    )
    return (prior.width * pt.exp(log_factor) * pm.Normal(name, prior.location, 1)) @ prior.directions


def _size_weights() -> Any:
    """Some ideas do nothing. The sizes of the others are about those that make a normal into a Student-t."""
    null = pm.math.invlogit(pm.Normal("null_log_odds", *shares.NULL_LOG_ODDS))
    alpha = pm.LogNormal("tail_index", *shares.LOG_TAIL_INDEX)
    sizes = SIZES[1:]
    student = -alpha * (np.log(sizes) + 0.5 / sizes**2) + np.log(np.gradient(np.log(sizes)))
    logs = student + pm.Normal("departures", 0, shares.DEPARTURE_SD, shape=sizes.size)
    return pt.concatenate([[null], (1 - null) * pt.special.softmax(pt.maximum(logs - logs.max(), -300), axis=0)])


def _noise_correlation(k: int) -> Any:
    """Built row by row from partial correlations."""
    root = pt.zeros((k, k))
    for i in range(k):
        left = 1.0
        for j in range(i):
            partial = pt.tanh(noise.CORRELATION_SCALE / math.sqrt(j + 1) * pt.sinh(pm.Normal(f"noise_{i}_{j}")))
            root, left = pt.set_subtensor(root[i, j], left * partial), left * pt.sqrt(1 - partial**2)
        root = pt.set_subtensor(root[i, i], left)
    return root @ root.T + noise.OWN_NOISE * np.eye(k)


def _given_results(mean: Any, covariance: Any, correlation: Any, tests: Tests) -> tuple[Any, Any]:
    """The log density of the results `y = t + D·e`, up to a constant, and the posterior mean of `t`.

    The results are taken in one metric at a time, which lets some be missing.
    """
    se, k = tests.se.T, len(tests.z)
    miss, with_effects = tests.z.T * se - mean, covariance
    of_results = covariance + se[:, :, None] * correlation * se[:, None, :]
    log_density = 0.0
    for j in range(k):
        seen = tests.seen[j]
        variance = of_results[..., j, j] + (1 - seen)
        log_density -= 0.5 * seen * (miss[..., j] ** 2 / variance + pt.log(variance))
        slope = (seen / variance)[..., None] * of_results[..., j]
        mean = mean + (seen * miss[..., j] / variance)[..., None] * with_effects[..., j]
        miss = miss - miss[..., j, None] * slope
        with_effects = with_effects - with_effects[..., j, None] * slope[..., None, :]
        of_results = of_results - of_results[..., j, None] * slope[..., None, :]
    return log_density, mean
