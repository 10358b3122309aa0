"""Which early metrics are worth deciding on, alone and as one weighted score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import WIN_Z, Threshold, pick
from abtails.advice.release.valuation import Pace, Valuation
from abtails.arrays import Estimate, Flags, Floats
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel

NO_EARLY_METRIC = Withheld(
    "There is no usable metric that comes in before the goal.", "A second metric would add this chapter."
)
_BARS = (WIN_Z, 1.0, 0.0)
_IDEAS_LIKE = 150
# Fewer wins than this show no pattern in a metric.
ENOUGH_WINS = 10


@dataclass(frozen=True)
class Candidate:
    """One early metric.

    Attributes:
        verdict: `opposes` if its wins clearly harmed the goal. Otherwise `helps` if it goes with the goal's own
            results and picks better launches than chance does; `flatters` if its wins seem to lift the goal, but
            clearly deliver under half of that; or `unclear`.
        lead: The gain over today's practice from shipping on it alone, above the z-score `bar` (the best of three)
            and within the guardrails.
        wins: The number of its significant wins that have a result on the goal.
        claimed, delivered: Their mean result on the goal, and their mean true effect.
    """

    metric: str
    verdict: Literal["helps", "unclear", "flatters", "opposes"]
    lead: Estimate
    bar: float
    wins: int
    claimed: float
    delivered: Estimate

    @property
    def misleads(self) -> bool:
        return self.verdict in ("flatters", "opposes") and self.wins >= ENOUGH_WINS


@dataclass(frozen=True)
class Composite:
    """The best linear predictor of the goal from early results, in a test of the typical size.

    Attributes:
        constant, weights: The prediction is `constant + Σ weight·effect`, with effects signed so that positive is good.
        checks: For each guardrail, the least result that a variant may show on it, signed in the same way.
        lead: The gain over today's practice from shipping the best variant that passes those.
        helps: Whether it weighs several metrics, goes with the goal's own results, and picks better than chance.
    """

    constant: float
    weights: dict[str, float]
    checks: dict[str, float]
    lead: Estimate
    helps: bool


@dataclass(frozen=True, repr=False)
class Ranking(Displayed):
    """The early metrics, best first. Non-inferiority tests have no part in it.

    Attributes:
        verdict: `ranked` if the best clearly helps, `together` if only their composite does, else `cannot_tell`.
        misleading: The metrics that teams decide on today, and that clearly oppose or flatter the goal.
    """

    verdict: Literal["ranked", "together", "cannot_tell"]
    pace: Pace
    candidates: list[Candidate]
    composite: Composite
    misleading: list[str]


def rank(value: Valuation, early: list[str], in_use: list[str], rng: np.random.Generator) -> Ranking:
    """Value each of the `early` metrics, and their weighted score. Teams decide on those `in_use`."""
    comparisons, policy = value.comparisons, value.policy
    # Only the metrics that are modelled with the goal can be weighed against each other, and no platform has the
    # pooled primary.
    weighed = [metric for metric in early if metric in value.model.blocks[0].metrics and metric != PRIMARY] or early[:1]
    typical = _TypicalTest(value.model, comparisons, policy, weighed, rng)
    checks = {metric: typical.least_result(metric, policy) for metric in policy.guardrails}
    # As under any other rule, a test that did not measure a guardrail has not failed it.
    safe = ~np.asarray((comparisons.on(list(checks)).effect <= list(checks.values())).any(axis=1))

    constant, weights, _ = typical.predictor(policy.goal, weighed)
    score = constant + np.nan_to_num(comparisons.on(weighed).effect) @ weights
    score[comparisons.non_inferiority] = np.nan
    lead = _lead(value, score, safe & (score > value.cost))
    helps = len(weighed) > 1 and _beats_chance(value, score, [0.0])
    composite = Composite(constant, dict(zip(weighed, weights.tolist(), strict=True)), checks, lead, helps)

    candidates = [_candidate(value, metric, safe) for metric in early]
    candidates.sort(key=lambda each: (each.verdict == "helps", each.lead.mean), reverse=True)
    return Ranking(
        verdict="ranked" if candidates[0].verdict == "helps" else "together" if helps else "cannot_tell",
        pace=value.pace,
        candidates=candidates,
        composite=composite,
        misleading=[each.metric for each in candidates if each.misleads and each.metric in in_use],
    )


def _lead(value: Valuation, guide: Floats, passes: Flags) -> Estimate:
    """The gain over today's practice from shipping the variant with the best `guide`, if it `passes`."""
    return value.gain(pick(value.comparisons, passes, guide), over=value.today & ~value.comparisons.non_inferiority)


