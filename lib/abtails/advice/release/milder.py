"""The same tests with less harm in them, so that harm never counts in a variant's favour.

A model can learn that harm goes with gain. Ideas that slow a page down are real changes, say, and real changes gain
more often than the rest. A rule that followed it would then ship a variant because of its harm.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from abtails.advice.release.rules import GoalPosterior
from abtails.arrays import Flags, Ints
from abtails.estimators.effects.comparisons import Comparisons

# The z-scores that a result is cut back to. They are fixed, so a variant with more harm faces all the same checks.
_STEPS = -np.array([2.0, 4, 6, 8, 16, 32, 64, 128])


@dataclass(frozen=True)
class Milder:
    """Copies of some experiments. In each, one variant's harm to one metric is cut back.

    Attributes:
        changed: For each copy, that variant's place in `copies`, and `variant` its place among the originals.
    """

    copies: Comparisons
    changed: Ints
    variant: Ints
    metric: Ints

    @classmethod
    def of(cls, comparisons: Comparisons, wanted: Flags, mildest: Mapping[str, float]) -> Self:
        """For the `wanted` variants. `mildest` has the z-score to which each metric's harm is cut back at most."""
        cuts = [
            (variant, comparisons.metrics.index(metric), step)
            for metric, last in mildest.items()
            for step in (last, *_STEPS[last > _STEPS])
            for variant in np.flatnonzero(wanted & (comparisons.z_on(metric) < step))
        ]
        plan = pd.DataFrame(cuts, columns=["variant", "metric", "z"]).astype({"variant": int, "metric": int})
        copies, changed = comparisons.copies_of(plan["variant"].to_numpy())
        cells = changed, plan["metric"].to_numpy()
        copies.effect[cells] = plan["z"].to_numpy(float) * copies.se[cells]
        return cls(copies, changed, plan["variant"].to_numpy(), plan["metric"].to_numpy())

    def at_worst(self, actual: GoalPosterior, of_copies: GoalPosterior) -> dict[str, GoalPosterior]:
        """For each metric, the least favourable of each figure, over the results as they are and its copies."""
        return {
            self.copies.metrics[metric]: self._at_worst(self.metric == metric, actual, of_copies)
            for metric in np.unique(self.metric)
        }

    def _at_worst(self, chosen: Flags, actual: GoalPosterior, of_copies: GoalPosterior) -> GoalPosterior:
        def worst(pick: np.ufunc, own: object, theirs: object) -> np.ndarray:
            found = np.array(own)
            pick.at(found, self.variant[chosen], np.asarray(theirs)[self.changed[chosen]])
            return found

        return replace(
            actual,
            mean=worst(np.fmin, actual.mean, of_copies.mean),
            prob_positive=worst(np.fmin, actual.prob_positive, of_copies.prob_positive),
            prob_harm=worst(np.fmax, actual.prob_harm, of_copies.prob_harm),
            past_margin=worst(np.fmax, actual.past_margin, of_copies.past_margin),
            risk={metric: worst(np.fmax, risk, of_copies.risk[metric]) for metric, risk in actual.risk.items()},
        )
