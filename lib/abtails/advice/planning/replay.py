"""What ending a history's tests sooner would have saved and cost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from abtails.advice.release.rules import GoalPosterior
from abtails.advice.weekly.stopping import WEEK, Stopping
from abtails.arrays import Estimate, Flags, Floats, cluster_sums
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.time.running import Running

# Each running test is ended in so many ways, which is fewer than `score` takes.
_ENDINGS = 32
# Every week of every test is judged, so each gets only so many draws of the model.
_DRAWS = 200


@dataclass(frozen=True)
class Shortened:
    """What ending tests sooner would have done, beside running each to its end. Each figure is a share.

    Attributes:
        days: Of the days that the tests took.
        changed: Of the tests, those with another decision.
        kept: Of the gain, by all that is now known of each effect. None if there was no clear gain to keep.
    """

    days: float
    changed: float
    kept: Estimate | None


class Replay:
    """Finished tests, judged again from their snapshots.

    Args:
        final: Comparisons that have `looks`, which are the `looks_of` them.
    """

    def __init__(self, stopping: Stopping, final: Comparisons, looks: pd.DataFrame) -> None:
        self.stopping, self._looks = stopping, looks
        lengths = looks.groupby("test")["days"].max()
        self._length = lengths.reindex(final.experiment).to_numpy()
        self.final = replace(final, about=final.about.assign(idea="", days=self._length, planned_days=self._length))

    def weekly(self) -> Shortened:
        ships, days = self._final_ships.copy(), self._length.copy()
        for day in np.arange(WEEK, self._length.max(), WEEK):
            seen, at = self._on(np.where(days > day, day, 0.0))
            if at.any():
                running = Running.of(seen, self.stopping.course)
                today = self._posterior(running.projected, seen)
                advice = self.stopping.advise(running, running.projected, today, _ENDINGS)
                stopped = np.flatnonzero(at)[advice.stops]
                ships[stopped], days[stopped] = advice.ships[advice.stops], day
        return self._against_the_whole(ships, days)

    def cut(self, share: float) -> Shortened:
        """A test with no snapshot by then runs to its end."""
        ships, days = self._final_ships.copy(), self._length.copy()
        seen, at = self._on(share * self._length)
        if at.any():
            projected, policy = Running.of(seen, self.stopping.course).projected, self.stopping.policy
            ships[at], days[at] = (
                policy.ships(projected, self._posterior(projected, seen)),
                seen.about["days"],
            )
        return self._against_the_whole(ships, days)

    def _posterior(self, projected: Comparisons, seen: Comparisons) -> GoalPosterior:
        return self.stopping.policy.posterior(self.stopping.lasting, projected, _DRAWS, measured=seen)

    def _on(self, day: Floats) -> tuple[Comparisons, Flags]:
        """As they stood at the last snapshot up to each one's `day`, and which had any."""
        looks = self._looks[self._looks["days"] <= day[self._looks["comparison"]]].drop_duplicates(
            "series", keep="last"
        )
        place = looks["comparison"], pd.Index(self.final.metrics).get_indexer(pd.Index(looks["metric"]))
        effect, se = np.full((2, *self.final.effect.shape), np.nan)
        effect[place], se[place] = looks["effect"], looks["se"]
        about = self.final.about.assign(running=True, days=looks.groupby("comparison")["days"].max())
        at = about["days"].notna().to_numpy()
        return Comparisons(self.final.metrics, effect, se, se, about)[at], at

    @cached_property
    def _final_ships(self) -> Flags:
        final, policy = self.final, self.stopping.policy
        if not self.stopping.course.goal_at_end:
            final = final.knowing(final.metrics[1:])
        return policy.ships(final, self._posterior(final, final))

    @cached_property
    def _worth(self) -> tuple[Floats, Floats]:
        """Of shipping each, as a mean and a variance for each draw of the model."""
        final, policy = self.final, self.stopping.policy
        means, variances = self.stopping.lasting.moments(final, [policy.goal])[policy.goal]
        return final.reach * (means - policy.cost(final)), final.reach**2 * variances

    def _against_the_whole(self, ships: Flags, days: Floats) -> Shortened:
        test, (worth, variance) = self.final.experiment, self._worth
        change, likely = ships.astype(float) - self._final_ships, worth.mean(axis=0)
        whole = Estimate.from_error(float(likely @ self._final_ships), float(np.std(worth @ self._final_ships)))
        kept = None
        if whole.sign > 0:
            kept = Estimate.from_ratio(likely * ships, likely * self._final_ships, test)
            unknown = (np.var(worth @ change) + variance.mean(axis=0) @ change**2) / whole.mean**2
            kept = Estimate.from_error(kept.mean, np.sqrt(kept.error**2 + unknown))
        used, took = (pd.Series(each).groupby(test).max().sum() for each in (days, self._length))
        return Shortened(float(used / took), float(np.mean(cluster_sums(np.abs(change), test) > 0)), kept)
