"""The Gibbs steps for each variant's latent variables, which the fit and every posterior share.

In the symbols of docs/methods.md, an idea of size `w > 0` has the true effects

    t = s·(m − g) + s·w·(g + √ρ·d + √(1 − ρ)·L·z + Σ a·λ)        and the z-scores        t/se + √c·e₀ + √(1 − c)·e

Siblings share the idea `d` and the control's noise `e₀`; for a lone variant, `ρ` and `c` are 0. Any idea may also
bring `surprises`. Given `d`, `e₀`, the size and the states of the levers and the surprises, all else is normal, and is
integrated out of every step but the last.

The last axis of each array is the variant. No step draws its own random numbers.
"""

import math

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import inlined, jitable, kernel
from abtails.estimators.effects import linear, surprises
from abtails.estimators.effects.choices import choose, relative
from abtails.estimators.effects.marginal import Precision, change_prior, project, signal_to_noise
from abtails.estimators.effects.state import (
    STATE_MEANS,
    STATE_VARIANCES,
    Distribution,
    Families,
    Latent,
    RandomNumbers,
    Tests,
)


def draw_states(
    tests: Tests, dist: Distribution, latent: Latent, precision: Precision, random: RandomNumbers
) -> tuple[Ints, Ints]:
    """Draw the state of each lever, then of each surprise, and then what siblings share.

    Returns:
        The variants' states of the levers and the families', a row a lever.
    """
    states = _draw_levers(tests, dist, latent, precision, random.own, random.family)
    surprises.draw(tests, dist.links, dist.surprising, dist.scale, latent.surprise, precision, random.surprise)
    if tests.families.first.size:
        _draw_shared(tests, dist, latent, precision, random.shared)
    return states


@kernel
def _draw_levers(
    tests: Tests, dist: Distribution, latent: Latent, precision: Precision, own: Floats, shared: Floats
) -> tuple[Ints, Ints]:
    (k, count), options = tests.z.shape, STATE_MEANS.size
    snr = signal_to_noise(tests.precision, dist.scale, latent.size)
    families, levers, mean, variance = tests.families, dist.levers, latent.mean, latent.variance
    states, parents = np.empty((len(levers), count), np.intp), np.empty((len(levers), families.first.size), np.intp)
    likelihood, misfit, projected = np.empty((options, count)), np.empty((options, count)), np.empty((k + 2, count))
    moved, widened, information, score = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for lever in range(len(levers)):
        project(precision, snr, levers[lever], dist.on_goal[lever], projected)
        for n in range(count):  # As they would be with the lever off.
            without = 1 / max(1 - variance[lever, n] * projected[k, n], 1e-12)
            information[n] = max(projected[k, n], 0.0) * without
            score[n] = (projected[k + 1, n] + mean[lever, n] * projected[k, n]) * without
        for c in range(options):
            m, v = STATE_MEANS[c], STATE_VARIANCES[c]
            for n in range(count):
                height = likelihood[c, n] = 1 / math.sqrt(1 + v * information[n])
                misfit[c, n] = height * height * (m * m * information[n] - (2 * m + v * score[n]) * score[n])
        relative(likelihood, misfit)

        at = lever + 1
        chosen, _, of_families = choose(families, likelihood, dist.shares[lever], dist.copying[at], own[at], shared[at])
        for family in range(of_families.size):
            parents[lever, family] = of_families[family]
        for n in range(count):
            m, v = STATE_MEANS[chosen[n]], STATE_VARIANCES[chosen[n]]
            moved[n], widened[n] = m - mean[lever, n], v - variance[lever, n]
            states[lever, n], mean[lever, n], variance[lever, n] = chosen[n], m, v
        change_prior(precision, projected, moved, widened)
    return states, parents


