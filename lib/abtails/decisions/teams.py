"""How teams compare, and whether ideas are getting smaller."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from abtails.arrays import Estimate
from abtails.decisions.impact import Impact
from abtails.decisions.rules import WIN_Z
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

_ZERO = Estimate(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Team:
    """One area.

    Attributes:
        win_rate: The share of its experiments in which some variant is a significant win.
        gain: What its launches delivered on the goal, for each experiment that it ran.
        size: Its effects' size over that of the average area, in tests of equal size; None if it has too few.
    """

    area: str
    experiments: int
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
        won_on: The metric on which wins are counted.
        teams: Most experiments first.
    """

    trend: Literal["worse", "better", "smaller", "larger", "steady", "undated"]
    growth: Estimate | None
    drift: Estimate | None
    verdict: Literal["differ", "alike", "too_few"]
    won_on: str
    teams: list[Team]

    @property
    def by_size(self) -> list[Team]:
        """Those with a size of their own, largest first."""
        return sorted((team for team in self.teams if team.size), key=lambda team: -(team.size or _ZERO).mean)


def compare_teams(model: EffectModel, comparisons: Comparisons, impact: Impact, won_on: str) -> Teams:
    block = model.blocks[0]
    logs = block.covariates.by_area(block.slopes)
    sizes = {area: Estimate.from_median(np.exp(values)) for area, values in logs.items()}
    tests = comparisons.about.assign(won=comparisons.on([won_on]).z[:, 0] > WIN_Z).query("area != ''")
    tests = tests.groupby(["area", "experiment"])["won"].any().groupby("area").agg(["size", "mean"])
    teams = []
    for area, (count, rate) in zip(tests.index, tests.to_numpy(), strict=True):
        total = impact.by_area.get(area)
        gain = total.delivered.times(1 / count) if total else _ZERO
        teams.append(Team(area, int(count), rate, total.launches if total else 0, gain, sizes.get(area)))
    growth = drift = None
    trend: Literal["worse", "better", "smaller", "larger", "steady", "undated"] = "undated"
    if block.covariates.dates:
        by_scale, by_centre = block.covariates.by_year(block.slopes, block.shifts[:, 1:, 0] * block.units[0])
        growth, drift = Estimate.from_median(np.expm1(by_scale)), Estimate.from_median(by_centre)
        trend = ("", "better", "worse")[drift.sign] or ("steady", "larger", "smaller")[growth.sign]  # type: ignore[assignment]
    verdict: Literal["differ", "alike", "too_few"] = "too_few"
    if logs:
        verdict = "differ" if _differ(np.array(list(logs.values()))) else "alike"
    return Teams(trend, growth, drift, verdict, won_on, sorted(teams, key=lambda team: -team.experiments))


def _differ(logs: np.ndarray) -> bool:
    """Whether no difference at all lies outside the 95% ellipsoid of these draws, a row an area, which sum to 0."""
    mean, covariance = logs[1:].mean(axis=1), np.atleast_2d(np.cov(logs[1:]))
    return bool(special.chdtrc(mean.size, mean @ np.linalg.solve(covariance, mean)) < 0.05)
