"""Which decisions are so near a line that the model's Monte Carlo error could put them on its other side."""

from dataclasses import replace

import numpy as np

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import GoalPosterior, best_of_each, place_of_chosen
from abtails.arrays import Flags, Floats, Ints
from abtails.estimators.effects.comparisons import Comparisons

_WITHIN = 0.1
"""In posterior standard deviations. That is two Monte Carlo errors of a fit with an effective sample size of 400."""


def close_calls(
    policy: Policy, comparisons: Comparisons, posterior: GoalPosterior, blocked: Flags
) -> tuple[Flags, Ints]:
    """Whether each would ship if its estimates were a little more favourable, and not if they were a little less.

    A variant that is `blocked` cannot ship, and so is nobody's rival.

    Returns:
        Those close calls; and where the only doubt is which of two variants is better, the other's place, or else −1.
    """
    merit = policy.merit(comparisons, posterior)
    better, worse = nudged(posterior, _WITHIN), nudged(posterior, -_WITHIN)
    may_pass, must_pass = policy.passes(comparisons, better), policy.passes(comparisons, worse)
    sure_rival, rival = (_best_rival(comparisons.experiment, each & ~blocked, merit) for each in (must_pass, may_pass))
    may_lead = (sure_rival < 0) | (policy.merit(comparisons, better) >= merit[sure_rival])
    must_lead = (rival < 0) | (policy.merit(comparisons, worse) >= merit[rival])
    close = (may_pass & may_lead) != (must_pass & must_lead)
    return close, np.where(close & must_pass, rival, -1)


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


def _best_rival(experiment: Ints, eligible: Flags, merit: Floats) -> Ints:
    """For each variant, the place of the best other eligible variant of its experiment, or −1."""
    first = best_of_each(experiment, eligible, merit)
    second = best_of_each(experiment, eligible & ~first, merit)
    return np.where(first, place_of_chosen(experiment, second), place_of_chosen(experiment, first))
