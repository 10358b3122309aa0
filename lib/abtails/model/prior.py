"""The model's parameters and their priors, and so the log posterior that the sampler climbs.

Every parameter is a function of standard normal scores. With no evidence the ideas' sizes are those of a Student-t,
so a small history falls back on the papers' model. Units are those of each metric's typical size.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.lanes import exp, kernel
from abtails.model.likelihood import SIZES, Law, Scores, gradient

_LOG_SIZES = np.log(SIZES[1:])
_LOG_STEPS = np.log(np.gradient(_LOG_SIZES))
# Each pair is the mean and the standard deviation of a normal prior.
_LOG_SCALE = (math.log(0.4), 1.3)
_NULL_LOG_ODDS = (-0.5, 1.6)
_LOG_TAIL_INDEX = (math.log(4.0), 0.9)
_LOG_EXCESS_NOISE = (-2.0, 2.0)
_DEPARTURE, _SKEW = 0.5, 0.2
# A little noise of each metric's own keeps the density finite where one is a copy or a sum of others.
_OWN_NOISE = 0.003


class Evidence(NamedTuple):
    """Everything that a fit conditions on. Comparisons are bundled as in `Scores`."""

    scores: Scores
    weight: Floats
    real: Floats  # 0 for an A/A test, and otherwise 1
    for_scale: Floats  # covariates of the log scale, by comparison, each times the width of its prior
    for_centre: Floats  # the same for the centre
    measured: Floats  # the noise correlations, on Fisher's scale, then their precisions; 0 where unknown
    doubted: Floats  # 1 for a metric whose standard errors A/A tests can check


class Point(NamedTuple):
    """One value of the parameters. The rows of `shifts` are the skew, then the centre's coefficients."""

    weights: Floats
    root: Floats  # of the covariance of true effects
    noise_root: Floats
    shifts: Floats
    slopes: Floats


@kernel
def _cuts(evidence: Evidence) -> Ints:
    """Where each group of parameters starts, and where the last ends."""
    k = evidence.doubted.size
    pairs, shifts = k * (k - 1) // 2, k * (1 + len(evidence.for_centre))
    doubted = k if evidence.doubted.any() else 0
    return np.cumsum(np.array([0, SIZES.size + 1, k, pairs, doubted, pairs, shifts, len(evidence.for_scale)]))


def dimension(evidence: Evidence) -> int:
    return int(_cuts(evidence)[-1])


@kernel
def _width(column: int) -> float:
    """The prior's width for a partial correlation, on Fisher's scale. The first metrics may explain much of the others,
    and each later one less of what is left."""
    return 1 / math.sqrt(column + 1)


@kernel
def _root(scores: Floats, lengths: Floats) -> Floats:
    """The Cholesky factor whose rows have these lengths, from the scores of its partial correlations."""
    k, at = lengths.size, 0
    root = np.zeros((k, k))
    for i in range(k):
        left = lengths[i]
        for j in range(i):
            x = scores[at] * _width(j)
            root[i, j], left, at = left * math.tanh(x), left / math.cosh(x), at + 1
        root[i, i] = left
    return root


@kernel
def _through_root(scores: Floats, root: Floats, by_root: Floats, by_scores: Floats) -> Floats:
    """Carry derivatives in a factor back to its scores, and return those in the logs of its rows' lengths."""
    k, at = len(root), scores.size
    by_length = np.zeros(k)
    for i in range(k - 1, -1, -1):
        later, squares = by_root[i, i] * root[i, i], root[i, i] ** 2
        for j in range(i - 1, -1, -1):
            at, squares = at - 1, squares + root[i, j] ** 2
            corr = math.tanh(scores[at] * _width(j))
            by_scores[at] = (by_root[i, j] * math.sqrt(squares) * (1 - corr * corr) - corr * later) * _width(j)
            later += by_root[i, j] * root[i, j]
        by_length[i] = later
    return by_length


