"""Which decisions are so near a line that the model's Monte Carlo error could put them on its other side."""

from dataclasses import replace

import numpy as np

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import GoalPosterior, best_of_each, place_of_chosen
from abtails.arrays import Flags, Floats, Ints
from abtails.estimators.effects.comparisons import Comparisons

CLOSE_CALL = "This is a close call, so either choice is about as good."
_WITHIN = 0.1
"""In posterior standard deviations. That is two Monte Carlo errors of a fit with an effective sample size of 400."""


def close_calls(policy: Policy, comparisons: Comparisons, posterior: GoalPosterior) -> Flags:
    """Whether each would ship if its estimates were a little more favourable, and not if they were a little less."""
    merit = policy.merit(comparisons, posterior)
    better, worse = nudged(posterior, _WITHIN), nudged(posterior, -_WITHIN)
    may_pass, must_pass = policy.passes(comparisons, better), policy.passes(comparisons, worse)
    may_lead = policy.merit(comparisons, better) >= _best_rival(comparisons.experiment, must_pass, merit)
    must_lead = policy.merit(comparisons, worse) >= _best_rival(comparisons.experiment, may_pass, merit)
    return np.asarray((may_pass & may_lead) != (must_pass & must_lead))


def nudged(posterior: GoalPosterior, by: float) -> GoalPosterior:
    """With each estimate moved so many standard deviations in favour of shipping."""

    def moved(chance: Floats | float, direction: int) -> Floats:
        return np.asarray(chance + direction * by * np.sqrt(np.clip(chance * (1 - chance), 0, None)))

    return replace(
        posterior,
        mean=posterior.mean + by * posterior.sd,
        prob_positive=moved(posterior.prob_positive, 1),
        prob_harm=moved(posterior.prob_harm, -1),
        past_margin=moved(posterior.past_margin, -1),
        risk={metric: moved(risk, -1) for metric, risk in posterior.risk.items()},
        milder={metric: nudged(each, by) for metric, each in posterior.milder.items()},
    )


def _best_rival(experiment: Ints, eligible: Flags, merit: Floats) -> Floats:
    """For each variant, the most merit that any other eligible variant of its experiment has."""
    first = best_of_each(experiment, eligible, merit)
    second = best_of_each(experiment, eligible & ~first, merit)
    rival = np.where(first, place_of_chosen(experiment, second), place_of_chosen(experiment, first))
    return np.where(rival >= 0, merit[rival], -np.inf)
