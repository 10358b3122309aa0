"""Which release rule to use: what each would gain on the history's recent tests, against today's practice."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from abtails.advice.release.policy import Policy
from abtails.advice.release.practice import Habit, Practice
from abtails.advice.release.rules import ByArea, GoalPosterior, Rule, StoredRule, Threshold, kind_named, listed_rules
from abtails.advice.release.valuation import Outcome, Pace, Valuation
from abtails.arrays import BORDERLINE, Estimate, Flags
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.block import SUMMARY_DRAWS
from abtails.estimators.effects.comparisons import Comparisons

_CURVE = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)

# Today's practice is taken to respect the guardrails while at most this share of its launches break one, or
# would be stopped by one.
_FEW_BREACHES = 0.05
# The rule is also valued at today's number of launches, if that is under this share of its own.
_MANY_FEWER = 0.8
# A guardrail that this share of an area's tests measured is expected of its new ones.
_NEARLY_ALWAYS = 0.8
_NO_CHANGE = ("keep", "stay")

Verdict = Literal["switch", "safer", "keep", "adopt", "stay"]
Loss = Literal["even_so", "by_guardrails"]


@dataclass(frozen=True)
class AreaRule(Habit):
    """How one area decides today, and its `lead`: what the company would gain if it switched to the model's rule."""

    area: str
    lead: Estimate


@dataclass(frozen=True, repr=False)
class Release(Displayed):
    """The rule to use, beside today's practice.

    Attributes:
        verdict: `switch` if the model's rule clearly gains over today's practice; `safer` if today's launches must be
            cut back to meet the guardrails, and it then likely does; otherwise `keep` today's rule. Where there is none
            to keep, `adopt` the model's if it is expected to gain, and if not, `stay` with today's practice.
        borderline: Whether Monte Carlo error could decide between changing the rule and not.
        rule: What `score` applies: today's rule within the guardrails under `keep`, and otherwise the `model_rule`.
        least_gain_stated: Whether the parameters set the least gain. Only then does it bind another rule too.
        practice, today_rule, stated, agreement: `Practice`'s verdict, and its fields.
        areas: Each area's, largest first, if there are several. Non-inferiority tests count as one.
        pace: The recent tests, on which every gain and count of launches here is taken.
        known: The metrics that are in when the decision is made.
        waits_for_goal: Whether the goal is among them. It is if the team decides on it, or has it when tests end.
        today: What today's practice brings, and `best` what the model's rule would.
        within_guardrails: The lead of the model's rule over those of today's launches that meet the guardrails.
        same_launches: The model's rule with its bar raised to give today's number of launches, if that is fewer.
        curve: The same at several bars, from the highest down to the cost of shipping.
        without_goal, with_goal: The model's rule before and after the goal's result is in.
        listed: Each of `rules.RULES` that applies, with what it would bring. `results.json` has their replay instead.
    """

    verdict: Verdict
    borderline: bool
    rule: Policy
    model_rule: Policy
    least_gain_stated: bool
    practice: Literal["assumed", "followed", "loose"]
    today_rule: ByArea | Threshold
    stated: bool
    agreement: float | None
    areas: list[AreaRule]
    has_non_inferiority: bool
    pace: Pace
    known: list[str]
    waits_for_goal: bool
    today: Outcome
    best: Outcome
    within_guardrails: Estimate
    same_launches: Outcome | None
    curve: list[Outcome]
    without_goal: Outcome | None
    with_goal: Outcome
    listed: list[tuple[StoredRule, Outcome]] = field(metadata={"in_results": False})

    def applying(self, name: str | None) -> Policy | Withheld:
        """The rule of this name within the guardrails, or with no name the recommended one."""
        if name is None:
            return self.rule
        if name == Policy.name:
            return self.model_rule
        if name == Threshold.name and self.practice == "loose" and not self.stated:
            return Withheld("No simple rule explains what shipped.", "State today's rule as `practice`.")
        rules = {rule.name: rule for rule in (self.today_rule, *(rule for rule, _ in self.listed))}
        if name not in rules:
            return Withheld(f"The rule “{kind_named(name).title}” does not apply to this history.", "")
        return _within(self.model_rule, rules[name], self.least_gain_stated)

    @property
    def changes_rule(self) -> bool:
        """Whether the model's rule is the one recommended."""
        return self.verdict not in _NO_CHANGE

    @property
    def teams_differ(self) -> bool:
        """Whether areas have rules of their own today."""
        return isinstance(self.today_rule, ByArea) and self.today_rule.teams_differ

    @property
    def expected_to_lose(self) -> Loss | None:
        """Whether the model's rule is expected to gain less than today's practice: only `by_guardrails`, which some of
        today's launches fail, or `even_so`."""
        if self.best.lead.mean >= 0 and self.within_guardrails.mean >= 0:
            return None
        return "by_guardrails" if self.verdict == "safer" else "even_so"


