"""Where to set the bar to ship, and how to spend traffic, after Azevedo, Deng, Montiel Olea, Rao and Weyl.

Ship when the posterior mean exceeds the cost `c` of shipping. A test with standard error `se` is then worth

    f = E[(t − c)·1(ship)] − max(E[t] − c, 0),

what it adds to deciding with no test at all. With `n` users, `se = σ/√n`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from abtails.arrays import Estimate, Floats
from abtails.papers import marginal
from abtails.papers.prior import Prior
from abtails.papers.shrinkage import Shrinkage

TRAFFIC = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0, 4.0, 8.0)
"""Test sizes to value, as multiples of the typical one."""
MORE_IDEAS = (1.1, 1.2, 2.0, 4.0)
TOP_SHARE = 0.02
# A bar further than this many standard errors from the cost is never, or always, cleared.
_FURTHEST_BAR = 10.0


def largest_supported(effect: Floats, se: Floats, shrunk: Floats, prior: Prior) -> float:
    """The largest true effect that a history supports: its largest shrunk effect in size, or more if it is 90%
    sure to hold a larger one. Where noise dominates, every shrunk effect is far below the largest true ones."""

    def excess(size: float) -> float:
        above, not_below = (marginal.prob_above(effect, se, prior, bar) for bar in (size * low, -size * low))
        return float(np.log(np.maximum(not_below - above, 1e-12)).sum() - math.log(0.1))

    low = float(np.abs(shrunk).max())
    high = np.abs(effect).max() / low
    if excess(1.0) >= 0 or high <= 1:
        return low
    return low * float(high if excess(high) <= 0 else optimize.brentq(excess, 1.0, high, rtol=1e-3))


class Ideas:
    """A prior cut off at ±`cap` and renormalised, as a fine grid of effects and their probabilities."""

    def __init__(self, prior: Prior, *, se: float, cap: float, cost: float) -> None:
        self.se, self.cost = se, cost
        prior = prior.at(se)
        scale = min(side[1] for side in prior.sides)
        far = min(cap + abs(prior.location), scale * math.exp(60))
        distances = np.exp(np.arange(math.log(min(scale, far)) - 6, math.log(far) + 0.1, 0.03))
        # The second set of edges resolves the decision where the noise is much narrower than the prior.
        edges = [prior.location + distances, prior.location - distances, cost + se * np.linspace(-8, 8, 161)]
        grid = np.unique(np.clip(np.concatenate(edges), -cap, cap))
        offset = grid - prior.location
        gains, losses = prior.tail(1, np.maximum(offset, 0)), prior.tail(-1, np.maximum(-offset, 0))
        mass = np.maximum(np.diff(losses) - np.diff(gains), 1e-300)
        self.effect, self.mass = (grid[1:] + grid[:-1]) / 2, mass / mass.sum()

    def posterior_mean(self, z: float, traffic: float = 1.0) -> float:
        misfit = (z - self.effect * math.sqrt(traffic) / self.se) ** 2 / 2
        weight = self.mass * np.exp(misfit.min() - misfit)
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
        untested = max(self.mass @ self.effect - self.cost, 0.0)
        return float(self._gains(traffic, self.bar(traffic) if bar is None else bar).sum() - untested)

    def top_share(self) -> float:
        """The share of all that is gained by shipping which comes from the best 2% of ideas."""
        gains = self._gains(1.0, self.bar())
        inside = np.clip((np.cumsum(self.mass) - 1 + TOP_SHARE) / self.mass, 0, 1)
        return float(gains @ inside / gains.sum()) if gains.sum() > 0 else math.nan

    def _gains(self, traffic: float, bar: float) -> Floats:
        shipped = special.ndtr(self.effect * math.sqrt(traffic) / self.se - bar)
        return np.asarray(self.mass * (self.effect - self.cost) * shipped)


@dataclass(frozen=True)
class Plan:
    """Advice for a test of the typical size. Effects and costs are in the goal's units.

    Attributes:
        se, cap, cost: The typical standard error, the largest effect allowed, and the cost of shipping.
        bar_z, bar_effect, bar_p: The best bar, as a z-score, an estimate and a one-sided p-value.
        cost_for_significance: The cost of shipping at which z > 1.96 would be the best bar.
        value: A test's worth, for each multiple of the typical traffic in `TRAFFIC`.
        lost_to_significance: The worth given up by shipping at z > 1.96 instead.
        more_ideas: The relative gain from testing k times as many ideas on the same traffic, for each k.
        break_even: The cost of one more idea at which that gain is used up.
        more_traffic: The relative gain from doubling every test's traffic.
        top_share: The share of gains that comes from the best 2% of ideas.
    """

    se: float
    cap: float
    cost: float
    bar_z: Estimate
    bar_effect: Estimate
    bar_p: Estimate
    cost_for_significance: Estimate
    value: dict[float, Estimate]
    lost_to_significance: Estimate
    more_ideas: dict[float, Estimate]
    break_even: dict[float, Estimate]
    more_traffic: Estimate
    top_share: Estimate


def plan(shrinkage: Shrinkage, *, se: float, cap: float, cost: float) -> Plan:
    """Each figure is its median over the draws of the prior, with their central 95%."""
    draws = [Ideas(prior, se=se, cap=cap, cost=cost) for prior in shrinkage.draws]

    def each(figure: Callable[..., float], *arguments: float) -> Floats:
        return np.array([figure(ideas, *arguments) for ideas in draws])

    value = {x: each(Ideas.value, x) for x in {*TRAFFIC, *(1 / k for k in MORE_IDEAS)}}
    # A test that changes no decision has no worth to compare with.
    base = np.where(value[1.0] > 1e-9 * se, value[1.0], np.nan)
    bar = each(Ideas.bar)
    return Plan(
        se=se,
        cap=cap,
        cost=cost,
        bar_z=Estimate.from_median(bar),
        bar_effect=Estimate.from_median(bar * se),
        bar_p=Estimate.from_median(special.ndtr(-bar)),
        cost_for_significance=Estimate.from_median(each(Ideas.posterior_mean, 1.96)),
        value={x: Estimate.from_median(value[x]) for x in TRAFFIC},
        lost_to_significance=Estimate.from_median(value[1.0] - each(lambda ideas: ideas.value(bar=1.96))),
        more_ideas={k: Estimate.from_median(k * value[1 / k] / base - 1) for k in MORE_IDEAS},
        break_even={k: Estimate.from_median((k * value[1 / k] - value[1.0]) / (k - 1)) for k in MORE_IDEAS},
        more_traffic=Estimate.from_median(value[2.0] / base - 1),
        top_share=Estimate.from_median(each(Ideas.top_share)),
    )


def paper_figures(prior: Prior, *, sigma: float, users: float) -> dict[str, float]:
    """The quantities that the paper reports, for a known prior, with no cap and no cost."""
    ideas = Ideas(prior, se=sigma / math.sqrt(users), cap=math.inf, cost=0.0)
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
