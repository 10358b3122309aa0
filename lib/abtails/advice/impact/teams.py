"""Whether some teams' ideas gain more than others', and whether ideas are changing over time."""

from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.release.rules import WIN_Z, Threshold
from abtails.arrays import BORDERLINE, Estimate, Flags, Floats, cluster_sums
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel

FEWEST_TESTS = 5
"""An area is compared with the others once it has tested this many ideas."""

Trend = Literal["worse", "better", "smaller", "larger", "steady", "borderline", "undated"]


@dataclass(frozen=True)
class Team:
    """One area. Only `experiments` counts its non-inferiority tests.

    Attributes:
        win_rate: The share of its experiments with a significant win on `won_on`, the metric that it decides on.
        mean_effect: The true effect of its average idea on the goal, for the users reached. None with too few tests.
    """

    area: str
    experiments: int
    won_on: str
    win_rate: float
    mean_effect: Estimate | None


@dataclass(frozen=True)
class Gap:
    """How much more the average idea gains in the area or group `ahead` than in the one `behind`.

    The interval holds for every pair at once, by Bonferroni's correction.
    """

    ahead: str
    behind: str
    size: Estimate


@dataclass(frozen=True, repr=False)
class Teams(Displayed):
    """Differences by area and by date.

    Attributes:
        verdict: Whether the areas' mean effects clearly `differ`, are `alike`, or there are `too_few` to compare.
        gap: The clearest difference between two areas.
        teams: Most experiments first.
        trend: `worse` or `better` if the typical idea's effect on the goal clearly moves with the date, else `smaller`
            or `larger` if the size of effects clearly does, else `steady`. It is `borderline` if Monte Carlo error
            could decide that, and `undated` if the history cannot show it.
        growth: The relative change in the size of effects, each year.
        drift: The change in a typical idea's effect on the goal, each year.
    """

    verdict: Literal["differ", "alike", "too_few"]
    gap: Gap | None
    teams: list[Team]
    trend: Trend
    growth: Estimate | None
    drift: Estimate | None


@dataclass(frozen=True)
class _Mean:
    """A mean effect under each draw of the model's parameters, and its variance from the tests being a sample."""

    draws: Floats
    sampling_variance: float

    @property
    def error(self) -> float:
        return float(np.sqrt(self.draws.var() + self.sampling_variance))

    def __sub__(self, other: "_Mean") -> "_Mean":
        return _Mean(self.draws - other.draws, self.sampling_variance + other.sampling_variance)


def compare_teams(model: EffectModel, finished: Comparisons, rule: Threshold) -> Teams | Withheld:
    """`rule` is today's, which names the metric that each area decides on."""
    goal, area_of = model.metrics[0], finished.about["area"]
    effects, _ = model.moments(finished, [goal])[goal]
    ideas = ~finished.non_inferiority & ~finished.unconfirmed
    teams, means = [], {}
    for area in sorted(set(area_of) - {""}):
        in_area, won_on = (area_of == area).to_numpy(), rule.for_group(area).metric
        own, mean_effect = finished[in_area], None
        if np.unique(finished.experiment[in_area & ideas]).size >= FEWEST_TESTS:
            means[area] = mean = _mean_effect(effects, finished, in_area & ideas)
            mean_effect = Estimate.from_error(mean.draws.mean(), mean.error)
        teams.append(Team(area, own.about["experiment"].nunique(), won_on, win_rate(own, rule), mean_effect))
    teams.sort(key=lambda team: -team.experiments)

    trend, growth, drift = _trend(model.blocks[0])
    if not teams and not growth:
        reason = "The data has no areas, and no dates that span three months."
        return Withheld(reason, "A column `area` or `date` would add this chapter.")
    if len(means) < 2:
        return Teams("too_few", None, teams, trend, growth, drift)
    gap = _clearest_gap(means)
    return Teams("differ" if gap.size.sign else "alike", gap, teams, trend, growth, drift)


def win_rate(tests: Comparisons, rule: Threshold) -> float:
    """The share of experiments with a significant win on the metric that their area decides on."""
    z = np.full(len(tests), np.nan)
    for area, at in tests.about.groupby("area").indices.items():
        z[at] = tests.z_on(rule.for_group(str(area)).metric)[at]
    best = pd.Series(z).mask(tests.non_inferiority).groupby(tests.experiment).max()
    return float((best.dropna() > WIN_Z).mean())


def _mean_effect(effects: Floats, comparisons: Comparisons, chosen: Flags) -> _Mean:
    own = effects[:, chosen]
    deviations = own.mean(axis=0) - own.mean()
    by_experiment = cluster_sums(deviations / chosen.sum(), comparisons.experiment[chosen])
    return _Mean(own.mean(axis=1), float(by_experiment.size * by_experiment.var(ddof=1)))


def _clearest_gap(means: dict[str, _Mean]) -> Gap:
    gaps = {(ahead, behind): means[ahead] - means[behind] for ahead, behind in permutations(means, 2)}
    pair = max(gaps, key=lambda pair: gaps[pair].draws.mean() / gaps[pair].error)
    size = float(gaps[pair].draws.mean())
    margin = float(special.ndtri(1 - 0.05 / len(gaps))) * gaps[pair].error
    return Gap(*pair, Estimate(size, size - margin, size + margin))


def _trend(block: Block) -> tuple[Trend, Estimate | None, Estimate | None]:
    if (date := block.covariates.date) is None:
        return "undated", None, None
    years = date.sd / 365.25
    growths, drifts = np.expm1(block.scale_coefficients["date"] / years), block.centre_coefficients["date"] / years
    growth, drift = Estimate.from_median(growths), Estimate.from_median(drifts)
    if drift.sign and not _unsettled(drift, drifts, block.chains):
        return "better" if drift.sign > 0 else "worse", growth, drift
    if drift.sign or _unsettled(growth, growths, block.chains):
        return "borderline", growth, drift
    return ("steady", "larger", "smaller")[growth.sign], growth, drift


def _unsettled(estimate: Estimate, draws: Floats, chains: int) -> bool:
    """Whether an end is within two of its Monte Carlo errors of zero. The sampler does not wait for these to settle."""
    from arviz_stats.base import array_stats  # Slow to import.

    ess = float(array_stats.ess(draws.reshape(-1, chains).T, chain_axis=0, draw_axis=1))
    return bool(min(abs(estimate.lower), abs(estimate.upper)) < BORDERLINE * np.sqrt(400 / ess) * estimate.error)
