"""A run's decision on each new variant: what its rule says, unless something stands in the way of taking its word."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

import numpy as np
import pandas as pd

from abtails.advice.impact.launches import exclusion_labels
from abtails.advice.release.policy import CLEARLY, Policy
from abtails.advice.release.rules import ByArea, GoalPosterior, best_of_each, pick, place_of_chosen
from abtails.advice.weekly.close_calls import close_calls
from abtails.advice.weekly.progress import NOT_FINAL, Progress
from abtails.advice.weekly.reasons import LOSSES, Reasons
from abtails.advice.weekly.scorer import Inference, Terms
from abtails.arrays import KEY, Array, Flags, Floats, Ints
from abtails.data.audit.screen import History
from abtails.data.read.effects import FAULTS
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons


@dataclass(frozen=True)
class Ruling:
    """What the rule says of each comparison.

    Attributes:
        stopped_for: The metric that a running test clearly harms, or "".
        eligible: Whether it passes the rule, and is not stopped.
        breaches: Whether it fails a guardrail on which it has a result.
        holds_up, harms_goal, doubtful_trade, unvouched: As in `Policy`.
        judged, passes: Whether the policy's `threshold` can judge it, and passes it; true with no threshold.
    """

    stopped_for: Array
    eligible: Flags
    breaches: Flags
    holds_up: Flags
    harms_goal: Flags
    doubtful_trade: Flags
    unvouched: Flags
    judged: Flags
    passes: Flags

    @classmethod
    def of(cls, found: Inference, policy: Policy, on_goal: GoalPosterior) -> Self:
        pooled, threshold = found.pooled, policy.threshold
        stopped_for = found.advice.harmed if found.advice else np.full(len(pooled), "")
        failed = policy.failed_guardrails(on_goal)
        on_a_result = {metric: flags & np.isfinite(pooled.z_on(metric)) for metric, flags in failed.items()}
        everything = np.ones(len(pooled), dtype=bool)
        return cls(
            stopped_for=stopped_for,
            eligible=policy.passes(pooled, on_goal) & (stopped_for == ""),
            breaches=on_goal.on_any_metric(on_a_result),
            holds_up=policy.holds_up(on_goal),
            harms_goal=policy.harms_goal(on_goal),
            doubtful_trade=policy.doubtful_trade(on_goal),
            unvouched=policy.unvouched(on_goal),
            judged=threshold.can_judge(pooled, on_goal) if threshold else everything,
            passes=threshold.passes(pooled, on_goal) if threshold else everything,
        )


@dataclass(frozen=True)
class Obstacles:
    """What stands in the way of taking the rule's word on each comparison.

    Attributes:
        unusable: A metric that the rule reads and whose row was left out, or "". `why_unusable` has the reason.
        outlier: A metric on which its result is extreme and unaudited, or "".
        unchecked: For each guardrail, whether it has no result of its own, though its area's tests usually have.
        conflicts: For each metric, whether the rule reads it and the runs of its idea flatly disagree.
        uninformed: Whether it has no result that the model links to the goal.
        no_reach: Whether its reach is needed and unknown, and `no_rule` whether its area has no rule.
    """

    unusable: Array
    why_unusable: Array
    outlier: Array
    unchecked: Flags
    conflicts: Flags
    uninformed: Flags
    no_reach: Flags
    no_rule: Flags

    @classmethod
    def of(cls, found: Inference, policy: Policy, no_harm: Flags, new: History, terms: Terms) -> Self:
        pooled, threshold, table = found.pooled, policy.threshold, new.table
        read = [*found.evidence, *policy.guardrails, *(threshold.metrics if threshold else [])]

        def first_of(rows: pd.Series, column: str) -> Array:
            return table[rows].groupby(KEY)[column].first().astype(object).reindex(pooled.index).fillna("").to_numpy()

        faulty = table["excluded_by"].isin([*FAULTS, "unusual_error"]) & table["role"].isin(read)
        # A result with no effect at all is just not in yet, unless it is a guardrail's.
        absent = table["blank"] | (table["excluded_by"] == "zero_baseline")
        unusable = faulty & (~absent | table["metric"].isin(policy.guardrails))
        labels = exclusion_labels(new)
        unknown_reach = pooled.unknown_reach | (pooled.about["reach"].isna().to_numpy() & terms.needs_reach)
        ruled = threshold.areas if isinstance(threshold, ByArea) and threshold.teams_differ else pooled.group
        # An earlier run does not vouch for this one's guardrails, since a rerun is seldom quite the same change.
        unchecked = np.isnan(found.comparisons.on(list(policy.guardrails)).effect)
        for j, metric in enumerate(policy.guardrails):
            # It may have been measured after all, under a name that the run does not know.
            unknown = set(table.loc[table["role"] != PRIMARY, "metric"]) - set(terms.metrics)
            alike = table["metric"].isin(get_close_matches(metric, unknown, n=len(unknown) + 1))
            skipped = pooled.about["area"].isin(terms.often_skipped.get(metric, [])) & (first_of(alike, "metric") == "")
            unchecked[:, j] &= ~skipped
        return cls(
            unusable=first_of(unusable, "metric"),
            why_unusable=np.array([labels.get(key, "") for key in first_of(unusable, "excluded_by")]),
            outlier=np.where(pooled.about["valid_prob"].isna(), first_of(table["outlier"], "metric"), ""),
            unchecked=unchecked,
            conflicts=found.conflicts & np.isin(pooled.metrics, read),
            uninformed=~np.isfinite(pooled.on(found.evidence).effect).any(axis=1),
            no_reach=unknown_reach & (policy.bar > 0) & ~no_harm,
            no_rule=~pooled.group.isin(ruled).to_numpy() & ~no_harm,
        )

    @property
    def blocked(self) -> Flags:
        on_a_metric = (self.unusable != "") | self.unchecked.any(axis=1) | self.conflicts.any(axis=1)
        return np.asarray(on_a_metric | self.uninformed | self.no_reach | self.no_rule)


@dataclass(frozen=True)
class Selection:
    """Which of an experiment's variants ships, and which of an idea's runs.

    Attributes:
        ready: Whether it is eligible, with nothing in the way.
        leads: Whether it is its experiment's best eligible variant, ready or not.
        best_variant, best_run: The place of its experiment's best ready variant, and of its idea's launch, or −1.
    """

    ready: Flags
    ships: Flags
    leads: Flags
    best_variant: Ints
    best_run: Ints

    @classmethod
    def of(cls, comparisons: Comparisons, merit: Floats, eligible: Flags, blocked: Flags) -> Self:
        experiment, ready = comparisons.experiment, eligible & ~blocked
        ships = pick(comparisons, ready, merit)
        return cls(
            ready=ready,
            ships=ships,
            leads=best_of_each(experiment, eligible, merit),
            best_variant=place_of_chosen(experiment, best_of_each(experiment, ready, merit)),
            best_run=place_of_chosen(comparisons.idea, ships),
        )


def _unused(new: History, comparisons: Comparisons) -> dict[int, pd.DataFrame]:
    """By each comparison's place, its usable results on the metrics that neither the model nor the rule reads."""
    rows = new.table[(new.table["excluded_by"] == "") & ~new.table["role"].isin(comparisons.metrics)]
    places = comparisons.index.get_indexer(pd.MultiIndex.from_frame(rows[KEY]))
    return dict(list(rows.groupby(places)))  # type: ignore[arg-type]


