"""Whether a running test can stop. docs/methods.md has the equations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from abtails.arrays import Flags, Floats, Ints
from abtails.decisions.policy import Policy
from abtails.decisions.rules import GoalPosterior
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel
from abtails.model.inference import in_experiments
from abtails.model.movement import Course
from abtails.model.running import Running

PRICE = 0.25
"""What the whole of a test's time is taken to cost, as a share of what the average test gains."""
MOST_REVERSED = 0.2
"""Nothing ships early if the whole test is likelier than this to rule it out."""
ENDINGS = 100
# Harm is clear at this chance. So is a result this many errors past what is tolerated, however often it is looked at.
_CLEARLY, _PLAIN_Z = 0.975, 4.0
_WEEK = 7.0
# Each ending is judged under so many draws of the model, so many variants at a time.
_DRAWS, _AT_ONCE = 16, 200
_MOST_PAST = 600


@dataclass(frozen=True)
class Advice:
    """On each of some `running` comparisons.

    Attributes:
        ships: Whether the rule would ship it today, and `prob_flip` the chance that at the test's end it decides
            otherwise.
        broken: Whether it clearly breaks a guardrail or harms the goal, and so stops whatever its siblings do.
        stops: Whether today's decision stands. If not, `days_more` says when to look again.
        too_soon: Whether its test has not run for the least length.
    """

    running: Running
    ships: Flags
    prob_flip: Floats
    broken: Flags
    stops: Flags
    days_more: Floats
    too_soon: Flags


@dataclass(frozen=True)
class Stopping:
    """A release rule, applied before the end of a test.

    Attributes:
        measured: The model of effects as tests measure them, and `lasting` that by which the `policy` judges.
        past: Finished tests, which show the usual length and what a test is worth.
    """

    measured: EffectModel
    lasting: EffectModel
    policy: Policy
    course: Course
    past: Comparisons

    def running(self, comparisons: Comparisons) -> Running:
        return Running.of(comparisons, self.course, self.past.about.groupby("experiment")["days"].max())

    def advise(self, running: Running, pooled: Comparisons, today: GoalPosterior, endings: int = ENDINGS) -> Advice:
        """`pooled` is `running.so_far` with any other runs of their ideas, and `today` the policy's posterior of it."""
        ships, left, early = self.policy.ships(pooled, today), running.left, running.left > 0
        flips, reversals, worth = np.where(np.isnan(left), np.nan, np.zeros((3, len(pooled))))
        for part in in_experiments(pooled[early], _AT_ONCE) if early.any() else []:
            at = np.sort(np.flatnonzero(early)[part])
            flips[at], reversals[at], worth[at] = self._rest(running, pooled, at, ships[at], endings)

        broken = self._does_harm(running.shown, today) & ~ships
        too_soon = running.days < self.course.least_days
        unsafe = _in_its_test(pooled.experiment, reversals) > MOST_REVERSED
        price = PRICE * self._average_gain * left / (left + running.days) if early.any() else 0.0
        stops = (left == 0) | broken | ((worth <= price) & ~too_soon & ~unsafe)
        wait = np.where(too_soon, self.course.least_days - running.days, _WEEK)
        days_more = np.where(stops, 0.0, np.ceil(np.minimum(wait, left)))
        return Advice(running, ships, flips, broken, stops, days_more, too_soon)

    def _does_harm(self, shown: Comparisons, today: GoalPosterior) -> Flags:
        """To the goal or a guardrail. The model may take harm beyond any in the history for a passing movement."""
        no_harm, limits = today.non_inferiority, self.policy.guardrails
        chance = np.max([np.where(no_harm, today.past_margin, today.prob_harm), *today.risk.values()], axis=0)
        own = shown.on([self.policy.goal, *limits])
        tolerated = np.broadcast_arrays(no_harm * (self.policy.margin or 0.0), *limits.values())
        return np.asarray((chance > _CLEARLY) | (own.effect + _PLAIN_Z * own.se < -np.transpose(tolerated)).any(axis=1))

    def _rest(self, running: Running, pooled: Comparisons, at: Ints, ships: Flags, count: int) -> list[Floats]:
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
        """The error that the goal will have, by how those of the other metrics compare with the history's."""
        if not self.course.goal_at_end:
            return np.full(len(comparisons), np.nan)
        past = self.past.on(comparisons.metrics).own_se
        ratios = pd.DataFrame(past[:, :1] / past).median()
        return pd.DataFrame(comparisons.own_se).mul(ratios).median(axis=1).to_numpy()

    @cached_property
    def _average_gain(self) -> float:
        past = self.past[self.past.sample(_MOST_PAST, np.random.default_rng(0))]
        posterior = self.policy.posterior(self.lasting, past, _DRAWS)
        gains = self._worth(past, posterior)[self.policy.ships(past, posterior)]
        return float(gains.clip(0).sum() / past.about["experiment"].nunique())


def _in_its_test(experiment: Ints, values: Floats) -> Floats:
    return np.asarray(np.bincount(experiment, values)[experiment])
