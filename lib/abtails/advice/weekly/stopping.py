"""Whether a running test can stop. docs/methods.md has the equations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from abtails.advice.release.policy import CLEARLY, Policy
from abtails.advice.release.rules import GoalPosterior, pick
from abtails.arrays import Array, Flags, Floats, Ints
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.inference import in_experiments
from abtails.estimators.time.movement import Course
from abtails.estimators.time.running import Running

PRICE = 0.25
"""What the whole of a test's time is taken to cost, as a share of what the average test gains."""
MOST_REVERSED = 0.2
"""Nothing ships early if the whole test is likelier than this to rule it out."""
ENDINGS = 100
RARELY = 0.03
"""So few endings cannot show a smaller chance than this, nor what waiting for it is worth."""
COLLAPSE_Z = 8.0
"""A result this many errors worse than its control's is no passing movement, however early it comes."""
# Harm is clear once a result is this many errors past what is tolerated, however often it is looked at.
_PLAIN_Z = 4.0
WEEK = 7.0
# Each ending is judged under so many draws of the model, so many variants at a time.
_DRAWS, _AT_ONCE = 16, 200
_MOST_PAST = 600


@dataclass(frozen=True)
class Advice:
    """On each of some `running` comparisons.

    Attributes:
        ships: Whether the rule would ship it today, and `prob_flip` the chance that at the test's end it decides
            otherwise.
        harmed: The metric that it clearly harms, or "". It then stops whatever its siblings do.
        stops: Whether today's decision stands. If not, `days_more` says when to look again.
        too_soon: Whether its test has not run for the least length.
    """

    running: Running
    ships: Flags
    prob_flip: Floats
    harmed: Array
    stops: Flags
    days_more: Floats
    too_soon: Flags


@dataclass(frozen=True)
class Stopping:
    """A release rule, applied before the end of a test.

    Attributes:
        measured: The model of effects as tests measure them, and `lasting` that by which the `policy` judges.
        past: Finished tests, which show what a test is worth.
    """

    measured: EffectModel
    lasting: EffectModel
    policy: Policy
    course: Course
    past: Comparisons

    def advise(self, running: Running, pooled: Comparisons, today: GoalPosterior, endings: int = ENDINGS) -> Advice:
        """`pooled` is `running.projected` with any other runs of their ideas, and `today` its posterior."""
        left, early, passes = running.left, running.left > 0, self.policy.passes(pooled, today)
        harmed = np.where(running.so_far.about["running"], self._harmed(running.so_far, today, passes), "")
        ships = pick(pooled, passes & (harmed == ""), self.policy.merit(pooled, today))
        flips, reversals, worth = np.where(np.isnan(left), np.nan, np.zeros((3, len(pooled))))
        for part in in_experiments(pooled[early], _AT_ONCE) if early.any() else []:
            at = np.sort(np.flatnonzero(early)[part])
            flips[at], reversals[at], worth[at] = self._weigh_endings(running, pooled, at, ships[at], endings)

        too_soon = running.days < self.course.least_days
        price = PRICE * self._average_gain * left / (left + running.days) if early.any() else 0.0
        unsafe = _in_its_test(pooled.experiment, np.nan_to_num(reversals)) > MOST_REVERSED
        worth_waiting = (worth > price) & (flips >= RARELY)
        goes_on = _in_its_test(pooled.experiment, early & (worth_waiting | too_soon | unsafe)) > 0
        stops = (left == 0) | (harmed != "") | (early & ~goes_on)
        wait = np.where(too_soon, self.course.least_days - running.days, WEEK)
        days_more = np.where(stops, 0.0, np.ceil(np.where(too_soon, wait, np.minimum(wait, left))))
        return Advice(running, ships, flips, harmed, stops, days_more, too_soon)

    def _harmed(self, so_far: Comparisons, today: GoalPosterior, passes: Flags) -> Array:
        """The worst result that is a reason to stop at once, or "".

        That is clear harm to the goal or past a guardrail, or a collapse on one of those or on a metric that teams ship
        on. A collapse on any other metric may be intended, so it counts only where the goal is expected to suffer.
        """
        no_harm, limits = today.non_inferiority, self.policy.guardrails
        chances = {self.policy.goal: np.where(no_harm, today.past_margin, today.prob_harm), **today.risk}
        tolerated: dict[str, Array | float] = {self.policy.goal: no_harm * (self.policy.margin or 0.0), **limits}
        watched = np.isin(so_far.metrics, [*chances, *self.measured.goal_parts, *self.course.ships_on])
        clear = (so_far.z <= -COLLAPSE_Z + 1e-9) & (watched | (today.mean < 0)[:, None])
        for metric, chance in chances.items():
            j = so_far.metrics.index(metric)
            plain = so_far.effect[:, j] + _PLAIN_Z * so_far.se[:, j] < -tolerated[metric]
            clear[:, j] |= ~passes & (plain | (chance > CLEARLY))
        worst = np.where(clear, np.nan_to_num(so_far.z), np.inf).argmin(axis=1)
        return np.where(clear.any(axis=1), np.take(so_far.metrics, worst), "")

    def _weigh_endings(self, running: Running, pooled: Comparisons, at: Ints, ships: Flags, count: int) -> list[Floats]:
        """For these comparisons, the chances of another decision and of a launch being ruled out, and what the rest of
        their test is worth to the company."""
        own, policy = pooled[at], self.policy
        ended = running[at].endings(self.measured, own, count, self._goal_error(own))
        posterior = policy.posterior(self.lasting, ended, _DRAWS)
        passes, finally_ships = (each(ended, posterior).reshape(count, -1) for each in (policy.passes, policy.ships))
        change = finally_ships.astype(float) - ships
        by_test = pd.DataFrame((change * self._worth(ended, posterior).reshape(count, -1)).T).groupby(own.experiment)
        # A launch that a guardrail would have stopped is a mistake too, however much it gains.
        worth = by_test.transform("sum").abs().mean(axis=1).to_numpy()
        return [np.abs(change).mean(axis=0), (ships & ~passes).mean(axis=0), worth]

    def _worth(self, comparisons: Comparisons, posterior: GoalPosterior) -> Floats:
        """Of each launch. A change that may do the margin's harm is worth that much for its own reasons."""
        each = np.where(posterior.non_inferiority, self.policy.margin or 0.0, self.policy.surplus(posterior))
        return each * comparisons.reach

    def _goal_error(self, comparisons: Comparisons) -> Floats:
        """The error that each part of the goal will have, by how the other metrics' compare with the history's."""
        parts = self.measured.goal_parts
        if not self.course.goal_at_end:
            return np.full((len(comparisons), len(parts)), np.nan)
        past = self.past.on(comparisons.metrics).own_se
        ratios = (pd.DataFrame(self.past.on([part]).own_se / past).median() for part in parts)
        return np.column_stack([pd.DataFrame(comparisons.own_se).mul(each).median(axis=1) for each in ratios])

    @cached_property
    def _average_gain(self) -> float:
        past = self.past[self.past.sample(_MOST_PAST, np.random.default_rng(0))]
        posterior = self.policy.posterior(self.lasting, past, _DRAWS)
        gains = self._worth(past, posterior)[self.policy.ships(past, posterior)]
        return float(gains.clip(0).sum() / past.about["experiment"].nunique())


def _in_its_test(experiment: Ints, values: Array) -> Floats:
    return np.asarray(np.bincount(experiment, values)[experiment])
