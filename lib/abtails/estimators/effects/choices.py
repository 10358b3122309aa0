"""Drawing one of some options, such as a size or a lever's state, where siblings may copy their family's."""

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import jitable
from abtails.estimators.effects import linear
from abtails.estimators.effects.linear import add, add_scaled
from abtails.estimators.effects.state import Tests


@jitable
def _alone(likelihood: Floats, shares: Floats, area: Ints) -> tuple[Floats, Floats]:
    """Each option's posterior probability for a variant with no siblings, and the variant's marginal likelihood."""
    chance, marginal = np.empty(likelihood.shape), np.zeros(area.size)
    for c in range(len(chance)):
        for n in range(area.size):
            chance[c, n] = shares[area[n], c]
        linear.scale(chance[c], likelihood[c])
        add_scaled(marginal, 1.0, chance[c])
    inverse = 1 / marginal
    for c in range(len(chance)):
        linear.scale(chance[c], inverse)
    return chance, marginal


@jitable
def family_likelihoods(tests: Tests, likelihood: Floats, marginal: Floats, shares: Floats, copying: float) -> Floats:
    """For each option and family: the chance of that option for the family and of its results, over `marginal`s."""
    chance, scaled_copying = np.empty((len(likelihood), tests.first.size)), copying / marginal
    for c in range(len(chance)):
        for family, first in enumerate(tests.first):
            joint = shares[tests.area[first], c]
            for n in range(first, tests.end[family]):
                joint = min(joint * (1 - copying + scaled_copying[n] * likelihood[c, n]), 1e250)
            chance[c, family] = joint
    return chance


@jitable
def _pick(chance: Floats, uniform: Floats) -> Ints:
    """An option for each column, by chances that need not sum to 1."""
    left, chosen = np.zeros(uniform.size), np.zeros(uniform.size, dtype=np.intp)
    for c in range(len(chance)):
        add(left, 1.0, chance[c], uniform)
    for c in range(len(chance) - 1):
        for n in range(left.size):
            left[n] -= chance[c, n]
            chosen[n] += left[n] >= 0
    return chosen


@jitable
def choose(
    tests: Tests, likelihood: Floats, shares: Floats, copying: float, own: Floats, family: Floats
) -> tuple[Ints, Floats, Ints]:
    """Draw each family's option, and then each variant's, with the uniform numbers `family` and `own`.

    Returns:
        The variants' options; their probabilities given the families'; and the families' options.
    """
    chance, marginal = _alone(likelihood, shares, tests.area)
    parents = _pick(family_likelihoods(tests, likelihood, marginal, shares, copying), family)
    for at, parent in enumerate(parents):
        for n in range(tests.first[at], tests.end[at]):
            copied = copying * likelihood[parent, n]
            copied /= copied + (1 - copying) * marginal[n]
            for c in range(len(chance)):
                chance[c, n] *= 1 - copied
            chance[parent, n] += copied
    return _pick(chance, own), chance, parents
