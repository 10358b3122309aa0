"""How a result moves between an early look and the end of its test. docs/methods.md has the equations."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import special

from abtails.arrays import Z95, Floats
from abtails.estimators.time.looks import by_metric

_MOST_LOOKS = 10_000
# How far a metric may differ from ASOS's, on each of `Movement._free`.
_PRIOR_SDS = np.array([0.3, 0.3, 0.3, 1.5, 1.0])
# A trend must add this much to the log-likelihood, as one in a thousand does by chance.
_CLEAR_TREND = np.log(1000)


class Projection(NamedTuple):
    """Early results, as estimates of the effect over the whole test."""

    effect: Floats
    se: Floats
    final_se: Floats  # the error that the final result will have
    wander: Floats  # the share of itself by which the effect may still change, as a standard deviation


@dataclass(frozen=True)
class Movement:
    """How far an early result lies from the final one. The first two fields are for each e-fold of the test's length.

    Attributes:
        lead: By how many final errors it lies above, on average, and `excess` by what share of the final result.
        noise: Its scatter, as a multiple of what a constant effect allows.
        wander: Its further scatter, as a share of the final result, for one e-fold.
        tails: The degrees of freedom of that scatter.
        sharpening: The power of the days by which the standard error falls.
    """

    lead: float
    excess: float
    noise: float
    wander: float
    tails: float
    sharpening: float

    @classmethod
    def of(cls, looks: pd.DataFrame, *, trend: bool = True) -> "Movement":
        """The likeliest for one metric's thinned looks, under a prior that is centred on `ASOS`. A test counts once.

        Early results are on average the same as final ones, unless a `trend` is allowed and the looks clearly show it.
        """
        early = _early(looks)
        early = early.iloc[:: 1 + len(early) // _MOST_LOOKS]
        weight = 1 / early.groupby("test")["test"].transform("size").to_numpy()
        seen = early[["effect", "se", "last_effect", "last_se", "span"]].to_numpy().T
        sharpening = float(np.median(np.log(early["se"] / early["last_se"]) / early["span"]))

        def at(free: Floats) -> Movement:
            lead, excess, noise, wander, tails = free[0], free[1], *np.exp(free[2:])
            return cls(*map(float, (lead, excess, noise, wander, 2 + tails, sharpening)))

        def misfit(free: Floats) -> float:
            return float((((free - ASOS._free) / _PRIOR_SDS) ** 2).sum() / 2 - weight @ at(free).log_density(*seen))

        def likeliest(steepest: float) -> Floats:
            bounds = [(-steepest, steepest)] * 2 + [(-8, 8)] * 3
            return np.asarray(scipy.optimize.minimize(misfit, ASOS._free, method="L-BFGS-B", bounds=bounds).x)

        level = likeliest(0)
        trending = likeliest(8) if trend else level
        return at(trending if misfit(level) - misfit(trending) > _CLEAR_TREND else level)

    def log_density(self, effect: Floats, se: Floats, final: Floats, final_se: Floats, span: Floats) -> Floats:
        """That of early results, given the final ones. `span` is the log of the whole length over the days so far."""
        off = effect - self.lead * span * final_se - self._factor(span) * final
        spread = self.tails * self._variance(span, se**2 - final_se**2, final**2)
        peak = -special.betaln(self.tails / 2, 0.5) - np.log(spread) / 2
        return np.asarray(peak - (self.tails + 1) / 2 * np.log1p(off**2 / spread))

    def towards_the_end(self, effect: Floats, se: Floats, span: Floats) -> Projection:
        """A normal stands in for the likelihood. Its error is that of a small effect, since one that grew with the
        result would let no result, however large, be told from zero."""
        final_se = se * np.exp(-self.sharpening * span)
        estimate = (effect - self.lead * span * final_se) / self._factor(span)
        noise, wander = self._half_widths(span, se**2 - final_se**2)
        variance = final_se**2 + (noise + wander * final_se**2) / Z95**2
        return Projection(estimate, np.sqrt(variance), final_se, np.sqrt(wander) / Z95)

    def _half_widths(self, span: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """The two parts of the 95% interval's squared half width: the noise's, and that for a final result of 1."""
        stretch = special.stdtrit(self.tails, 0.975) / self._factor(span)
        return stretch**2 * self._variance(span, allowed, 0.0), stretch**2 * self._variance(span, 0.0, 1.0)

    def _factor(self, span: Floats) -> Floats:
        return np.exp(self.excess * span)

    def _variance(self, span: Floats, allowed: Floats | float, final_squared: Floats | float) -> Floats:
        return self.noise**2 * allowed + self.wander**2 * span * final_squared * self._factor(span) ** 2

    @property
    def _free(self) -> Floats:
        return np.array([self.lead, self.excess, *np.log([self.noise, self.wander, self.tails - 2])])


ASOS = Movement(lead=0.0, excess=0.0, noise=1.16, wander=0.33, tails=10.0, sharpening=0.42)
"""Fitted to all four metrics of the ASOS Digital Experiments Dataset (Liu, Cardoso, Couturier and McCoy, 2021), with no
trend. It stands in for a metric that has no snapshots."""


@dataclass(frozen=True)
class Course:
    """What a history's snapshots show of how its tests unfold.

    Attributes:
        movement: For each metric that has enough of them.
        lengths: Percentiles of the days for which its tests were meant to run; none if that is not known.
        growth: The power of the days by which users accumulate: 1 if none returns.
        goal_at_end: Whether the decision at the end of a test has the goal's result.
        least_days: No running test ships sooner.
        ships_on: The metrics on which teams decide. Plain harm to one stops a test.
    """

    movement: dict[str, Movement] = field(default_factory=dict)
    lengths: list[float] = field(default_factory=list)
    growth: float = 1.0
    goal_at_end: bool = False
    least_days: float = 7.0
    ships_on: list[str] = field(default_factory=list)

    def of(self, metric: str) -> Movement:
        return self.movement.get(metric, ASOS)


def fit_movement(looks: pd.DataFrame, fair: pd.DataFrame) -> dict[str, Movement]:
    """From thinned looks. Only the `fair` ones, of tests whose length was fixed in advance, can show a trend."""
    found = {metric: Movement.of(own) for metric, own in by_metric(fair).items()}
    return {metric: found.get(metric) or Movement.of(own, trend=False) for metric, own in by_metric(looks).items()}


def fit_growth(looks: pd.DataFrame) -> float:
    """Over the second half of each test, which says most of how a longer one would grow. Never faster than days."""
    early = _early(looks).dropna(subset="n")
    halfway = early.iloc[np.argsort(np.abs(early["span"] - np.log(2)), kind="stable")].drop_duplicates("series")
    powers = np.log(halfway["last_n"] / halfway["n"]) / halfway["span"]
    return float(np.clip(powers.median().round(2), 0.1, 1.0)) if by_metric(halfway) else 1.0


def _early(looks: pd.DataFrame) -> pd.DataFrame:
    looks = looks.assign(span=np.log(looks["last_days"] / looks["days"]))
    return looks[looks["span"] > 0]
