"""What `score` says of a test that is still running."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from abtails.audit.validity import KEY
from abtails.decisions.scorer import Inference

_COLUMNS = ["leaning", "prob_flip", "days_more", "final_lower", "final_upper"]


def of_running_tests(found: Inference | None) -> pd.DataFrame:
    """`score`'s columns on running tests, by experiment, variant and metric."""
    if not found or not found.advice or found.final is None:
        return pd.DataFrame(columns=[*KEY, "metric", *_COLUMNS], dtype=str).set_index([*KEY, "metric"]).astype(float)
    advice, about, parts = found.advice, found.comparisons.about, []
    leaning = np.where(advice.ships, "ship", "do_not_ship")
    variants = about[KEY].assign(leaning=leaning, prob_flip=advice.prob_flip, days_more=advice.days_more)
    ends = dict(zip(found.posterior.metrics, found.final.transpose(2, 0, 1), strict=True))
    for metric in found.comparisons.metrics:
        lower, upper = ends.get(metric, (np.nan, np.nan))
        parts.append(variants.assign(metric=metric, final_lower=lower, final_upper=upper)[about["running"]])
    return pd.concat(parts).set_index([*KEY, "metric"])


def in_percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


class Progress:
    """Sentences on the running tests among some comparisons, each by its place."""

    def __init__(self, found: Inference) -> None:
        self._advice, self._course, self._own = found.advice, found.course, found.comparisons
        self._has_plan = self._own.about["planned_days"].gt(0).groupby(self._own.experiment).transform("any")

    def go_on(self, i: int) -> str:
        if not (advice := self._advice) or np.isnan(advice.running.left[i]):
            lacking = "`days`" if not advice or np.isnan(advice.running.days[i]) else "`planned_days`"
            return f"The test is still running, so nothing here is final. Give its {lacking} to learn if it can stop."
        again = f"Look again in {advice.days_more[i]:g} day{'s' * bool(advice.days_more[i] != 1)}."
        if advice.too_soon[i]:
            return f"It is too soon to decide: no test ships before day {self._course.least_days:g}. {again}"
        leaning = "shipping" if advice.ships[i] else "not shipping"
        return f"{self._when(i)} it leans to {leaning}, but the rest is worth waiting for: {self._flip(i)}. {again}"

    def stop(self, i: int) -> str:
        assert self._advice
        if self._advice.running.left[i] == 0:
            return "It has run its length."
        if self._advice.broken[i]:
            return "Stop it now, since it is clearly doing harm."
        return f"{self._when(i)} it can stop, since the rest is worth little: {self._flip(i)}."

    def assumed(self, i: int) -> Iterator[str]:
        if not self._advice or np.isnan(self._advice.running.left[i]):
            return
        if not self._has_plan[i]:
            yield "It has no `planned_days`, so it is given the history's usual length."
        if self._advice.running.left[i] > 0 and not self._course.movement:
            yield "The history has no snapshots, so this allows for as much movement as ASOS's published tests show."

    def _when(self, i: int) -> str:
        assert self._advice
        days, left = self._advice.running.days[i], self._advice.running.left[i]
        return f"After {round(days, 1):g} of {round(days + left, 1):g} days"

    def _flip(self, i: int) -> str:
        assert self._advice
        return f"the chance that it changes this decision is {in_percent(self._advice.prob_flip[i])}"