@kernel
def _product(left: Floats, right: Floats) -> Floats:
    """`left @ right.T`, without the cost of a call to BLAS."""
    out = np.zeros((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            for c in range(left.shape[1]):
                out[i, j] += left[i, c] * right[j, c]
    return out


@kernel
def point(x: Floats, evidence: Evidence) -> Point:
    """The parameters that have the normal scores `x`."""
    cut, k = _cuts(evidence), evidence.doubted.size
    null = 1 / (1 + math.exp(-_NULL_LOG_ODDS[0] - _NULL_LOG_ODDS[1] * x[0]))
    alpha = math.exp(_LOG_TAIL_INDEX[0] + _LOG_TAIL_INDEX[1] * x[1])
    weights, lengths, noise = np.zeros(SIZES.size), np.empty(k), np.ones(k)
    for g in range(1, SIZES.size):
        student = -alpha * (_LOG_SIZES[g - 1] + 0.5 / SIZES[g] ** 2 - 0.5)
        weights[g] = exp(student + _LOG_STEPS[g - 1] + _DEPARTURE * x[g + 1])
    weights *= (1 - null) / weights.sum()
    weights[0] = null
    for i in range(k):
        lengths[i] = math.exp(_LOG_SCALE[0] + _LOG_SCALE[1] * x[cut[1] + i])
        if evidence.doubted[i]:
            noise[i] = math.sqrt(1 + math.exp(_LOG_EXCESS_NOISE[0] + _LOG_EXCESS_NOISE[1] * x[cut[3] + i]))
    root = _root(x[cut[2] : cut[3]], lengths)
    shifts = _product(np.sinh(x[cut[5] : cut[6]]).reshape(-1, k), root)
    shifts[0] *= _SKEW
    return Point(weights, root, _root(x[cut[4] : cut[5]], noise), shifts, x[cut[6] :].copy())


@kernel
def law(at: Point, for_scale: Floats, for_centre: Floats, real: Floats) -> Law:
    """The distribution at a point, for comparisons with these covariates."""
    k, count = len(at.root), real.size
    scale, centre = np.zeros(count), np.zeros((k, count))
    for c in range(len(for_scale)):
        covariate = for_scale[c].ravel()
        for row in range(count):
            scale[row] += at.slopes[c] * covariate[row]
    for row in range(count):
        scale[row] = exp(min(scale[row], 30.0))
    for c in range(len(for_centre)):
        covariate = for_centre[c].ravel()
        for i in range(k):
            for row in range(count):
                centre[i, row] += at.shifts[c + 1, i] * covariate[row]
    covariance, noise = _product(at.root, at.root), _product(at.noise_root, at.noise_root)
    for i in range(k):
        noise[i, i] += _OWN_NOISE
    scales = scale.reshape(real.shape) * real
    return Law(at.weights, covariance, noise, at.shifts[0].copy(), centre.reshape(k, *real.shape), scales)


@kernel
def log_posterior(x: Floats, evidence: Evidence) -> tuple[float, Floats]:
    """The log posterior at the normal scores `x`, less a constant, and its gradient."""
    cut, k, at = _cuts(evidence), evidence.doubted.size, point(x, evidence)
    here = law(at, evidence.for_scale, evidence.for_centre, evidence.real)
    value, by = gradient(evidence.scores, here, evidence.weight)
    slope = np.zeros(x.size)

    slope[0] = _NULL_LOG_ODDS[1] * (by.weights[0] - at.weights[0] * by.weights.sum())
    alpha = math.exp(_LOG_TAIL_INDEX[0] + _LOG_TAIL_INDEX[1] * x[1])
    expected = by.weights[1:].sum() / at.weights[1:].sum()
    for g in range(1, SIZES.size):
        surplus = by.weights[g] - at.weights[g] * expected
        slope[g + 1] = _DEPARTURE * surplus
        slope[1] -= _LOG_TAIL_INDEX[1] * alpha * (_LOG_SIZES[g - 1] + 0.5 / SIZES[g] ** 2) * surplus

    for c in range(len(evidence.for_scale)):
        slope[cut[6] + c] = np.dot(evidence.for_scale[c].ravel(), by.scale.ravel())
    by_root = 2 * _product(by.covariance, at.root.T)
    for c in range(len(at.shifts)):
        for i in range(k):
            pull = np.dot(evidence.for_centre[c - 1].ravel(), by.centre[i].ravel()) if c else _SKEW * by.skew[i]
            for j in range(i + 1):
                where = cut[5] + c * k + j
                by_root[i, j] += pull * math.sinh(x[where])
                slope[where] += pull * at.root[i, j] * math.cosh(x[where])
    by_length = _through_root(x[cut[2] : cut[3]], at.root, by_root, slope[cut[2] : cut[3]])
    for i in range(k):
        slope[cut[1] + i] = _LOG_SCALE[1] * by_length[i]

    by_noise, noise = by.noise, _product(at.noise_root, at.noise_root)
    for i in range(k):
        for j in range(i):
            if evidence.measured[1, i, j]:
                spread = math.sqrt(noise[i, i] * noise[j, j])
                corr = noise[i, j] / spread
                gap = math.atanh(corr) - evidence.measured[0, i, j]
                value -= 0.5 * evidence.measured[1, i, j] * gap * gap
                pull = -0.5 * evidence.measured[1, i, j] * gap / (1 - corr * corr)
                by_noise[i, j] = by_noise[j, i] = by_noise[i, j] + pull / spread
                by_noise[i, i] -= pull * corr / noise[i, i]
                by_noise[j, j] -= pull * corr / noise[j, j]
    by_root = 2 * _product(by_noise, at.noise_root.T)
    by_length = _through_root(x[cut[4] : cut[5]], at.noise_root, by_root, slope[cut[4] : cut[5]])
    for i in range(k):
        if evidence.doubted[i]:
            slope[cut[3] + i] = 0.5 * _LOG_EXCESS_NOISE[1] * (1 - 1 / noise[i, i]) * by_length[i]
    return value - 0.5 * np.dot(x, x), slope - x