def _beats_chance(value: Valuation, guide: Floats, bars: Sequence[float]) -> bool:
    """Whether shipping on the `guide`, at the best of these bars, beats as many launches picked at random.

    Where the average idea is good, any launches gain. The cost of shipping has no bearing on what a metric predicts.
    """
    choices = [pick(value.comparisons, guide > bar, guide) for bar in bars]
    gains = [value.true_sum(value.reach * ships * value.recent).mean for ships in choices]
    best = choices[int(np.argmax(gains))]
    return max(gains) > 0 and value.gain_over_random(best, guide).sign > 0 and value.goes_with_goal(guide)


def _candidate(value: Valuation, metric: str, safe: Flags) -> Candidate:
    comparisons = value.comparisons
    z = np.where(comparisons.non_inferiority, np.nan, comparisons.z_on(metric))
    leads = {bar: _lead(value, z, safe & (z > bar)) for bar in _BARS}
    bar = max(leads, key=lambda bar: leads[bar].mean)
    lead, helps = leads[bar], _beats_chance(value, z, _BARS)

    measured, goal = np.isfinite(z), comparisons.effect[:, 0]
    wins = Threshold(metric, WIN_Z, []).ships(comparisons) & measured & np.isfinite(goal)
    if not wins.any():
        unknown = Estimate(np.nan, np.nan, np.nan)
        return Candidate(metric, "helps" if helps else "unclear", lead, bar, 0, np.nan, unknown)
    claimed = Estimate.from_ratio(goal[wins], np.ones(wins.sum()))
    delivered = value.true_sum(wins / wins.sum())
    over_others = value.true_sum(wins / wins.sum() - measured / measured.sum())
    enough = wins.sum() >= ENOUGH_WINS
    wins_gained = enough and delivered.sign > 0 and over_others.sign > 0
    verdict: Literal["helps", "unclear", "flatters", "opposes"] = "unclear"
    if delivered.sign < 0:
        verdict = "opposes"
    elif helps or (wins_gained and value.goes_with_goal(z)):
        verdict = "helps"
    elif enough and claimed.sign > 0 and delivered.upper < claimed.mean / 2:
        verdict = "flatters"
    return Candidate(metric, verdict, lead, bar, int(wins.sum()), claimed.mean, delivered)


class _TypicalTest:
    """Fresh ideas like those in the tests nearest the typical size, measured with the typical errors."""

    def __init__(
        self, model: EffectModel, comparisons: Comparisons, policy: Policy, early: list[str], rng: np.random.Generator
    ) -> None:
        self._metrics = list(dict.fromkeys([policy.goal, *early, *policy.guardrails]))
        own, read = comparisons.on(self._metrics), slice(1, 1 + len(early))
        se = pd.DataFrame(own.se).median().fillna(1.0).to_numpy()
        distance = np.abs(np.nan_to_num(np.log(own.se / se))[:, read].mean(axis=1))
        like = comparisons[np.lexsort((distance, comparisons.non_inferiority))[:_IDEAS_LIKE]]
        ideas = model.ideas(like, self._metrics, rng)
        true = np.array([ideas[metric][: min(map(len, ideas.values()))].ravel() for metric in self._metrics])
        # A few giants would set the weights, and no rule needs help with those.
        size = np.abs(true / se[:, None])[read].max(axis=0)
        true = true[:, size <= np.quantile(size, 0.97)]
        self._centre, self._covariance = true.mean(axis=1), np.cov(true)
        self._noise = model.noise(self._metrics) * np.outer(se, se)

    def predictor(self, metric: str, results: list[str]) -> tuple[float, Floats, float]:
        """The regression of a true effect on some results: its constant, its weights and its error."""
        j, at = self._metrics.index(metric), [self._metrics.index(each) for each in results]
        weights = np.linalg.solve((self._covariance + self._noise)[np.ix_(at, at)], self._covariance[at, j])
        error = np.sqrt(max(self._covariance[j, j] - weights @ self._covariance[at, j], 0.0))
        return float(self._centre[j] - weights @ self._centre[at]), weights, float(error)

    def least_result(self, guardrail: str, policy: Policy) -> float:
        """Below this, to two digits, its harm is too likely, or is measured past the tolerance and significant."""
        tolerance, j = policy.guardrails[guardrail], self._metrics.index(guardrail)
        constant, (weight,), error = self.predictor(guardrail, [guardrail])
        too_likely = (-tolerance - special.ndtri(policy.guardrail_risk) * error - constant) / weight
        measured = -max(tolerance, WIN_Z * np.sqrt(self._noise[j, j]))
        return float(f"{max(too_likely, measured):.2g}")
