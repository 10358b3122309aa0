"""What is believed of some true effects on one metric: for each, a mixture of normals and an exact zero."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from abtails.arrays import Floats
from abtails.lanes import kernel, normal_cdf

# No history can tell no effect from a tiny one, so an interval gives the exact zero at most this much weight.
_NULL_AT_MOST = 0.5


@dataclass(frozen=True)
class Mixture:
    """A row a component and a column an effect. The weight that is missing from 1 is that of exactly zero."""

    weight: Floats
    centre: Floats
    spread: Floats

    @property
    def null(self) -> Floats:
        return np.maximum(1 - self.weight.sum(axis=0), 0.0)

    @property
    def mean(self) -> Floats:
        return np.asarray((self.weight * self.centre).sum(axis=0))

    def above(self, bar: ArrayLike) -> Floats:
        """The chance that each effect is strictly above `bar`."""
        chance = (self.weight * special.ndtr((self.centre - bar) / self.spread)).sum(axis=0)
        return np.asarray(np.clip(chance + self.null * np.less(bar, 0), 0.0, 1.0))

    def below(self, bar: float) -> Floats:
        return Mixture(self.weight, -self.centre, self.spread).above(-bar)

    def interval(self) -> tuple[Floats, Floats]:
        """The central 95%, which holds the mean, and is never collapsed onto zero."""
        null, mean = np.minimum(self.null, _NULL_AT_MOST), self.mean
        weight = self.weight * (1 - null) / np.maximum(self.weight.sum(axis=0), 1e-300)
        lower, upper = (_lowest(weight, side * self.centre, self.spread, null, 0.025) * side for side in (1.0, -1.0))
        return np.minimum(lower, mean), np.maximum(upper, mean) + 0.0


@kernel
def _lowest(weight: Floats, centre: Floats, spread: Floats, null: Floats, level: float) -> Floats:
    """Each mixture's quantile at a low `level`, by bisection."""
    out = np.zeros(null.size)
    for i in range(null.size):
        used = np.flatnonzero(weight[:, i] > 1e-5)
        w, m, s = weight[used, i], centre[used, i], spread[used, i]
        low, high, at_zero = 0.0, 0.0, 0.0
        for c in range(used.size):
            low, high = min(low, m[c] - 4 * s[c]), max(high, m[c])
            at_zero += w[c] * normal_cdf(-m[c] / s[c])
        if at_zero <= level <= at_zero + null[i]:
            continue
        for _ in range(24):
            out[i] = 0.5 * (low + high)
            mass = null[i] if out[i] >= 0 else 0.0
            for c in range(used.size):
                mass += w[c] * normal_cdf((out[i] - m[c]) / s[c])
            low, high = (out[i], high) if mass < level else (low, out[i])
    return out
