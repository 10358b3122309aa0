"""Which release rule to use: what each would gain on experiments like the history's, against today's practice."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from abtails.arrays import Estimate, Flags, Floats, cluster_sums
from abtails.decisions.launches import Practice
from abtails.decisions.rules import GoalPosterior, Policy, StoredRule, Threshold, kind_named, listed_rules
from abtails.errors import Withheld
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

MOST_COMPARISONS = 6000
"""Rules are valued on at most about this many comparisons, in whole ideas drawn at random."""
_CURVE = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
_LEAST_DAYS = 180

Verdict = Literal["switch", "safer", "keep", "adopt"]


@dataclass(frozen=True)
class Pace:
    """The span for which launches and gains are stated: a year, or 100 experiments in a history with few dates.

    Attributes:
        experiments: How many are run in that span.
        additive: Whether their effects add up. If not, only the gain for the average experiment means something.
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
    """What a way of choosing launches brings at the history's `Pace`: gains on the goal, less the cost of shipping.

    Attributes:
        gain: Its gain over shipping nothing, and `lead` its gain over today's practice.
        harmful: The share of its launches that harm the goal, with half of those too small to tell from nothing.
        breaking: The share whose true harm passes a guardrail's tolerance.
        bar: The likely effect that its launches must beat, if it is a rule of the model's.
    """

    launches: float
    gain: Estimate
    lead: Estimate
    harmful: float
    breaking: float
    bar: float | None = None


class Valuation:
    """What any set of launches among some `comparisons` is worth, by all that is now known of them.

    Attributes:
        today: Those that today's practice launched.
        policy: The goal, the cost of shipping and the guardrails.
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
        self._per = pace.experiments / comparisons.about["experiment"].nunique()
        self._mean, self._variance = model.moments(comparisons, [policy.goal])[policy.goal]
        self._worth = self._mean - policy.bar
        true = model.draw(comparisons, [policy.goal, *policy.guardrails], rng)
        self._prob_harm = np.heaviside(-true[policy.goal], 0.5).mean(axis=0)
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
        """The interval allows for the model's parameters, and for the history being a sample of ideas."""
        return self._paced(ships.astype(float) - (0.0 if over is None else over), self._worth)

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

    def _paced(self, change: Floats, worth: Floats) -> Estimate:
        totals = self._per * worth @ change
        each = cluster_sums(change * worth.mean(axis=0), self.comparisons.idea)
        variance = totals.var() + self._per**2 * each.size * each.var()
        return Estimate.from_error(totals.mean(), np.sqrt(variance))

    def outcome(self, ships: Flags, bar: float | None = None) -> Outcome:
        harmful = float(self._prob_harm[ships].mean()) if ships.any() else np.nan
        breaking = float(self._prob_breach[ships].mean()) if ships.any() else np.nan
        launches = float(self._per * ships.sum())
        return Outcome(launches, self.gain(ships), self.gain(ships, self.today), harmful, breaking, bar)


@dataclass(frozen=True)
class Release:
    """The rule to use, beside today's practice.

    Attributes:
        verdict: `switch` if the model's rule clearly gains over today's practice; `safer` if it clearly does so
            once today's launches must meet the guardrails too; otherwise `keep`, or `adopt` the model's rule if the
            team follows none that could be kept.
        rule: The rule to use, which `score` applies: the model's, or today's within the guardrails.
        practice, today_rule, agreement: `Practice`'s verdict, rule and agreement.
        known: The metrics that are in when the decision is made.
        waits_for_goal: Whether the goal is among them, as it is if the team decides on it.
        today: What today's practice brings, and `best` what the model's rule would.
        same_launches: The model's rule with its bar raised to give today's number of launches, if that is fewer.
        curve: The same at several bars, from the highest down to the cost of shipping.
        without_goal, with_goal: The model's rule before and after the goal's result is in.
        waiting: The gain from waiting for it; None with one metric.
        listed: Each of `rules.RULES` that applies, with what it would bring. `results.json` has their replay instead.
    """

    verdict: Verdict
    rule: Policy
    practice: Literal["assumed", "followed", "loose"]
    today_rule: Threshold
    agreement: float | None
    pace: Pace
    known: list[str]
    waits_for_goal: bool
    today: Outcome
    best: Outcome
    same_launches: Outcome | None
    curve: list[Outcome]
    without_goal: Outcome | None
    with_goal: Outcome
    waiting: Estimate | None
    listed: list[tuple[StoredRule, Outcome]] = field(metadata={"in_results": False})

    def applying(self, name: str | None) -> Policy | Withheld:
        """The rule of this name within the guardrails, or with no name the recommended one."""
        if name is None:
            return self.rule
        if name == Policy.name:
            return replace(self.rule, threshold=None)
        rules = {rule.name: rule for rule in (self.today_rule, *(rule for rule, _ in self.listed))}
        if name not in rules:
            return Withheld(f"The rule “{kind_named(name).title}” does not apply to this history.", "")
        return replace(self.rule, threshold=rules[name])


