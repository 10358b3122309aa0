"""How far the advice on a weighted goal depends on its weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abtails.advice.release.choice import Release, Verdict
from abtails.advice.release.valuation import Outcome, Valuation
from abtails.arrays import Flags
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.block import SUMMARY_DRAWS
from abtails.estimators.effects.weighted import WeightedGoal

NOT_WEIGHTED = Withheld("The goal is a single metric.", "Give `goal` several metrics with weights to compare them.")


@dataclass(frozen=True)
class Weighting:
    """The advice if one `part` of the goal had another `weight`, with the rest as they are.

    Attributes:
        outcome: What the model's rule would then bring.
        changed: The share of experiments in which that rule would ship something else, or nothing.
    """

    part: str
    weight: float
    verdict: Verdict
    changes_rule: bool
    outcome: Outcome
    changed: float


@dataclass(frozen=True, repr=False)
class TradeOff(Displayed):
    """The advice at half and at twice the weight of each part but the first.

    Attributes:
        verdict: `holds` if all of those agree with the report on whether to change the rule, and else `depends`.
    """

    verdict: Literal["holds", "depends"]
    others: list[Weighting]


def vary_weights(
    goal: WeightedGoal, release: Release, value: Valuation, choose: Callable[[Valuation], Release]
) -> TradeOff:
    """`release` is what `choose` makes of `value`, the valuation under the stated weights."""
    stated, experiment, others = _ships(value, release), value.comparisons.experiment, []
    for part in goal.parts[1:]:
        for weight in (goal.weights[part] / 2, goal.weights[part] * 2):
            other_value = value.under(goal.with_weight(part, weight))
            other = choose(other_value)
            changed = np.unique(experiment[stated != _ships(other_value, other)]).size / np.unique(experiment).size
            others.append(Weighting(part, weight, other.verdict, other.changes_rule, other.best, changed))
    holds = all(each.changes_rule == release.changes_rule for each in others)
    return TradeOff("holds" if holds else "depends", others)


def _ships(value: Valuation, release: Release) -> Flags:
    rule, known = release.model_rule, value.comparisons.knowing(release.known)
    return rule.ships(value.comparisons, rule.posterior(value.model, known, SUMMARY_DRAWS))
