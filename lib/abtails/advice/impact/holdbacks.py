"""A holdback, as one more observation of the launches that it covers. docs/methods.md has the equations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from abtails.advice.impact.explanations import Evidence, Explanation, Role, take_in
from abtails.advice.impact.totals import LaunchDraws, Total
from abtails.arrays import Estimate, Flags, Floats
from abtails.data.read.effects import over_the_control
from abtails.parameters.data import DataParameters, HoldbackScope

# The prior chances that a holdback measures something else, that its sign is reversed, and that its launches did not
# deliver what their tests measured. Only one whose scope and sign a person has confirmed can show the last. Until
# then, a reversed sign is just one way to measure something else.
_CONFIRMED, _UNCONFIRMED = (0.002, 0.001, 0.05), (0.01, 0.0, 0.0)
# A gap is normal at one of these multiples of its scale, which gives it the heavy tails of a Cauchy distribution.
_MULTIPLES = 4.0 ** np.arange(6)
_CHANCES = (1 / _MULTIPLES) / (1 / _MULTIPLES).sum()
# The scale of a holdback's own gap, in errors, and of its tests' gap, as a share of the size of the launches' effects.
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
        unvalued: How many more launches it may measure, which have no date, were left out or were rolled back.
        verdict: `unmatched` if it covers no launch that counts. Otherwise it `agrees`, unless it clearly measured
            `more` or `less` than the `modelled` total.
        role: Its likeliest part in the totals. It is `joined` with the tests, or it `leads` since they mislead, or it
            is a `question` since it seems to measure something else. It has `none` where there is nothing to add up.
        prob_something_else: The chance that it measures something else.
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


def read_holdbacks(
    table: pd.DataFrame, settings: DataParameters, factors: Mapping[str, float], signs: Mapping[str, int]
) -> list[Holdback]:
    """`factors` has each modelled metric, with the factor by which its errors are too small."""
    listed = table["experiment"].isin(settings.holdbacks) & table["metric"].isin(factors)
    rows = table[listed & (table["excluded_by"] == "holdback")]
    rows = rows.sort_values("se").drop_duplicates(["experiment", "metric"]).sort_values("experiment")
    columns = ["experiment", "metric", "effect", "se", "control_share", "reach"]
    by_area, found = settings.reach if isinstance(settings.reach, dict) else {}, []
    for name, metric, effect, se, share, reach in rows[columns].to_numpy():
        scope = settings.holdbacks[name]
        reach = by_area.get(scope.area or "", np.nan) if np.isnan(reach) else reach
        found.append(Holdback(name, metric, scope, effect, se * factors[metric], share, reach, signs[metric]))
    return found


class Observation:
    """One holdback, as a measure of some launches' true effects.

    Args:
        alone: Their draws from their own tests alone.
        about: Their rows of `Comparisons.about`.
        left_out: The launches that are not among them.
    """

    def __init__(self, holdback: Holdback, alone: LaunchDraws, about: pd.DataFrame, left_out: pd.DataFrame) -> None:
        live, covered = ~about["rolled_back"].to_numpy(), holdback.covers(about)
        mean, size = alone.true.mean(axis=0), np.sqrt((alone.true**2).mean(axis=0))
        in_logs = holdback.in_logs(mean, about["control_share"].to_numpy(), alone.reach)
        weights = np.divide(in_logs, mean, out=alone.reach.copy(), where=np.abs(mean) > 1e-6)
        self.holdback, self._alone, self._inside = holdback, alone, covered & live
        self._weights, self._size = weights * self._inside, size * live
        self._modelled = replace(alone, reach=weights).total(self._inside)
        self._measured = holdback.measured(alone.reach[covered].max(initial=0.0))

        # What it measures of any further launches must not be credited to these, so it counts as noise.
        unknown = holdback.may_also_cover(about, left_out)
        share = unknown / max(self._modelled.launches, 1)
        of_unknown = share * (self._weights**2 @ size**2) + (share * self._modelled.delivered.mean) ** 2
        of_rolled_back = ((weights * size) @ (covered & ~live)) ** 2
        self._unvalued = unknown + int((covered & ~live).sum())
        self._error = float(np.sqrt(self._measured.error**2 + of_unknown + of_rolled_back))

    @property
    def informative(self) -> bool:
        return bool(self._weights @ self._size > 0 and np.isfinite(self._error))

    def evidence(self, doubt: float) -> Evidence:
        """`doubt` is the chance that the holdback measures something else, as another of its metrics has shown it."""
        scope, predicted = self.holdback.scope, self._alone.true @ self._weights
        something_else, reversed_sign, tests_mislead = _CONFIRMED if scope.held_back else _UNCONFIRMED
        sound = 1 - something_else - reversed_sign - tests_mislead
        error, size = np.sqrt(predicted.var() + self._error**2), self._weights @ self._size
        of_all, own = self._size / size, self._size / size * self._inside

        found = [
            Explanation("joined", (1 - doubt) * sound),
            Explanation("question", (1 - doubt) * reversed_sign, offset=-2 * predicted.mean()),
        ]
        for multiple, chance in zip(_MULTIPLES, _CHANCES, strict=True):
            prior = chance * (doubt + (1 - doubt) * something_else)
            found.append(Explanation("question", prior, multiple * _ERRORS * error))
            prior, gap = chance * (1 - doubt) * tests_mislead, multiple * _SHARE_OF_EFFECTS * size
            general = self._chance_general if multiple == 1 else 0.0
            found.append(Explanation("leads", prior * (1 - general), gap, own))
            found.append(Explanation("leads", prior * general, gap, of_all))
        return Evidence(self._weights, self._measured.mean, self._error, found)

    @property
    def _chance_general(self) -> float:
        """A small gap, as from effects that fade or overlap, may hold for all launches. That is as likely as the share
        of their effects that the holdback covers. Launches that were picked out by name stand for no others."""
        sizes = self._alone.reach * self._size
        return 0.0 if self.holdback.scope.launches else min(float(sizes @ self._inside / sizes.sum()), 1.0)

    def check(self, roles: Mapping[Role, float]) -> HoldbackCheck:
        """`roles` has the chance of each, or none if the holdback has no part in the totals."""
        result, modelled = Estimate.from_error(self._measured.mean, self._error), self._modelled
        verdict: Literal["agrees", "more", "less", "unmatched"] = "agrees"
        if not modelled.launches:
            verdict = "unmatched"
        elif result.differs_from(modelled.delivered):
            verdict = "more" if result.mean > modelled.delivered.mean else "less"
        role: Role = max(roles, key=roles.__getitem__) if roles else "none"
        return HoldbackCheck(
            experiment=self.holdback.experiment,
            metric=self.holdback.metric,
            scope=self.holdback.scope,
            measured=self._measured,
            modelled=modelled,
            unvalued=self._unvalued,
            verdict=verdict,
            role=role,
            prob_something_else=min(roles.get("question", 0.0), 1.0),
        )


def observe(
    alone: LaunchDraws, observations: Sequence[Observation], doubts: Mapping[str, float], rng: np.random.Generator
) -> tuple[LaunchDraws, list[HoldbackCheck]]:
    """The draws given all of one metric's holdbacks, and each one's check. `doubts` are by experiment."""
    used = [each for each in observations if each.informative]
    if not used:
        return alone, [each.check({}) for each in observations]
    true, roles = take_in(alone.true, [each.evidence(doubts.get(each.holdback.experiment, 0.0)) for each in used], rng)
    roles_of = dict(zip(used, roles, strict=True))
    return replace(alone, true=true), [each.check(roles_of.get(each, {})) for each in observations]