class Verdicts:
    """The decision on each of the comparisons that were `found`, and the sentences that explain it.

    Attributes:
        stopped: Whether it is running and has to stop for harm.
        blocked: Whether it cannot ship today, whatever the rule says of it.
    """

    def __init__(self, found: Inference, terms: Terms, labels: Mapping[str, str], new: History) -> None:
        assert isinstance(terms.rule, Policy)
        assert found.on_goal
        policy, on_goal, pooled, advice = terms.rule, found.on_goal, found.pooled, found.advice
        self._policy, self._on_goal, self._comparisons, self._advice = policy, on_goal, pooled, advice
        self._no_harm, self._groups = on_goal.non_inferiority, pooled.group.to_numpy()
        self._running = pooled.about["running"].to_numpy()

        self._ruling = Ruling.of(found, policy, on_goal)
        self._obstacles = Obstacles.of(found, policy, self._no_harm, new, terms)
        goes_on = ~advice.stops if advice else self._running
        self.stopped = self._ruling.stopped_for != ""
        self.blocked = self._obstacles.blocked | pooled.unconfirmed | goes_on | self.stopped
        self._selection = Selection.of(pooled, policy.merit(pooled, on_goal), self._ruling.eligible, self.blocked)
        self._calls = close_calls(policy, pooled, on_goal, self.blocked)

        self.say = Reasons(found, terms, labels, lifts=terms.percent and new.lift_declared)
        self._progress = advice and Progress(advice, found.course)
        self._explained = policy.threshold.explain(pooled, on_goal, self.say.words) if policy.threshold else []
        self._unused = _unused(new, found.comparisons)
        self._caveat = [LOSSES[terms.loses]] if terms.loses else []

    def table(self) -> pd.DataFrame:
        """`decision`, `reason` and `close_call`, by experiment and variant."""
        rows = []
        for i in range(len(self._comparisons)):
            decision, said = self._today(i, self._unusable(i))
            stopped_for_harm = self._running[i] and self.stopped[i]
            is_close = bool(self._calls.close[i] and decision in ("ship", "do_not_ship") and not stopped_for_harm)
            if decision != "cannot_tell" and i in self._unused:
                said.append(self.say.not_used(i, self._unused[i]))
            if is_close:
                said.append(self._close_call(i))
            rows.append((decision, " ".join(said), is_close))
        return pd.DataFrame(rows, self._comparisons.index, ["decision", "reason", "close_call"])

    def in_the_way(self, i: int) -> list[str]:
        """What would keep a finished test from shipping even if it passed the rule."""
        return list(dict.fromkeys(filter(None, [self._unusable(i), self._cannot_judge(i), *self._doubts(i)])))

    def ships_from_another_run(self, i: int) -> bool:
        return bool(self._selection.best_variant[i] == i and not self._selection.ships[i])

    def _close_call(self, i: int) -> str:
        calls = self._calls
        if calls.rival[i] >= 0:
            rival = self._comparisons.about["variant"][calls.rival[i]]
            if calls.tied[i]:
                return f"The choice between this variant and variant {rival} is a close call: either is about as good."
            return f"This is a close call only because variant {rival}, which is better, is near a limit of the rule."
        if near := [self.say.name(metric) for metric, is_near in calls.near_guardrail.items() if is_near[i]]:
            return (
                f"This is a close call, because this variant's risk of harm to {near[0]} is near the guardrail's limit."
            )
        return "Whether to ship this variant is a close call: either choice is about as good."

    def _today(self, i: int, unusable: str) -> tuple[str, list[str]]:
        if not self._running[i]:
            return self._verdict(i, unusable)
        if not (self._advice and (progress := self._progress)):
            return "keep_running", [NOT_FINAL]
        if harmed := self._ruling.stopped_for[i]:
            return "do_not_ship", [self.say.stop_for_harm(i, harmed), *self.say.breaches(i)]
        if self._advice.stops[i]:
            decision, said = self._verdict(i, unusable)
            return decision, [*([] if decision == "cannot_tell" else [progress.stop(i)]), *said, *progress.assumed(i)]
        so_far = [unusable] if unusable else [*self._leaning(i), *self._doubts(i), *self._estimate(i)]
        return "keep_running", [progress.go_on(i), *self.say.breaches(i, "So far it"), *so_far, *progress.assumed(i)]

    def _leaning(self, i: int) -> Iterator[str]:
        if self._policy.threshold and self._ruling.judged[i] and not self._no_harm[i]:
            yield self._by_the_threshold(i)
        if self._ruling.holds_up[i]:
            yield from self.say.needs_harm(i)
        if self._ruling.eligible[i] and not self._selection.leads[i]:
            yield "Another variant is ahead."

    def _verdict(self, i: int, unusable: str) -> tuple[str, list[str]]:
        if self._ruling.breaches[i]:
            return "do_not_ship", [*self.say.breaches(i), self._goal(i)]
        if obstacle := unusable or self._cannot_judge(i):
            return "cannot_tell", [obstacle]
        if not self._ruling.eligible[i]:
            return "do_not_ship", [*self._against(i), *self._estimate(i), *self._caveat]
        if not self._selection.ready[i]:
            return "cannot_tell", [*self._doubts(i), self._goal(i)]
        if not self._selection.ships[i]:
            return "do_not_ship", [self._better_choice(i), self._goal(i), *self._caveat]
        return "ship", [*self._in_favour(i), *self._caveat]

    def _cannot_judge(self, i: int) -> str:
        if self._obstacles.no_rule[i]:
            return "Today's rule, which this run applies, differs by area. Give it an `area` that has one."
        threshold = None if self._no_harm[i] else self._policy.threshold
        if threshold and (rule := threshold.for_group(self._groups[i])).metrics:
            needs = f"{rule.title}, which this run applies, needs a result on {self.say.name(rule.metrics[0])}."
            if rule.metrics[0] == PRIMARY:
                needs += " Name one of its metrics in the column `primary_metric`."
            return "" if self._ruling.judged[i] else needs
        return self._uninformed if self._obstacles.uninformed[i] else ""

    def _against(self, i: int) -> Iterator[str]:
        say, goal, prob_harm = self.say, self._policy.goal, np.asarray(self._on_goal.prob_harm)[i]
        yield from say.breaches(i)
        if self._no_harm[i]:
            if self._ruling.unvouched[i]:
                yield f"{say.other_harm(i)}, so it waits for its result on {say.name(goal)}."
        elif self._policy.threshold and not self._ruling.passes[i]:
            yield from (*say.flat(i), self._by_the_threshold(i))
            return
        elif self._ruling.harms_goal[i] and (self._policy.threshold or prob_harm > CLEARLY):
            yield f"It clearly harms {say.name(goal)}."
        elif self._ruling.doubtful_trade[i] and not self._policy.threshold:
            yield say.doubtful_trade(i)
        elif no_reason := list(say.flat(i)) or list(say.too_small(i)):
            yield from no_reason
            return
        if self._ruling.holds_up[i]:
            yield from say.needs_harm(i)

    def _in_favour(self, i: int) -> Iterator[str]:
        if self._no_harm[i]:
            yield self._goal(i)
        elif self._policy.threshold:
            yield from (self._by_the_threshold(i), *self._estimate(i))
        else:
            yield from (*self._estimate(i), *self.say.worth_shipping(i))
        if harm := self.say.other_harm(i):
            yield f"{harm}."
        yield from self.say.within_guardrails(i)

    def _by_the_threshold(self, i: int) -> str:
        """An early result's z-score is smaller than a dashboard's."""
        said = self._explained[i]
        early = self._advice.running.left[i] > 0 if self._advice else self._running[i]
        provisos = ["so far, allowing for how results move"] * bool(early)
        provisos += ["with the other runs of its idea"] * bool(self.say.has_reruns[i])
        return f"{', and '.join(provisos).capitalize()}, {said[0].lower()}{said[1:]}" if provisos else said

    def _estimate(self, i: int) -> list[str]:
        return [self._goal(i)] if self._no_harm[i] else [*self.say.grounds(i), self._goal(i), *self.say.parts(i)]

    def _goal(self, i: int) -> str:
        return self.say.goal(i, reach_known=not self._obstacles.no_reach[i])

    @property
    def _uninformed(self) -> str:
        return f"It has no result that the model links to {self.say.name(self._policy.goal)}."

    def _unusable(self, i: int) -> str:
        if not (metric := self._obstacles.unusable[i]):
            return ""
        name = "the guardrail " * (metric in self._policy.guardrails) + self.say.name(metric)
        why = self._obstacles.why_unusable[i]
        return f"Its row on {name} cannot be used: {why[0].lower()}{why[1:]}. Put that row right, and score it again."

    def _doubts(self, i: int) -> Iterator[str]:
        name = self.say.name
        for at in np.flatnonzero(self._obstacles.conflicts[i])[:1]:
            yield (
                f"The runs of its idea flatly disagree on {name(self._comparisons.metrics[at])}. If they tested "
                "different things, give each its own `idea`."
            )
        for metric, unchecked in zip(self._policy.guardrails, self._obstacles.unchecked[i], strict=True):
            if unchecked:
                yield f"The guardrail on {name(metric)} cannot be checked, since it has no result by that name."
        if self._obstacles.no_reach[i]:
            yield "It covers the cost of shipping only if it reaches enough users, so give its `reach`."
        if self._obstacles.uninformed[i]:
            yield self._uninformed
        if extreme := self._obstacles.outlier[i]:
            yield (
                f"Its result on {name(extreme)} is far beyond any in the history, as a logging fault would be. "
                "Check the test, and if it is sound, give it a `valid_prob` of 1."
            )

    def _better_choice(self, i: int) -> str:
        keys = self._comparisons.about[KEY]
        if (best := self._selection.best_variant[i]) != i:
            likely = self.say.estimate(best, self._on_goal.mean[best])
            return f"Variant {keys['variant'][best]} is the better choice, with a likely change of {likely}."
        experiment, variant = keys.iloc[self._selection.best_run[i]]
        return f"The same idea ships once, from experiment {experiment}{f' (variant {variant})' if variant else ''}."
