"""Judging new experiments by what a run has learnt, with a reason in words for whoever ran each test."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from abtails.audit.screen import History
from abtails.audit.validity import KEY, trusted
from abtails.decisions import views
from abtails.decisions.rules import GUARDRAIL_RISK, Rule, Threshold, best_of_each, pick
from abtails.decisions.scorer import Beliefs, Judge, Terms
from abtails.errors import Withheld
from abtails.history.effects import FAULTS
from abtails.papers.pairs import RULES, Pairs, decide

_CLOSE_CALL = 0.7


class Reasons:
    """Effects are written in each metric's own direction, so a rise in refunds has a plus sign."""

    def __init__(self, beliefs: Beliefs, terms: Terms, labels: Mapping[str, str], new: History) -> None:
        assert isinstance(terms.rule, Rule)
        assert beliefs.outlook
        self._terms, self._labels = terms, labels
        self._rule, self._outlook, self._posterior = terms.rule, beliefs.outlook, beliefs.posterior
        self._comparisons = comparisons = beliefs.pooled
        self._keys, self._running = comparisons.about[KEY].to_numpy(), comparisons.about["running"].to_numpy()
        self._valid_prob = comparisons.about["valid_prob"].to_numpy()
        self._z = dict(zip(comparisons.metrics, comparisons.z.T, strict=True))
        self._pooled = ~np.isclose(comparisons.se, beliefs.comparisons.se, atol=0, equal_nan=True).all(axis=1)
        self._informed = np.isfinite(comparisons.on(beliefs.evidence).effect).any(axis=1)
        self._worthwhile = self._rule.worthwhile(self._outlook)
        self._allowed = self._rule.allowed_risk(self._outlook)
        self._harms_goal = self._posterior.upper[:, self._posterior.metrics.index(self._rule.goal)] < 0
        self._eligible = self._rule.eligible(comparisons, self._outlook) & ~self._harms_goal

        today = self._rule.threshold
        read = [*beliefs.evidence, *self._rule.guardrails, *([today.metric, *today.vetoes] if today else [])]
        self._unusable = self._unusable_results(new, read)
        self._outliers = new.table[new.table["outlier"]].groupby(KEY)["metric"].first()
        # An earlier run does not vouch for this one's guardrails, since a rerun is seldom quite the same change.
        self._unchecked = np.isnan(beliefs.comparisons.on(list(self._rule.guardrails)).effect)
        self._conflicts = beliefs.conflicts & np.isin(comparisons.metrics, read)
        doubted = self._unchecked.any(axis=1) | self._conflicts.any(axis=1)
        flawed = pd.MultiIndex.from_frame(comparisons.about[KEY]).isin(self._unusable.index)
        self._ready = self._eligible & self._informed & comparisons.settled & ~doubted & ~flawed
        self._ships = pick(comparisons, self._ready, self._outlook.mean)
        self._best_run = _chosen(comparisons.idea, self._ships)
        self._best_variant = _chosen(
            comparisons.experiment, best_of_each(comparisons.experiment, self._ready, self._outlook.mean)
        )
        if today:
            self._clears, self._vetoed = today.clears(comparisons), today.vetoed(comparisons)
            leads = best_of_each(comparisons.experiment, self._clears, self._z[today.metric])
            self._leader = _chosen(comparisons.experiment, leads)

    def verdicts(self) -> pd.DataFrame:
        """`decision` and `reason`, by experiment and variant."""
        keys = pd.MultiIndex.from_frame(self._comparisons.about[KEY])
        unusable = self._unusable.reindex(keys, fill_value="")
        return pd.DataFrame([self._verdict(*each) for each in enumerate(unusable)], keys, ["decision", "reason"])

    def _verdict(self, i: int, unusable: str) -> tuple[str, str]:
        today, breaches = self._rule.threshold, list(self._breaches(i))
        if self._running[i]:
            so_far = [*breaches, unusable or self._goal(i)]
            return "keep_running", " ".join(["The test is still running, so nothing here is final.", *so_far])
        if unusable and not self._measured_breach(i):
            return "cannot_tell", unusable
        if today and np.isnan(self._z[today.metric][i]):
            return "cannot_tell", f"Today's rule, which the report keeps, needs a result on {self._name(today.metric)}."
        if not today and not self._informed[i]:
            return "cannot_tell", f"It has no result that the model links to {self._name(self._rule.goal)}."
        if not self._eligible[i]:
            against = [*breaches, *(self._against_today(i, today) if today else [])]
            if today and self._harms_goal[i]:
                against.append(f"It clearly harms {self._name(self._rule.goal)}.")
            return "do_not_ship", " ".join([*against, self._goal(i)])
        if not self._ready[i]:
            return "cannot_tell", " ".join([*self._doubts(i), self._goal(i)])
        if not self._ships[i]:
            return "do_not_ship", f"{self._rival(i)} {self._goal(i)}"
        said = [*(self._by_today(i, today) if today else []), self._goal(i)]
        if not today and self._outlook.prob_positive[i] < _CLOSE_CALL:
            said.append("It is a close call, but what could be gained outweighs what could be lost.")
        if self._rule.guardrails:
            said.append("It meets the guardrails.")
        return "ship", " ".join(said)

    def _unusable_results(self, new: History, metrics: list[str]) -> pd.Series:
        """A sentence for each comparison with a result on `metrics` that was left out, though it may matter most."""
        table, labels = new.table, dict(zip(new.funnel["reason"], new.funnel["label"], strict=True))
        broken = table["excluded_by"].isin([*FAULTS, "unusual_error"]) & table["metric"].isin(metrics)
        # A result with no effect at all is just not in yet, unless it is a guardrail's.
        absent = table["blank"] | (table["excluded_by"] == "zero_baseline")
        rows = table[broken & (~absent | table["metric"].isin(self._rule.guardrails))].drop_duplicates(KEY)
        said = [
            f"Its row on {'the guardrail ' * (metric in self._rule.guardrails)}{self._name(metric)} cannot be used: "
            f"{labels[reason][0].lower()}{labels[reason][1:]}. Put that row right, and score it again."
            for metric, reason in zip(rows["metric"], rows["excluded_by"], strict=True)
        ]
        return pd.Series(said, pd.MultiIndex.from_frame(rows[KEY]), dtype=object)

    def _measured_breach(self, i: int) -> bool:
        risks = self._outlook.risk
        return any(risks[m][i] > max(GUARDRAIL_RISK) and not np.isnan(self._z[m][i]) for m in self._rule.guardrails)

    def _doubts(self, i: int) -> Iterator[str]:
        for at in np.flatnonzero(self._conflicts[i])[:1]:
            yield (
                f"The runs of its idea flatly disagree on {self._name(self._comparisons.metrics[at])}. If they tested "
                "different things, give each its own `idea`."
            )
        for metric, unchecked in zip(self._rule.guardrails, self._unchecked[i], strict=True):
            if unchecked:
                yield f"The guardrail on {self._name(metric)} cannot be checked, since it has no result by that name."
        if not self._informed[i]:
            yield f"It has no result that the model links to {self._name(self._rule.goal)}."
        if (extreme := self._outliers.get(tuple(self._keys[i]))) and np.isnan(self._valid_prob[i]):
            yield (
                f"Its result on {self._name(extreme)} is far beyond any in the history, as a logging fault would be. "
                "Check the test, and if it is sound, give it a `valid_prob` of 1."
            )

    def _goal(self, i: int) -> str:
        goal, bar, posterior = self._rule.goal, self._rule.bar, self._posterior
        at = posterior.metrics.index(goal)
        ends = sorted([posterior.lower[i, at], posterior.upper[i, at]], reverse=goal in self._terms.turned)
        mean, low, high = (self._change(each, goal) for each in (posterior.mean[i, at], *ends))
        source = ", judged from the other metrics," if np.isnan(self._z[goal][i]) else ""
        source = ", with the other runs of its idea," if self._pooled[i] else source
        said = f"The likely change in {self._name(goal)}{source} is {mean} (95% interval {low} to {high})"
        if bar > 0:
            does = "covers" if self._worthwhile[i] else "does not cover"
            return f"{said}, which {does} the cost of shipping, {self._size(bar)}."
        if posterior.mean[i, at] <= 0:
            return f"{said}, which is no gain."
        return f"{said}; the chance of a gain is {_chance(posterior.prob_positive[i, at])}."

    def _breaches(self, i: int) -> Iterator[str]:
        failed = [
            f"on {self._name(metric)}{', which was not measured' * bool(np.isnan(self._z[metric][i]))} "
            f"({_chance(risk)} likely to {'rise' if metric in self._terms.turned else 'fall'} "
            f"by over {self._size(harm)})"
            for metric, harm in self._rule.guardrails.items()
            if (risk := self._outlook.risk[metric][i]) >= self._allowed[i]
        ]
        if failed:
            limit = f"for this gain, the risk must be under {self._allowed[i]:.0%}"
            yield f"It fails the guardrail {' and '.join(failed)}; {limit}."

    def _by_today(self, i: int, today: Threshold) -> Iterator[str]:
        passes, above = ("passes", "above") if self._clears[i] else ("fails", "not above")
        name = f"the fall in {self._name(today.metric)}" if today.metric in self._terms.turned else None
        yield (
            f"It {passes} today's rule: its z-score on {name or self._name(today.metric)} is "
            f"{self._z[today.metric][i]:.2f}, {above} {today.z:g}."
        )

    def _against_today(self, i: int, today: Threshold) -> Iterator[str]:
        if not self._clears[i]:
            yield from self._by_today(i, today)
        elif (leader := self._leader[i]) != i:
            yield f"Today's rule picks variant {self._keys[leader, 1]}, which did better on {self._name(today.metric)}."
        else:
            for at in np.flatnonzero(self._vetoed[i]):
                yield f"It fails today's rule: it significantly harms {self._name(today.vetoes[at])}."

    def _rival(self, i: int) -> str:
        if (best := self._best_variant[i]) != i:
            likely = self._change(self._outlook.mean[best], self._rule.goal)
            return f"Variant {self._keys[best, 1]} is the better choice, with a likely change of {likely}."
        experiment, variant = self._keys[self._best_run[i]]
        return f"The same idea ships once, from experiment {experiment}{f' (variant {variant})' if variant else ''}."

    def _name(self, metric: str) -> str:
        name = self._labels.get(metric, metric)
        return name if any(map(str.isalpha, name)) else f"metric {name}"

    def _size(self, value: float, *, sign: bool = False) -> str:
        digits = np.format_float_positional(value + 0.0, 2, fractional=False, trim="-", sign=bool(sign and value))
        return digits + "%" * self._terms.percent

    def _change(self, effect: float, metric: str) -> str:
        return self._size(-effect if metric in self._terms.turned else effect, sign=True)


