"""How one history's metrics and effects are written."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, overload

import numpy as np
from numpy.typing import ArrayLike

from abtails.arrays import Estimate, Floats
from abtails.data.read.effects import over_the_control
from abtails.estimators.effects.comparisons import PRIMARY
from abtails.estimators.effects.weighted import formula
from abtails.text.markdown import Markup, escape, listing, metric_name
from abtails.text.numbers import Units

if TYPE_CHECKING:
    from abtails.advice.release.valuation import Pace
    from abtails.analysis import Analysis


class Wording:
    """The names and units of an analysis, as its reader knows them."""

    def __init__(self, analysis: "Analysis") -> None:
        self._analysis = analysis

    @property
    def units(self) -> Units:
        """Writes effects, with a percent sign if they are known to be lifts."""
        return Units("%" if self._analysis.history.percent else "")

    @property
    def are_lifts(self) -> bool:
        """Whether effects are known to be percent lifts over the mean of both arms."""
        return self._analysis.history.percent and self._analysis.history.lift_declared

    @property
    def goal(self) -> Markup:
        """The goal's name, as Markdown."""
        goal = self._analysis.goal
        return Markup("the goal") if goal is None else self.name(goal)

    @property
    def is_weighted(self) -> bool:
        return self._analysis.roles.goal is not None

    @property
    def goal_itself(self) -> Markup:
        """The same, with no "the fall in": for what is harmed."""
        goal = self._analysis.goal
        return Markup("the goal") if goal is None else escape(self.own(goal))

    def own(self, metric: str) -> str:
        """What the metric itself is called, as plain text."""
        analysis = self._analysis
        if (goal := analysis.roles.goal) and metric == goal.name:
            return formula(goal.weights, analysis.turned, self.own)
        return metric_name(({PRIMARY: "the primary metric"} | analysis.params.labels).get(metric, metric))

    def label(self, metric: str) -> str:
        """What a positive effect is more of, as plain text for a figure or a table."""
        return f"the fall in {self.own(metric)}" if metric in self._analysis.turned else self.own(metric)

    def name(self, metric: str) -> Markup:
        """The label, as Markdown for a sentence."""
        return escape(self.label(metric))

    def sign(self, metric: str) -> int:
        """−1 if lower is better, and otherwise 1: what turns an effect back into the metric's own direction."""
        return -1 if metric in self._analysis.turned else 1

    def change(self, gain: Estimate) -> str:
        """A gain on the goal as a change in the metric itself, so that a fall in refunds is negative."""
        return self.units.phrase(gain.times(self.goal_sign))

    @property
    def goal_sign(self) -> int:
        return self.sign(self._analysis.goal or "")

    def span(self, pace: "Pace", *, gain: bool = False) -> str:
        """To follow a number of launches, or a `gain`: "a year", or its like."""
        if gain and not pace.additive:
            return "per experiment" + " for the users reached" * (not self._analysis.reach.settled)
        return "a year" if pace.per == "year" else f"per {pace.per}"

    def period(self, pace: "Pace") -> str:
        """To open a sentence on a gain: the tests on which it was valued."""
        if not (pace.first and pace.last):
            return "On the tests in this history"
        return f"Over the last {round((pace.last - pace.first).days / 365.25 * 12)} months"

    def paced(self, gain: Estimate, pace: "Pace") -> Estimate:
        """A gain for that span."""
        return gain if pace.additive else gain.times(1 / pace.experiments)

    def gain(self, gain: Estimate, pace: "Pace") -> str:
        """For a sentence: `1.2% (0.8% to 1.6%) a year`."""
        return f"{self.units.phrase(self.paced(gain, pace))} {self.span(pace, gain=True)}"

    def money(self, size: float, *, markdown: bool = True) -> Units | None:
        """Writes company-wide effects of about this `size` on the goal as money a year.

        None without `goal_value`, or if nothing shows that the goal's effects last.
        """
        value, analysis = self._analysis.params.worth_of_goal, self._analysis
        if not (value and analysis.history.percent and analysis.reach.settled):
            return None
        if analysis.fading and analysis.fading.unseen_goal:
            return None
        amount = abs(size) * value.per_year / 100
        scale, suffix = (1e9, "bn") if amount >= 1e9 else (1e6, "M") if amount >= 1e6 else (1.0, "")
        currency, gap = escape(value.currency) if markdown else value.currency, "\u00a0" * value.currency[-1].isalnum()
        return Units(suffix, value.per_year / 100 / scale, currency + gap)

    def worth(self, effect: Estimate, pace: "Pace | None" = None) -> str:
        """A clause on a company-wide effect, or a gain at some `pace`, in money; nothing without `goal_value`."""
        money = self.money(max(-effect.lower, effect.upper))
        return f", worth {money.phrase(effect)} a year" if money and (not pace or pace.additive) else ""

    def rest(self, metrics: Iterable[str]) -> str:
        """A sentence for the caption of a table that shows only the common ones among these metrics."""
        others = [escape(self.own(metric)) for metric in metrics if metric not in self._analysis.common_metrics]
        return f" Metrics that fewer tests measured are in `results.json`: {listing(others, most=3)}." if others else ""

    def common(self, metrics: Iterable[str]) -> list[str]:
        """Those of the metrics that a table shows."""
        return [metric for metric in metrics if metric in self._analysis.common_metrics]

    @overload
    def lift(self, effect: Estimate, metric: str, share: float = 0.5) -> Estimate: ...
    @overload
    def lift(self, effect: float, metric: str, share: float = 0.5) -> float: ...
    @overload
    def lift(self, effect: Floats, metric: str, share: ArrayLike = 0.5) -> Floats: ...
    def lift(self, effect: Estimate | ArrayLike, metric: str, share: ArrayLike = 0.5) -> Estimate | float | Floats:
        """A single result's effect as a platform shows it: over the control's mean, not over that of both arms.

        With `p` the lift over both arms and `w` the treatment's `share` of users, that is `p / (1 − w·p)`. Positive
        stays good, as in `label`. Effects that are not such lifts come back unchanged.
        """
        if isinstance(effect, Estimate):
            return Estimate(*map(float, self.lift(np.array([effect.mean, effect.lower, effect.upper]), metric, share)))
        values = np.asarray(effect, dtype=float)
        if self.are_lifts:
            sign = -1.0 if metric in self._analysis.turned else 1.0
            values = np.asarray(sign * over_the_control(sign * values, np.asarray(share, dtype=float)))
        return values if values.ndim else float(values)
