"""The distribution of each variant's z-scores, with everything that is normal integrated out.

Given the states of its levers and surprises, and what it shares with its siblings, an idea of size `w > 0` has

    t ~ Normal(s·(centre + w·mean), s²·w²·covariance)        z ~ Normal(t/se + √c·e₀, rest)

The last axis of each array is the variant.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import jitable, kernel
from abtails.estimators.effects import linear
from abtails.estimators.effects.linear import add, add_scaled, multiply
from abtails.estimators.effects.state import Distribution, Latent, Tests


class Marginal(NamedTuple):
    """The terms above, by metric."""

    z: Floats  # less the control's noise
    snr: Floats  # s/se
    centre: Floats  # m − g
    mean: Floats  # g + √ρ·d + Σ a·λ, at the levers' mean strengths
    covariance: Floats
    rest: Floats  # the covariance of the variant's own noise and of its surprises


@kernel
def marginal_of(tests: Tests, dist: Distribution, latent: Latent) -> Marginal:
    k, count = tests.z.shape
    z, snr, centre, mean = np.empty((k, count)), np.empty((k, count)), np.empty((k, count)), np.empty((k, count))
    covariance, rest, shared = np.empty((k, k, count)), np.empty((k, k, count)), math.sqrt(dist.alike)
    for i in range(k):
        skew = dist.skew[i]
        multiply(snr[i], tests.precision[i], dist.scale)
        for n in range(count):
            z[i, n] = tests.z[i, n] - math.sqrt(tests.control[n]) * latent.control[i, n] * tests.seen[i, n]
        for n in range(count):
            centre[i, n], mean[i, n] = dist.centre[i, n] - skew, skew + shared * latent.idea[i, n]
        for j in range(i + 1):
            dense, noise, absent = dist.dense[i, j], dist.noise[i, j], 1.0 * (i == j)
            for n in range(count):
                both = tests.seen[i, n] * tests.seen[j, n]
                covariance[i, j, n] = dense * (1 - dist.alike * tests.sibling[n])
                rest[i, j, n] = both * (1 - tests.control[n]) * noise + (1 - both) * absent

        add_scaled(rest[i, i], 1.0, latent.surprise[i])
        link = dist.links[i]
        for n in range(count if link else 0):
            carried = link * tests.se[i, n] * tests.precision[0, n]
            rest[i, 0, n] += latent.surprise[i, n] * carried
            rest[0, 0, n] += latent.surprise[i, n] * carried * carried

    spread = np.empty(count)
    for lever in range(len(dist.levers)):
        multiply(spread, dist.on_goal[lever], latent.variance[lever])
        add(mean[0], 1.0, dist.on_goal[lever], latent.mean[lever])
        add(covariance[0, 0], 1.0, dist.on_goal[lever], spread)
        for i in range(1, k):
            value = dist.levers[lever, i]
            add_scaled(mean[i], value, latent.mean[lever])
            add_scaled(covariance[i, 0], value, spread)
            for j in range(1, i + 1):
                add_scaled(covariance[i, j], value * dist.levers[lever, j], latent.variance[lever])
    return Marginal(z, snr, centre, mean, covariance, rest)


class Wanted(NamedTuple):
    """The same terms for some weighted sums of the metrics' effects. A single metric is a sum with one weight."""

    centre: Floats
    mean: Floats
    variance: Floats
    with_results: Floats  # its covariance with each z-score, for an idea of size 1


@kernel
def wanted_of(marginal: Marginal, scale: Floats, weights: Floats) -> Wanted:
    (sums, k), count = weights.shape, scale.size
    centre, mean, variance = np.zeros((sums, count)), np.zeros((sums, count)), np.zeros((sums, count))
    with_results = np.zeros((sums, k, count))
    for place in range(sums):
        for i in range(k):
            weight = weights[place, i]
            if weight:
                add_scaled(centre[place], weight, marginal.centre[i])
                add_scaled(mean[place], weight, marginal.mean[i])
                for j in range(k):
                    add_scaled(with_results[place, j], weight, marginal.covariance[max(i, j), min(i, j)])
        for j in range(k):
            add_scaled(variance[place], weights[place, j], with_results[place, j])
            linear.scale(with_results[place, j], scale)
            linear.scale(with_results[place, j], marginal.snr[j])
    return Wanted(centre, mean, variance, with_results)


