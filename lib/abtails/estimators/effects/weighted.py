"""A goal that is a weighted sum of several metrics' effects, such as revenue + 2 × retention.

The model is fitted to the parts. The goal's true effect is the same sum of theirs, so a test that did not measure a
part still has a posterior on the goal.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.effects.comparisons import Comparisons


@dataclass(frozen=True)
class WeightedGoal:
    """Effects are signed so that positive is good, so every weight is positive.

    Attributes:
        name: What the goal is called among the metrics.
        noise: The correlations of the parts' noise. They give the standard error of a measured sum, which the model
            itself never reads.
    """

    name: str
    weights: dict[str, float]
    noise: Floats

    @property
    def parts(self) -> list[str]:
        return list(self.weights)

    def total(self, effects: Floats) -> Floats:
        """Of effects whose last axis is the part."""
        return np.asarray(effects @ list(self.weights.values()))

    def error(self, se: Floats) -> Floats:
        """The standard error of that total."""
        weighted = se * list(self.weights.values())
        return np.asarray(np.sqrt((weighted @ self.noise * weighted).sum(axis=-1)))

    def summed(self, comparisons: Comparisons) -> Comparisons:
        """With the goal's results, which come first, added up afresh. They are missing wherever a part is."""
        parts = comparisons.on(self.parts)
        return replace(
            comparisons,
            effect=np.column_stack([self.total(parts.effect), comparisons.effect[:, 1:]]),
            se=np.column_stack([self.error(parts.se), comparisons.se[:, 1:]]),
            own_se=np.column_stack([self.error(parts.own_se), comparisons.own_se[:, 1:]]),
        )

    def with_weight(self, part: str, weight: float) -> Self:
        return replace(self, weights=self.weights | {part: weight})


def formula(weights: Mapping[str, float], falling: Collection[str], name: Callable[[str], str] = str) -> str:
    """The sum in each metric's own direction.

    >>> formula({"revenue": 1, "churn": 2}, falling=["churn"])
    'revenue − 2 × churn'
    """
    terms = []
    for part, weight in weights.items():
        times = f"{weight:g} × " * (weight != 1)
        terms.append(f"{'−' if part in falling else '+'} {times}{name(part)}")
    return " ".join(terms).removeprefix("+ ")
