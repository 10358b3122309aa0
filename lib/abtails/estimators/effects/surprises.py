"""Surprises: rare and large effects on one metric, whatever the size of the idea.

A history of n results cannot show that something is rarer than one in n. So every result has about that chance of an
extra true effect `v`, which is normal around zero with a standard deviation of 8, 64 or 512 standard errors. Like any
effect, it reaches the goal through its metric's link `ℓ`:

    t_j += v_j          t_goal += ℓ_j·v_j

Without this, a result of ten errors on a metric that never moved before would be put down to noise. The last axis of
each array is the variant.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import exp, jitable
from abtails.estimators.effects.linear import entry
from abtails.estimators.effects.mixture import Mixture
from abtails.estimators.effects.state import Distribution, Tests

VARIANCES = np.array([0.0, 8.0, 64.0, 512.0]) ** 2
"""Those of a surprise in each of its states, in squared standard errors. The first state is no surprise."""
_SCALES = VARIANCES.size - 1
# A short history is not taken to be full of surprises: it counts as this many results longer.
_PRIOR_RESULTS = 100


class Exposure(NamedTuple):
    """What a surprise of one standard error would do, by metric and variant. All are 0 where there is no result."""

    chance: Floats  # that there is one
    on_metric: Floats  # to the true effect on its own metric
    on_goal: Floats  # to that on the goal, through the link
    on_goal_z: Floats  # the same, to the goal's z-score


def chances(tests: Tests) -> Floats:
    """Each metric's chance of a surprise, after a history of these `tests`."""
    return np.asarray(1 / (tests.seen.sum(axis=1) + _PRIOR_RESULTS))


def added_to(prior: Mixture, chance: float, se: Floats) -> Mixture:
    """The `prior` of some effects on one metric, with the surprises that tests with these errors could show."""
    each = chance * np.isfinite(se) / _SCALES
    spread = np.outer(np.sqrt(VARIANCES[1:]), np.nan_to_num(se, nan=1.0))
    weight = np.vstack([prior.weight * (1 - _SCALES * each), np.tile(each, (_SCALES, 1))])
    return Mixture(weight, np.vstack([prior.centre, np.zeros(spread.shape)]), np.vstack([prior.spread, spread]))


@jitable
def exposure_of(tests: Tests, dist: Distribution) -> Exposure:
    """An A/A test, whose scale is 0, has no surprises."""
    shape = tests.z.shape
    found = Exposure(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape))
    for j in range(shape[0]):
        for n in range(shape[1]):
            se = tests.seen[j, n] / max(tests.precision[j, n], 1e-300)
            found.chance[j, n] = dist.surprising[j] * tests.seen[j, n] * (dist.scale[n] > 0)
            found.on_metric[j, n] = se
            found.on_goal[j, n] = dist.links[j] * se
            found.on_goal_z[j, n] = dist.links[j] * se * tests.precision[0, n]
    return found


@jitable
def moves(exposure: Exposure, j: int, i: int, n: int) -> float:
    """How far a surprise of one error on metric `j` moves the true effect on metric `i`."""
    return exposure.on_metric[j, n] * (i == j) + exposure.on_goal[j, n] * (i == 0)  # type: ignore[no-any-return]


@jitable
def widen(covariance: Floats, exposure: Exposure, variance: Floats) -> None:
    """Add surprises with this `variance` to the z-scores' covariance."""
    for j in range(len(variance)):
        for n in range(variance.shape[1]):
            covariance[j, j, n] += variance[j, n]
        for n in range(variance.shape[1] if j else 0):
            shared = variance[j, n] * exposure.on_goal_z[j, n]
            covariance[j, 0, n] += shared
            covariance[0, 0, n] += shared * exposure.on_goal_z[j, n]


@jitable
def with_results(exposure: Exposure, variance: Floats, wanted: Ints) -> tuple[Floats, Floats]:
    """What surprises add to each `wanted` true effect's covariance with the z-scores, and to its variance."""
    k, count = variance.shape
    covariance, own = np.zeros((wanted.size, k, count)), np.zeros((wanted.size, count))
    for j in range(k):
        for n in range(count):
            for place in range(wanted.size if variance[j, n] else 0):
                moved = moves(exposure, j, wanted[place], n)
                covariance[place, j, n] += variance[j, n] * moved
                covariance[place, 0, n] += variance[j, n] * moved * exposure.on_goal_z[j, n]
                own[place, n] += variance[j, n] * moved * moved
    return covariance, own


@jitable
def weigh(information: Floats, score: Floats, chance: Floats, states: Floats) -> tuple[Floats, Floats]:
    """Fill in each state's probability, from the score and the information that the results have on a surprise.

    Returns:
        `height` and `explained`: allowing for the surprise multiplies the likelihood by `height·exp(explained/2)`.
    """
    count, widest = score.size, VARIANCES[-1]
    height, explained = np.empty(count), np.empty(count)
    for n in range(count):
        explained[n] = (chance[n] > 0) * widest * score[n] ** 2 / (1 + widest * information[n])
        height[n] = states[0, n] = (1 - chance[n]) * exp(-0.5 * explained[n])
    for c in range(1, VARIANCES.size):
        variance = VARIANCES[c]
        for n in range(count):
            left = 1 / (1 + variance * information[n])
            behind = min(variance * left * score[n] ** 2 - explained[n], 0.0)
            states[c, n] = chance[n] / _SCALES * math.sqrt(left) * exp(0.5 * behind)
            height[n] += states[c, n]
    for c in range(VARIANCES.size):
        for n in range(count):
            states[c, n] /= height[n]
    return height, explained


@jitable
def pick(states: Floats, n: int, uniform: float) -> float:
    """The variance in one variant's state, drawn by these probabilities."""
    for c in range(_SCALES, 0, -1):
        uniform -= states[c, n]
        if uniform < 0:
            return VARIANCES[c]  # type: ignore[no-any-return]
    return 0.0


@jitable
def draw(variance: Floats, exposure: Exposure, inverse: Floats, gradient: Floats, uniform: Floats) -> None:
    """Draw each metric's state in turn.

    `inverse` is that of the z-scores' covariance, and `gradient` is it times the residuals. Both are kept up to date.
    """
    k, count = variance.shape
    information, score, states = np.empty(count), np.empty(count), np.empty((VARIANCES.size, count))
    column = np.empty(k)
    for j in range(k):
        carried = exposure.on_goal_z[j]
        for n in range(count):  # As they would be with no surprise on this metric.
            now = inverse[j, j, n] + carried[n] * (2 * inverse[j, 0, n] + carried[n] * inverse[0, 0, n])
            without = 1 / max(1 - variance[j, n] * now, 1e-12)
            information[n] = max(now, 0.0) * without
            score[n] = (gradient[j, n] + carried[n] * gradient[0, n]) * without
        weigh(information, score, exposure.chance[j], states)
        for n in range(count):
            drawn = pick(states, n, uniform[j, n])
            if drawn == variance[j, n]:
                continue
            before, after = 1 + variance[j, n] * information[n], 1 + drawn * information[n]
            gain = (drawn - variance[j, n]) * before / after
            variance[j, n] = drawn
            for i in range(k):
                column[i] = entry(inverse, i, j)[n] + carried[n] * inverse[i, 0, n]
            for i in range(k):
                gradient[i, n] -= gain * column[i] * score[n] / before
                for other in range(i + 1):
                    inverse[i, other, n] -= gain * column[i] * column[other]
