"""The Gibbs steps for each variant's latent variables, which the fit and every posterior share.

In the symbols of docs/methods.md, an idea of size `w > 0` has the true effects

    t = s·(m − g) + s·w·(g + √ρ·d + √(1 − ρ)·L·z + Σ a·λ)        and the z-scores        t/se + √c·e₀ + √(1 − c)·e

Siblings share the idea `d` and the control's noise `e₀`; for a lone variant, `ρ` and `c` are 0. Any idea may also
bring `surprises`. Given `d`, `e₀`, the size and the states of the levers and the surprises, all else is normal, and is
integrated out of every step but the last.

The last axis of each array is the variant. No step draws its own random numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import exp, jitable, kernel
from abtails.estimators.effects import linear, surprises
from abtails.estimators.effects.choices import choose
from abtails.estimators.effects.linear import add, add_scaled, entry, multiply, product
from abtails.estimators.effects.state import (
    SIZES,
    STATE_MEANS,
    STATE_VARIANCES,
    Distribution,
    Latent,
    RandomNumbers,
    Tests,
)


class PriorMoments(NamedTuple):
    """The mean and the covariance of the part of `t` that is multiplied by `s·w`, and what a surprise would add."""

    mean: Floats
    covariance: Floats
    exposure: surprises.Exposure


class SizeLikelihoods(NamedTuple):
    """What the results say under each of `SIZES`, with the surprise on each variant's extreme metric left open."""

    likelihood: Floats  # by size
    states: Floats  # by size: the probabilities of that surprise's states
    information: Floats  # by size: that which the results have on it
    score: Floats
    mean: Floats  # by size and wanted metric: the posterior mean of `t`, without that surprise
    variance: Floats
    moved: Floats  # the same: how far one error of that surprise moves the mean
    other_surprises: Floats  # by wanted metric: the prior variance that the other metrics' surprises add


@kernel
def initial_state(tests: Tests, levers: int) -> Latent:
    k, count = tests.z.shape
    mean, variance = np.zeros((levers, count)), np.zeros((levers, count))
    return Latent(np.ones(count), mean, variance, np.zeros((k, count)), np.zeros((k, count)), np.zeros((k, count)))


@jitable
def _sum_of_levers(dist: Distribution, strengths: Floats) -> Floats:
    """`Σ a·λ`, by metric."""
    out = product(dist.levers.T.copy(), strengths)
    for lever, tilt in enumerate(dist.tilts):
        add(out[0], 1.0, tilt, strengths[lever])
    return out


@jitable
def _prior_mean(dist: Distribution, latent: Latent, strengths: Floats) -> Floats:
    """`g + √ρ·d + Σ a·λ`, by metric."""
    mean = _sum_of_levers(dist, strengths)
    for i in range(len(mean)):
        mean[i] += dist.skew[i]
        add_scaled(mean[i], math.sqrt(dist.alike), latent.idea[i])
    return mean


@jitable
def prior_moments(tests: Tests, dist: Distribution, latent: Latent) -> PriorMoments:
    k, count = tests.z.shape
    covariance = np.zeros((k, k, count))
    dense, own = product(dist.root, dist.root.T.copy()), 1 - dist.alike * tests.sibling
    for i in range(k):
        for j in range(i + 1):
            add_scaled(covariance[i, j], dense[i, j], own)
            for lever in range(len(dist.levers)):
                both = dist.levers[lever, i] * dist.levers[lever, j]
                if both != 0:
                    add_scaled(covariance[i, j], both, latent.variance[lever])
    tilted = np.empty(count)
    for lever, tilt in enumerate(dist.tilts):
        multiply(tilted, tilt, latent.variance[lever])
        add(covariance[0, 0], 1.0, tilted, tilt)
        for i, value in enumerate(dist.levers[lever]):
            if value:
                add_scaled(covariance[i, 0], value * (1 + (i == 0)), tilted)
    mean = _prior_mean(dist, latent, latent.mean)
    return PriorMoments(mean, covariance, surprises.exposure_of(tests, dist))


