"""The true effects of new ideas, and what it is worth to test one, after Azevedo, Deng, Montiel Olea, Rao and Weyl.

Ship when the posterior mean exceeds the cost `c` of shipping. A test with standard error `se` is then worth

    f = E[(t − c)·1(ship)] − max(E[t] − c, 0),

what it adds to deciding with no test at all. With `n` users, `se = σ/√n`.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from scipy import special

from abtails.arrays import Floats

TOP_SHARE = 0.02
# A bar further than this many standard errors from the cost is never, or always, cleared.
_FURTHEST_BAR = 10.0
LEAST_MASS = 1e-300


@dataclass(frozen=True)
class Ideas:
    """A distribution of true effects, and the test that each idea would get.

    Attributes:
        effect: A fine grid of effects, in increasing order.
        mass: Their probabilities, which sum to 1. It may have a row for each draw of a model's parameters; the
            methods that give a number then take one of the `draws`.
        se: The standard error of a test with a `traffic` of 1.
        cost: What shipping costs, in the units of the effects.
    """

    effect: Floats
    mass: Floats
    se: float
    cost: float = 0.0

    def capped(self, cap: float) -> Self:
        """With every effect beyond ±`cap` counted as just that large."""
        effect, starts = np.unique(self.effect.clip(-cap, cap), return_index=True)
        return replace(self, effect=effect, mass=np.add.reduceat(self.mass, starts, axis=-1))

    def softened(self, width: float) -> Self:
        """With the exact zeros spread out as a normal."""
        zero = self.effect == 0
        shape = np.exp(-((self.effect / width) ** 2) / 2) * np.gradient(self.effect) * ~zero
        return replace(self, mass=self.mass * ~zero + self.mass[..., zero] * shape / shape.sum())

    def draws(self) -> list[Self]:
        """One distribution for each row of `mass`."""
        return [replace(self, mass=mass) for mass in self.mass]

    def worthwhile(self) -> float:
        """The effect above which half of all the ideas' gains lie."""
        gains = self.mass * self.effect.clip(0)
        return max(float(np.interp(gains.sum() / 2, gains.cumsum() - gains / 2, self.effect)), 0.0)

    def posterior_mean(self, z: float, traffic: float = 1.0) -> float:
        misfit = (z - self.effect * math.sqrt(traffic) / self.se) ** 2 / 2
        weight = np.maximum(self.mass, LEAST_MASS) * np.exp(misfit.min() - misfit)
        return float(weight @ self.effect / weight.sum())

    def bar(self, traffic: float = 1.0) -> float:
        """The z-score above which to ship."""
        se = self.se / math.sqrt(traffic)

        def surplus(z: float) -> float:
            return (self.posterior_mean(z, traffic) - self.cost) / se

        low, high = self.cost / se - _FURTHEST_BAR, self.cost / se + _FURTHEST_BAR
        if surplus(high) <= 0:
            return math.inf
        return -math.inf if surplus(low) >= 0 else float(scipy.optimize.brentq(surplus, low, high, xtol=1e-5))

    def value(self, traffic: float = 1.0, *, bar: float | None = None) -> float:
        """The worth of one test, with the best bar unless another is given."""
        untested = max(float(self.mass @ self.effect) - self.cost, 0.0)
        return float(self._gains(traffic, self.bar(traffic) if bar is None else bar).sum() - untested)

    def top_share(self) -> float:
        """The share of all that is gained by shipping which comes from the best 2% of ideas."""
        gains = self._gains(1.0, self.bar())
        inside = np.clip((np.cumsum(self.mass) - 1 + TOP_SHARE) / np.maximum(self.mass, LEAST_MASS), 0, 1)
        return float(gains @ inside / gains.sum()) if gains.sum() > 0 else math.nan

    def _gains(self, traffic: float, bar: float) -> Floats:
        shipped = special.ndtr(self.effect * math.sqrt(traffic) / self.se - bar)
        return np.asarray(self.mass * (self.effect - self.cost) * shipped)
