"""Which early metrics are worth deciding on, alone and as one weighted score."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.decisions.release import Pace, Valuation
from abtails.decisions.rules import WIN_Z, Threshold, pick
from abtails.errors import Withheld
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

NO_EARLY_METRIC = Withheld(
    "There is no usable metric that comes in before the goal.", "A second metric would switch this on."
)
_BARS = (WIN_Z, 1.0, 0.0)
_IDEAS_LIKE = 150
# Fewer wins than this show no pattern in a metric.
_ENOUGH_WINS = 10


@dataclass(frozen=True)
class Candidate:
    """One early metric. Gains are on the goal, over as many launches picked at random, at the history's `Pace`.

    Attributes:
        verdict: `helps` if deciding on it clearly gains, or its wins clearly did; `opposes` if they tend to harm the
            goal, and do clearly worse than other ideas; `flatters` if they seem to lift the goal, but clearly
            deliver under half of that; otherwise `unclear`. To oppose or to flatter is to mislead.
        gain: What shipping its best variant above the z-score `bar` would bring, at the best of three bars. Where the
            average idea is good, any launches would gain over none, so that is no merit of the metric's.
        wins: The number of its significant wins that have a result on the goal.
        claimed, delivered: Their mean result on the goal, and their mean true effect.
    """

    metric: str
    verdict: Literal["helps", "unclear", "flatters", "opposes"]
    gain: Estimate
    bar: float
    wins: int
    claimed: float
    delivered: Estimate


@dataclass(frozen=True)
class Composite:
    """The best linear predictor of the goal from early results, in a test of the typical size.

    Attributes:
        constant, weights: The prediction is `constant + Σ weight·effect`, with effects signed so that positive is good.
        users: That test's users in both arms, if known. The weights grow with the size.
        gain: What shipping the best variant on it would bring, and `keeps` that gain's share of the full model's.
    """

    constant: float
    weights: dict[str, float]
    users: float | None
    gain: Estimate
    keeps: float


@dataclass(frozen=True)
class Ranking:
    """The early metrics, best first.

    Attributes:
        verdict: `ranked` if the best clearly helps, `together` if only all of them together do, else `cannot_tell`.
        together: The gain from the full model on all the early metrics, with no guardrails.
        misleading: Those that oppose or flatter the goal.
    """

    verdict: Literal["ranked", "together", "cannot_tell"]
    pace: Pace
    candidates: list[Candidate]
    together: Estimate
    composite: Composite
    misleading: list[str]

    @property
    def useful_score(self) -> bool:
        """Whether the composite weighs several metrics, and clearly gains."""
        return len(self.composite.weights) > 1 and self.together.sign > 0 and self.composite.gain.sign > 0


def rank(value: Valuation, early: list[str], rng: np.random.Generator) -> Ranking:
    model, comparisons, policy = value.model, value.comparisons, value.policy
    free = replace(policy, guardrails={})
    before = model.pooled(comparisons).knowing(early)
    posterior = free.posterior(model, before)
    together = value.gain_over_random(free.ships(comparisons, posterior), posterior.mean)
    candidates = sorted((_candidate(value, metric) for metric in early), key=_merit, reverse=True)
    # Only the metrics that are modelled with the goal can be weighed against each other.
    early = [metric for metric in early if metric in model.blocks[0].metrics] or [candidates[0].metric]
    constant, weights = _linear_predictor(model, comparisons, policy.goal, early, rng)
    score = constant + np.nan_to_num(comparisons.on(early).effect) @ weights
    gain = value.gain_over_random(pick(comparisons, score > policy.bar, score), score)
    keeps = gain.mean / together.mean if together.sign > 0 else np.nan
    users = float(comparisons.about["n"].median()) if comparisons.about["n"].notna().any() else None
    return Ranking(
        verdict="ranked" if candidates[0].verdict == "helps" else "together" if together.sign > 0 else "cannot_tell",
        pace=value.pace,
        candidates=candidates,
        together=together,
        composite=Composite(constant, dict(zip(early, weights.tolist(), strict=True)), users, gain, keeps),
        misleading=[each.metric for each in candidates if each.verdict in ("flatters", "opposes")],
    )


def _merit(candidate: Candidate) -> tuple[bool, float]:
    return candidate.verdict == "helps", candidate.gain.mean


def _candidate(value: Valuation, metric: str) -> Candidate:
    comparisons, policy = value.comparisons, value.policy
    z, goal = comparisons.z_on(metric), comparisons.on([policy.goal]).effect[:, 0]
    measured = np.isfinite(z)
    ships = {bar: pick(comparisons, z > bar, z) for bar in _BARS}
    over_nothing = {bar: value.gain(ships[bar]).mean for bar in _BARS}
    bar = max(_BARS, key=over_nothing.__getitem__)
    gain = value.gain_over_random(ships[bar], z)
    gains = gain.sign > 0 and over_nothing[bar] > 0
    wins = Threshold(metric, WIN_Z, []).ships(comparisons) & np.isfinite(goal)
    if not wins.any():
        unknown = Estimate(np.nan, np.nan, np.nan)
        return Candidate(metric, "helps" if gains else "unclear", gain, bar, 0, np.nan, unknown)
    claimed, delivered = float(goal[wins].mean()), value.true_sum(wins / wins.sum())
    over_others = value.true_sum(wins / wins.sum() - measured / measured.sum())
    enough = wins.sum() >= _ENOUGH_WINS
    verdict: Literal["helps", "unclear", "flatters", "opposes"] = "unclear"
    wins_gained = enough and delivered.lower > policy.bar and over_others.sign > 0
    if gains or (wins_gained and value.goes_with_goal(z)):
        verdict = "helps"
    elif enough and delivered.mean < 0 and over_others.sign < 0:
        verdict = "opposes"
    elif enough and Estimate.from_ratio(goal[wins], np.ones(wins.sum())).sign > 0 and delivered.upper < claimed / 2:
        verdict = "flatters"
    return Candidate(metric, verdict, gain, bar, int(wins.sum()), claimed, delivered)


def _linear_predictor(
    model: EffectModel, comparisons: Comparisons, goal: str, early: list[str], rng: np.random.Generator
) -> tuple[float, Floats]:
    """Regress the goal on the early results, over fresh ideas like those in the tests nearest the typical size."""
    own = comparisons.on(early)
    se = np.nanmedian(own.se, axis=0)
    distance = np.abs(np.nan_to_num(np.log(own.se / se)).mean(axis=1))
    like = comparisons[np.argsort(distance, kind="stable")[:_IDEAS_LIKE]]
    ideas = list(model.ideas(like, [goal, *early], rng).values())
    true = np.array([each[: min(map(len, ideas))].ravel() for each in ideas])
    # A few giants would set the weights, and no rule needs help with those.
    size = np.abs(true[1:] / se[:, None]).max(axis=0)
    true = true[:, size <= np.quantile(size, 0.97)]
    covariance, centre = np.cov(true), true.mean(axis=1)
    weights = np.linalg.solve(covariance[1:, 1:] + model.noise(early) * np.outer(se, se), covariance[1:, 0])
    return float(centre[0] - weights @ centre[1:]), weights