@jitable
def signal_to_noise(tests: Tests, dist: Distribution, size: Floats) -> Floats:
    """`s·w/se`, by metric."""
    snr, scale = np.empty(tests.z.shape), dist.scale * size
    for i in range(len(snr)):
        multiply(snr[i], tests.precision[i], scale)
    return snr


@jitable
def residuals_of(tests: Tests, dist: Distribution, latent: Latent, mean: Floats, size: Floats) -> Floats:
    """The z-scores, less their means for ideas of these sizes. `mean` is as in `PriorMoments`."""
    k, count = tests.z.shape
    out = np.empty((k, count))
    for i in range(k):
        for n in range(count):
            true = dist.scale[n] * (dist.centre[i, n] - dist.skew[i] + size[n] * mean[i, n]) * (size[n] > 0)
            luck = math.sqrt(tests.control[n]) * latent.control[i, n] * tests.seen[i, n]
            out[i, n] = tests.z[i, n] - tests.precision[i, n] * true - luck
    return out


@jitable
def factorise(
    tests: Tests, dist: Distribution, latent: Latent, moments: PriorMoments, size: Floats, factor: Floats
) -> None:
    """Fill `factor` with the Cholesky factor of the z-scores' covariance, for ideas of these sizes."""
    snr, seen, control = signal_to_noise(tests, dist, size), tests.seen, tests.control
    for i in range(len(snr)):
        for j in range(i + 1):
            signal, noise, absent = moments.covariance[i, j], dist.noise[i, j], 1.0 * (i == j)
            for n in range(size.size):
                both = seen[i, n] * seen[j, n]
                own_noise = both * (1 - control[n]) * noise + (1 - both) * absent
                factor[i, j, n] = snr[i, n] * snr[j, n] * signal[n] + own_noise
    surprises.widen(factor, moments.exposure, latent.surprise)
    linear.cholesky(factor)


