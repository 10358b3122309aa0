"""What any choice of launches would gain the company, on experiments like the history's."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from abtails.arrays import Estimate, Flags, Floats, cluster_sums
from abtails.decisions.outlook import NO_CHANGE, coming_year, likely_factor
from abtails.decisions.policy import Policy
from abtails.decisions.totals import central
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

MOST_COMPARISONS = 6000
"""Rules are valued on at most about this many comparisons, in whole ideas drawn at random."""
_LEAST_DAYS = 180


@dataclass(frozen=True)
class Pace:
    """The span for which launches and gains are stated: a year, or 100 experiments in a history with few dates.

    Attributes:
        experiments: How many are run in that span.
        additive: Whether their effects add up, and their reach is settled. If not, only the gain for the average
            experiment means something, and it is for those reached.
    """

    per: Literal["year", "100 experiments"]
    experiments: float
    additive: bool

    @classmethod
    def of(cls, comparisons: Comparisons, *, additive: bool) -> Self:
        date, count = comparisons.about["date"], comparisons.about["experiment"].nunique()
        pauses = date.dropna().dt.normalize().drop_duplicates().sort_values().diff().dt.days
        # A long break in the record says nothing of how fast tests are run.
        days = float(pauses.clip(upper=max(_LEAST_DAYS, 5 * pauses.median())).sum())
        if date.notna().mean() < 0.8 or days < _LEAST_DAYS:
            return cls("100 experiments", 100.0, additive)
        return cls("year", count * 365.25 / days, additive)


@dataclass(frozen=True)
class Outcome:
    """What a way of choosing launches brings at the history's `Pace`: company-wide gains on the goal, less the cost of
    shipping, for the coming year's ideas.

    Attributes:
        gain: Its gain over shipping nothing, and `lead` its gain over today's practice.
        lead_on_goal: That lead on the goal itself, before any cost of shipping that it saves.
        harmful: The share of its launches that harm the goal, with half of those too small to tell from nothing.
        breaking: The share whose true harm passes a guardrail's tolerance.
        bar: The likely company-wide effect that its launches must beat, if it is a rule of the model's.
    """

    launches: float
    gain: Estimate
    lead: Estimate
    lead_on_goal: Estimate
    harmful: float
    breaking: float
    bar: float | None = None


class Valuation:
    """What any set of launches among some `comparisons` is worth, by all that is now known of them.

    Attributes:
        today: Those that today's practice launched.
        policy: The goal, the cost of shipping and the guardrails.
        outlook: The factor by which the coming year's gains differ from theirs.
        reach: What each one's effect counts for, and `cost` what it costs to ship, as an effect on those reached.
    """

    def __init__(
        self,
        model: EffectModel,
        comparisons: Comparisons,
        today: Flags,
        policy: Policy,
        pace: Pace,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.comparisons, self.today, self.policy, self.pace = model, comparisons, today, policy, pace
        self.reach = comparisons.reach if pace.additive else np.ones(len(comparisons))
        self.cost = policy.cost(comparisons)
        self._per = pace.experiments / comparisons.about["experiment"].nunique()
        self._mean, self._variance = model.moments(comparisons, [policy.goal])[policy.goal]
        self._worth = self.reach * (self._mean - self.cost)
        self._factors = coming_year(comparisons, self._worth) if pace.per == "year" else NO_CHANGE
        self.outlook = likely_factor(self._factors)
        true = model.draw(comparisons, [policy.goal, *policy.guardrails], rng)
        self._prob_harm = np.heaviside(-true[policy.goal], 0.5).mean(axis=0)
        self._harm = self.reach * np.maximum(-true[policy.goal], 0.0).mean(axis=0)
        broken = np.zeros((min(map(len, true.values())), len(comparisons)), dtype=bool)
        for metric, harm in policy.guardrails.items():
            broken |= true[metric][: len(broken)] < -harm
        self._prob_breach = broken.mean(axis=0)

    def true_sum(self, weights: Floats) -> Estimate:
        """A weighted sum of these very comparisons' true effects on the goal."""
        sums = self._mean @ weights
        variance = sums.var() + self._variance.mean(axis=0) @ weights**2
        return Estimate.from_error(sums.mean(), float(np.sqrt(variance)))

    def gain(self, ships: Flags, over: Flags | None = None) -> Estimate:
        """The interval allows for the model's parameters, the history being a sample of ideas, and the trend.

        Over shipping nothing, it also allows that ideas get worse, not only smaller: gains dry up, and harms stay.
        """
        if over is not None:
            return self._paced(ships.astype(float) - over, self._worth)
        return self._paced(ships.astype(float), self._worth, lasting_harm=float(self._per * self._harm @ ships))

    def gain_over_random(self, ships: Flags, guide: Floats) -> Estimate:
        """The gain over as many launches picked at random, among the comparisons that have a value of `guide`.

        The interval reaches zero unless the guide `goes_with_goal`, since the model alone can invent such a link.
        """
        among = np.isfinite(guide)
        count = max(int(among.sum()), 1)
        average = self._worth @ among / count
        gain = self._paced(ships - among * ships.sum() / count, self._worth - average[:, None])
        return gain if self.goes_with_goal(guide) else replace(gain, lower=min(gain.lower, 0.0))

    def goes_with_goal(self, guide: Floats) -> bool:
        """Whether it clearly correlates with the goal's own z-scores. No few large results decide that."""
        both = pd.DataFrame({"guide": guide, "goal": self.comparisons.z[:, 0]}).dropna()
        both = both.clip(both.quantile(0.02), both.quantile(0.98), axis=1)
        products = (both - both.mean()).prod(axis=1).to_numpy()
        return Estimate.from_ratio(products, np.ones(len(both)), self.comparisons.idea[both.index]).sign > 0

    def _paced(self, change: Floats, worth: Floats, lasting_harm: float = 0.0) -> Estimate:
        totals = self._per * worth @ change
        each = cluster_sums(change * worth.mean(axis=0), self.comparisons.idea)
        mean, error = totals.mean(), np.sqrt(totals.var() + self._per**2 * each.size * each.var())
        means, errors = mean * self._factors, error * self._factors
        lower, upper = central(means, errors)
        if lasting_harm:
            lower, _ = central(means - lasting_harm * np.maximum(1 - self._factors, 0.0), errors)
        return Estimate(float(mean * self.outlook.mean), lower, upper)

    def outcome(self, ships: Flags, bar: float | None = None) -> Outcome:
        harmful = float(self._prob_harm[ships].mean()) if ships.any() else np.nan
        launches = float(self._per * ships.sum())
        lead = on_goal = self.gain(ships, self.today)
        if self.policy.bar:
            on_goal = self._paced(ships.astype(float) - self.today, self.reach * self._mean)
        return Outcome(launches, self.gain(ships), lead, on_goal, harmful, self.breaking(ships), bar)

    def breaking(self, ships: Flags) -> float:
        """The share whose true harm passes a guardrail's tolerance; NaN with no launch."""
        return float(self._prob_breach[ships].mean()) if ships.any() else np.nan
