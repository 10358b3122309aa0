"""The recommended rule's decision on each comparison, and why, in words for whoever ran the test."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from abtails.audit.validity import KEY
from abtails.decisions.rules import Rule, Threshold, best_of_each
from abtails.decisions.scorer import Beliefs, Terms

_CLOSE_CALL = 0.7


class Reasons:
    """Effects are written in each metric's own direction, so a rise in refunds has a plus sign."""

    def __init__(self, beliefs: Beliefs, terms: Terms, labels: Mapping[str, str], guardrails: list[str]) -> None:
        assert isinstance(terms.rule, Rule)
        assert beliefs.outlook
        self._terms, self._labels, self._guardrails = terms, labels, guardrails
        self._rule, self._outlook, self._posterior = terms.rule, beliefs.outlook, beliefs.posterior
        self._comparisons = comparisons = beliefs.comparisons
        self._keys = comparisons.about[KEY].to_numpy()
        self._z = dict(zip(comparisons.metrics, comparisons.z.T, strict=True))
        self._informed = np.isfinite(comparisons.on(beliefs.evidence).effect).any(axis=1)
        self._ships = self._rule.ships(comparisons, self._outlook)
        self._worthwhile = self._rule.worthwhile(self._outlook)
        self._allowed = self._rule.allowed_risk(self._outlook)
        eligible = self._rule.eligible(comparisons, self._outlook)
        self._best_run = _chosen(comparisons.idea, self._ships)
        self._best_variant = _chosen(
            comparisons.experiment, best_of_each(comparisons.experiment, eligible, self._outlook.mean)
        )
        if today := self._rule.threshold:
            self._clears, self._vetoed = today.clears(comparisons), today.vetoed(comparisons)
            leads = best_of_each(comparisons.experiment, self._clears, self._z[today.metric])
            self._leader = _chosen(comparisons.experiment, leads)

    def verdicts(self) -> pd.DataFrame:
        """`decision` and `reason`, by experiment and variant."""
        keys = pd.MultiIndex.from_frame(self._comparisons.about[KEY])
        return pd.DataFrame([self._verdict(i) for i in range(len(keys))], keys, ["decision", "reason"])

    def _verdict(self, i: int) -> tuple[str, str]:
        today = self._rule.threshold
        if today and np.isnan(self._z[today.metric][i]):
            return "cannot_tell", f"Today's rule, which the report keeps, needs a result on {self._name(today.metric)}."
        if not today and not self._informed[i]:
            return "cannot_tell", f"It has no result that the model links to {self._name(self._rule.goal)}."
        if self._ships[i]:
            said = [*(self._by_today(i, today) if today else []), self._goal(i)]
            if not today and self._outlook.prob_positive[i] < _CLOSE_CALL:
                said.append("It is a close call, but what could be gained outweighs what could be lost.")
            return "ship", " ".join([*said, *self._guarded(i)])
        against = [*self._breaches(i), *(self._against_today(i, today) if today else [])]
        if not against and self._worthwhile[i]:
            against = [self._rival(i)]
        return "do_not_ship", " ".join([*against, self._goal(i)])

    def _goal(self, i: int) -> str:
        goal, bar, posterior = self._rule.goal, self._rule.bar, self._posterior
        at = posterior.metrics.index(goal)
        ends = sorted([posterior.lower[i, at], posterior.upper[i, at]], reverse=goal in self._terms.turned)
        mean, low, high = (self._change(each, goal) for each in (posterior.mean[i, at], *ends))
        source = ", judged from the other metrics," if np.isnan(self._z[goal][i]) else ""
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

    def _guarded(self, i: int) -> Iterator[str]:
        if self._rule.guardrails:
            yield "It meets the guardrails."
        for metric in self._guardrails:
            if metric not in self._rule.guardrails:
                yield f"The guardrail on {self._name(metric)} was not checked, since the report has no model of it."
            elif np.isnan(self._z[metric][i]):
                yield f"There is no result on {self._name(metric)}, so its risk is judged from the other metrics."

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