def _chosen(group: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each member, the place of its group's chosen one, or −1."""
    places = np.full(group.max() + 1, -1)
    places[group[chosen]] = np.flatnonzero(chosen)
    return np.asarray(places[group])


def _chance(share: float) -> str:
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


_OF_THE_ROW = [*KEY, "metric", "effect", "se", "excluded_by", "posterior_mean", "prob_positive"]
_RELEASES = [f"release_{rule}" for rule in RULES]
_OF_THE_GOAL = ["goal_posterior_mean", "goal_prob_positive", *_RELEASES, "posterior_rules_use"]


def score_history(judge: Judge, new: History, labels: Mapping[str, str]) -> pd.DataFrame:
    """A row for each result, and for each goal that is not in yet.

    The goal's columns, `decision` and `reason` describe the comparison, and are the same on all of its rows.
    """
    terms, table = judge.terms, new.table
    beliefs = judge.believe(trusted(table[table["excluded_by"] == ""]))
    verdicts = _left_out(new, terms)
    if beliefs:
        goal = terms.goal if beliefs.outlook else None
        table = views.with_posteriors(table.assign(given=True), beliefs.comparisons, beliefs.posterior, goal)
        table = table[table["given"].notna() | table["posterior_mean"].notna()]
        table = table.join(_on_the_goal(beliefs, terms), on=KEY) if goal else table
        if not isinstance(terms.rule, Withheld):
            verdicts.update(Reasons(beliefs, terms, labels, new).verdicts())
    table = table.reindex(columns=[*_OF_THE_ROW, *(_OF_THE_GOAL if terms.goal else []), "lower", "upper"])
    unscored = table["posterior_mean"].isna() & (table["excluded_by"] == "")
    table = table.assign(excluded_by=table["excluded_by"].mask(unscored, "not_scored")).join(verdicts, on=KEY)
    table = table.astype(dict.fromkeys(_RELEASES if terms.goal else [], "boolean"))
    return table.sort_values([*KEY, "metric"], ignore_index=True)


def _on_the_goal(beliefs: Beliefs, terms: Terms) -> pd.DataFrame:
    """The goal's posterior, and the decisions of the paper's four rules where each has its evidence."""
    comparisons, posterior, outlook = beliefs.comparisons, beliefs.posterior, beliefs.outlook
    assert outlook
    both = comparisons.on(posterior.metrics).on([terms.proxy or "", str(terms.goal)])
    at = posterior.metrics.index(str(terms.goal))
    pairs = Pairs(both.effect[:, 0], both.effect[:, 1], both.se[:, 0], both.se[:, 1], both.z[:, 0], both.experiment)
    keys, blank = pd.MultiIndex.from_frame(comparisons.about[KEY]), np.isnan(outlook.mean)
    released = pd.DataFrame(decide(pairs, outlook.mean, outlook.prob_positive).T, keys, _RELEASES, dtype="boolean")
    mean = np.where(blank, posterior.mean[:, at], outlook.mean)
    return released.mask(np.column_stack([np.isnan(both.effect), blank, blank])).assign(
        goal_posterior_mean=mean,
        goal_prob_positive=np.where(blank, posterior.prob_positive[:, at], outlook.prob_positive),
        posterior_rules_use=beliefs.basis,
    )[np.isfinite(both.effect).any(axis=1) | np.isfinite(mean)]


def _left_out(new: History, terms: Terms) -> pd.DataFrame:
    """What to say of each comparison, unless the rule comes to judge it."""
    table, labels = new.table, dict(zip(new.funnel["reason"], new.funnel["label"], strict=True))
    said = {key: f"{'' if text.startswith('Left out') else 'Left out: '}{text}." for key, text in labels.items()}
    why = table["excluded_by"].map(said).astype(object)
    why = why.mask(~table.index.isin(trusted(table).index), "The audit found this test invalid.")
    modelled = table["metric"].isin(set(terms.metrics) - set(terms.obstacles))
    reason = why.where(modelled).groupby([table[column] for column in KEY]).first()
    reason = reason.fillna("It has no result on a metric that the run has a model of.")
    return pd.DataFrame(
        {"decision": "cannot_tell", "reason": str(terms.rule) if isinstance(terms.rule, Withheld) else reason},
        reason.index,
    )
