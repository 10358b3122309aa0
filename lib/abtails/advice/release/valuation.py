"""What any choice of launches would gain the company, on experiments like the history's recent ones."""

import copy
import datetime
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd

from abtails.advice.release.policy import Policy
from abtails.arrays import Estimate, Flags, Floats, cluster_sums
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.weighted import WeightedGoal

MOST_COMPARISONS = 6000
"""Rules are valued on at most about this many comparisons, in whole ideas drawn at random."""
_LEAST_DAYS, _LEAST_DATED = 180, 0.8
_RECENT_MONTHS, _FEWEST_RECENT = 18, 100


def recent_tests(comparisons: Comparisons) -> Flags:
    """Those of the history's last 18 months, or of as much longer as it takes to hold 100 experiments.

    A history with few dates counts as a whole.
    """
    date = comparisons.about["date"].groupby(comparisons.experiment).transform("min")
    starts = date.groupby(comparisons.experiment).first().dropna()
    if date.notna().mean() < _LEAST_DATED or len(starts) <= _FEWEST_RECENT:
        return np.ones(len(comparisons), dtype=bool)
    since = min(starts.max() - pd.DateOffset(months=_RECENT_MONTHS), starts.nlargest(_FEWEST_RECENT).min())
    return np.asarray(date >= since)


@dataclass(frozen=True)
class Pace:
    """The span for which launches and gains are stated: a year, or 100 experiments in a history with few dates.

    Attributes:
        experiments: How many are run in that span.
        additive: Whether their effects add up, and their reach is settled. If not, only the gain for the average
            experiment means something, and it is for those reached.
        first, last: The dates of the tests that it was taken from, if it is for a year.
    """

    per: Literal["year", "100 experiments"]
    experiments: float
    additive: bool
    first: datetime.date | None = None
    last: datetime.date | None = None

    @classmethod
    def of(cls, comparisons: Comparisons, *, additive: bool) -> Self:
        date, count = comparisons.about["date"], comparisons.about["experiment"].nunique()
        pauses = date.dropna().dt.normalize().drop_duplicates().sort_values().diff().dt.days
        # A long break in the record says nothing of how fast tests are run.
        days = float(pauses.clip(upper=max(_LEAST_DAYS, 5 * pauses.median())).sum())
        if date.notna().mean() < _LEAST_DATED or days < _LEAST_DAYS:
            return cls("100 experiments", 100.0, additive)
        return cls("year", count * 365.25 / days, additive, date.min().date(), date.max().date())


@dataclass(frozen=True)
class Outcome:
    """What a way of choosing launches would have brought on the recent tests, at their `Pace`: company-wide gains on
    the goal, less the cost of shipping.

    Attributes:
        gain: Its gain over shipping nothing, and `lead` its gain over today's practice.
        lead_on_goal: That lead on the goal itself, before any cost of shipping that it saves.
        harmful: The share of its launches that harm the goal, with half of those too small to tell from nothing.
        breaking: The share whose true harm passes a guardrail's tolerance.
        bar: The likely company-wide effect that its launches must beat, if it is a rule of the model's.
        lead_on_parts: For a weighted goal, the lead on each of its parts.
    """

    launches: float
    gain: Estimate
    lead: Estimate
    lead_on_goal: Estimate
    harmful: float
    breaking: float
    bar: float | None = None
    lead_on_parts: dict[str, Estimate] = field(default_factory=dict)


