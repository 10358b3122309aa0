"""A run's decision on each new variant: what its rule says, unless something stands in the way of taking its word."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from abtails.advice.impact.launches import exclusion_labels
from abtails.advice.release.policy import CLEARLY, Policy
from abtails.advice.release.rules import ByArea, best_of_each, pick, place_of_chosen
from abtails.advice.weekly.progress import NOT_FINAL, Progress
from abtails.advice.weekly.reasons import LOSSES, Reasons
from abtails.advice.weekly.scorer import Inference, Terms
from abtails.arrays import KEY
from abtails.data.audit.screen import History
from abtails.data.read.effects import FAULTS


class Verdicts:
    """The decision on each of the comparisons that were `found`, and the sentences that explain it."""

    def __init__(self, found: Inference, terms: Terms, labels: Mapping[str, str], new: History) -> None:
        assert isinstance(terms.rule, Policy)
        assert found.on_goal
        policy, on_goal, comparisons = terms.rule, found.on_goal, found.pooled
        self._policy, self._on_goal, self._comparisons = policy, on_goal, comparisons
        self._say, self._loses = Reasons(found, terms, labels, lifts=terms.percent and new.lift_declared), terms.loses
        self._keys, self._running = comparisons.about[KEY].to_numpy(), comparisons.about["running"].to_numpy()
        self._valid_prob = comparisons.about["valid_prob"].to_numpy()
        self._groups, self._no_harm = comparisons.group.to_numpy(), on_goal.non_inferiority

        # What the rule says.
        self._harmed = found.advice.harmed if found.advice else np.full(len(comparisons), "")
        self._eligible = policy.passes(comparisons, on_goal) & (self._harmed == "")
        self._holds_up, self._harms_goal = policy.holds_up(on_goal), policy.harms_goal(on_goal)
        self._doubtful_trade, self._unvouched = policy.doubtful_trade(on_goal), policy.unvouched(on_goal)
        self._fails_on_its_result = np.zeros(len(comparisons), dtype=bool)
        for metric, failed in policy.failed_guardrails(on_goal).items():
            self._fails_on_its_result |= failed & np.isfinite(comparisons.z_on(metric))
        if rule := policy.threshold:
            self._judged, self._passes = rule.can_judge(comparisons, on_goal), rule.passes(comparisons, on_goal)
            self._explained = rule.explain(comparisons, on_goal, self._say.words)

        # What stands in the way of taking its word.
        read = [*found.evidence, *policy.guardrails, *(rule.metrics if rule else [])]
        self._informed = np.isfinite(comparisons.on(found.evidence).effect).any(axis=1)
        self._unusable = self._unusable_results(new, read)
        self._outliers = new.table[new.table["outlier"]].groupby(KEY)["metric"].first()
        # An earlier run does not vouch for this one's guardrails, since a rerun is seldom quite the same change.
        self._unchecked = np.isnan(found.comparisons.on(list(policy.guardrails)).effect)
        self._conflicts = found.conflicts & np.isin(comparisons.metrics, read)
        unknown = comparisons.unknown_reach | (comparisons.about["reach"].isna().to_numpy() & terms.needs_reach)
        self._no_reach = unknown & (policy.bar > 0) & ~self._no_harm
        self._no_rule = np.zeros(len(comparisons), dtype=bool)
        if isinstance(rule, ByArea) and rule.teams_differ:
            self._no_rule = ~np.isin(self._groups, list(rule.areas)) & ~self._no_harm
        doubted = self._unchecked.any(axis=1) | self._conflicts.any(axis=1) | self._no_reach | self._no_rule
        flawed = comparisons.index.isin(self._unusable.index)
        self._early = found.advice.running.left > 0 if found.advice else self._running
        self._final = found.advice.stops if found.advice else ~self._running
        self._ready = self._eligible & self._informed & self._final & ~comparisons.unconfirmed & ~doubted & ~flawed
        self._progress = found.advice and Progress(found.advice, found.course)

        # Which of an experiment's variants ships, and which of an idea's runs.
        merit = policy.merit(comparisons, on_goal)
        best_variants = best_of_each(comparisons.experiment, self._ready, merit)
        self._ships = pick(comparisons, self._ready, merit)
        self._leads = best_of_each(comparisons.experiment, self._eligible, merit)
        self._best_variant = place_of_chosen(comparisons.experiment, best_variants)
        self._best_run = place_of_chosen(comparisons.idea, self._ships)

    def table(self) -> pd.DataFrame:
        """`decision` and `reason`, by experiment and variant."""
        keys = self._comparisons.index
        unusable = self._unusable.reindex(keys, fill_value="")
        verdicts = [self._today(*each) for each in enumerate(unusable)]
        return pd.DataFrame([(decision, " ".join(said)) for decision, said in verdicts], keys, ["decision", "reason"])

    def _today(self, i: int, unusable: str) -> tuple[str, list[str]]:
        if not self._running[i]:
            return self._verdict(i, unusable)
        if not (progress := self._progress):
            return "keep_running", [NOT_FINAL]
        if harmed := self._harmed[i]:
            return "do_not_ship", [self._say.stop_for_harm(i, harmed), *self._say.breaches(i)]
        if self._final[i]:
            decision, said = self._verdict(i, unusable)
            return decision, [*([] if decision == "cannot_tell" else [progress.stop(i)]), *said, *progress.assumed(i)]
        so_far = [unusable] if unusable else [*self._leaning(i), *self._doubts(i), *self._estimate(i)]
        return "keep_running", [progress.go_on(i), *self._say.breaches(i, "So far it"), *so_far, *progress.assumed(i)]

    def _leaning(self, i: int) -> Iterator[str]:
        if self._policy.threshold and self._judged[i] and not self._no_harm[i]:
            yield self._by_the_threshold(i)
        if self._holds_up[i]:
            yield from self._say.needs_harm(i)
        if self._eligible[i] and not self._leads[i]:
            yield "Another variant is ahead."

    def _verdict(self, i: int, unusable: str) -> tuple[str, list[str]]:
        if self._fails_on_its_result[i]:
            return "do_not_ship", [*self._say.breaches(i), self._goal(i)]
        if obstacle := unusable or self._cannot_judge(i):
            return "cannot_tell", [obstacle]
        caveat = [LOSSES[self._loses]] if self._loses else []
        if not self._eligible[i]:
            return "do_not_ship", [*self._against(i), *self._estimate(i), *caveat]
        if not self._ready[i]:
            return "cannot_tell", [*self._doubts(i), self._goal(i)]
        if not self._ships[i]:
            return "do_not_ship", [self._rival(i), self._goal(i), *caveat]
        return "ship", [*self._in_favour(i), *caveat]

    def _cannot_judge(self, i: int) -> str:
        if self._no_rule[i]:
            return "Today's rule, which this run applies, differs by area. Give it an `area` that has one."
        threshold = None if self._no_harm[i] else self._policy.threshold
        if threshold and (rule := threshold.for_group(self._groups[i])).metrics:
            needs = f"{rule.title}, which this run applies, needs a result on {self._say.name(rule.metrics[0])}."
            return "" if self._judged[i] else needs
        return "" if self._informed[i] else self._uninformed

    def _against(self, i: int) -> Iterator[str]:
        say, goal = self._say, self._policy.goal
        yield from say.breaches(i)
        if self._no_harm[i]:
            if self._unvouched[i]:
                yield f"{say.other_harm(i)}, so it waits for its result on {say.name(goal)}."
        elif self._policy.threshold and not self._passes[i]:
            yield from (*say.flat(i), self._by_the_threshold(i))
            return
        elif self._harms_goal[i] and (self._policy.threshold or np.asarray(self._on_goal.prob_harm)[i] > CLEARLY):
            yield f"It clearly harms {say.name(goal)}."
        elif self._doubtful_trade[i] and not self._policy.threshold:
            yield say.doubtful_trade(i)
        elif no_reason := list(say.flat(i)) or list(say.too_small(i)):
            yield from no_reason
            return
        if self._holds_up[i]:
            yield from say.needs_harm(i)

    def _in_favour(self, i: int) -> Iterator[str]:
        if self._no_harm[i]:
            yield self._goal(i)
        elif self._policy.threshold:
            yield from (self._by_the_threshold(i), *self._estimate(i))
        else:
            yield from (*self._estimate(i), *self._say.worth_shipping(i))
        if harm := self._say.other_harm(i):
            yield f"{harm}."
        if self._policy.guardrails:
            yield "It meets the guardrails."

    def _by_the_threshold(self, i: int) -> str:
        """An early result's z-score is smaller than a dashboard's."""
        said = self._explained[i]
        return f"So far, allowing for how results move, {said[0].lower()}{said[1:]}" if self._early[i] else said

    def _estimate(self, i: int) -> list[str]:
        return [self._goal(i)] if self._no_harm[i] else [*self._say.grounds(i), self._goal(i)]

    def _goal(self, i: int) -> str:
        return self._say.goal(i, reach_known=not self._no_reach[i])

    @property
    def _uninformed(self) -> str:
        return f"It has no result that the model links to {self._say.name(self._policy.goal)}."

    def _unusable_results(self, new: History, metrics: list[str]) -> pd.Series:
        """A sentence for each comparison with a result on `metrics` that was left out, though it may matter most."""
        table, labels, guardrails = new.table, exclusion_labels(new), self._policy.guardrails
        broken = table["excluded_by"].isin([*FAULTS, "unusual_error"]) & table["metric"].isin(metrics)
        # A result with no effect at all is just not in yet, unless it is a guardrail's.
        absent = table["blank"] | (table["excluded_by"] == "zero_baseline")
        rows = table[broken & (~absent | table["metric"].isin(guardrails))].drop_duplicates(KEY)
        said = []
        for metric, reason in zip(rows["metric"], rows["excluded_by"].map(labels), strict=True):
            name = "the guardrail " * (metric in guardrails) + self._say.name(metric)
            why = reason[0].lower() + reason[1:]
            said.append(f"Its row on {name} cannot be used: {why}. Put that row right, and score it again.")
        return pd.Series(said, pd.MultiIndex.from_frame(rows[KEY]), dtype=object)

    def _doubts(self, i: int) -> Iterator[str]:
        name = self._say.name
        for at in np.flatnonzero(self._conflicts[i])[:1]:
            yield (
                f"The runs of its idea flatly disagree on {name(self._comparisons.metrics[at])}. If they tested "
                "different things, give each its own `idea`."
            )
        for metric, unchecked in zip(self._policy.guardrails, self._unchecked[i], strict=True):
            if unchecked:
                yield f"The guardrail on {name(metric)} cannot be checked, since it has no result by that name."
        if self._no_reach[i]:
            yield "It covers the cost of shipping only if it reaches enough users, so give its `reach`."
        if not self._informed[i]:
            yield self._uninformed
        if (extreme := self._outliers.get(tuple(self._keys[i]))) and np.isnan(self._valid_prob[i]):
            yield (
                f"Its result on {name(extreme)} is far beyond any in the history, as a logging fault would be. "
                "Check the test, and if it is sound, give it a `valid_prob` of 1."
            )

    def _rival(self, i: int) -> str:
        if (best := self._best_variant[i]) != i:
            likely = self._say.change(best, self._on_goal.mean[best], self._policy.goal)
            return f"Variant {self._keys[best, 1]} is the better choice, with a likely change of {likely}."
        experiment, variant = self._keys[self._best_run[i]]
        return f"The same idea ships once, from experiment {experiment}{f' (variant {variant})' if variant else ''}."
