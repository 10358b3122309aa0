"""A holdback, as one more observation of the launches that it covers. docs/methods.md has the equations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Z95, Estimate, Flags, Floats
from abtails.decisions.totals import LaunchDraws, Total
from abtails.history.effects import over_the_control
from abtails.model.mixture import log_normal
from abtails.parameters.data import HoldbackScope

Role = Literal["none", "question", "joined", "leads"]
"""A holdback's part in the totals, from the least to the most."""

# The prior chances that a holdback measures something else, and that its launches did not deliver what their tests
# measured. Only a holdback whose scope and sign a person has confirmed can show the second.
_CONFIRMED, _UNCONFIRMED = (0.002, 0.05), (0.01, 0.0)
# Either leaves a gap, which is normal at one of these multiples of its scale. That has the heavy tails of a Cauchy.
_MULTIPLES = 4.0 ** np.arange(6)
_CHANCES = (1 / _MULTIPLES) / (1 / _MULTIPLES).sum()
# The scale of the first gap, in errors, and of the second, as a share of the size of the launches' effects.
_ERRORS, _SHARE_OF_EFFECTS = 8.0, 0.5


@dataclass(frozen=True)
class Holdback:
    """One holdback's result on one metric, as the history's table has it.

    Attributes:
        share: The share of its users who got the launches.
        sign: −1 if lower is better and 1 if not, or 0 if effects are not known to be lifts.
    """

    experiment: str
    metric: str
    scope: HoldbackScope
    effect: float
    se: float
    share: float
    reach: float
    sign: int

    def covers(self, launches: pd.DataFrame) -> Flags:
        if self.scope.launches:
            return np.asarray(launches["experiment"].isin(self.scope.launches))
        first, last = pd.Timestamp(self.scope.first), pd.Timestamp(self.scope.last)
        return np.asarray(launches["date"].dt.normalize().between(first, last) & self._in_area(launches))

    def may_also_cover(self, launches: pd.DataFrame, left_out: pd.DataFrame) -> int:
        """How many more launches it may measure, which have no date or are in no total."""
        if self.scope.launches:
            return len(set(self.scope.launches) - set(launches["experiment"]))
        every = pd.concat([launches, left_out])
        return int((self._in_area(every) & every["date"].isna()).sum() + self.covers(left_out).sum())

    def in_logs(self, effect: Floats, share: Floats, reach: Floats) -> Floats:
        """Company-wide effects as 100 times the log of a ratio, the scale on which launches that compound add up."""
        if not self.sign:
            return effect * reach
        lift = over_the_control(self.sign * effect, share) / 100
        return np.asarray(100 * self.sign * np.log(np.clip(1 + reach * lift, 1e-6, 1e6)))

    def measured(self, largest_reach: float) -> Estimate:
        """A holdback of all areas is company-wide. Any other is on its own users, who are no fewer than a launch's."""
        reach = 1.0
        if self.scope.launches or self.scope.area:
            reach = max(largest_reach, np.nan_to_num(self.reach, nan=0.0 if self.scope.launches else 1.0)) or 1.0
        step = 1e-3
        near = self.effect + step * self.se * np.array([-0.5, 0.0, 0.5])
        below, result, above = self.in_logs(near, np.array(self.share), np.array(reach))
        return Estimate.from_error(result, (above - below) / step or np.inf)

    def _in_area(self, launches: pd.DataFrame) -> Flags:
        return np.asarray((launches["area"] == self.scope.area) | (self.scope.area is None))


@dataclass(frozen=True)
class HoldbackCheck:
    """A holdback's company-wide result beside what its launches' own tests show. Lifts are in logs.

    Attributes:
        unvalued: How many more launches it may measure, which have no date or are in no total.
        verdict: `unmatched` if it covers no launch that counts. Otherwise it `agrees`, unless it clearly measured
            `more` or `less` than the `modelled` total.
        role: Its likeliest part in the totals. It is `joined` with the tests, or it `leads` since they mislead, or it
            is a `question` since it seems to measure something else. It has `none` where there is nothing to add up.
        prob_something_else: The chance that it measures something else.
        rules_out_claim: Whether it clearly measured less than the launches claimed.
    """

    experiment: str
    metric: str
    scope: HoldbackScope
    measured: Estimate
    modelled: Total
    unvalued: int
    verdict: Literal["agrees", "more", "less", "unmatched"]
    role: Role
    prob_something_else: float
    rules_out_claim: bool


def read_holdbacks(
    table: pd.DataFrame, scopes: Mapping[str, HoldbackScope], factors: Mapping[str, float], signs: Mapping[str, int]
) -> list[Holdback]:
    """`factors` has each modelled metric, with the factor by which its errors are too small."""
    rows = table[
        (table["excluded_by"] == "holdback") & table["experiment"].isin(scopes) & table["metric"].isin(factors)
    ]
    rows = rows.sort_values("se").drop_duplicates(["experiment", "metric"]).sort_values("experiment")
    columns = ["experiment", "metric", "effect", "se", "control_share", "reach"]
    return [
        Holdback(name, metric, scopes[name], effect, se * factors[metric], share, reach, signs[metric])
        for name, metric, effect, se, share, reach in rows[columns].to_numpy()
    ]


