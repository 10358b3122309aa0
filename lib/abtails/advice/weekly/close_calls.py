"""Which decisions are so near a line that the model's Monte Carlo error could put them on its other side."""

from dataclasses import dataclass, replace

import numpy as np

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import GoalPosterior, best_of_each, place_of_chosen
from abtails.arrays import Flags, Floats, Ints
from abtails.estimators.effects.comparisons import Comparisons

WITHIN = 0.1
"""In posterior standard deviations. That is two Monte Carlo errors of a fit with an effective sample size of 400."""


@dataclass(frozen=True)
class CloseCalls:
    """Which decisions are close, and why.

    Attributes:
        close: Whether each would ship if its estimates were a little more favourable, and not if a little less.
        rival: Where it passes the rule, and the only doubt is whether another variant ships instead, that one's place.
            Otherwise −1.
        tied: Whether it is about as good as that rival. If not, the rival is better but may not pass the rule.
        near_guardrail: For each guardrail, whether the risk is near its limit.
    """

    close: Flags
    rival: Ints
    tied: Flags
    near_guardrail: dict[str, Flags]


def close_calls(
    policy: Policy, comparisons: Comparisons, posterior: GoalPosterior, blocked: Flags, within: float = WITHIN
) -> CloseCalls:
    """A variant that is `blocked` cannot ship, and so is nobody's rival."""
    better, worse = nudged(posterior, within), nudged(posterior, -within)
    merit, most_merit, least_merit = (policy.merit(comparisons, each) for each in (posterior, better, worse))
    may_pass, must_pass = policy.passes(comparisons, better), policy.passes(comparisons, worse)
    sure_rival, rival = (_best_rival(comparisons.experiment, each & ~blocked, merit) for each in (must_pass, may_pass))
    may_lead = (sure_rival < 0) | (most_merit >= merit[sure_rival])
    must_lead = (rival < 0) | (least_merit >= merit[rival])
    close = (may_pass & may_lead) != (must_pass & must_lead)
    must_fail, may_fail = policy.failed_guardrails(better), policy.failed_guardrails(worse)
    return CloseCalls(
        close=close,
        rival=np.where(close & must_pass, rival, -1),
        tied=most_merit >= merit[rival],
        near_guardrail={metric: may_fail[metric] & ~must_fail[metric] for metric in policy.guardrails},
    )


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