@kernel
def _draw_shared(tests: Tests, dist: Distribution, latent: Latent, precision: Precision, normal: Floats) -> None:
    """Draw each family's control noise and idea jointly, since either can explain what its results have in common.

    This leaves the `gradient` out of date.
    """
    (k, count), families, size = tests.z.shape, tests.families, tests.families.first.size
    control, idea, snr = latent.control, latent.idea, signal_to_noise(tests.precision, dist.scale, latent.size)
    loadings, shift, term = np.zeros((2 * k, count)), np.zeros((k, count)), np.empty(count)
    priors = linear.inverse_of(dist.noise)[0], linear.inverse_of(dist.dense)[0]
    for i in range(k):
        for n in range(count):
            loadings[i, n] = math.sqrt(tests.control[n]) * tests.seen[i, n]
        linear.add_scaled(loadings[k + i], math.sqrt(dist.alike), snr[i])
        linear.add(shift[i], 1.0, loadings[i], control[i])
        linear.add(shift[i], 1.0, loadings[k + i], idea[i])
    linear.add_product(precision.gradient, precision.inverse, shift)

    matrix, value = np.empty((2 * k, 2 * k, size)), np.zeros((2 * k, size))
    for i in range(2 * k):
        linear.multiply(term, loadings[i], precision.gradient[i % k])
        _sum_by_family(families, term, 0.0, value[i])
        for j in range(i + 1):
            inverse = linear.entry(precision.inverse, i % k, j % k)
            for n in range(count):
                term[n] = loadings[i, n] * loadings[j, n] * inverse[n]
            _sum_by_family(families, term, priors[i // k][i % k, j % k] * (i // k == j // k), matrix[i, j])
    linear.cholesky(matrix)
    linear.whiten(matrix, value)
    for i in range(2 * k):
        linear.add_scaled(value[i], 1.0, normal[i])
    linear.back_solve(matrix, value)
    for i in range(k):
        for family in range(size):
            for n in range(families.first[family], families.end[family]):
                control[i, n], idea[i, n] = value[i, family], value[k + i, family]


@inlined
def _sum_by_family(families: Families, values: Floats, start: float, out: Floats) -> None:
    for family in range(out.size):
        first = np.uintp(families.first[family])
        total = start + values[first] + values[first + np.uintp(1)]
        for n in range(first + np.uintp(2), np.uintp(families.end[family])):
            total += values[n]
        out[family] = total


def draw_effects(
    tests: Tests, dist: Distribution, latent: Latent, inverse: Floats, normal: Floats
) -> tuple[Floats, Floats]:
    """Draw the true effects `t` and the variants' own noise `e`, measured or not.

    Each of `z`, the levers' strengths, the surprises and `e` is a draw from its prior, moved by the regression on how
    far that draw's results miss the real ones. `normal` has a row for each of them.
    """
    return _draw_effects(tests, dist, latent, inverse, np.linalg.cholesky(dist.noise), normal)


@kernel
def _draw_effects(
    tests: Tests, dist: Distribution, latent: Latent, inverse: Floats, noise_root: Floats, normal: Floats
) -> tuple[Floats, Floats]:
    (k, columns), count, levers = dist.root.shape, latent.size.size, len(dist.levers)
    size, own_idea, own_noise, term = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for n in range(count):
        size[n], own_noise[n] = dist.scale[n] * latent.size[n], math.sqrt(1 - tests.control[n])
        own_idea[n] = math.sqrt(1 - dist.alike * tests.sibling[n])

    idea, noise = linear.product(dist.root, normal[:columns]), linear.product(noise_root, normal[-k:])
    true, surprise, strengths = np.empty((k, count)), np.empty((k, count)), np.empty((levers, count))
    for lever in range(levers):
        for n in range(count):
            strengths[lever, n] = (
                latent.mean[lever, n] + math.sqrt(latent.variance[lever, n]) * normal[columns + lever, n]
            )
    for i in range(k):
        skew, shared, row = dist.skew[i], math.sqrt(dist.alike), columns + levers + i
        for n in range(count):
            idea[i, n] = skew + shared * latent.idea[i, n] + own_idea[n] * idea[i, n]
            true[i, n] = dist.scale[n] * (dist.centre[i, n] - skew) * (size[n] > 0)
            surprise[i, n] = math.sqrt(latent.surprise[i, n]) * normal[row, n]
    _add_effects(true, dist, tests.se, size, idea, strengths, surprise)

    miss, gradient, on_idea = np.empty((k, count)), np.zeros((k, count)), np.empty((k, count))
    for i in range(k):
        for n in range(count):
            luck = math.sqrt(tests.control[n]) * latent.control[i, n] + own_noise[n] * noise[i, n]
            miss[i, n] = tests.z[i, n] - tests.precision[i, n] * true[i, n] - tests.seen[i, n] * luck
    linear.add_product(gradient, inverse, miss)
    for i in range(k):
        link = dist.links[i]
        for n in range(count):
            on_idea[i, n] = size[n] * tests.precision[i, n] * gradient[i, n]
            carried = link * tests.se[i, n] * tests.precision[0, n] * gradient[0, n]
            surprise[i, n] = latent.surprise[i, n] * (gradient[i, n] + carried)
    idea, on_noise = linear.product(dist.dense, on_idea), linear.product(dist.noise, gradient)
    for i in range(k):
        linear.multiply(term, own_idea, idea[i])
        linear.multiply(idea[i], own_idea, term)
        linear.add(noise[i], 1.0, own_noise, on_noise[i])
    for lever in range(levers):
        linear.multiply(term, dist.on_goal[lever], on_idea[0])
        for i in range(1, k):
            linear.add_scaled(term, dist.levers[lever, i], on_idea[i])
        linear.multiply(strengths[lever], latent.variance[lever], term)
    _add_effects(true, dist, tests.se, size, idea, strengths, surprise)
    return true, noise


@jitable
def _add_effects(
    true: Floats, dist: Distribution, se: Floats, size: Floats, idea: Floats, strengths: Floats, surprise: Floats
) -> None:
    """`true += s·w·(idea + Σ a·λ) + v`, for surprises in standard errors. This overwrites `idea`."""
    for lever in range(len(strengths)):
        linear.add(idea[0], 1.0, dist.on_goal[lever], strengths[lever])
        for i in range(1, len(true)):
            linear.add_scaled(idea[i], dist.levers[lever, i], strengths[lever])
    for i in range(len(true)):
        linear.add(true[i], 1.0, size, idea[i])
        linear.add(true[i], 1.0, se[i], surprise[i])
        linear.add(true[0], dist.links[i], se[i], surprise[i])
