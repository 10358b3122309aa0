"""One value of the model's parameters, and what it means for some variants. Units are each metric's typical size."""

from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.estimators.compiled import brief, exp
from abtails.estimators.effects import linear
from abtails.estimators.effects.noise import noise_of
from abtails.estimators.effects.state import Distribution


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


@brief
def distribution_at(at: Point, for_scale: Floats, for_centre: Floats, real: Floats, area: Ints) -> Distribution:
    """The distribution at a point, for variants with these covariates."""
    k, count = len(at.root), area.size
    scale, centre, on_goal = np.zeros(count), np.zeros((k, count)), np.empty((len(at.levers), count))
    for c in range(len(for_scale)):
        linear.add_scaled(scale, at.slopes[c], for_scale[c])
    for n in range(count):
        scale[n] = exp(min(scale[n], 30.0)) * real[n]
    for c in range(len(for_centre)):
        for i in range(k):
            linear.add_scaled(centre[i], at.shifts[1 + c, i], for_centre[c])
    for lever in range(len(on_goal)):
        for n in range(count):
            on_goal[lever, n] = at.levers[lever, 0] + at.tilts[lever, area[n]]
    return Distribution(
        at.weights, at.root, linear.square(at.root), noise_of(at.noise_root), at.shifts[0], centre, scale, at.levers,
        on_goal, at.shares, at.alike, at.copying, at.links, at.surprising,
    )  # fmt: skip
