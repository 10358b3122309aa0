"""How far the total that launches delivered depends on the model's prior."""

from dataclasses import dataclass

import numpy as np

from abtails.advice.impact.delivery import Impact
from abtails.arrays import Estimate, Flags
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel, Posterior

_MOST_VARIANTS = 2000


@dataclass(frozen=True)
class PriorSensitivity:
    """What launches delivered by their own tests, in total or on average.

    Attributes:
        headline: Under the model's prior. None with no launch.
        other_prior: Its estimate under a simpler and wider prior.
        moves: Whether that is outside the headline's interval.
    """

    headline: Estimate | None
    other_prior: float | None
    moves: bool


def prior_sensitivity(
    other: EffectModel,
    comparisons: Comparisons,
    posterior: Posterior,
    launched: Flags,
    impact: Impact,
    rng: np.random.Generator,
) -> PriorSensitivity:
    """`other` is the model under another prior. In a large history, a sample of the launches measures its shift."""
    goal, pooled = other.metrics[0], other.pooled(comparisons)
    counted = launched & ~comparisons.unconfirmed
    if not counted.any():
        return PriorSensitivity(None, None, moves=False)
    rows = np.flatnonzero(np.isin(pooled.experiment, pooled.experiment[counted]))
    rows = rows[pooled[rows].sample(_MOST_VARIANTS, rng)]
    shift = other.mixtures(pooled[rows], [goal])[goal].mean - posterior.mean[rows, 0]
    headline = impact.shown(impact.modelled).delivered
    weights = comparisons.reach * counted if impact.additive else counted / counted.sum()
    moved = headline.mean + float(np.average(shift, weights=weights[rows]) * weights.sum())
    return PriorSensitivity(headline, moved, moves=not headline.covers(moved))