class Observation:
    """One holdback, as a measure of some launches' true effects.

    Args:
        alone: Their draws from their own tests alone.
        about: Their rows of `Comparisons.about`.
        left_out: The launches that are not among them.
    """

    def __init__(self, holdback: Holdback, alone: LaunchDraws, about: pd.DataFrame, left_out: pd.DataFrame) -> None:
        live = ~about["rolled_back"].to_numpy()
        covered, mean = holdback.covers(about) & live, alone.true.mean(axis=0)
        in_logs = holdback.in_logs(mean, about["control_share"].to_numpy(), alone.reach)
        weights = np.divide(in_logs, mean, out=alone.reach.copy(), where=np.abs(mean) > 1e-6)
        self._holdback, self._inside = holdback, covered
        self._weights, self._size = weights * self._inside, np.sqrt((alone.true**2).mean(axis=0)) * live
        self._modelled = replace(alone, reach=weights).total(self._inside)
        self._measured = holdback.measured(alone.reach[covered].max(initial=0.0))

        # What it measures of any further launches must not be credited to these, so it counts as noise.
        self._unvalued = holdback.may_also_cover(about[live], left_out)
        share = self._unvalued / max(self._modelled.launches, 1)
        of_unvalued = share * (self._weights**2 @ self._size**2) + (share * self._modelled.delivered.mean) ** 2
        self._error = float(np.sqrt(self._measured.error**2 + of_unvalued))

    def check(self, role: Role = "none", prob_something_else: float = 0.0) -> HoldbackCheck:
        result, modelled = Estimate.from_error(self._measured.mean, self._error), self._modelled
        verdict: Literal["agrees", "more", "less", "unmatched"] = "agrees"
        if not modelled.launches:
            verdict = "unmatched"
        elif result.differs_from(modelled.delivered):
            verdict = "more" if result.mean > modelled.delivered.mean else "less"
        rules_out_claim = role != "question" and modelled.claimed > max(result.mean + Z95 * self._error, 0)
        about = self._holdback.experiment, self._holdback.metric, self._holdback.scope
        return HoldbackCheck(
            *about, self._measured, modelled, self._unvalued, verdict, role, prob_something_else, rules_out_claim
        )

    def update(self, draws: LaunchDraws, doubt: float, rng: np.random.Generator) -> tuple[LaunchDraws, HoldbackCheck]:
        """Each draw takes one explanation of the result, by its posterior chance, and moves as in a Kalman filter.

        `doubt` is the chance that the holdback measures something else, as another of its metrics has shown it.
        """
        if not (self._weights @ self._size > 0 and np.isfinite(self._error)):
            return draws, self.check()
        true, count = draws.true, len(draws.true)
        predicted = true @ self._weights
        surprise, variance = self._measured.mean - predicted.mean(), predicted.var() + self._error**2
        covariance = (predicted - predicted.mean()) @ true / count

        priors, gaps, blames, roles = self._explanations(np.sqrt(variance), draws.reach, doubt)
        totals = variance + gaps**2
        with np.errstate(divide="ignore"):
            chances = special.softmax(np.log(priors) + log_normal(surprise, totals))
        gains = (covariance + gaps[:, None] ** 2 * blames) / totals[:, None]

        turn = rng.permutation((np.arange(count) + 0.5) / count)
        taken = np.searchsorted(chances.cumsum(), turn)
        gap, noise = gaps[taken] * rng.standard_normal(count), self._error * rng.standard_normal(count)
        residual = self._measured.mean - (predicted + gap + noise)
        moved = true + gap[:, None] * blames[taken] + residual[:, None] * gains[taken]
        # The posterior mean is known exactly, so no total jumps when one draw changes its explanation.
        moved += true.mean(axis=0) + surprise * chances @ gains - moved.mean(axis=0)
        by_role = {role: float(chances @ (np.array(roles) == role)) for role in roles}
        return replace(draws, true=moved), self.check(max(roles, key=by_role.__getitem__), by_role["question"])

    def _explanations(self, error: float, reach: Floats, doubt: float) -> tuple[Floats, Floats, Floats, list[Role]]:
        """For each: its prior chance, the standard deviation of its gap, each launch's part in that, and its role.

        A gap of the smallest scale, as from effects that fade or overlap, may hold for all launches. That is as likely
        as the share of their effects that the holdback covers.
        """
        something_else, tests_mislead = _CONFIRMED if self._holdback.scope.held_back else _UNCONFIRMED
        something_else, tests_mislead = doubt + (1 - doubt) * something_else, (1 - doubt) * tests_mislead
        size = self._weights @ self._size
        covered = (reach * self._inside) @ self._size / (reach @ self._size)
        nobody, everybody = np.zeros(reach.size), self._size / size
        found = [(1 - something_else - tests_mislead, 0.0, nobody, "joined")]
        for multiple, chance in zip(_MULTIPLES, _CHANCES, strict=True):
            gap, to_all = multiple * _SHARE_OF_EFFECTS * size, covered * (multiple == 1)
            found += [
                (chance * something_else, multiple * _ERRORS * error, nobody, "question"),
                (chance * tests_mislead * (1 - to_all), gap, everybody * self._inside, "leads"),
                (chance * tests_mislead * to_all, gap, everybody, "leads"),
            ]
        priors, gaps, blames, roles = zip(*found, strict=True)
        return np.clip(priors, 0, 1), np.array(gaps), np.array(blames), list(roles)
