"""What `score` says of a test that is still running."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from abtails.advice.weekly.scorer import Inference
from abtails.advice.weekly.stopping import RARELY, Advice
from abtails.arrays import KEY
from abtails.estimators.effects.comparisons import PRIMARY
from abtails.estimators.time.movement import Course

NOT_FINAL = "The test is still running, so nothing here is final."
_IF_ENDED = "If it has ended, give it the `status` finished."
_COLUMNS = ["leaning", "prob_flip", "days_more", "final_lower", "final_upper"]


def of_running_tests(found: Inference | None) -> pd.DataFrame:
    """`score`'s columns on running tests, by experiment, variant and each metric's role."""
    if not found or not found.advice or found.final is None:
        return pd.DataFrame(columns=[*KEY, "role", *_COLUMNS], dtype=str).set_index([*KEY, "role"]).astype(float)
    advice, about, parts = found.advice, found.comparisons.about, []
    leaning = np.where(advice.ships, "ship", "do_not_ship")
    variants = about[KEY].assign(leaning=leaning, prob_flip=advice.prob_flip, days_more=advice.days_more)
    ends = dict(zip(found.posterior.metrics, found.final.transpose(2, 0, 1), strict=True))
    for metric in found.comparisons.metrics:
        lower, upper = ends.get(metric, (np.nan, np.nan))
        unit = about["primary_unit"].abs() if metric == PRIMARY else 1.0
        parts.append(variants.assign(role=metric, final_lower=lower * unit, final_upper=upper * unit)[about["running"]])
    return pd.concat(parts).set_index([*KEY, "role"])


def in_percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"


class Progress:
    """Sentences on the running tests among some comparisons, each by its place."""

    def __init__(self, advice: Advice, course: Course) -> None:
        self._advice, self._course, own = advice, course, advice.running.so_far
        self._days, self._left, self._variants = advice.running.days, advice.running.left, own.about["variant"]
        self._has_plan = own.about["planned_days"].gt(0).groupby(own.experiment).transform("any")
        self._most_open = pd.Series(np.nan_to_num(advice.prob_flip)).groupby(own.experiment).transform("idxmax")

    def go_on(self, i: int) -> str:
        advice, most_open = self._advice, self._most_open[i]
        if np.isnan(self._left[i]) and not advice.too_soon[i]:
            if not np.isnan(self._days[i]):
                return f"{NOT_FINAL} Give its `planned_days` to learn whether it can stop. {_IF_ENDED}"
            return f"{NOT_FINAL} Give its `days` so far, above 0, to learn whether it can stop. {_IF_ENDED}"
        again = f"Look again in {advice.days_more[i]:g} day{'s' * bool(advice.days_more[i] != 1)}."
        if advice.too_soon[i]:
            too_soon = f"It is too soon to decide: no test ships before day {self._course.least_days:g}."
            return f"{too_soon} {again} {_IF_ENDED}"
        so_far = f"{self._when(i)}, it {'would' if advice.ships[i] else 'would not'} ship on its results so far"
        if advice.prob_flip[i] < advice.prob_flip[most_open] / 2:
            waits = f"The test goes on for variant {self._variants[most_open]}, which is still open."
            return f"{so_far}, and {self._flip(i)}. {waits} {again}"
        return f"{so_far}. The rest of the test is worth waiting for: {self._flip(i)}. {again}"

    def stop(self, i: int) -> str:
        if self._left[i] == 0:
            return "It has run its length."
        return f"{self._when(i)} it can stop, since the rest is worth little: {self._flip(i)}."

    def assumed(self, i: int) -> Iterator[str]:
        if not self._has_plan[i] and not np.isnan(self._left[i]):
            yield "It has no `planned_days`, so it is given the history's usual length."
        if self._left[i] > 0 and not self._course.movement:
            yield "The history has no snapshots, so this allows for as much movement as ASOS's published tests show."

    def _when(self, i: int) -> str:
        return f"After {round(self._days[i], 1):g} of {round(self._days[i] + self._left[i], 1):g} days"

    def _flip(self, i: int) -> str:
        chance = self._advice.prob_flip[i]
        shown = f"under {RARELY:.0%}" if chance < RARELY else in_percent(chance)
        return f"the chance of a different decision at the end is {shown}"