@jitable
def density_of(factor: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The z-scores' density is proportional to `height·exp(−misfit/2)`. This whitens `residuals`."""
    linear.whiten(factor, residuals)
    height, misfit = np.ones(residuals.shape[1]), np.zeros(residuals.shape[1])
    for i in range(len(residuals)):
        linear.scale(height, factor[i, i])
        add(misfit, 1.0, residuals[i], residuals[i])
    return height, misfit


@jitable
def _relative(height: Floats, misfit: Floats) -> None:
    """Overwrite `height` with `height·exp(−misfit/2)`, up to a factor for each variant."""
    least = misfit[0].copy()
    for c in range(len(misfit)):
        for n in range(least.size):
            least[n] = min(least[n], misfit[c, n])
    for c in range(len(height)):
        for n in range(least.size):
            height[c, n] *= exp(0.5 * (least[n] - misfit[c, n]))


@jitable
def weigh_sizes(
    tests: Tests, dist: Distribution, latent: Latent, moments: PriorMoments, wanted: Ints
) -> SizeLikelihoods:
    """Either a large idea or a surprise can explain an extreme result, and a chain that drew them in turn would stay
    with the first that it found. So that result's surprise is summed out here, and `draw_sizes` must come next."""
    (k, count), exposure = tests.z.shape, moments.exposure
    chance, pattern = np.empty(count), np.zeros((k, count))
    for n, j in enumerate(tests.extreme):
        latent.surprise[j, n], chance[n] = 0.0, exposure.chance[j, n]
        pattern[0, n] = exposure.on_goal_z[j, n]
        pattern[j, n] = 1.0
    with_results, other_surprises = surprises.with_results(exposure, latent.surprise, wanted)

    by_size, by_metric = (SIZES.size, count), (SIZES.size, wanted.size, count)
    states = np.empty((SIZES.size, surprises.VARIANCES.size, count))
    found = SizeLikelihoods(
        np.empty(by_size), states, np.zeros(by_size), np.zeros(by_size),
        np.zeros(by_metric), np.zeros(by_metric), np.zeros(by_metric), other_surprises,
    )  # fmt: skip
    misfit, factor, link = np.empty(by_size), np.empty((k, k, count)), np.empty((k, count))
    for g, w in enumerate(SIZES):
        size = np.full(count, w)
        factorise(tests, dist, latent, moments, size, factor)
        residuals, surprise = residuals_of(tests, dist, latent, moments.mean, size), pattern.copy()
        height, squares = density_of(factor, residuals)
        linear.whiten(factor, surprise)
        for j in range(k):
            add(found.information[g], 1.0, surprise[j], surprise[j])
            add(found.score[g], 1.0, surprise[j], residuals[j])
        higher, explained = surprises.weigh(found.information[g], found.score[g], chance, states[g])
        for n in range(count):
            found.likelihood[g, n], misfit[g, n] = height[n] * higher[n], squares[n] - explained[n]

        for place, i in enumerate(wanted):
            mean, variance, moved = found.mean[g, place], found.variance[g, place], found.moved[g, place]
            for j in range(k):
                covariance = entry(moments.covariance, i, j)
                for n in range(count):
                    by_idea = (dist.scale[n] * w) ** 2 * tests.precision[j, n] * covariance[n]
                    link[j, n] = by_idea + with_results[place, j, n]
            linear.whiten(factor, link)
            for j in range(k):
                add(mean, 1.0, link[j], residuals[j])
                add(variance, -1.0, link[j], link[j])
                add(moved, -1.0, link[j], surprise[j])
            for n in range(count):
                mean[n] += dist.scale[n] * (dist.centre[i, n] - dist.skew[i] + w * moments.mean[i, n]) * (w > 0)
                variance[n] += (dist.scale[n] * w) ** 2 * moments.covariance[i, i, n] + other_surprises[place, n]
                moved[n] += surprises.moves(exposure, tests.extreme[n], i, n)
    _relative(found.likelihood, misfit)
    return found


@jitable
def draw_sizes(
    tests: Tests, dist: Distribution, latent: Latent, sizes: SizeLikelihoods, random: RandomNumbers
) -> Floats:
    """Draw each size, and with it the extreme result's surprise. Returns each size's probability."""
    everywhere = np.outer(np.ones(dist.shares.shape[1]), dist.weights)
    chosen, chance, _ = choose(tests, sizes.likelihood, everywhere, dist.copying[0], random.own[0], random.family[0])
    for n, g in enumerate(chosen):
        latent.size[n] = SIZES[g]
        latent.surprise[tests.extreme[n], n] = surprises.pick(sizes.states[g], n, random.surprise[-1, n])
    return chance


@jitable
def precision_of(tests: Tests, dist: Distribution, latent: Latent, moments: PriorMoments) -> Floats:
    """The inverse of the z-scores' covariance."""
    inverse = np.empty(moments.covariance.shape)
    factorise(tests, dist, latent, moments, latent.size, inverse)
    linear.invert(inverse)
    return inverse


@jitable
def draw_states(
    tests: Tests, dist: Distribution, latent: Latent, moments: PriorMoments, inverse: Floats, random: RandomNumbers
) -> tuple[Ints, Ints]:
    """Draw the state of each lever and then of each surprise, and keep `inverse` up to date by a change of rank one.

    Returns:
        The variants' states of the levers and the families', a row a lever.
    """
    (k, count), levers = tests.z.shape, len(dist.levers)
    states, parents = np.empty((levers, count), np.intp), np.empty((levers, tests.first.size), np.intp)
    snr = signal_to_noise(tests, dist, latent.size)
    gradient = linear.times(inverse, residuals_of(tests, dist, latent, moments.mean, latent.size))
    likelihood, misfit = np.empty((STATE_MEANS.size, count)), np.empty((STATE_MEANS.size, count))
    on_goal = snr[0].copy()
    for lever, pattern in enumerate(dist.levers.copy()):
        multiply(snr[0], on_goal, pattern[0] + dist.tilts[lever])
        pattern[0] = 1.0
        # With h for the lever's pattern in z-scores, these are inverse·h, h·inverse·h and h·inverse·residuals.
        column, information, score = np.zeros((k, count)), np.zeros(count), np.zeros(count)
        for j in range(k):
            for i in range(k if pattern[j] else 0):
                add(column[i], pattern[j], entry(inverse, i, j), snr[j])
        for j in range(k):
            add(information, pattern[j], snr[j], column[j])
            add(score, pattern[j], snr[j], gradient[j])
        mean, variance = latent.mean[lever], latent.variance[lever]
        _weigh_states(information, score, mean, variance, likelihood, misfit)
        own, family = random.own[lever + 1], random.family[lever + 1]
        chosen, _, of_families = choose(tests, likelihood, dist.shares[lever], dist.copying[lever + 1], own, family)
        for at, state in enumerate(of_families):
            parents[lever, at] = state

        gain, step, scaled = np.empty(count), np.empty(count), np.empty(count)
        for n, state in enumerate(chosen):
            moved, widened = STATE_MEANS[state] - mean[n], STATE_VARIANCES[state] - variance[n]
            gain[n] = widened / max(1 + widened * information[n], 1e-12)
            step[n] = moved + gain[n] * (score[n] - moved * information[n])
            states[lever, n], mean[n], variance[n] = state, STATE_MEANS[state], STATE_VARIANCES[state]
        for i in range(k):
            add(gradient[i], -1.0, step, column[i])
            multiply(scaled, gain, column[i])
            for j in range(i + 1):
                add(inverse[i, j], -1.0, scaled, column[j])
    surprises.draw(latent.surprise, moments.exposure, inverse, gradient, random.surprise)
    return states, parents


@jitable
def _weigh_states(
    information: Floats, score: Floats, mean: Floats, variance: Floats, likelihood: Floats, misfit: Floats
) -> None:
    """Fill in each state's likelihood, from what the results say of a lever whose strength has this prior now."""
    p, q = np.empty(score.size), np.empty(score.size)
    for n in range(score.size):  # The same, with the lever off.
        without = 1 / max(1 - variance[n] * information[n], 1e-12)
        p[n], q[n] = max(information[n], 0.0) * without, (score[n] + mean[n] * information[n]) * without
    for c in range(STATE_MEANS.size):
        m, v = STATE_MEANS[c], STATE_VARIANCES[c]
        for n in range(score.size):
            height = 1 / math.sqrt(1 + v * p[n])
            likelihood[c, n] = height
            misfit[c, n] = height * height * (m * m * p[n] - 2 * m * q[n] - v * q[n] * q[n])
    _relative(likelihood, misfit)


@jitable
def inverse_of(matrix: Floats) -> Floats:
    """Of one symmetric matrix."""
    k = len(matrix)
    factor, out = matrix.copy().reshape((k, k, 1)), np.empty((k, k))
    linear.cholesky(factor)
    linear.invert(factor)
    for i in range(k):
        for j in range(k):
            out[i, j] = entry(factor, i, j)[0]
    return out


@jitable
def draw_shared(tests: Tests, dist: Distribution, latent: Latent, inverse: Floats, normal: Floats) -> None:
    """Draw each family's control noise and idea jointly, since either can explain what its results have in common."""
    (k, count), families = tests.z.shape, tests.first.size
    latent.control[:], latent.idea[:] = 0.0, 0.0
    mean = _prior_mean(dist, latent, latent.mean)
    gradient = linear.times(inverse, residuals_of(tests, dist, latent, mean, latent.size))
    snr, loading = signal_to_noise(tests, dist, latent.size), np.zeros((2 * k, count))
    for i in range(k):
        multiply(loading[i], np.sqrt(tests.control), tests.seen[i])
        add_scaled(loading[k + i], math.sqrt(dist.alike), snr[i])
    priors = inverse_of(dist.noise), inverse_of(product(dist.root, dist.root.T.copy()))
    precision, value, term = np.empty((2 * k, 2 * k, families)), np.zeros((2 * k, families)), np.empty(count)
    for i in range(2 * k):
        multiply(term, loading[i], gradient[i % k])
        _add_by_family(tests, term, value[i])
        for j in range(i + 1):
            precision[i, j] = priors[i // k][i % k, j % k] * (i // k == j // k)
            multiply(term, loading[i], loading[j])
            linear.scale(term, entry(inverse, i % k, j % k))
            _add_by_family(tests, term, precision[i, j])
    linear.cholesky(precision)
    linear.whiten(precision, value)
    value += normal
    linear.back_solve(precision, value)
    for i in range(k):
        for family in range(families):
            for n in range(tests.first[family], tests.end[family]):
                latent.control[i, n], latent.idea[i, n] = value[i, family], value[k + i, family]


@jitable
def _add_by_family(tests: Tests, values: Floats, out: Floats) -> None:
    for family in range(out.size):
        for n in range(tests.first[family], tests.end[family]):
            out[family] += values[n]


@kernel
def draw_normals(
    tests: Tests, dist: Distribution, latent: Latent, inverse: Floats, normal: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Draw `z`, the levers' strengths `a`, the surprises `v` and the variants' own noise `e`, measured or not.

    Each is a draw from its prior, moved by the regression on how far that draw's results miss the real ones.
    `normal` has a row for each of them, and is overwritten.
    """
    k, columns = dist.root.shape
    own, strengths, surprise = normal[:columns], normal[columns : -2 * k], normal[-2 * k : -k]
    exposure = surprises.exposure_of(tests, dist)
    noise = product(np.linalg.cholesky(dist.noise), normal[-k:])
    own_idea, own_noise = np.sqrt(1 - dist.alike * tests.sibling), np.sqrt(1 - tests.control)
    for lever in range(len(strengths)):
        linear.scale(strengths[lever], np.sqrt(latent.variance[lever]))
        add_scaled(strengths[lever], 1.0, latent.mean[lever])
    mean, dense = _prior_mean(dist, latent, strengths), product(dist.root, own)
    for i in range(k):
        add(mean[i], 1.0, own_idea, dense[i])
    miss = residuals_of(tests, dist, latent, mean, latent.size)
    for i in range(k):
        add(miss[i], -1.0, noise[i], own_noise * tests.seen[i])
        linear.scale(surprise[i], np.sqrt(latent.surprise[i]))
        add_scaled(miss[i], -1.0, surprise[i])
        add(miss[0], -1.0, surprise[i], exposure.on_goal_z[i])

    gradient = linear.times(inverse, miss)
    on_noise = product(dist.noise, gradient)
    for i in range(k):
        for n in range(gradient.shape[1]):
            surprise[i, n] += latent.surprise[i, n] * (gradient[i, n] + exposure.on_goal_z[i, n] * gradient[0, n])
            surprise[i, n] *= exposure.on_metric[i, n]
    gradient *= signal_to_noise(tests, dist, latent.size)
    on_own, on_strengths = product(dist.root.T.copy(), gradient), product(dist.levers, gradient)
    for i in range(k):
        add(noise[i], 1.0, own_noise, on_noise[i])
    for column in range(columns):
        add(own[column], 1.0, own_idea, on_own[column])
    for lever in range(len(strengths)):
        add(on_strengths[lever], 1.0, dist.tilts[lever], gradient[0])
        add(strengths[lever], 1.0, latent.variance[lever], on_strengths[lever])
    return own, strengths, surprise, noise


@kernel
def true_effects(
    tests: Tests, dist: Distribution, latent: Latent, own: Floats, strengths: Floats, surprise: Floats
) -> Floats:
    """`t`, from what `draw_normals` gave."""
    true, levers = product(dist.root, own), _sum_of_levers(dist, strengths)
    for i in range(len(true)):
        for n, w in enumerate(latent.size):
            own_idea = math.sqrt(1 - dist.alike * tests.sibling[n])
            dense = math.sqrt(dist.alike) * latent.idea[i, n] + own_idea * true[i, n]
            moved = dist.centre[i, n] - dist.skew[i] + w * (dist.skew[i] + dense + levers[i, n])
            true[i, n] = dist.scale[n] * moved * (w > 0) + surprise[i, n]
        add_scaled(true[0], dist.links[i], surprise[i])
    return true
