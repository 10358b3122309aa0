"""The planning figures of Azevedo, Deng, Montiel Olea, Rao and Weyl, from a Student-t prior.

`effects/ideas.py` has their equations.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from abtails.arrays import Floats
from abtails.estimators.display import Displayed
from abtails.estimators.effects.ideas import LEAST_MASS, Ideas
from abtails.estimators.tails import marginal
from abtails.estimators.tails.prior import Prior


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
    return low * float(high if excess(high) <= 0 else scipy.optimize.brentq(excess, 1.0, high, rtol=1e-3))


def ideas_from_prior(prior: Prior, *, se: float, cap: float, cost: float) -> Ideas:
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
    mass = np.maximum(np.diff(losses) - np.diff(gains), LEAST_MASS)
    return Ideas((grid[1:] + grid[:-1]) / 2, mass / mass.sum(), se, cost)


@dataclass(frozen=True, repr=False)
class Reproduction(Displayed):
    """A paper's planning figures as `recomputed` from its prior, and as `published` where they were."""

    recomputed: dict[str, float]
    published: dict[str, float]


def paper_figures(prior: Prior, *, sigma: float, users: float) -> dict[str, float]:
    """The quantities that the paper reports, for a known prior, with no cap and no cost."""
    ideas = ideas_from_prior(prior, se=sigma / math.sqrt(users), cap=math.inf, cost=0.0)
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