def early_metrics(comparisons: Comparisons, goal: str, proxies: Collection[str] = ()) -> list[str]:
    """Those that are in before the goal: its proxies, and all others but any that the latest experiments still lack."""
    about = comparisons.about
    seen = pd.DataFrame(np.isfinite(comparisons.effect), columns=comparisons.metrics)
    seen = seen.groupby([about["date"], about["experiment"], about["area"]]).any()
    others = [metric for metric in comparisons.metrics if metric != goal]
    return [metric for metric in others if metric in proxies or not _is_late(seen[metric])]


def _is_late(seen: pd.Series) -> bool:
    """Whether the run of experiments that lack a metric, at the end of those by date, is too long for chance.

    Only the areas that ever measure it count.
    """
    measured = seen[seen.groupby(level="area").transform("any")].to_numpy()
    if not measured.any():
        return False
    before = np.flatnonzero(measured)[-1] + 1
    lacking = measured.size - before
    usually_missing = (before - measured.sum() + 1) / (before + 2)
    return bool(lacking > 1 and usually_missing**lacking < 0.01)


def choose_rule(value: Valuation, practice: Practice, early: list[str], proxy: str | None) -> Release:
    """Value the model's rule and the listed ones against today's practice. `early` metrics are in before the goal."""
    model, comparisons, policy = value.model, value.comparisons, value.policy
    waits = practice.drivers[0] not in early
    before = after = policy.posterior(model, comparisons)
    if early:
        # A guardrail is not met until it is checked, so a decision waits for it.
        early = [metric for metric in comparisons.metrics if metric in early or metric in policy.guardrails]
        before = policy.posterior(model, model.pooled(comparisons).knowing(early))
    posterior = after if waits else before
    policy = policy.suited_to(comparisons, posterior)
    ships_before, ships_after = policy.ships(comparisons, before), policy.ships(comparisons, after)
    ships = ships_after if waits else ships_before
    without_goal, with_goal = value.outcome(ships_before, policy.bar), value.outcome(ships_after, policy.bar)
    best = with_goal if waits else without_goal

    todays_safe_launches = value.today & policy.meets_guardrails(posterior)
    verdict: Verdict = "adopt" if practice.verdict == "loose" else "keep"
    if best.lead.sign > 0:
        verdict = "switch"
    elif value.gain(ships, over=todays_safe_launches).sign > 0:
        verdict = "safer"

    # Where the goal is not in yet, its result changes nothing so far; the others stand for those.
    measured = np.isfinite(comparisons.z_on(policy.goal)).mean()
    waiting = value.gain(ships_after, over=ships_before).times(1 / max(measured, 0.1))
    today = int(value.today.sum())
    counts = sorted({round(share * ships.sum()) for share in _CURVE} - {0})
    return Release(
        verdict=verdict,
        rule=replace(policy, threshold=practice.rule) if verdict == "keep" else policy,
        practice=practice.verdict,
        today_rule=practice.rule,
        agreement=practice.agreement,
        pace=value.pace,
        known=comparisons.metrics if waits else early,
        waits_for_goal=waits,
        today=value.outcome(value.today),
        best=best,
        same_launches=_best_few(value, ships, posterior, today) if 0 < today < ships.sum() else None,
        curve=[_best_few(value, ships, posterior, count) for count in counts],
        without_goal=without_goal if early else None,
        with_goal=with_goal,
        waiting=waiting if early else None,
        listed=[
            (rule, value.outcome(rule.ships(comparisons, after if rule.textbook else posterior)))
            for rule in listed_rules(policy.goal, proxy)
        ],
    )


def _best_few(value: Valuation, ships: Flags, posterior: GoalPosterior, count: int) -> Outcome:
    """With the bar raised until only `count` of the launches beat it."""
    best_first = np.sort(posterior.mean[ships])[::-1]
    bar = float(best_first[count]) if count < best_first.size else value.policy.bar
    return value.outcome(ships & (posterior.mean > bar), bar)
