"""Drawing one of some options, such as a size or a lever's state, where siblings may copy their family's."""

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import exp, inlined, kernel
from abtails.estimators.effects import linear
from abtails.estimators.effects.state import Families


@inlined
def relative(height: Floats, misfit: Floats) -> None:
    """Overwrite `height` with `height·exp(−misfit/2)`, up to a factor for each variant."""
    least = np.empty(misfit.shape[1])
    linear.assign(least, misfit[0])
    for c in range(len(misfit)):
        for n in range(least.size):
            least[n] = min(least[n], misfit[c, n])
    for c in range(len(height)):
        for n in range(least.size):
            height[c, n] *= exp(0.5 * (least[n] - misfit[c, n]))


@inlined
def weigh_families(
    families: Families, likelihood: Floats, shares: Floats, copying: float
) -> tuple[Floats, Floats, Floats]:
    """`shares` has each option's prior chance, by area.

    Returns:
        Each option's probability for a variant taken alone; one over that variant's marginal likelihood; and for each
        family, the chance of each option and of its results, over its variants' marginal likelihoods.
    """
    options, count = likelihood.shape
    alone, inverse, joint = np.empty((options, count)), np.zeros(count), np.empty((families.first.size, options))
    for c in range(options):
        for n in range(count):
            alone[c, n] = shares[np.uintp(families.area[n]), c] * likelihood[c, n]
        linear.add_scaled(inverse, 1.0, alone[c])
    for n in range(count):
        inverse[n] = 1 / inverse[n]
    for c in range(options):
        linear.scale(alone[c], inverse)
    for family in range(len(joint)):
        for c in range(options):
            joint[family, c] = shares[families.area[families.first[family]], c]
        for n in range(families.first[family], families.end[family]):
            for c in range(options):
                joint[family, c] = min(
                    joint[family, c] * (1 - copying + copying * inverse[n] * likelihood[c, n]), 1e250
                )
    return alone, inverse, joint


@kernel
def choose(
    families: Families, likelihood: Floats, shares: Floats, copying: float, own: Floats, shared: Floats
) -> tuple[Ints, Floats, Ints]:
    """Draw each family's option, and then each variant's, with the uniform numbers `shared` and `own`.

    Returns:
        The variants' options; their probabilities given the families'; and the families' options.
    """
    chance, inverse, joint = weigh_families(families, likelihood, shares, copying)
    options, count = chance.shape
    chosen, parents = np.zeros(count, np.intp), np.zeros(len(joint), np.intp)
    for family in range(len(joint)):
        left, parent = 0.0, 0
        for c in range(options):
            left += joint[family, c] * shared[family]
        for c in range(options - 1):
            left -= joint[family, c]
            parent += left >= 0
        parents[family] = parent
        for n in range(families.first[family], families.end[family]):
            copied = copying * likelihood[parent, n] * inverse[n]
            copied /= copied + 1 - copying
            for c in range(options):
                chance[c, n] *= 1 - copied
            chance[parent, n] += copied
    rest = np.empty(count)
    linear.assign(rest, own)
    for c in range(options - 1):
        for n in range(count):
            rest[n] -= chance[c, n]
            chosen[n] += rest[n] >= 0
    return chosen, chance, parents