def _within(policy: Policy, rule: Rule, least_gain_stated: bool) -> Policy:
    return replace(policy, threshold=rule, least_gain=policy.least_gain if least_gain_stated else 0.0)


def early_metrics(comparisons: Comparisons, goal: str, proxies: Collection[str] = ()) -> list[str]:
    """Those that are in before the goal: its proxies, and all others but any that the latest experiments still lack."""
    seen = _measured_by_date(comparisons)
    others = [metric for metric in comparisons.metrics if metric != goal]
    return [metric for metric in others if metric in proxies or not _is_late(seen[metric])]


def has_goal_on_time(comparisons: Comparisons, goal: str, proxies: Collection[str]) -> bool:
    """Whether the latest finished tests have the goal as often as any. To name a proxy is to say that it is late."""
    seen = _measured_by_date(comparisons[comparisons.settled])[goal]
    return not proxies and bool(seen.any()) and not _is_late(seen)


def often_skipped(finished: Comparisons, guardrails: Collection[str]) -> dict[str, list[str]]:
    """For each guardrail that is not simply late, the areas whose tests are often decided without it."""
    seen, skipped = _measured_by_date(finished), {}
    for metric in (metric for metric in guardrails if metric in seen and not _is_late(seen[metric])):
        measured = pd.Series(np.isfinite(finished.z_on(metric))).groupby(finished.about["area"]).mean()
        skipped[metric] = list(measured.index[measured < _NEARLY_ALWAYS])
    return skipped


def _measured_by_date(comparisons: Comparisons) -> pd.DataFrame:
    """Whether each dated experiment, from the first to the last, has each metric."""
    about = comparisons.about
    seen = pd.DataFrame(np.isfinite(comparisons.effect), columns=comparisons.metrics)
    return seen.groupby([about["date"], about["experiment"], about["area"]]).any()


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


