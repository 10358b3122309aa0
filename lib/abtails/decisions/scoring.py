"""Judging new experiments by what a run has learnt, with a reason in words for whoever ran each test."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from abtails.audit.screen import History
from abtails.audit.validity import KEY, trusted
from abtails.decisions import views
from abtails.decisions.launches import exclusion_labels
from abtails.decisions.policy import MARGIN_RISK, Policy
from abtails.decisions.progress import NOT_FINAL, Progress, in_percent, of_running_tests
from abtails.decisions.rules import (
    RULES,
    ByArea,
    GoalPosterior,
    Words,
    best_of_each,
    listed_rules,
    pick,
    place_of_chosen,
)
from abtails.decisions.scorer import Inference, Judge, Terms
from abtails.errors import Withheld
from abtails.history.effects import FAULTS

# A gain that is less than this many times as likely as harm is a close call.
_CLOSE_CALL = 7 / 3
_OF_THE_ROW = [*KEY, "metric", "effect", "se", "excluded_by", "posterior_mean", "prob_positive"]
_RELEASES = [f"release_{rule.name}" for rule in RULES if rule.textbook]
_OF_THE_GOAL = ["goal_posterior_mean", "goal_prob_positive", *_RELEASES, "posterior_rules_use"]


def score_history(judge: Judge, new: History, labels: Mapping[str, str]) -> pd.DataFrame:
    """A row for each result, and for each goal that is not in yet.

    The goal's columns, `decision` and `reason` describe the comparison, and are the same on all of its rows.
    """
    terms, table = judge.terms, new.table
    found = judge.infer(trusted(table[table["excluded_by"] == ""]), new.looks)
    verdicts = _left_out(new, terms)
    if found:
        goal = terms.goal if found.on_goal else None
        table = views.with_posteriors(table.assign(given=True), found.comparisons, found.posterior, goal)
        table = table[table["given"].notna() | table["posterior_mean"].notna()]
        if goal and found.on_goal:
            table = table.join(_on_the_goal(found, found.on_goal, goal, terms.proxy), on=KEY)
        if not isinstance(terms.rule, Withheld):
            verdicts.update(Reasons(found, terms, labels, new).verdicts())
    table = table.reindex(columns=[*_OF_THE_ROW, *(_OF_THE_GOAL if terms.goal else []), "lower", "upper"])
    unscored = table["posterior_mean"].isna() & (table["excluded_by"] == "")
    table = table.assign(excluded_by=table["excluded_by"].mask(unscored, "not_scored")).join(verdicts, on=KEY)
    table = table.join(of_running_tests(found), on=[*KEY, "metric"])
    table = table.astype(dict.fromkeys(_RELEASES if terms.goal else [], "boolean"))
    return table.sort_values([*KEY, "metric"], ignore_index=True)


class Reasons:
    """A run's decision on each new comparison, and why.

    Effects are written in each metric's own direction, so a rise in refunds has a plus sign.
    """

    def __init__(self, found: Inference, terms: Terms, labels: Mapping[str, str], new: History) -> None:
        assert isinstance(terms.rule, Policy)
        assert found.on_goal
        policy, on_goal, comparisons = terms.rule, found.on_goal, found.pooled
        self._terms, self._labels, self._posterior = terms, labels, found.posterior
        self._policy, self._on_goal, self._comparisons = policy, on_goal, comparisons
        self._keys, self._running = comparisons.about[KEY].to_numpy(), comparisons.about["running"].to_numpy()
        self._valid_prob = comparisons.about["valid_prob"].to_numpy()
        self._groups, self._no_harm = comparisons.group.to_numpy(), on_goal.non_inferiority
        self._z = dict(zip(comparisons.metrics, comparisons.z.T, strict=True))
        self._pooled = ~np.isclose(comparisons.se, found.comparisons.se, atol=0, equal_nan=True).all(axis=1)

        # What the rule says.
        self._beats_bar, self._allowed = policy.beats_bar(on_goal), policy.allowed_risk(on_goal)
        self._doubtful_trade = policy.doubtful_trade(on_goal) & self._beats_bar & ~self._no_harm
        self._unvouched = policy.unvouched(comparisons, on_goal) & self._no_harm
        self._harms_goal = (self._posterior.upper[:, self._posterior.metrics.index(policy.goal)] < 0) & ~self._no_harm
        self._eligible = policy.passes(comparisons, on_goal) & ~self._harms_goal
        if rule := policy.threshold:
            words = Words(self._gain_in(policy.goal), self._name, self._gain_in, self._size, "{:g}".format)
            self._judged, self._passes = rule.can_judge(comparisons, on_goal), rule.passes(comparisons, on_goal)
            self._explained = rule.explain(comparisons, on_goal, words)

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
        self._final = found.advice.stops if found.advice else ~self._running
        self._ready = self._eligible & self._informed & self._final & ~comparisons.unconfirmed & ~doubted & ~flawed
        self._progress = found.advice and Progress(found.advice, found.course, self._name)

        # Which of an experiment's variants ships, and which of an idea's runs.
        merit = policy.merit(comparisons, on_goal)
        best_variants = best_of_each(comparisons.experiment, self._ready, merit)
        self._ships = pick(comparisons, self._ready, merit)
        self._leads = best_of_each(comparisons.experiment, self._eligible, merit)
        self._best_variant = place_of_chosen(comparisons.experiment, best_variants)
        self._best_run = place_of_chosen(comparisons.idea, self._ships)

    def verdicts(self) -> pd.DataFrame:
        """`decision` and `reason`, by experiment and variant."""
        keys = self._comparisons.index
        unusable = self._unusable.reindex(keys, fill_value="")
        return pd.DataFrame([self._today(*each) for each in enumerate(unusable)], keys, ["decision", "reason"])

    def _today(self, i: int, unusable: str) -> tuple[str, str]:
        if not self._running[i]:
            return self._verdict(i, unusable)
        if not (progress := self._progress):
            return "keep_running", NOT_FINAL
        if self._final[i]:
            decision, reason = self._verdict(i, unusable)
            said = [reason] if decision == "cannot_tell" else [progress.stop(i), reason]
            return decision, " ".join([*said, *progress.assumed(i)])
        so_far = [unusable] if unusable else [*self._leaning(i), *self._doubts(i), self._goal(i)]
        return "keep_running", " ".join([progress.go_on(i), *self._breaches(i), *so_far, *progress.assumed(i)])

    def _leaning(self, i: int) -> Iterator[str]:
        if self._policy.threshold and self._judged[i] and not self._no_harm[i]:
            yield f"So far, allowing for how results move, {self._explained[i][0].lower()}{self._explained[i][1:]}"
        if self._eligible[i] and not self._leads[i]:
            yield "Another variant is ahead."

    def _verdict(self, i: int, unusable: str) -> tuple[str, str]:
        rule = self._policy.threshold.for_group(self._groups[i]) if self._policy.threshold else None
        rule, breaches = None if self._no_harm[i] else rule, list(self._breaches(i))
        if unusable and not self._measured_breach(i):
            return "cannot_tell", unusable
        if self._no_rule[i]:
            return (
                "cannot_tell",
                "Today's rule, which this run applies, differs by area. Give it an `area` that has one.",
            )
        if rule and rule.metrics and not self._judged[i]:
            needs = self._name(rule.metrics[0])
            return "cannot_tell", f"{rule.title}, which this run applies, needs a result on {needs}."
        if not (rule and rule.metrics) and not self._informed[i]:
            return "cannot_tell", f"It has no result that the model links to {self._name(self._policy.goal)}."
        if not self._eligible[i]:
            against = breaches
            if rule and not self._passes[i]:
                against.append(self._explained[i])
            if self._unvouched[i] or (not rule and self._doubtful_trade[i]):
                against.extend(self._trade(i))
            if rule and self._harms_goal[i]:
                against.append(f"It clearly harms {self._name(self._policy.goal)}.")
            return "do_not_ship", " ".join([*against, self._goal(i)])
        if not self._ready[i]:
            return "cannot_tell", " ".join([*self._doubts(i), self._goal(i)])
        if not self._ships[i]:
            return "do_not_ship", f"{self._rival(i)} {self._goal(i)}"
        said = [self._explained[i], self._goal(i)] if rule else [self._goal(i)]
        if not (rule or self._no_harm[i]):
            said.extend(self._odds(i))
        said.extend(self._trade(i))
        if self._policy.guardrails:
            said.append("It meets the guardrails.")
        return "ship", " ".join(said)

    def _unusable_results(self, new: History, metrics: list[str]) -> pd.Series:
        """A sentence for each comparison with a result on `metrics` that was left out, though it may matter most."""
        table, labels = new.table, exclusion_labels(new)
        broken = table["excluded_by"].isin([*FAULTS, "unusual_error"]) & table["metric"].isin(metrics)
        # A result with no effect at all is just not in yet, unless it is a guardrail's.
        absent = table["blank"] | (table["excluded_by"] == "zero_baseline")
        rows = table[broken & (~absent | table["metric"].isin(self._policy.guardrails))].drop_duplicates(KEY)
        said = []
        for metric, reason in zip(rows["metric"], rows["excluded_by"].map(labels), strict=True):
            name = f"the guardrail {self._name(metric)}" if metric in self._policy.guardrails else self._name(metric)
            why = reason[0].lower() + reason[1:]
            said.append(f"Its row on {name} cannot be used: {why}. Put that row right, and score it again.")
        return pd.Series(said, pd.MultiIndex.from_frame(rows[KEY]), dtype=object)

    def _measured_breach(self, i: int) -> bool:
        risks = self._on_goal.risk
        return any(
            risks[m][i] > max(self._policy.risk) and not np.isnan(self._z[m][i]) for m in self._policy.guardrails
        )

    def _doubts(self, i: int) -> Iterator[str]:
        for at in np.flatnonzero(self._conflicts[i])[:1]:
            yield (
                f"The runs of its idea flatly disagree on {self._name(self._comparisons.metrics[at])}. If they tested "
                "different things, give each its own `idea`."
            )
        for metric, unchecked in zip(self._policy.guardrails, self._unchecked[i], strict=True):
            if unchecked:
                yield f"The guardrail on {self._name(metric)} cannot be checked, since it has no result by that name."
        if self._no_reach[i]:
            yield "It covers the cost of shipping only if it reaches enough users, so give its `reach`."
        if not self._informed[i]:
            yield f"It has no result that the model links to {self._name(self._policy.goal)}."
        if (extreme := self._outliers.get(tuple(self._keys[i]))) and np.isnan(self._valid_prob[i]):
            yield (
                f"Its result on {self._name(extreme)} is far beyond any in the history, as a logging fault would be. "
                "Check the test, and if it is sound, give it a `valid_prob` of 1."
            )

    def _goal(self, i: int) -> str:
        goal, bar, posterior = self._policy.goal, self._policy.bar, self._posterior
        at = posterior.metrics.index(goal)
        ends = sorted([posterior.lower[i, at], posterior.upper[i, at]], reverse=goal in self._terms.turned)
        mean, low, high = (self._change(each, goal) for each in (posterior.mean[i, at], *ends))
        source = ", judged from the other metrics," if np.isnan(self._z[goal][i]) else ""
        source = ", with the other runs of its idea," if self._pooled[i] else source
        said = f"The likely change in {self._name(goal)}{source} is {mean} (95% interval {low} to {high})"
        if self._no_harm[i]:
            risk, margin = np.asarray(self._on_goal.past_margin)[i], self._size(self._policy.margin or 0.0)
            if not np.isnan(result := self._comparisons.on([goal]).effect[i, 0]):
                said = f"Its result on {self._name(goal)} is {self._change(result, goal)}"
            limit = f"{'under' if risk < MARGIN_RISK else 'not under'} the limit of {MARGIN_RISK:.0%}"
            chance = f"the chance of harm beyond {margin} is at most {_risk(risk)}, which is {limit}"
            return f"It only has to do no harm. {said}; {chance}."
        if bar > 0 and not self._no_reach[i]:
            if (reach := self._comparisons.reach[i]) < 1:
                said += f", or {self._change(reach * posterior.mean[i, at], goal)} company-wide"
            does = "covers" if self._beats_bar[i] else "does not cover"
            said += f", which {does} the cost of shipping, {self._size(bar)}"
        elif posterior.mean[i, at] <= 0:
            said += ", which is no gain"
        gain, harm = posterior.prob_positive[i, at], np.asarray(self._on_goal.prob_harm)[i]
        return f"{said}; the chance of a gain is {in_percent(gain)}, and of harm {in_percent(harm)}."

    def _odds(self, i: int) -> Iterator[str]:
        """Why the model's rule ships what is far from sure to gain."""
        gain, harm = self._on_goal.prob_positive[i], np.asarray(self._on_goal.prob_harm)[i]
        if gain < _CLOSE_CALL * harm:
            yield "It is a close call, but what could be gained outweighs what could be lost."
        elif gain < 0.5:
            yield "It may well change nothing, but is much likelier to help than to hurt."

    def _breaches(self, i: int) -> Iterator[str]:
        failed = []
        for metric, harm in self._policy.guardrails.items():
            if (risk := self._on_goal.risk[metric][i]) >= self._allowed[i]:
                name = self._name(metric) + (", which was not measured" if np.isnan(self._z[metric][i]) else "")
                move = "rise" if metric in self._terms.turned else "fall"
                failed.append(f"on {name} ({_risk(risk)} likely to {move} by over {self._size(harm)})")
        if failed:
            limit = f"for this gain, the risk must be under {_risk(self._allowed[i])}"
            yield f"It fails the guardrail {' and '.join(failed)}; {limit}."

    def _trade(self, i: int) -> Iterator[str]:
        if harmed := [self._name(metric) for metric, harms in self._on_goal.harmed.items() if harms[i]]:
            said = f"It clearly harms {' and '.join(harmed)}"
            if self._unvouched[i]:
                yield f"{said}, so it waits for its result on {self._name(self._policy.goal)}."
            elif self._policy.threshold or not self._doubtful_trade[i]:
                yield f"{said}."
            else:
                goal, needed = self._name(self._policy.goal), self._policy.evidence
                yield f"{said}, and its chance of a gain on {goal} is short of the {needed:.0%} that this needs."

    def _rival(self, i: int) -> str:
        if (best := self._best_variant[i]) != i:
            likely = self._change(self._on_goal.mean[best], self._policy.goal)
            return f"Variant {self._keys[best, 1]} is the better choice, with a likely change of {likely}."
        experiment, variant = self._keys[self._best_run[i]]
        return f"The same idea ships once, from experiment {experiment}{f' (variant {variant})' if variant else ''}."

    def _name(self, metric: str) -> str:
        name = self._labels.get(metric, metric)
        return name if any(map(str.isalpha, name)) else f"metric {name}"

    def _gain_in(self, metric: str) -> str:
        return f"the fall in {self._name(metric)}" if metric in self._terms.turned else self._name(metric)

    def _size(self, value: float, *, sign: bool = False) -> str:
        digits = np.format_float_positional(value + 0.0, 2, fractional=False, trim="-", sign=bool(sign and value))
        return digits + "%" * self._terms.percent

    def _change(self, effect: float, metric: str) -> str:
        return self._size(-effect if metric in self._terms.turned else effect, sign=True)


