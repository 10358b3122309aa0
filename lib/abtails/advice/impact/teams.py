"""How teams compare, and whether ideas are getting smaller."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.advice.impact.delivery import Impact
from abtails.advice.release.rules import WIN_Z, Threshold
from abtails.arrays import Z95, Estimate, Floats
from abtails.errors import Withheld
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, Comparisons
from abtails.estimators.effects.effects import EffectModel
from abtails.estimators.effects.state import STATE_SQUARES

_ZERO = Estimate(0.0, 0.0, 0.0)

Trend = Literal["worse", "better", "smaller", "larger", "steady", "undated"]


@dataclass(frozen=True)
class Team:
    """One area.

    Attributes:
        win_rate: The share of its experiments in which some variant is a significant win on `won_on`, the metric that
            it decides on. Those that lack that metric, and non-inferiority tests, do not count. It may be NaN.
        gain: What its launches delivered on the goal, company-wide, for each experiment that it ran.
        size: The size of its effects on the goal over the average area's, in like tests; None if it has too few.
    """

    area: str
    experiments: int
    won_on: str
    win_rate: float
    launches: int
    gain: Estimate
    size: Estimate | None


@dataclass(frozen=True)
class Teams:
    """Differences by date and by area.

    Attributes:
        trend: `worse` or `better` if the typical idea's effect on the goal clearly moves with the date, else `smaller`
            or `larger` if the size of effects clearly does, else `steady`; `undated` if the history cannot show it.
        growth: The relative change in the size of effects, each year.
        drift: The change in a typical idea's effect on the goal, each year.
        verdict: Whether the size of effects clearly `differ`s by area, is `alike`, or there are `too_few` areas.
        ratio: The size of effects in the area where they are largest, over that where they are smallest.
        years: How long the history's dates span.
        won_on: The metric on which most tests are decided.
        teams: Most experiments first.
    """

    trend: Trend
    growth: Estimate | None
    drift: Estimate | None
    verdict: Literal["differ", "alike", "too_few"]
    won_on: str
    teams: list[Team]
    ratio: Estimate | None
    years: float | None

    @property
    def by_size(self) -> list[Team]:
        """Those with a size of their own, largest first."""
        return sorted((team for team in self.teams if team.size), key=lambda team: -(team.size or _ZERO).mean)


def compare_teams(model: EffectModel, comparisons: Comparisons, impact: Impact, rule: Threshold) -> Teams | Withheld:
    block = model.blocks[0]
    log_sizes = _log_sizes(block)
    finished, teams = comparisons[comparisons.settled], []
    for area, at in finished.about.groupby("area").indices.items():
        if not (area := str(area)):
            continue
        own, won_on, total = finished[np.asarray(at)], rule.for_group(area).metric, impact.by_area.get(area)
        best = pd.Series(own.z_on(won_on)).mask(own.non_inferiority).groupby(own.experiment).max()
        count, win_rate, gain = best.size, float((best.dropna() > WIN_Z).mean()), _ZERO
        if total:
            gain = (total.delivered if impact.additive else total.each.delivered.times(total.launches)).times(1 / count)
        size = Estimate.from_median(np.exp(log_sizes[area])) if area in log_sizes else None
        teams.append(Team(area, count, won_on, win_rate, total.launches if total else 0, gain, size))
    teams.sort(key=lambda team: -team.experiments)
    trend, growth, drift = _trend(block)
    if not teams and not growth:
        return Withheld(
            "The data has no areas, and no dates that span three months.",
            "A column `area` or `date` would switch this on.",
        )
    verdict: Literal["differ", "alike", "too_few"] = "too_few"
    ratio, date = None, block.covariates.date
    if log_sizes:
        smallest, *_, largest = sorted(log_sizes.values(), key=lambda draws: float(np.median(draws)))
        gap = Estimate.from_median(largest - smallest)
        verdict = "differ" if gap.sign and _differ(np.array(list(log_sizes.values()))) else "alike"
        if verdict == "alike":  # Some two must be the extremes, so the interval holds for every pair at once.
            at_once = np.sqrt(special.chdtri(len(log_sizes) - 1, 0.05)) / Z95
            gap = Estimate(gap.mean, *(gap.mean + at_once * (end - gap.mean) for end in (gap.lower, gap.upper)))
        ratio = Estimate(*np.exp([gap.mean, gap.lower, gap.upper]).tolist())
    years = (date.last - date.first) / 365.25 if date else None
    return Teams(trend, growth, drift, verdict, impact.won_on, teams, ratio, years)


def _log_sizes(block: Block) -> dict[str, Floats]:
    """Draws of each area's log root mean square effect on the goal, less the mean over the areas."""
    if (area := block.covariates.area) is None:
        return {}
    scales = np.array([block.scale_coefficients[name] for name in area.names])
    dense = (block.root[:, 0] ** 2).sum(axis=1, keepdims=True)
    squares = dense + (block.on_goal**2 * np.array([at.shares @ STATE_SQUARES for at in block.points])).sum(axis=1)
    draws = scales + 0.5 * np.log(squares).T[:-1]
    sizes = {name: each for name, each in zip(area.areas, draws, strict=True) if name != NO_HARM_GROUP}
    return {name: each - np.mean([*sizes.values()], axis=0) for name, each in sizes.items()} if len(sizes) > 1 else {}


def _trend(block: Block) -> tuple[Trend, Estimate | None, Estimate | None]:
    """The first three fields of `Teams`."""
    if (date := block.covariates.date) is None:
        return "undated", None, None
    years = date.sd / 365.25
    growth = Estimate.from_median(np.expm1(block.scale_coefficients["date"] / years))
    drift = Estimate.from_median(block.centre_coefficients["date"] / years)
    if drift.sign:
        return "better" if drift.sign > 0 else "worse", growth, drift
    return ("steady", "larger", "smaller")[growth.sign], growth, drift


def _differ(logs: np.ndarray) -> bool:
    """Whether no difference at all lies outside the 95% ellipsoid of these draws, a row an area, which sum to 0."""
    mean, covariance = logs[1:].mean(axis=1), np.atleast_2d(np.cov(logs[1:]))
    return bool(special.chdtrc(mean.size, mean @ np.linalg.solve(covariance, mean)) < 0.05)
