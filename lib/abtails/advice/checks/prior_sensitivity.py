"""How much of what the report says rests on the model's prior."""

from dataclasses import dataclass

import numpy as np

from abtails.advice.impact.delivery import Impact
from abtails.arrays import Estimate, Flags
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel, Posterior

_MOST_VARIANTS, _DRAWS = 2000, 50


@dataclass(frozen=True)
class Reliance:
    """How much rests on the prior.

    Attributes:
        before, after, alone: The median half-width of the 95% interval for a variant's effect on the goal: before its
            test, after it, and from the goal's own result with no model.
        headline: What launches delivered, by the model alone, in total or on average. None with no launch.
        other_prior: That estimate under another prior.
        moves: Whether it is outside the headline's interval.
    """

    before: float
    after: float
    alone: float
    headline: Estimate | None
    other_prior: float | None
    moves: bool


def measure_reliance(
    model: EffectModel,
    other: EffectModel,
    comparisons: Comparisons,
    posterior: Posterior,
    launched: Flags,
    impact: Impact,
    rng: np.random.Generator,
) -> Reliance:
    """`other` is the model under another prior. In a large history, a sample of the launches measures its shift."""
    goal, pooled = model.metrics[0], model.pooled(comparisons)
    measured = np.isfinite(comparisons.effect[:, 0])
    untested = pooled[measured].knowing([])
    lower, upper = model.mixtures(untested[untested.sample(500, rng)], [goal], _DRAWS)[goal].interval()
    before = float(np.median(upper - lower)) / 2
    after = float(np.median((posterior.upper - posterior.lower)[measured, 0])) / 2
    alone = 1.96 * float(np.median(comparisons.se[measured, 0]))

    counted = launched & ~comparisons.unconfirmed
    if not counted.any():
        return Reliance(before, after, alone, None, None, moves=False)
    rows = np.flatnonzero(np.isin(pooled.experiment, pooled.experiment[counted]))
    rows = rows[pooled[rows].sample(_MOST_VARIANTS, rng)]
    shift = other.mixtures(pooled[rows], [goal])[goal].mean - posterior.mean[rows, 0]
    headline = impact.shown(impact.modelled).delivered
    weights = comparisons.reach * counted if impact.additive else counted / counted.sum()
    moved = headline.mean + float(np.average(shift, weights=weights[rows]) * weights.sum())
    return Reliance(before, after, alone, headline, moved, moves=not headline.covers(moved))
