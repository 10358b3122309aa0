"""The sentences of which `score`'s reasons are made. None of them decides anything."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from abtails.advice.release.policy import MARGIN_RISK, STRONG_EVIDENCE, Policy
from abtails.advice.release.rules import Words
from abtails.advice.weekly.close_calls import WITHIN
from abtails.advice.weekly.progress import in_percent
from abtails.advice.weekly.scorer import Inference, Terms
from abtails.arrays import Z95
from abtails.data.read.effects import over_the_control
from abtails.estimators.effects.comparisons import PRIMARY

LOSSES = {
    "even_so": "On this history, the model's rule is expected to gain less than today's practice, so take this as a "
    "second opinion.",
    "by_guardrails": "On this history, the model's rule is expected to gain less than today's practice, which also "
    "ships variants that fail a guardrail.",
}
"""What is said with each decision, for each `Release.expected_to_lose`."""
# A gain that is less than this many times as likely as harm is far from sure.
_FAR_FROM_SURE = 7 / 3


class Reasons:
    """Sentences on some comparisons, each by its place.

    Effects are written in each metric's own direction, so a rise in refunds has a plus sign. `lifts` are written over
    the control's mean, as a dashboard shows them.
    """

    def __init__(self, found: Inference, terms: Terms, labels: Mapping[str, str], *, lifts: bool) -> None:
        assert isinstance(terms.rule, Policy)
        assert found.on_goal
        self._terms, self._labels, self._policy, self._on_goal = terms, labels, terms.rule, found.on_goal
        self._shown, self._pooled, self._posterior = found.comparisons, found.pooled, found.posterior
        self._z, self._evidence = found.comparisons.z, np.isin(found.comparisons.metrics, found.evidence)
        self._parts, self._primaries = found.parts, found.comparisons.about["primary_metric"]
        self._lifts, self._control_share = lifts, found.comparisons.about["control_share"].to_numpy()
        own = found.advice.running.projected if found.advice else found.comparisons
        self.has_reruns = ~np.isclose(found.pooled.se, own.se, atol=0, equal_nan=True).all(axis=1)
        self._failed = self._policy.failed_guardrails(found.on_goal)
        self._needs_harm = self._policy.needs_harm(found.on_goal)
        self._gains_enough = self._policy.gains_enough(found.on_goal)
        self._covers_cost = self._policy.covers_cost(found.on_goal)
        self._gain, self._harm = ("fall", "a rise") if terms.rule.goal in terms.turned else ("gain", "harm")
        gain = f"{self._gain} in {self.name(terms.rule.goal)}"
        self.words = Words(self._gain_in(terms.rule.goal), gain, self.name, self._gain_in, self._size, "{:g}".format)

    def result(self, i: int, metric: str) -> str:
        """What a variant measured on one metric, or else what the other runs of its idea did."""
        j = self._shown.metrics.index(metric)
        source = self._pooled if np.isnan(self._z[i, j]) else self._shown
        effect, se = source.effect[i, j], source.se[i, j]
        if np.isnan(effect):
            return f"{self.name(metric)} (not measured)"
        unit = -1.0 if metric in self._terms.turned else 1.0
        if metric == PRIMARY and np.isfinite(own_unit := self._shown.about["primary_unit"][i]):
            metric, unit = self._primaries[i], own_unit
        return self._measured(i, metric, unit * effect, abs(unit) * se)

    def _measured(self, i: int, metric: str, change: float, se: float) -> str:
        """`change` is in the metric's own direction."""
        name = self.name(metric) + ", its primary metric" * (metric == self._primaries[i])
        return f"{name} ({self._size(self._over_control(i, change), sign=True)}, z = {round(change / se, 1) + 0.0:.1f})"

    def not_used(self, i: int, rows: pd.DataFrame) -> str:
        """On some of its rows of a history's table. It names the one with the clearest result."""
        row = rows.iloc[int((rows["effect"] / rows["se"]).abs().argmax())]
        more = f", or {len(rows) - 1:,} more on such metrics" * (len(rows) > 1)
        result = self._measured(i, row["metric"], row["sign"] * row["effect"], row["se"])
        return f"The run has no model of {result}, so the decision does not use that result{more}."

    def parts(self, i: int) -> Iterator[str]:
        """The likely change in each part of a weighted goal."""
        changes = []
        for part in self._parts:
            at = self._posterior.metrics.index(part)
            width = self._posterior.upper[i, at] - self._posterior.lower[i, at]
            shown = _rounded(self._as_shown(i, self._posterior.mean[i, at], part), sd=width / (2 * Z95))
            unseen = " (not measured)" * bool(np.isnan(self._pooled.effect[i, self._pooled.metrics.index(part)]))
            changes.append(f"{self._size(shown, sign=True)} in {self.name(part)}{unseen}")
        if changes:
            yield f"That comes from likely changes of {', '.join(changes[:-1])} and {changes[-1]}."

    def stop_for_harm(self, i: int, metric: str) -> str:
        """What goes before any `breaches`."""
        if metric in self._failed and self._failed[metric][i]:
            return "Stop it now."
        if np.isnan(self._z[i, self._shown.metrics.index(metric)]):
            return f"Stop it now: judged from its other results, it is clearly harming {self.name(metric)}."
        return f"Stop it now: it is clearly harming {self.result(i, metric)}."

    def breaches(self, i: int, start: str = "It") -> Iterator[str]:
        for metric in (metric for metric, failed in self._failed.items() if failed[i]):
            said, tolerance = (
                f"{start} fails the guardrail on {self.result(i, metric)}",
                self._policy.guardrails[metric],
            )
            if self.has_reruns[i] and not self._policy.breach(self._shown[i : i + 1], metric).item():
                said += ", taken with the other runs of its idea"
            if not self._on_goal.breached[metric][i]:
                risk, limit = in_percent(self._on_goal.risk[metric][i]), self._policy.guardrail_risk
                move = "rise" if metric in self._terms.turned else "fall"
                chance = f"the chance of a true {move} of over {self._size(tolerance)} is {risk}"
                yield f"{said}: {chance}, and the limit is {limit:.0%}."
            elif self._policy.units_known:
                yield f"{said}: that harm is significant, and past the tolerance of {self._size(tolerance)}."
            else:
                yield f"{said}: that harm is significant, and this run does not know the units of its tolerance."

    def within_guardrails(self, i: int) -> Iterator[str]:
        """Of a variant that fails none."""
        skipped = [metric for metric in self._policy.guardrails if np.isnan(self._shown.z_on(metric)[i])]
        for metric in skipped:
            risk = in_percent(self._on_goal.risk[metric][i])
            yield (
                f"Like many tests in its area, it did not measure the guardrail on {self.name(metric)}. Judging by its "
                f"other results, the chance that it breaks that guardrail is {risk}."
            )
        if len(skipped) < len(self._policy.guardrails):
            yield f"It meets the {'other ' * bool(skipped)}guardrails."

    def other_harm(self, i: int) -> str:
        """The start of a sentence, or "" if it clearly harms no metric beside the goal and the guardrails."""
        harmed = [self.result(i, metric) for metric, harms in self._on_goal.harmed.items() if harms[i]]
        return f"It clearly harms {' and '.join(harmed)}" if harmed else ""

    def doubtful_trade(self, i: int) -> str:
        needs = f"a chance of {STRONG_EVIDENCE:.0%} or more of a {self.words.gain}"
        return f"{self.other_harm(i)}, so it would need {needs}."

    def needs_harm(self, i: int) -> Iterator[str]:
        if metrics := [self.result(i, metric) for metric, needs in self._needs_harm.items() if needs[i]]:
            harm = f"its harm to {' and '.join(metrics)}"
            yield f"It looks worth shipping only because of {harm}, and harm never counts in a variant's favour."

    def flat(self, i: int) -> Iterator[str]:
        if np.asarray(self._on_goal.flat)[i]:
            yield "There is no reason to ship: none of its results is better than its control's."

    def too_small(self, i: int) -> Iterator[str]:
        if not self._gains_enough[i]:
            least = self._policy.least_gain
            short = f"less than the {self._gain} of {self._size(least)} that a launch needs"
            yield f"There is no reason to ship: the likely change is {short if least else f'no {self._gain}'}."

    def grounds(self, i: int) -> Iterator[str]:
        """Its results on the goal and on its primary metric, and the clearest of those that the estimate rests on."""
        z = pd.Series(self._z[i], self._shown.metrics)[self._evidence].dropna().abs()
        z = z.drop(self._policy.goal, errors="ignore") if self._parts else z
        primary = PRIMARY if PRIMARY in z else self._primaries[i]
        main = [*(self._parts or [self._policy.goal]), primary, *z[z > 0].nlargest(1).index]
        if results := [self.result(i, metric) for metric in dict.fromkeys(main) if metric in z]:
            *first, last = results
            yield f"The main results are {', '.join(first)} and {last}." if first else f"The main result is {last}."

    def likely(self, i: int) -> list[str]:
        """The likely change in the goal, and the two ends of its interval."""
        posterior, goal = self._posterior, self._policy.goal
        at = posterior.metrics.index(goal)
        ends = sorted([posterior.lower[i, at], posterior.upper[i, at]], reverse=goal in self._terms.turned)
        return [self.estimate(i, each) for each in (posterior.mean[i, at], *ends)]

    def goal(self, i: int, *, reach_known: bool = True) -> str:
        policy, posterior, on_goal = self._policy, self._posterior, self._on_goal
        goal, at = policy.goal, posterior.metrics.index(policy.goal)
        mean, low, high = self.likely(i)
        result = self._pooled.effect[i, self._pooled.metrics.index(goal)]
        source = ", judged from the other metrics," if np.isnan(result) and not self._parts else ""
        source = ", with the other runs of its idea," if self.has_reruns[i] else source
        said = f"The likely change in {self.name(goal)}{source} is {mean} (95% interval {low} to {high})"
        if on_goal.non_inferiority[i]:
            risk, margin = np.asarray(on_goal.past_margin)[i], self._size(policy.margin or 0.0)
            if not np.isnan(result):
                said = f"Its result on {self.name(goal)} is {self.change(i, result, goal)}"
            limit = f"{'under' if risk < MARGIN_RISK else 'not under'} the limit of {MARGIN_RISK:.0%}"
            chance = f"the chance of harm beyond {margin} is at most {_risk(risk)}, which is {limit}"
            return f"It only has to do no harm. {said}; {chance}."
        if policy.bar > 0 and reach_known:
            if (reach := self._pooled.reach[i]) < 1:
                said += f", or {self.estimate(i, posterior.mean[i, at], reach)} company-wide"
            does = "covers" if self._covers_cost[i] else "does not cover"
            said += f", which {does} the cost of shipping, {self._size(policy.bar)}"
        gain, harm = posterior.prob_positive[i, at], np.asarray(on_goal.prob_harm)[i]
        return f"{said}; the chance of a {self._gain} is {in_percent(gain)}, and of {self._harm} {in_percent(harm)}."

    def worth_shipping(self, i: int) -> Iterator[str]:
        """Why the model's rule ships it, and why it does so where a gain is far from sure."""
        if least := self._policy.least_gain:
            yield f"A launch needs a likely {self._gain} of at least {self._size(least)}."
        gain, harm = self._on_goal.prob_positive[i], np.asarray(self._on_goal.prob_harm)[i]
        if gain < _FAR_FROM_SURE * harm:
            yield "A gain is far from sure, but what could be gained outweighs what could be lost."
        elif gain < 0.5:
            yield "It may well change nothing, but is much likelier to help than to hurt."

    def name(self, metric: str) -> str:
        name = self._labels.get(metric, "its primary metric" if metric == PRIMARY else metric)
        return name if any(map(str.isalpha, name)) else f"metric {name}"

    def change(self, i: int, effect: float, metric: str) -> str:
        return self._size(self._as_shown(i, effect, metric), sign=True)

    def estimate(self, i: int, effect: float, reach: float = 1.0) -> str:
        """One of the model's figures on the goal, rounded by no more than would make a decision a close call."""
        shown = self._as_shown(i, reach * effect, self._policy.goal)
        return self._size(_rounded(shown, sd=reach * np.asarray(self._on_goal.sd)[i]), sign=True)

    def _as_shown(self, i: int, effect: float, metric: str) -> float:
        return self._over_control(i, -effect if metric in self._terms.turned else effect)

    def _over_control(self, i: int, change: float) -> float:
        shown = over_the_control(np.asarray(change), self._control_share[i]) if self._lifts else change
        return float(shown if np.isfinite(shown) else change)

    def _gain_in(self, metric: str) -> str:
        return f"the fall in {self.name(metric)}" if metric in self._terms.turned else self.name(metric)

    def _size(self, value: float, *, sign: bool = False) -> str:
        digits = np.format_float_positional(value + 0.0, 2, fractional=False, trim="-", sign=bool(sign and value))
        return digits + "%" * self._terms.percent


def _rounded(estimate: float, *, sd: float) -> float:
    step = 2 * WITHIN * sd
    return round(estimate, -int(np.floor(np.log10(step)))) if step > 0 else estimate


def _risk(share: float) -> str:
    """Small ones need a decimal, to be told from their limit."""
    return f"{share:.1%}" if share < 0.0995 else in_percent(share)