def _risk(share: float) -> str:
    """Small ones need a decimal, to be told from their limit."""
    return f"{share:.1%}" if share < 0.0995 else in_percent(share)


def _on_the_goal(found: Inference, on_goal: GoalPosterior, goal: str, proxy: str | None) -> pd.DataFrame:
    """The goal's posterior, and the decision of each textbook rule where it has its evidence."""
    posterior, comparisons = found.posterior, found.comparisons.on(found.posterior.metrics)
    at, blank = posterior.metrics.index(goal), np.isnan(on_goal.mean)
    table = pd.DataFrame({"posterior_rules_use": found.basis}, comparisons.index)
    table["goal_posterior_mean"] = np.where(blank, posterior.mean[:, at], on_goal.mean)
    table["goal_prob_positive"] = np.where(blank, posterior.prob_positive[:, at], on_goal.prob_positive)
    known = table["goal_posterior_mean"].notna().to_numpy()
    for rule in listed_rules(goal, proxy):
        if rule.textbook:
            judged = rule.can_judge(comparisons, on_goal)
            releases = pd.Series(rule.ships(comparisons, on_goal), table.index, dtype="boolean")
            table[f"release_{rule.name}"] = releases.where(judged)
            known = known | judged
    return table[known]


def _left_out(new: History, terms: Terms) -> pd.DataFrame:
    """What to say of each comparison, unless the rule comes to judge it."""
    table, labels = new.table, exclusion_labels(new)
    said = {key: f"{'' if text.startswith('Left out') else 'Left out: '}{text}." for key, text in labels.items()}
    why = table["excluded_by"].map(said).astype(object)
    why = why.mask(~table.index.isin(trusted(table).index), "The audit found this test invalid.")
    modelled = table["metric"].isin(set(terms.metrics) - set(terms.obstacles))
    reason = why.where(modelled).groupby([table[column] for column in KEY]).first()
    reason = reason.fillna("It has no result on a metric that the run has a model of.")
    if isinstance(terms.rule, Withheld):
        reason[:] = str(terms.rule)
    return pd.DataFrame({"decision": "cannot_tell", "reason": reason})
