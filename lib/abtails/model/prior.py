"""The model's parameters, and their priors. Units are those of each metric's typical size.

The true effects are a sum of *columns*, each a pattern over the metrics: the centre's coefficients, the skew, the dense
factors and the levers. The goal lies downstream, so each column also reaches it by a *link* from every other metric.
Every other continuous parameter is a function of a standard normal score. With no evidence the ideas' sizes are those
of a Student-t, so a small history falls back on the papers' model.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats
from abtails.lanes import exp, jitable, kernel
from abtails.model.latent import SIZES, Law, Tests
from abtails.model.linear import product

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
_MOST_FACTORS, _MOST_KINDS = 3, 8


class Columns(NamedTuple):
    """The prior of some columns. Each has an entry for each of the `directions`, which is `lean ± 1` times its `width`,
    and times three log-normal factors: one for its direction, one for its column and one of its own."""

    directions: Floats  # by direction and metric: each metric alone, and then any that move together
    width: Floats  # by column and direction; 0 for an entry that is fixed at 0
    lean: Floats  # by column and direction
    entry_sd: Floats  # the same
    direction_sd: float
    column_sd: float
    dense: int = 0  # the first dense column. The skew comes first of all, and then the centre's.
    levers: int = 0  # the first lever


def columns_for(together: Floats, centres: int, areas: int, *, other: bool = False) -> Columns:
    """The `other` prior has no levers, and is three times as wide.

    Args:
        together: A row for each way in which the metrics move together, and a column a metric, with the goal first.
        centres: How many coefficients the centre has. The last are those of the `areas`.
    """
    k = together.shape[1]
    factors, kinds = min(k - 1, _MOST_FACTORS), 0 if other else min(2 * (k - 1), _MOST_KINDS)
    groups = {  # Their widths on each metric, and the standard deviation of the log of an entry's own factor.
        "skew": (np.full((1, k), 0.06), 0.7),
        "centre": (np.full((centres, k), 0.6), 0.7),
        "dense factors": (np.full((factors, k), 0.15), 0.5),
        "each metric's own factor": (np.eye(k) * (0.035 if k > 1 else 0.15), 0.5),
        "levers of kinds": (np.full((kinds, k), 0.15), 1.0),
        "each metric's own lever": (np.eye(k if kinds else 0, k) * 0.15, 0.5),
    }
    width = np.vstack([widths for widths, _ in groups.values()])
    entry_sd = np.vstack([np.full(widths.shape, sd) for widths, sd in groups.values()])
    dense, levers = 1 + centres, 1 + centres + factors + k
    if k > 1:  # The goal's entries are only what the links leave.
        width[:, 0], entry_sd[:, 0] = np.where(width[:, 0] > 0, 0.7 * width[:, 0], 0.02), 0.7
    # What an area's ideas do for the goal may show in no other metric.
    width[dense - areas : dense, 0] *= 3
    # No metric follows the others exactly, so its own factor stays clear of zero.
    lean = np.zeros(width.shape)
    lean[levers - k : levers] = 3 * np.eye(k)
    # Without these entries, a kind that moves several noisy metrics alike would be taken for their shared luck.
    on_several = np.zeros((len(width), len(together)))
    on_several[levers : levers + kinds] = 0.2
    return Columns(
        directions=np.vstack([np.eye(k), together]),
        width=np.hstack([width, on_several]) * (3 if other else 1),
        lean=np.hstack([lean, np.zeros(on_several.shape)]),
        entry_sd=np.hstack([entry_sd, np.full(on_several.shape, 0.5)]),
        direction_sd=0.3,
        column_sd=0.6,
        dense=dense,
        levers=levers,
    )


def links_for(k: int, *, other: bool = False) -> Columns:
    """Few links are strong. Metrics are signed so that a rise is good, so a link is likelier to be positive, except
    under the `other` prior."""
    free = np.array([np.arange(k) > 0], dtype=float)
    return Columns(np.eye(k), 0.07 * free, (0.0 if other else 0.6) * free, np.full((1, k), 1.3), 0.01, 0.5)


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
def law(at: Point, for_scale: Floats, for_centre: Floats, real: Floats) -> Law:
    """The distribution at a point, for variants with these covariates."""
    scale = product(at.slopes.reshape((1, -1)), for_scale)[0]
    for n in range(scale.size):
        scale[n] = exp(min(scale[n], 30.0)) * real[n]
    centre, noise = product(at.shifts[1:].T.copy(), for_centre), noise_of(at.noise_root)
    return Law(at.weights, at.root, noise, at.shifts[0], centre, scale, at.levers, at.shares, at.alike, at.copying)
