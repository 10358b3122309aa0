"""Where to set the bar to ship, and how to spend traffic, after Azevedo, Deng, Montiel Olea, Rao and Weyl.

Ship when the posterior mean exceeds the cost `c` of shipping. A test with standard error `se` is then worth

    f = E[(t − c)·1(ship)] − max(E[t] − c, 0),

what it adds to deciding with no test at all. With `n` users, `se = σ/√n`.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from abtails.arrays import Floats
from abtails.papers import marginal
from abtails.papers.prior import Prior

TOP_SHARE = 0.02
# A bar further than this many standard errors from the cost is never, or always, cleared.
_FURTHEST_BAR = 10.0
_LEAST_MASS = 1e-300


def largest_supported(effect: Floats, se: Floats, prior: Prior) -> float:
    """The largest true effect that a history supports: its largest shrunk effect in size, or more if it is 90%
    sure to hold a larger one. Where noise dominates, every shrunk effect is far below the largest true ones."""

    def excess(size: float) -> float:
        above, not_below = (marginal.prob_above(effect, se, prior, bar) for bar in (size * low, -size * low))
        return float(np.log(np.maximum(not_below - above, 1e-12)).sum() - math.log(0.1))

    low = float(np.abs(marginal.moments(effect, se, prior)[0]).max())
    high = np.abs(effect).max() / low
    if excess(1.0) >= 0 or high <= 1:
        return low
    return low * float(high if excess(high) <= 0 else optimize.brentq(excess, 1.0, high, rtol=1e-3))


@dataclass(frozen=True)
class Ideas:
    """A distribution of true effects, and the test that each idea would get.

    Attributes:
        effect: A fine grid of effects, in increasing order.
        mass: Their probabilities, which sum to 1.
        se: The standard error of a test with a `traffic` of 1.
        cost: What shipping costs, in the units of the effects.
    """

    effect: Floats
    mass: Floats
    se: float
    cost: float

    @classmethod
    def from_prior(cls, prior: Prior, *, se: float, cap: float, cost: float) -> Self:
        """A prior cut off at ±`cap` and renormalised."""
        prior = prior.at(se)
        scale = min(side[1] for side in prior.sides)
        far = min(cap + abs(prior.location), scale * math.exp(60))
        distances = np.exp(np.arange(math.log(min(scale, far)) - 6, math.log(far) + 0.1, 0.03))
        # The second set of edges resolves the decision where the noise is much narrower than the prior.
        edges = [prior.location + distances, prior.location - distances, cost + se * np.linspace(-8, 8, 161)]
        grid = np.unique(np.clip(np.concatenate(edges), -cap, cap))
        offset = grid - prior.location
        gains, losses = prior.tail(1, np.maximum(offset, 0)), prior.tail(-1, np.maximum(-offset, 0))
        mass = np.maximum(np.diff(losses) - np.diff(gains), _LEAST_MASS)
        return cls((grid[1:] + grid[:-1]) / 2, mass / mass.sum(), se, cost)

    def posterior_mean(self, z: float, traffic: float = 1.0) -> float:
        misfit = (z - self.effect * math.sqrt(traffic) / self.se) ** 2 / 2
        weight = np.maximum(self.mass, _LEAST_MASS) * np.exp(misfit.min() - misfit)
        return float(weight @ self.effect / weight.sum())

    def bar(self, traffic: float = 1.0) -> float:
        """The z-score above which to ship."""
        se = self.se / math.sqrt(traffic)

        def surplus(z: float) -> float:
            return (self.posterior_mean(z, traffic) - self.cost) / se

        low, high = self.cost / se - _FURTHEST_BAR, self.cost / se + _FURTHEST_BAR
        if surplus(high) <= 0:
            return math.inf
        return -math.inf if surplus(low) >= 0 else float(optimize.brentq(surplus, low, high, xtol=1e-5))

    def value(self, traffic: float = 1.0, *, bar: float | None = None) -> float:
        """The worth of one test, with the best bar unless another is given."""
        untested = max(float(self.mass @ self.effect) - self.cost, 0.0)
        return float(self._gains(traffic, self.bar(traffic) if bar is None else bar).sum() - untested)

    def top_share(self) -> float:
        """The share of all that is gained by shipping which comes from the best 2% of ideas."""
        gains = self._gains(1.0, self.bar())
        inside = np.clip((np.cumsum(self.mass) - 1 + TOP_SHARE) / np.maximum(self.mass, _LEAST_MASS), 0, 1)
        return float(gains @ inside / gains.sum()) if gains.sum() > 0 else math.nan

    def _gains(self, traffic: float, bar: float) -> Floats:
        shipped = special.ndtr(self.effect * math.sqrt(traffic) / self.se - bar)
        return np.asarray(self.mass * (self.effect - self.cost) * shipped)


@dataclass(frozen=True)
class Reproduction:
    """A paper's planning figures as `recomputed` from its prior, and as `published` where they were."""

    recomputed: dict[str, float]
    published: dict[str, float]


def paper_figures(prior: Prior, *, sigma: float, users: float) -> dict[str, float]:
    """The quantities that the paper reports, for a known prior, with no cap and no cost."""
    ideas = Ideas.from_prior(prior, se=sigma / math.sqrt(users), cap=math.inf, cost=0.0)
    value = ideas.value()
    return {
        "bar_z": ideas.bar(),
        "posterior_mean_at_2": ideas.posterior_mean(2.0),
        "posterior_mean_at_4": ideas.posterior_mean(4.0),
        "cost_for_significance": ideas.posterior_mean(1.96),
        "value": value,
        "gain_from_10_percent_more_ideas": 1.1 * ideas.value(1 / 1.1) / value - 1,
        "gain_from_20_percent_more_ideas": 1.2 * ideas.value(1 / 1.2) / value - 1,
        "gain_from_10_percent_more_data": ideas.value(1.1) / value - 1,
    }
