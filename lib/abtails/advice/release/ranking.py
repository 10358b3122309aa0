"""Which early metrics are worth deciding on, alone and as one weighted score."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import WIN_Z, Threshold, pick
from abtails.advice.release.valuation import Pace, Valuation
from abtails.arrays import Estimate, Floats
from abtails.errors import Withheld
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel

NO_EARLY_METRIC = Withheld(
    "There is no usable metric that comes in before the goal.", "A second metric would switch this on."
)
_BARS = (WIN_Z, 1.0, 0.0)
_IDEAS_LIKE = 150
# Fewer wins than this show no pattern in a metric.
ENOUGH_WINS = 10


@dataclass(frozen=True)
class Candidate:
    """One early metric. Gains are on the goal, over as many launches picked at random, on the recent tests.

    Attributes:
        verdict: `opposes` if its wins clearly harmed the goal; else `helps` if deciding on it clearly gains, or its
            wins clearly did; `flatters` if they seem to lift the goal, but clearly
            deliver under half of that; otherwise `unclear`. To oppose or to flatter is to mislead.
        gain: What shipping its best variant above the z-score `bar` would bring, at the best of three bars. Where the
            average idea is good, any launches would gain over none, so that is no merit of the metric's.
        wins: The number of its significant wins that have a result on the goal.
        claimed, delivered: Their mean result on the goal, and their mean true effect.
        shipping_wins: What shipping all its significant wins would bring, over shipping nothing.
    """

    metric: str
    verdict: Literal["helps", "unclear", "flatters", "opposes"]
    gain: Estimate
    bar: float
    wins: int
    claimed: float
    delivered: Estimate
    shipping_wins: Estimate

    @property
    def misleads(self) -> bool:
        return self.verdict in ("flatters", "opposes") and self.wins >= ENOUGH_WINS


@dataclass(frozen=True)
class Composite:
    """The best linear predictor of the goal from early results, in a test of the typical size.

    Attributes:
        constant, weights: The prediction is `constant + Σ weight·effect`, with effects signed so that positive is good.
        users: That test's users in both arms, if known. The weights grow with the size.
        checks: For each guardrail, the least result that a variant may show on it, signed in the same way.
        gain: What shipping the best variant that passes those would bring over as many random launches, and `keeps`
            that gain's share of the model's, within the guardrails.
        breaking: The share of those launches whose true harm passes a guardrail's tolerance, and `breaking_today`
            that of today's.
    """

    constant: float
    weights: dict[str, float]
    users: float | None
    checks: dict[str, float]
    gain: Estimate
    keeps: float
    breaking: float
    breaking_today: float


@dataclass(frozen=True)
class Ranking:
    """The early metrics, best first. Non-inferiority tests have no part in it.

    Attributes:
        verdict: `ranked` if the best clearly helps, `together` if only all of them together do, else `cannot_tell`.
        together: The gain from the full model on all the early metrics, with no guardrails.
        useful_score: Whether the composite weighs several metrics, and clearly gains.
        misleading: Those that oppose or flatter the goal, in enough wins to advise on.
    """

    verdict: Literal["ranked", "together", "cannot_tell"]
    pace: Pace
    candidates: list[Candidate]
    together: Estimate
    composite: Composite
    useful_score: bool
    misleading: list[str]


def rank(value: Valuation, policy: Policy, early: list[str], rng: np.random.Generator) -> Ranking:
    """`policy` is the model's rule."""
    model, comparisons = value.model, value.comparisons
    before, ideas = comparisons.knowing(early), ~comparisons.non_inferiority
    # Neither a metric nor the score asks for a reason to ship, or discounts harm, so here the model does not either.
    posterior = replace(policy.posterior(model, before), milder={}, flat=False)
    policy = replace(policy, least_gain=0.0)

    likely = np.where(ideas, posterior.mean, np.nan)

    def gain_of(rule: Policy) -> Estimate:
        return value.gain_over_random(rule.ships(comparisons, posterior) & ideas, likely)

    together = gain_of(replace(policy, guardrails={}))
    help_together = together.sign > 0 and value.goes_with_goal(likely)
    candidates = sorted((_candidate(value, metric) for metric in early), key=_merit, reverse=True)
    # Only the metrics that are modelled with the goal can be weighed against each other.
    early = [metric for metric in early if metric in model.blocks[0].metrics] or [candidates[0].metric]
    composite = _composite(value, early, gain_of(policy), rng)
    return Ranking(
        verdict="ranked" if candidates[0].verdict == "helps" else "together" if help_together else "cannot_tell",
        pace=value.pace,
        candidates=candidates,
        together=together,
        composite=composite,
        useful_score=help_together and len(composite.weights) > 1 and composite.gain.sign > 0,
        misleading=[each.metric for each in candidates if each.misleads],
    )