class Valuation:
    """What any set of launches among some `comparisons` is worth, by all that is now known of them.

    Attributes:
        today: Those that today's practice launched, with any that were rolled back later.
        policy: The goal, the cost of shipping and the guardrails.
        recent: Those on which gains and launches are counted.
        reach: What each one's effect counts for, and `cost` what it costs to ship, as an effect on those reached.
    """

    def __init__(
        self,
        model: EffectModel,
        comparisons: Comparisons,
        today: Flags,
        recent: Flags,
        policy: Policy,
        pace: Pace,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.comparisons, self.today, self.policy, self.pace = model, comparisons, today, policy, pace
        self.reach = comparisons.reach if pace.additive else np.ones(len(comparisons))
        self.cost = policy.cost(comparisons)
        self.recent, self._per = recent, pace.experiments / comparisons.about.loc[recent, "experiment"].nunique()
        self._rng, parts = copy.deepcopy(rng), model.weighted_goal.parts if model.weighted_goal else []
        moments = model.moments(comparisons, [policy.goal, *parts])
        self._mean, self._variance = moments[policy.goal]
        self._parts = {part: moments[part][0] for part in parts}
        self._worth = self.reach * (self._mean - self.cost)
        true = model.draw(comparisons, [policy.goal, *policy.guardrails], rng)
        self._prob_harm = np.heaviside(-true[policy.goal], 0.5).mean(axis=0)
        broken = np.zeros((min(map(len, true.values())), len(comparisons)), dtype=bool)
        for metric, harm in policy.guardrails.items():
            broken |= true[metric][: len(broken)] < -harm
        self._prob_breach = broken.mean(axis=0)

    def under(self, goal: WeightedGoal) -> "Valuation":
        """With other weights on the goal's parts."""
        model, comparisons = self.model.with_goal(goal), goal.summed(self.comparisons)
        return Valuation(model, comparisons, self.today, self.recent, self.policy, self.pace, copy.deepcopy(self._rng))

    def true_sum(self, weights: Floats) -> Estimate:
        """A weighted sum of these very comparisons' true effects on the goal."""
        sums = self._mean @ weights
        variance = sums.var() + self._variance.mean(axis=0) @ weights**2
        return Estimate.from_error(sums.mean(), float(np.sqrt(variance)))

    def gain(self, ships: Flags, over: Flags | bool = False) -> Estimate:
        """Over other launches, or none. The interval allows for the model, and for the tests being a sample."""
        return self._paced(ships.astype(float) - over, self._worth)

    def gain_over_random(self, ships: Flags, guide: Floats) -> Estimate:
        """The gain over as many launches picked at random, among the comparisons that have a value of `guide`."""
        among = np.isfinite(guide) & self.recent
        count = max(int(among.sum()), 1)
        effects = self.reach * self._mean
        average = effects @ among / count
        return self._paced(ships - among * ships[self.recent].sum() / count, effects - average[:, None])

    def goes_with_goal(self, guide: Floats) -> bool:
        """Whether it clearly correlates with the goal's own z-scores, as a link that the model invented would not."""
        both = pd.DataFrame({"guide": guide, "goal": self.comparisons.z[:, 0]}).dropna()
        both = both.clip(both.quantile(0.02), both.quantile(0.98), axis=1)
        products = (both - both.mean()).prod(axis=1).to_numpy()
        return Estimate.from_ratio(products, np.ones(len(both)), self.comparisons.idea[both.index]).sign > 0

    def _paced(self, change: Floats, worth: Floats) -> Estimate:
        change, worth = self._per * change[self.recent], worth[:, self.recent]
        totals = worth @ change
        by_idea = cluster_sums(change * worth.mean(axis=0), self.comparisons.idea[self.recent])
        return Estimate.from_error(totals.mean(), np.sqrt(totals.var() + by_idea.size * by_idea.var()))

    def outcome(self, ships: Flags, bar: float | None = None) -> Outcome:
        launches = float(self._per * ships[self.recent].sum())
        change = ships.astype(float) - self.today
        return Outcome(
            launches=launches,
            gain=self.gain(ships),
            lead=self.gain(ships, self.today),
            lead_on_goal=self._paced(change, self.reach * self._mean),
            harmful=self._share(self._prob_harm, ships),
            breaking=self.breaking(ships),
            bar=bar,
            lead_on_parts={part: self._paced(change, self.reach * mean) for part, mean in self._parts.items()},
        )

    def breaking(self, ships: Flags) -> float:
        """The share whose true harm passes a guardrail's tolerance; NaN with no launch."""
        return self._share(self._prob_breach, ships)

    def _share(self, chances: Floats, ships: Flags) -> float:
        return float(chances[ships & self.recent].mean()) if (ships & self.recent).any() else np.nan
