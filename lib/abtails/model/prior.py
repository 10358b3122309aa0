"""The model's parameters, and their priors. Units are those of each metric's typical size.

The true effects are a sum of *columns*, each a pattern over the metrics: the centre's coefficients, the skew, the dense
factors and the levers. Every other continuous parameter is a function of a standard normal score. With no evidence the
ideas' sizes are those of a Student-t, so a small history falls back on the papers' model.
"""

import json
import math
import os
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.lanes import exp, kernel
from abtails.model.latent import SIZES, Law, Tests
from abtails.model.linear import product

TUNE = json.loads(os.environ.get("TUNE", "{}"))
_LOG_SIZES = np.log(SIZES[1:])
_LOG_STEPS = np.log(np.gradient(_LOG_SIZES))
# Each pair is the mean and the standard deviation of a normal prior.
_NULL_LOG_ODDS = (-0.5, 1.6)
_LOG_TAIL_INDEX = (math.log(4.0), 0.9)
_LOG_EXCESS_NOISE = (-2.0, 2.0)
_DEPARTURE, _LOG_ODDS_SD = 0.5, 1.6
OWN_NOISE = 0.003
"""A little noise of each metric's own keeps the density finite where one is a copy or a sum of others."""


class Columns(NamedTuple):
    """The prior of the columns. An entry is normal, with a standard deviation that is its `width` times three
    log-normal factors: one for its metric, one for its column and one of its own."""

    width: Floats  # by column and metric; 0 for an entry that is fixed at 0
    metric_sd: float
    column_sd: float
    entry_sd: Floats  # by column and metric
    dense: int  # the first dense column. The skew comes before it, and the centre's before that.
    levers: int  # the first lever
    states: Floats  # the Dirichlet prior of a lever's shares of its states
    areas_alike: float
    lean: float


def columns_for(k: int, centres: int, *, other: bool) -> Columns:
    """For `k` metrics. The `other` prior has no levers, and is three times as wide."""
    t = TUNE.get
    factors, kinds = min(k - 1, t("F", 3)), 0 if other else min(2 * (k - 1), t("K", 8))
    own, free = np.eye(k), np.ones(k)
    solo = t("solo", 0.15) * own[: k * bool(kinds)]
    groups = [
        (np.tile(t("centre", 0.3) * free, (centres, 1)), t("ec", 0.7)),
        (np.tile(t("skew", 0.06) * free, (1, 1)), t("ec", 0.7)),
        (np.tile(t("dense", 0.15) * free, (factors, 1)), t("ed", 0.5)),
        ((t("own", 0.1) if k > 1 else 0.5) * own, 0.5),
        (np.tile(t("lever", 0.15) * free, (kinds, 1)), t("el", 1.0)),
        (solo, 0.5),
    ]
    width = np.vstack([widths for widths, _ in groups]) * (3 if other else 1)
    entry_sd = np.vstack([np.full(widths.shape, sd) for widths, sd in groups])
    if k > 1:
        width[:, 0] = np.where(width[:, 0] > 0, width[:, 0] * t("gw", 0.7), t("go", 0.02))
        entry_sd[:, 0] = t("eg", 0.7)
    states = np.array(t("states", [2.0, 0.5, 0.25, 0.25, 0.15, 0.15, 0.05, 0.05]))
    return Columns(width, t("sm", 0.3), t("sc", 0.6), entry_sd, centres + 1, centres + 1 + factors + k, states, float(t('aa', 2.0)), 0.0)


def links_for(k: int) -> Columns:
    width = TUNE.get("lw", 0.07) * (np.arange(k) > 0)[None]
    return Columns(width, 0.01, TUNE.get("lc", 0.5), np.full((1, k), TUNE.get("le", 1.3)), 0, 0, np.zeros(0), 0.0, float(TUNE.get('lean', 0.6)))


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


@kernel
def chance_of(score: float) -> float:
    """A number between 0 and 1, whose prior is nearly flat."""
    return 1 / (1 + math.exp(-_LOG_ODDS_SD * score))


@kernel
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


@kernel
def set_noise_row(root: Floats, i: int, scores: Floats, doubted: bool) -> None:
    """Fill in a row of the noise's Cholesky factor, from the scores of its partial correlations and then its length.

    The first metrics may explain much of the others, and each later one less of what is left.
    """
    left = math.sqrt(1 + doubted * math.exp(_LOG_EXCESS_NOISE[0] + _LOG_EXCESS_NOISE[1] * scores[i]))
    for j in range(i):
        corr = math.tanh(0.35 * math.sinh(scores[j]) / math.sqrt(j + 1))
        root[i, j], left = left * corr, left * math.sqrt(1 - corr * corr)
    root[i, i] = left


@kernel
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
