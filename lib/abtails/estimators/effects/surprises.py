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
from abtails.estimators.compiled import brief, exp, inlined, jitable, kernel
from abtails.estimators.effects.marginal import Precision
from abtails.estimators.effects.mixture import Mixture
from abtails.estimators.effects.state import Distribution, Tests

VARIANCES = np.array([0.0, 8.0, 64.0, 512.0]) ** 2
"""Those of a surprise in each of its states, in squared standard errors. The first state is no surprise."""
_SCALES = VARIANCES.size - 1
# A short history is not taken to be full of surprises: it counts as this many results longer.
_PRIOR_RESULTS = 100


def chances(tests: Tests) -> Floats:
    """Each metric's chance of a surprise, after a history of these `tests`."""
    return np.asarray(1 / (tests.seen.sum(axis=1) + _PRIOR_RESULTS))


def added_to(prior: Mixture, chance: float, se: Floats) -> Mixture:
    """The `prior` of some effects on one metric, with the surprises that tests with these errors could show."""
    each = chance * np.isfinite(se) / _SCALES
    spread = np.outer(np.sqrt(VARIANCES[1:]), np.nan_to_num(se, nan=1.0))
    weight = np.vstack([prior.weight * (1 - _SCALES * each), np.tile(each, (_SCALES, 1))])
    return Mixture(weight, np.vstack([prior.centre, np.zeros(spread.shape)]), np.vstack([prior.spread, spread]))


class Others(NamedTuple):
    """By wanted sum of effects: what the surprises that are not left open do to its true effect."""

    with_results: Floats  # they add this to its covariance with each z-score
    variance: Floats  # and this to its variance
    moved: Floats  # how far one error of the open surprise would move it


def leave_open(tests: Tests, dist: Distribution, variance: Floats, weights: Floats) -> tuple[Floats, Floats, Others]:
    """Take away the surprise on each variant's extreme metric.

    Returns:
        What one error of it would do to the z-scores, its prior chance, and what is left of the surprises.
    """
    return _leave_open(
        tests.se, tests.precision, tests.extreme, dist.links, dist.surprising, dist.scale, variance, weights
    )


@brief
def _leave_open(
    se: Floats,
    precision: Floats,
    extreme: Ints,
    links: Floats,
    surprising: Floats,
    scale: Floats,
    variance: Floats,
    weights: Floats,
) -> tuple[Floats, Floats, Others]:
    (k, count), size = se.shape, len(weights)
    pattern, chance = np.zeros((k, count)), np.empty(count)
    others = Others(np.zeros((size, k, count)), np.zeros((size, count)), np.zeros((size, count)))
    for n in range(count):
        j = extreme[n]
        # An A/A test, whose scale is 0, has no surprises.
        variance[j, n], chance[n] = 0.0, surprising[j] * (se[j, n] * scale[n] > 0)
        pattern[0, n] = links[j] * se[j, n] * precision[0, n]
        pattern[j, n] = 1.0
        for j in range(k if size else 0):
            for place in range(size if variance[j, n] or j == extreme[n] else 0):
                moved = se[j, n] * (weights[place, j] + links[j] * weights[place, 0])
                others.with_results[place, j, n] += variance[j, n] * moved
                others.with_results[place, 0, n] += variance[j, n] * moved * links[j] * se[j, n] * precision[0, n]
                others.variance[place, n] += variance[j, n] * moved * moved
                others.moved[place, n] += moved * (j == extreme[n])
    return pattern, chance, others


@brief
def close(variance: Floats, extreme: Ints, states: Floats, size: Ints, uniform: Floats) -> None:
    """Draw the surprise that was left open, by the probabilities of its `states` under each variant's `size`."""
    for n in range(size.size):
        variance[extreme[n], n] = _pick(states[size[n]], n, uniform[n])


@jitable
def weigh(information: Floats, score: Floats, chance: Floats, states: Floats, height: Floats, misfit: Floats) -> None:
    """Fill in each state's probability, from the score and the information that the results have on a surprise.

    Also fill in `height` and `misfit`: allowing for the surprise multiplies the likelihood by `height·exp(−misfit/2)`.
    """
    count, widest = score.size, VARIANCES[-1]
    for n in range(count):
        misfit[n] = -widest * score[n] ** 2 / (1 + widest * information[n]) * (chance[n] > 0)
        height[n] = states[0, n] = (1 - chance[n]) * exp(0.5 * misfit[n])
    for c in range(1, VARIANCES.size):
        variance = VARIANCES[c]
        for n in range(count):
            left = 1 / (1 + variance * information[n])
            behind = min(variance * left * score[n] ** 2 + misfit[n], 0.0)
            states[c, n] = chance[n] * (1 / _SCALES) * math.sqrt(left) * exp(0.5 * behind)
            height[n] += states[c, n]
    for n in range(count):
        inverse = 1 / height[n]
        for c in range(VARIANCES.size):
            states[c, n] *= inverse


@inlined
def _pick(states: Floats, n: int, uniform: float) -> float:
    """The variance in one variant's state, drawn by these probabilities."""
    for c in range(_SCALES, 0, -1):
        uniform -= states[c, n]
        if uniform < 0:
            return VARIANCES[c]  # type: ignore[no-any-return]
    return 0.0


@kernel
def draw(
    tests: Tests,
    links: Floats,
    surprising: Floats,
    scale: Floats,
    variance: Floats,
    precision: Precision,
    uniform: Floats,
) -> None:
    """Draw each metric's state in turn."""
    (k, count), (inverse, gradient) = variance.shape, precision
    information, score, chance, carried = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    states, height, misfit, column = np.empty((VARIANCES.size, count)), np.empty(count), np.empty(count), np.empty(k)
    for j in range(k):
        link, prior = links[j], surprising[j]
        for n in range(count):
            carried[n], chance[n] = (
                link * tests.se[j, n] * tests.precision[0, n],
                prior * (tests.se[j, n] * scale[n] > 0),
            )
        for n in range(count):  # As they would be with no surprise on this metric.
            now = inverse[j, j, n] + carried[n] * (2 * inverse[j, 0, n] + carried[n] * inverse[0, 0, n])
            without = 1 / max(1 - variance[j, n] * now, 1e-12)
            information[n] = max(now, 0.0) * without
            score[n] = (gradient[j, n] + carried[n] * gradient[0, n]) * without
        weigh(information, score, chance, states, height, misfit)
        for n in range(count):
            drawn = _pick(states, n, uniform[j, n])
            if drawn == variance[j, n]:
                continue
            before, after = 1 + variance[j, n] * information[n], 1 + drawn * information[n]
            gain = (drawn - variance[j, n]) * before / after
            variance[j, n] = drawn
            for i in range(k):
                column[i] = inverse[max(i, j), min(i, j), n] + carried[n] * inverse[i, 0, n]
            for i in range(k):
                gradient[i, n] -= gain * column[i] * score[n] / before
                for other in range(i + 1):
                    inverse[i, other, n] -= gain * column[i] * column[other]
