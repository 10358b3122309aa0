"""The density of each comparison's z-scores under the model, its gradient, and the posterior of its true effects.

With `a` holding one over each standard error, and 0 for a metric that was not measured, an idea of size `w` has

    true effects ~ Normal(s·(m + (w − 1)·g), s²·w²·S)        z-scores ~ Normal(a ∘ true effects, N)

except that `w = 0` does exactly nothing. The density is a sum over `SIZES`, with one Cholesky factor for each.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Array, Floats, Ints
from abtails.lanes import exp, inlined, kernel, rough_log
from abtails.model.vectors import WIDTH, full, get, put, sqrt

SIZES = np.append(0.0, np.exp([-1.2, -0.55, 0.0, 0.55, 1.15, 1.85, 2.65, 3.55, 4.55, 5.7, 7.0, 8.5]))
_NEGLIGIBLE = 1e-3


class Scores(NamedTuple):
    """Comparisons in bundles of `WIDTH`, which is the last axis; the first is the metric."""

    z: Floats
    precision: Floats  # `a`


class Law(NamedTuple):
    """The distribution of true effects and noise, for each comparison of some `Scores`."""

    weights: Floats  # of `SIZES`
    covariance: Floats  # S
    noise: Floats  # N
    skew: Floats  # g
    centre: Floats  # m, by metric and comparison
    scale: Floats  # s, by comparison


class _Bundle(NamedTuple):
    """What is worked out for one bundle. Matrices are lower triangles."""

    signal: Floats  # the covariance of the z-scores that true effects add at w = 1
    noise: Floats
    factor: Floats  # by size; the diagonal holds its own reciprocal
    whitened: Floats  # by size: the residuals, divided by the factor
    misfit: Floats  # by size: their sum of squares
    share: Floats  # by size: the posterior probability
    log_density: Floats


@inlined
def _bundle(k: int) -> _Bundle:
    sizes = SIZES.size
    return _Bundle(
        np.zeros((k, k, WIDTH)),
        np.zeros((k, k, WIDTH)),
        np.zeros((sizes, k, k, WIDTH)),
        np.zeros((sizes, k, WIDTH)),
        np.zeros((sizes, WIDTH)),
        np.zeros((sizes, WIDTH)),
        np.zeros((2, WIDTH)),
    )


@inlined
def _weigh(scores: Scores, law: Law, seen: Floats, b: int, work: _Bundle, negligible: float) -> int:
    """Fill in bundle `b`, and return how many sizes it needs. Larger ones cannot add `negligible` to any density."""
    z, precision = scores
    signal, noise, factor, whitened, misfit, share, log_density = work
    k, s = len(z), get(law.scale, (b,))
    for i in range(k):
        reach, here = get(precision, (i, b)) * s * s, get(seen, (i, b))
        for j in range(i + 1):
            put(signal, (i, j), reach * get(precision, (j, b)) * law.covariance[i, j])
            put(noise, (i, j), here * get(seen, (j, b)) * law.noise[i, j])
        put(noise, (i, i), get(noise, (i, i)) + (1.0 - here))
    put(log_density, (0,), -np.inf)
    used = 0
    while used < SIZES.size:
        g, w, squares, volume = used, SIZES[used], full(0.0), full(1.0)
        for i in range(k):
            for j in range(i + 1):
                entry = get(noise, (i, j)) + w * w * get(signal, (i, j))
                for c in range(j):
                    entry -= get(factor, (g, i, c)) * get(factor, (g, j, c))
                put(factor, (g, i, j), entry * get(factor, (g, j, j)) if j < i else 1.0 / sqrt(entry))
            residual = get(z, (i, b))
            if g > 0:
                residual -= get(precision, (i, b)) * s * (get(law.centre, (i, b)) + (w - 1.0) * law.skew[i])
            for c in range(i):
                residual -= get(factor, (g, i, c)) * get(whitened, (g, c))
            residual *= get(factor, (g, i, i))
            put(whitened, (g, i), residual)
            squares += residual * residual
            volume *= get(factor, (g, i, i))
        put(misfit, (g,), squares)
        put(share, (g,), volume)
        used, rest = used + 1, 0.0
        for larger in range(used, SIZES.size):
            rest += law.weights[larger]
        own, bound, matter = rough_log(law.weights[g]), rough_log(max(rest, 1e-300) / (negligible + 1e-300)), 0
        for lane in range(WIDTH):
            height = rough_log(share[g, lane])
            best = max(log_density[0, lane], own + height - 0.5 * misfit[g, lane])
            log_density[0, lane] = best
            matter += height + bound > best
        if not matter and negligible > 0:
            break
    total = full(0.0)
    for g in range(used):
        for lane in range(WIDTH):
            log_density[1, lane] = exp(min(-0.5 * misfit[g, lane] - log_density[0, lane], 700.0))
        put(share, (g,), get(share, (g,)) * get(log_density, (1,)) * law.weights[g])
        total += get(share, (g,))
    put(log_density, (1,), total)
    total = 1.0 / total
    for g in range(used):
        put(share, (g,), get(share, (g,)) * total)
    for lane in range(WIDTH):
        log_density[0, lane] += math.log(log_density[1, lane])
    return used


@kernel
def gradient(scores: Scores, law: Law, weight: Floats) -> tuple[float, Law]:
    """The weighted log-likelihood, less a constant, and its derivatives: in the logs of the weights and the scales,
    and in the other fields as they stand."""
    precision = scores.precision
    k, bundles, _ = precision.shape
    work, seen, value = _bundle(k), np.sign(precision), 0.0
    factor, whitened, share = work.factor, work.whitened, work.share
    inverse, pull, drift = np.zeros((k, k, WIDTH)), np.zeros((k, WIDTH)), np.zeros((2, k, WIDTH))
    here, by_matrix = np.zeros((2, k, k, WIDTH)), np.zeros((2, k, k, WIDTH))
    by_weight, by_skew = np.zeros((SIZES.size, WIDTH)), np.zeros((k, WIDTH))
    by_centre, by_scale = np.zeros(precision.shape), np.zeros(weight.shape)
    for b in range(bundles):
        used = _weigh(scores, law, seen, b, work, _NEGLIGIBLE)
        here[:], drift[:] = 0.0, 0.0
        for lane in range(WIDTH):
            value += weight[b, lane] * work.log_density[0, lane]
        for g in range(used):
            w, mass, matter = SIZES[g], get(share, (g,)) * get(weight, (b,)), 0
            put(by_weight, (g,), get(by_weight, (g,)) + mass)
            for lane in range(WIDTH):
                matter += share[g, lane] > 0.1 * _NEGLIGIBLE
            if not matter:
                continue
            for i in range(k):
                put(inverse, (i, i), get(factor, (g, i, i)))
                for j in range(i):
                    entry = full(0.0)
                    for c in range(j, i):
                        entry -= get(factor, (g, i, c)) * get(inverse, (c, j))
                    put(inverse, (i, j), entry * get(factor, (g, i, i)))
            for i in range(k):
                entry = full(0.0)
                for c in range(i, k):
                    entry += get(inverse, (c, i)) * get(whitened, (g, c))
                put(pull, (i,), entry)
                if g > 0:
                    put(drift, (0, i), get(drift, (0, i)) + mass * entry)
                    put(drift, (1, i), get(drift, (1, i)) + (w - 1.0) * mass * entry)
                for j in range(i + 1):
                    entry = get(pull, (i,)) * get(pull, (j,))
                    for c in range(i, k):
                        entry -= get(inverse, (c, i)) * get(inverse, (c, j))
                    entry *= mass
                    put(here, (0, i, j), get(here, (0, i, j)) + w * w * entry)
                    put(here, (1, i, j), get(here, (1, i, j)) + entry)
        s, stretch = get(law.scale, (b,)), full(0.0)
        for i in range(k):
            reach = get(precision, (i, b)) * s
            centre, skew = reach * get(drift, (0, i)), reach * get(drift, (1, i))
            put(by_centre, (i, b), centre)
            put(by_skew, (i,), get(by_skew, (i,)) + skew)
            stretch += centre * get(law.centre, (i, b)) + skew * law.skew[i]
            for j in range(i + 1):
                signal = get(here, (0, i, j)) * reach * s * get(precision, (j, b))
                noise = get(here, (1, i, j)) * get(seen, (i, b)) * get(seen, (j, b))
                put(by_matrix, (0, i, j), get(by_matrix, (0, i, j)) + signal)
                put(by_matrix, (1, i, j), get(by_matrix, (1, i, j)) + noise)
                stretch += signal * (law.covariance[i, j] * (1.0 if i == j else 2.0))
        put(by_scale, (b,), stretch)
    matrices, weights, skews = np.zeros((2, k, k)), np.zeros(SIZES.size), np.zeros(k)
    for g in range(SIZES.size):
        weights[g] = by_weight[g].sum()
    for i in range(k):
        skews[i] = by_skew[i].sum()
        for j in range(i + 1):
            for which in range(2):
                matrices[which, i, j] = matrices[which, j, i] = 0.5 * by_matrix[which, i, j].sum()
    return value, Law(weights, matrices[0], matrices[1], skews, by_centre, by_scale)


@kernel
def components(scores: Scores, law: Law, wanted: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """Each comparison's log density, less a constant; each size's posterior probability; and, given each size, the
    posterior mean and variance of the true effects on the `wanted` metrics."""
    precision = scores.precision
    k, bundles, _ = precision.shape
    work, seen, link = _bundle(k), np.sign(precision), np.zeros((k, WIDTH))
    factor, whitened = work.factor, work.whitened
    density, share = np.zeros((bundles, WIDTH)), np.zeros((SIZES.size, bundles, WIDTH))
    shape = (SIZES.size, wanted.size, bundles, WIDTH)
    means, variances = np.zeros(shape), np.zeros(shape)
    for b in range(bundles):
        # Every size is used, so that no comparison's posterior depends on the others in its bundle.
        _weigh(scores, law, seen, b, work, 0.0)
        put(density, (b,), get(work.log_density, (0,)))
        put(share, (0, b), get(work.share, (0,)))
        s = get(law.scale, (b,))
        for g in range(1, SIZES.size):
            w = SIZES[g]
            put(share, (g, b), get(work.share, (g,)))
            for place in range(wanted.size):
                i = wanted[place]
                mean = s * (get(law.centre, (i, b)) + (w - 1.0) * law.skew[i])
                variance = s * s * (w * w * law.covariance[i, i])
                for j in range(k):
                    entry = s * s * get(precision, (j, b)) * (w * w * law.covariance[i, j])
                    for c in range(j):
                        entry -= get(factor, (g, j, c)) * get(link, (c,))
                    entry *= get(factor, (g, j, j))
                    put(link, (j,), entry)
                    mean += entry * get(whitened, (g, j))
                    variance -= entry * entry
                put(means, (g, place, b), mean)
                put(variances, (g, place, b), variance)
    return density, share, means, variances


def bundled(values: Array) -> Floats:
    """`values` with its last axis, of comparisons, padded with zeros and cut into bundles."""
    bundles = -(-values.shape[-1] // WIDTH)
    padded = np.zeros((*values.shape[:-1], bundles * WIDTH))
    padded[..., : values.shape[-1]] = values
    return padded.reshape(*values.shape[:-1], bundles, WIDTH)


def unbundled(values: Floats, count: int) -> Floats:
    return values.reshape(*values.shape[:-2], values.shape[-2] * WIDTH)[..., :count]
