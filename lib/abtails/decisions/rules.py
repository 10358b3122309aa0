"""Release rules. Each ships at most one variant of an experiment, and each idea once."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from abtails.arrays import Flags, Floats, Ints
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

WIN_Z = 1.96
"""A result above this z-score is a significant win."""
GUARDRAIL_RISK = (0.1, 0.3)
"""A guardrail is met if the chance that its true harm passes the tolerance is under the first of these, or under up to
the second for a large gain. Risk that is spent where it pays buys more than one limit for all would."""


def best_of_each(group: Ints, eligible: Flags, merit: Floats) -> Flags:
    """A mask of each group's eligible member with the most merit."""
    at = np.flatnonzero(eligible)
    at = at[np.lexsort((-merit[at], group[at]))]
    chosen = np.zeros(group.size, dtype=bool)
    chosen[at[np.unique(group[at], return_index=True)[1]]] = True
    return chosen


def pick(comparisons: Comparisons, eligible: Flags, merit: Floats) -> Flags:
    """The best eligible variant of each experiment, and of those the best run of each idea."""
    return best_of_each(comparisons.idea, best_of_each(comparisons.experiment, eligible, merit), merit)


@dataclass(frozen=True)
class Threshold:
    """A rule as teams state them: ship the variant with the best z-score on `metric`, if that is above `z` and none
    of the `vetoes` is significantly harmed."""

    metric: str
    z: float
    vetoes: list[str]

    def clears(self, comparisons: Comparisons) -> Flags:
        return np.asarray(comparisons.on([self.metric]).z[:, 0] > self.z)

    def vetoed(self, comparisons: Comparisons) -> Flags:
        """A column for each of the `vetoes`."""
        return np.asarray(comparisons.on(self.vetoes).z < -WIN_Z)

    def ships(self, comparisons: Comparisons) -> Flags:
        best = best_of_each(comparisons.experiment, self.clears(comparisons), comparisons.on([self.metric]).z[:, 0])
        return np.asarray(best & ~self.vetoed(comparisons).any(axis=1))


@dataclass(frozen=True)
class Outlook:
    """What the model makes of each comparison, as far as a rule needs it.

    Attributes:
        mean, prob_positive: The goal's posterior mean, and the chance that it is a gain.
        risk: For each guardrail, the chance that its true harm passes the tolerance.
    """

    mean: Floats
    prob_positive: Floats
    risk: dict[str, Floats]

    @classmethod
    def of(
        cls,
        model: EffectModel,
        comparisons: Comparisons,
        goal: str,
        guardrails: dict[str, float],
        draws: int | None = None,
    ) -> Self:
        found, risk = model.mixtures(comparisons, [m for m in (goal, *guardrails) if m in model.metrics], draws), {}
        for metric, harm in guardrails.items():
            if metric in found:
                risk[metric] = found[metric].below(-harm)
            else:  # With no model of it, the result speaks for itself.
                own = comparisons.on([metric])
                risk[metric] = np.nan_to_num(special.ndtr((-harm - own.effect) / own.se)[:, 0])
        return cls(found[goal].mean, found[goal].above(0.0), risk)


@dataclass(frozen=True)
class Rule:
    """Ship the variant with the best likely effect on the goal, among those above `bar` that meet the guardrails.

    Attributes:
        bar: The likely effect to beat. At best it is the cost of shipping.
        guardrails: The true harm that is tolerated on each.
        large: By how much a likely effect must beat the bar to be allowed the most risk.
        threshold: Today's rule, if it is kept. It then picks the variant, and a `bar` of 0 is not applied.
    """

    goal: str
    bar: float
    guardrails: dict[str, float]
    threshold: Threshold | None = None
    large: float = math.inf

    def outlook(self, model: EffectModel, comparisons: Comparisons, draws: int | None = None) -> Outlook:
        return Outlook.of(model, comparisons, self.goal, self.guardrails, draws)

    def suited_to(self, outlook: Outlook) -> Self:
        """With a large gain taken as twice the average one among these comparisons."""
        gains = outlook.mean[outlook.mean > self.bar] - self.bar
        return replace(self, large=2 * float(gains.mean())) if gains.size else self

    def allowed_risk(self, outlook: Outlook) -> Floats:
        return np.interp((outlook.mean - self.bar) / self.large, (0, 1), GUARDRAIL_RISK)

    def safe(self, outlook: Outlook) -> Flags:
        return np.asarray(
            np.max([np.zeros(outlook.mean.size), *outlook.risk.values()], axis=0) < self.allowed_risk(outlook)
        )

    def worthwhile(self, outlook: Outlook) -> Flags:
        return np.asarray((outlook.mean > self.bar) | (self.threshold is not None and self.bar == 0))

    def eligible(self, comparisons: Comparisons, outlook: Outlook) -> Flags:
        """Those that the rule would ship, if each were the only variant of its experiment and idea."""
        return np.asarray(
            self.worthwhile(outlook)
            & self.safe(outlook)
            & (self.threshold.ships(comparisons) if self.threshold else True)
        )

    def ships(self, comparisons: Comparisons, outlook: Outlook) -> Flags:
        return pick(comparisons, self.eligible(comparisons, outlook), outlook.mean)
