"""The shares of ideas of each size and in each state of a lever: their priors, and the sampler's steps for them.

With no evidence, the ideas' sizes are a Student-t's, so a small history falls back on the papers' model.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import brief, exp, inlined, jitable, kernel
from abtails.estimators.effects import hamiltonian, linear
from abtails.estimators.effects.choices import weigh_families
from abtails.estimators.effects.state import SIZES, Families

# Each pair is the mean and the standard deviation of a normal prior.
NULL_LOG_ODDS = (-0.5, 1.6)
LOG_TAIL_INDEX = (math.log(4.0), 0.9)
DEPARTURE_SD = 0.5
"""That of the log of each size's share, around a Student-t's."""
LOG_ODDS_SD = 1.6
"""This gives a chance a nearly flat prior."""
STATE_PRIOR = np.array([2.0, 0.5, 0.25, 0.25, 0.15, 0.15, 0.05, 0.05])
"""The Dirichlet prior of a lever's shares of its states."""
AREAS_ALIKE = 2.0
"""The rate of the exponential prior on how far the areas' shares of those states may differ."""

_LOG_SIZES = np.log(SIZES[1:])
_LOG_STEPS = np.log(np.gradient(_LOG_SIZES))
_DECAY = _LOG_SIZES + 0.5 / SIZES[1:] ** 2 - 0.5


class SizeEvidence(NamedTuple):
    families: Families
    weight: Floats
    likelihood: Floats  # by size and variant
    areas: int


@inlined
def chance_of(score: float) -> float:
    return 1 / (1 + math.exp(-LOG_ODDS_SD * score))


@brief
def size_weights(scores: Floats) -> Floats:
    """From the standard normal scores of the share of zeros, of the tail index, and of each size's departure."""
    null = 1 / (1 + math.exp(-NULL_LOG_ODDS[0] - NULL_LOG_ODDS[1] * scores[0]))
    alpha = math.exp(LOG_TAIL_INDEX[0] + LOG_TAIL_INDEX[1] * scores[1])
    weights, total = np.empty(SIZES.size), 0.0
    for g in range(1, SIZES.size):
        weights[g] = exp(_LOG_STEPS[g - 1] - alpha * _DECAY[g - 1] + DEPARTURE_SD * scores[g + 1])
        total += weights[g]
    for g in range(SIZES.size):
        weights[g] = weights[g] * (1 - null) / total if g else null
    return weights


@jitable
def log_posterior_of_sizes(scores: Floats, evidence: SizeEvidence, gradient: Floats) -> float:
    """With the variants' sizes summed out. The `scores` are those of `size_weights`, and then that of copying."""
    families, likelihood, weight = evidence.families, evidence.likelihood, evidence.weight
    weights, copying, sizes = size_weights(scores), chance_of(scores[-1]), SIZES.size
    everywhere, counts, afresh = np.empty((evidence.areas, sizes)), np.zeros(sizes), np.empty(weight.size)
    for area in range(evidence.areas):
        linear.assign(everywhere[area], weights)
    alone, inverse, joint = weigh_families(families, likelihood, everywhere, copying)

    # The gradient follows from the expected numbers of sizes that were drawn afresh, and that were copied.
    density, copies = 0.0, 0.0
    for n in range(weight.size):
        density, afresh[n] = density - weight[n] * math.log(inverse[n]), weight[n]
    for family in range(len(joint)):
        total, own = 0.0, weight[families.first[family]]
        for g in range(sizes):
            total += joint[family, g]
        density += own * math.log(total)
        for g in range(sizes):
            joint[family, g] *= own / total
            counts[g] += joint[family, g]
        for n in range(families.first[family], families.end[family]):
            for g in range(sizes):
                odds = copying * likelihood[g, n] * inverse[n]
                afresh[n] -= joint[family, g] * odds / (odds + 1 - copying)
            copies += weight[n] - afresh[n] - own * copying
    some_effect = 0.0
    for g in range(sizes):
        counts[g] += linear.dot(alone[g], afresh)
        some_effect += counts[g] * (g > 0)

    alpha = math.exp(LOG_TAIL_INDEX[0] + LOG_TAIL_INDEX[1] * scores[1])
    gradient[0] = NULL_LOG_ODDS[1] * (counts[0] - weights[0] * (counts[0] + some_effect))
    gradient[1], gradient[-1] = 0.0, LOG_ODDS_SD * copies
    for g in range(1, sizes):
        excess = counts[g] - some_effect * weights[g] / (1 - weights[0])
        gradient[1] -= excess * alpha * LOG_TAIL_INDEX[1] * _DECAY[g - 1]
        gradient[g + 1] = excess * DEPARTURE_SD
    for j in range(scores.size):
        density, gradient[j] = density - 0.5 * scores[j] ** 2, gradient[j] - scores[j]
    return density


learn_sizes = hamiltonian.stepper(log_posterior_of_sizes)


class LeverShares(NamedTuple):
    """A row a lever."""

    shares: Floats  # of its states, by area
    concentration: Floats  # of the Dirichlet distribution of the areas' shares
    copying: Floats  # the chance that a sibling takes its family's state


@kernel
def learn_shares(
    levers: LeverShares, families: Families, weight: Floats, states: Ints, parents: Ints, rng: Generator
) -> None:
    """Given the variants' `states` and their families'. A variant counts by its `weight`."""
    (_, areas, options), afresh = levers.shares.shape, np.empty(weight.size)
    for lever in range(len(states)):
        shares, copying, counts = levers.shares[lever], levers.copying[lever], np.zeros((areas, options))
        linear.assign(afresh, weight)
        copied, own = 1.0, 1.0
        for family in range(families.first.size):
            parent, area = parents[lever, family], families.area[families.first[family]]
            counts[area, parent] += weight[families.first[family]]
            for n in range(families.first[family], families.end[family]):
                if (
                    states[lever, n] == parent
                    and rng.random() * (copying + (1 - copying) * shares[area, parent]) < copying
                ):
                    copied, afresh[n] = copied + afresh[n], 0.0
                own += afresh[n]
        for n in range(weight.size):
            counts[families.area[n], states[lever, n]] += afresh[n]
        levers.copying[lever] = _beta(copied, own, rng)

        # Given the tables of a Chinese restaurant, and a beta variable for each area, each concentration is a gamma.
        concentration, tables, total = levers.concentration[lever], np.empty(options), 0.0
        for c in range(options):
            tables[c], total = STATE_PRIOR[c], total + concentration[c]
        rate = rng.standard_gamma(1 + _PRIOR_TABLES) / (AREAS_ALIKE + total)
        for area in range(areas):
            guests = 0.0
            for c in range(options):
                guests += counts[area, c]
                for guest in range(int(counts[area, c] + rng.random())):
                    tables[c] += rng.random() * (concentration[c] + guest) < concentration[c]
            if guests:
                rate -= math.log(max(_beta(total, guests, rng), 1e-300))
        for c in range(options):
            concentration[c] = max(rng.standard_gamma(tables[c]) / rate, 1e-12)
        for area in range(areas):
            total = 0.0
            for c in range(options):
                shares[area, c] = max(rng.standard_gamma(concentration[c] + counts[area, c]), 1e-9)
                total += shares[area, c]
            for c in range(options):
                shares[area, c] /= total


_PRIOR_TABLES = float(STATE_PRIOR.sum())


@jitable
def _beta(a: float, b: float, rng: Generator) -> float:
    first = rng.standard_gamma(a)
    return first / max(first + rng.standard_gamma(b), 1e-300)