def _merit(candidate: Candidate) -> tuple[bool, float]:
    return candidate.verdict == "helps", candidate.gain.mean


def _candidate(value: Valuation, metric: str) -> Candidate:
    comparisons, policy = value.comparisons, value.policy
    z = np.where(comparisons.non_inferiority, np.nan, comparisons.z_on(metric))
    measured, goal = np.isfinite(z), comparisons.on([policy.goal]).effect[:, 0]
    ships = {bar: pick(comparisons, z > bar, z) for bar in _BARS}
    over_nothing = {bar: value.gain(ships[bar]).mean for bar in _BARS}
    bar = max(_BARS, key=over_nothing.__getitem__)
    gain = value.gain_over_random(ships[bar], z)
    linked = value.goes_with_goal(z)
    gains = linked and gain.sign > 0 and over_nothing[bar] > 0
    wins = Threshold(metric, WIN_Z, []).ships(comparisons) & measured & np.isfinite(goal)
    shipping_wins = value.gain(ships[WIN_Z])
    if not wins.any():
        unknown = Estimate(np.nan, np.nan, np.nan)
        return Candidate(metric, "helps" if gains else "unclear", gain, bar, 0, np.nan, unknown, shipping_wins)
    claimed, delivered = float(goal[wins].mean()), value.true_sum(wins / wins.sum())
    over_others = value.true_sum(wins / wins.sum() - measured / measured.sum())
    enough = wins.sum() >= ENOUGH_WINS
    verdict: Literal["helps", "unclear", "flatters", "opposes"] = "unclear"
    wins_gained = enough and delivered.lower > value.cost[wins].mean() and over_others.sign > 0
    if delivered.sign < 0:
        verdict = "opposes"
    elif gains or (wins_gained and linked):
        verdict = "helps"
    elif enough and Estimate.from_ratio(goal[wins], np.ones(wins.sum())).sign > 0 and delivered.upper < claimed / 2:
        verdict = "flatters"
    return Candidate(metric, verdict, gain, bar, int(wins.sum()), claimed, delivered, shipping_wins)


def _composite(value: Valuation, early: list[str], model_gain: Estimate, rng: np.random.Generator) -> Composite:
    """Each check is where a guardrail's own result, in a typical test, would fail it."""
    comparisons, policy, ideas = value.comparisons, value.policy, ~value.comparisons.non_inferiority
    typical = _TypicalTest(value.model, comparisons, policy, early, rng)
    constant, weights, _ = typical.predictor(policy.goal, early)
    score = np.where(ideas, constant + np.nan_to_num(comparisons.on(early).effect) @ weights, np.nan)
    checks = {metric: typical.least_result(metric, policy) for metric in policy.guardrails}
    passes = (comparisons.on(list(checks)).effect > list(checks.values())).all(axis=1)
    ships = pick(comparisons, passes & (score > value.cost), score)
    gain = value.gain_over_random(ships, score)
    users = comparisons.about["n"]
    return Composite(
        constant=constant,
        weights=dict(zip(early, weights.tolist(), strict=True)),
        users=float(users.median()) if users.notna().any() else None,
        checks=checks,
        gain=gain,
        keeps=gain.mean / model_gain.mean if model_gain.sign > 0 else np.nan,
        breaking=value.breaking(ships),
        breaking_today=value.breaking(value.today),
    )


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
