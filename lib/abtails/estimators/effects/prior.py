"""The model's parameters, and their priors. Units are those of each metric's typical size.

`widths` has the prior of the patterns over the metrics. Every other continuous parameter is a function of a standard
normal score. With no evidence, the ideas' sizes are a Student-t's, so a small history falls back on the papers' model.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import exp, jitable, kernel
from abtails.estimators.effects.linear import product
from abtails.estimators.effects.state import SIZES, Distribution, Tests
from abtails.estimators.effects.widths import Columns

_LOG_SIZES = np.log(SIZES[1:])
_LOG_STEPS = np.log(np.gradient(_LOG_SIZES))
# Each pair is the mean and the standard deviation of a normal prior.
_NULL_LOG_ODDS = (-0.5, 1.6)
_LOG_TAIL_INDEX = (math.log(4.0), 0.9)
_LOG_EXCESS_NOISE = (-2.0, 2.0)
_DEPARTURE, _LOG_ODDS_SD, _NOISE_CORRELATION = 0.5, 1.6, 0.35
OWN_NOISE = 0.003
"""A little noise of each metric's own keeps the density finite where one is a copy or a sum of others."""


# The Dirichlet prior of a lever's shares of its states, and the scale of the prior on how alike the areas' shares are.
STATE_PRIOR, AREAS_ALIKE = np.array([2.0, 0.5, 0.25, 0.25, 0.15, 0.15, 0.05, 0.05]), 2.0
OVERALL_SD = 0.5
"""The standard deviation of the log of a factor on all the effects."""


class Evidence(NamedTuple):
    """Everything that a fit conditions on."""

    tests: Tests
    real: Floats  # 0 for an A/A test, and otherwise 1
    for_scale: Floats  # covariates of the log scale, by variant, each times the width of its prior
    for_centre: Floats  # the same for the centre
    measured: Floats  # the noise correlations, on Fisher's scale, then their precisions; 0 where unknown
    doubted: Floats  # 1 for a metric whose standard errors A/A tests can check
    areas: int
    columns: Columns
    links: Columns
    surprising: Floats  # by metric, the chance of a surprise, which is not learnt


class Point(NamedTuple):
    """One value of the parameters, as `Block` stores it."""

    weights: Floats
    root: Floats
    noise_root: Floats
    shifts: Floats  # the skew, then the centre's coefficients
    slopes: Floats
    levers: Floats
    shares: Floats
    alike: float
    copying: Floats
    tilts: Floats
    links: Floats
    surprising: Floats


@jitable
def chance_of(score: float) -> float:
    """A number between 0 and 1, whose prior is nearly flat."""
    return 1 / (1 + math.exp(-_LOG_ODDS_SD * score))


@jitable
def size_weights(scores: Floats) -> Floats:
    """From the scores of the share of zeros, of the tail index, and of each size's departure from a Student-t."""
    null = 1 / (1 + math.exp(-_NULL_LOG_ODDS[0] - _NULL_LOG_ODDS[1] * scores[0]))
    alpha = math.exp(_LOG_TAIL_INDEX[0] + _LOG_TAIL_INDEX[1] * scores[1])
    weights = np.zeros(SIZES.size)
    for g in range(1, SIZES.size):
        student = -alpha * (_LOG_SIZES[g - 1] + 0.5 / SIZES[g] ** 2 - 0.5)
        weights[g] = exp(student + _LOG_STEPS[g - 1] + _DEPARTURE * scores[g + 1])
    weights *= (1 - null) / weights.sum()
    weights[0] = null
    return weights


@jitable
def set_noise_row(root: Floats, i: int, scores: Floats, doubted: bool) -> None:
    """Fill in a row of the noise's Cholesky factor, from the scores of its partial correlations and then its length.

    Most correlations are small, and a few near 1. The first metrics may explain much of the others, and each later one
    less of what is left.
    """
    left = math.sqrt(1 + doubted * math.exp(_LOG_EXCESS_NOISE[0] + _LOG_EXCESS_NOISE[1] * scores[i]))
    for j in range(i):
        corr = math.tanh(_NOISE_CORRELATION * math.sinh(scores[j]) / math.sqrt(j + 1))
        root[i, j], left = left * corr, left * math.sqrt(1 - corr * corr)
    root[i, i] = left


@jitable
def noise_of(root: Floats) -> Floats:
    noise = np.zeros(root.shape)
    for i in range(len(root)):
        for j in range(i + 1):
            total = OWN_NOISE * (i == j)
            for c in range(len(root)):
                total += root[i, c] * root[j, c]
            noise[i, j] = noise[j, i] = total
    return noise


@kernel
def distribution_at(at: Point, for_scale: Floats, for_centre: Floats, real: Floats, area: Ints) -> Distribution:
    """The distribution at a point, for variants with these covariates."""
    scale = product(at.slopes.reshape((1, -1)), for_scale)[0]
    for n in range(scale.size):
        scale[n] = exp(min(scale[n], 30.0)) * real[n]
    centre, noise = product(at.shifts[1:].T.copy(), for_centre), noise_of(at.noise_root)
    tilts = np.empty((len(at.tilts), area.size))
    for lever, by_area in enumerate(at.tilts):
        for n, place in enumerate(area):
            tilts[lever, n] = by_area[place]
    skew = at.shifts[0]
    return Distribution(
        at.weights, at.root, noise, skew, centre, scale, at.levers, at.shares, at.alike, at.copying, tilts, at.links,
        at.surprising,
    )  # fmt: skip