def choose_rule(
    value: Valuation,
    practice: Practice,
    early: list[str],
    proxy: str | None,
    least_gain: float | None,
    *,
    goal_on_time: bool,
) -> Release:
    """Value the model's rule and the listed ones against today's practice. `early` metrics are in before the goal."""
    model, comparisons, policy = value.model, value.comparisons, value.policy
    waits = goal_on_time or practice.drivers[0] not in early
    before = after = policy.posterior(model, comparisons, SUMMARY_DRAWS)
    if early:
        # A guardrail is not met until it is checked, so a decision waits for it.
        early = [metric for metric in comparisons.metrics if metric in early or metric in policy.guardrails]
        before = policy.posterior(model, comparisons.knowing(early), SUMMARY_DRAWS)
    posterior = after if waits else before
    stated = least_gain is not None
    policy = replace(policy, least_gain=least_gain or 0.0)
    policy = policy if stated else policy.with_usual_least_gain(comparisons, posterior)
    ships_before, ships_after = policy.ships(comparisons, before), policy.ships(comparisons, after)
    ships = ships_after if waits else ships_before
    without_goal, with_goal = value.outcome(ships_before, policy.bar), value.outcome(ships_after, policy.bar)
    best = with_goal if waits else without_goal

    today_if_safe = value.today & policy.meets_guardrails(posterior)
    within_guardrails, breaking_today = value.gain(ships, over=today_if_safe), value.breaking(value.today)
    cut_back = today_if_safe[value.recent].sum() < (1 - _FEW_BREACHES) * value.today[value.recent].sum()
    safer, must_change = not best.breaking >= breaking_today, bool(cut_back) and breaking_today > _FEW_BREACHES
    verdict, *nearby = (
        _verdict(practice, best.lead.nudged(by), within_guardrails.nudged(by), safer=safer, must_change=must_change)
        for by in (0.0, -BORDERLINE, BORDERLINE)
    )

    no_harm, areas = comparisons.non_inferiority, []
    today, most = (int((each & value.recent & ~no_harm).sum()) for each in (value.today, ships))
    counts = sorted({round(share * most) for share in _CURVE} - {0})
    for area, habit in practice.areas.items() if len(practice.areas) > 1 else ():
        at = (comparisons.group == area).to_numpy()
        areas.append(AreaRule(**vars(habit), area=area, lead=value.gain(ships & at, over=value.today & at)))
    advised = _within(policy, practice.rule, stated) if verdict == "keep" else policy
    known = comparisons.metrics if waits else early
    return Release(
        verdict=verdict,
        borderline=len({each in _NO_CHANGE for each in (verdict, *nearby)}) > 1,
        rule=advised,
        model_rule=policy,
        least_gain_stated=stated,
        practice=practice.verdict,
        today_rule=practice.rule,
        stated=practice.stated,
        agreement=practice.agreement,
        areas=areas,
        has_non_inferiority=bool(no_harm.any()),
        pace=value.pace,
        known=known,
        waits_for_goal=waits,
        today=value.outcome(value.today),
        best=best,
        within_guardrails=within_guardrails,
        same_launches=_best_few(value, ships, posterior, today) if 0 < today < _MANY_FEWER * most else None,
        curve=[_best_few(value, ships, posterior, count) for count in counts],
        without_goal=without_goal if early else None,
        with_goal=with_goal,
        listed=[
            (rule, value.outcome(rule.ships(comparisons, after if rule.textbook else posterior)))
            for rule in listed_rules(policy.goal, proxy)
        ],
    )


def _verdict(
    practice: Practice, lead: Estimate, within_guardrails: Estimate, *, safer: bool, must_change: bool
) -> Verdict:
    """The model's rule is never advised unless it is expected to beat today's launches that meet the guardrails.

    It is `safer` if fewer of its launches break one. Today's practice `must_change` if the guardrails would stop more
    than a few of its launches.
    """
    can_be_applied = practice.verdict != "loose" or practice.stated
    if within_guardrails.mean <= 0:
        return "keep" if can_be_applied else "stay"
    if lead.sign > 0:
        return "switch"
    if safer and (within_guardrails.sign > 0 or must_change):
        return "safer"
    # An area has few launches, so its fitted rule is rough, and gains less than what the team really does.
    rough = isinstance(practice.rule, ByArea) and practice.rule.teams_differ and not practice.stated
    if lead.mean > 0 and (rough or practice.verdict == "loose"):
        return "adopt"
    return "keep" if can_be_applied else "stay"


def _best_few(value: Valuation, ships: Flags, posterior: GoalPosterior, count: int) -> Outcome:
    """With the bar raised until only `count` of the launches beat it. Non-inferiority tests have no bar."""
    no_harm, worth = posterior.non_inferiority, posterior.mean * value.comparisons.reach
    best_first = np.sort(worth[ships & value.recent & ~no_harm])[::-1]
    bar = float(best_first[count]) if count < best_first.size else value.policy.bar
    return value.outcome(ships & (no_harm | (worth > bar)), bar)