@jitable
def factorise(marginal: Marginal, size: Floats, stretch: Floats, factor: Floats, residuals: Floats) -> None:
    """Fill in the Cholesky factor of the z-scores' covariance, and their whitened residuals.

    The ideas have this `size`, and their scale is multiplied by `stretch`.
    """
    (k, count), snr = marginal.z.shape, residuals
    for i in range(k):
        for n in range(count):
            snr[i, n] = marginal.snr[i, n] * size[n] * stretch[n]
        for j in range(i + 1):
            for n in range(count):
                factor[i, j, n] = snr[i, n] * snr[j, n] * marginal.covariance[i, j, n] + marginal.rest[i, j, n]
    for i in range(k):
        for n in range(count):
            true = marginal.centre[i, n] * (size[n] > 0) + size[n] * marginal.mean[i, n]
            residuals[i, n] = marginal.z[i, n] - marginal.snr[i, n] * stretch[n] * true
    linear.cholesky(factor)
    linear.whiten(factor, residuals)


@kernel
def evaluate(marginal: Marginal, size: Floats, stretch: Floats) -> tuple[Floats, Floats, Floats]:
    """Each variant's log density, up to a constant, and what `factorise` gave for it."""
    k, count = marginal.z.shape
    factor, residuals, logs = np.empty((k, k, count)), np.empty((k, count)), np.empty(count)
    factorise(marginal, size, stretch, factor, residuals)
    for n in range(count):
        height, misfit = 1.0, 0.0
        for i in range(k):
            height, misfit = height * factor[i, i, n], misfit + residuals[i, n] ** 2
        logs[n] = math.log(height) - 0.5 * misfit
    return logs, factor, residuals


class Precision(NamedTuple):
    """The inverse of the z-scores' covariance, and its product with their residuals. Steps keep both up to date."""

    inverse: Floats
    gradient: Floats


def precision_of(marginal: Marginal, size: Floats) -> Precision:
    _, factor, residuals = evaluate(marginal, size, np.ones(size.size))
    linear.invert(factor, residuals)
    return Precision(factor, residuals)


@jitable
def signal_to_noise(precision: Floats, scale: Floats, size: Floats) -> Floats:
    """`s·w/se`, by metric."""
    snr = np.empty(precision.shape)
    for i in range(len(snr)):
        for n in range(size.size):
            snr[i, n] = precision[i, n] * scale[n] * size[n]
    return snr


@jitable
def project(precision: Precision, snr: Floats, pattern: Floats, on_goal: Floats, out: Floats) -> None:
    """What the results say about the strength of one `pattern` of effects, which moves the z-scores by `h`.

    Its entry on the goal is taken from `on_goal`, because it may differ by variant. The rows of `out` become
    `inverse·h`, then the information `h·inverse·h`, and then the score `h·gradient`.
    """
    k, h_goal = len(snr), np.empty(on_goal.size)
    multiply(h_goal, snr[0], on_goal)
    for i in range(k):
        multiply(out[i], precision.inverse[i, 0], h_goal)
    for j in range(1, k):
        for i in range(k if pattern[j] else 0):
            add(out[i], pattern[j], linear.entry(precision.inverse, i, j), snr[j])
    multiply(out[k], h_goal, out[0])
    multiply(out[k + 1], h_goal, precision.gradient[0])
    for j in range(1, k):
        if pattern[j]:
            add(out[k], pattern[j], snr[j], out[j])
            add(out[k + 1], pattern[j], snr[j], precision.gradient[j])


@jitable
def change_prior(precision: Precision, projected: Floats, moved: Floats, widened: Floats) -> None:
    """Update `precision` for a change in the prior mean and variance of a `projected` pattern's strength."""
    k, count = precision.gradient.shape
    gain, step, scaled, changes = np.empty(count), np.empty(count), np.empty(count), False
    for n in range(count):
        information, score = projected[k, n], projected[k + 1, n]
        gain[n] = widened[n] / max(1 + widened[n] * information, 1e-12)
        step[n] = moved[n] + gain[n] * (score - moved[n] * information)
        changes |= widened[n] != 0
    for i in range(k):
        add(precision.gradient[i], -1.0, step, projected[i])
        multiply(scaled, gain, projected[i])
        for j in range(i + 1 if changes else 0):
            add(precision.inverse[i, j], -1.0, scaled, projected[j])
