"""What was known of a test before it ran, on which the size and the centre of its effects may depend.

A posterior holds under any stopping rule, if the prior does not look at when the test stopped. So a test's size is
measured by `se·√days`, which stopping does not change.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abtails.arrays import Floats
from abtails.audit.habits import has_durations
from abtails.model.comparisons import Comparisons

# The standard deviations of the priors: for the power of the error, and for the log scale's change by date and area.
_BY_ERROR, _BY_DATE, _BY_AREA = 0.5, 0.3, 0.35
# The same for the centre, in scales: its level, and its change by date and by area.
_CENTRE, _TREND, _AREA_CENTRE = 0.2, 0.2, 0.1
_MOST_AREAS, _SMALLEST_AREA = 10, 5


@dataclass(frozen=True)
class Covariates:
    """How to place a comparison among a history's. Nothing is extrapolated beyond the history's range.

    Attributes:
        log_errors: The typical log of each metric's planned error; empty if errors are not used.
        error_range: The least and the most by which a test's log error exceeds that.
        days: The typical duration, if errors are multiplied by the root of the duration.
        dates: The first, the mean and the last date, and their standard deviation, in days since 1970; or empty.
        undated: The date taken for a comparison without one: the last, unless the history has such comparisons too.
        areas: Those with enough experiments to have a scale of their own.
    """

    log_errors: list[float]
    error_range: tuple[float, float]
    days: float | None
    dates: list[float]
    undated: float
    areas: list[str]

    @classmethod
    def of(cls, comparisons: Comparisons, *, errors: bool) -> Self:
        about = comparisons.about
        days = float(about["days"].median()) if has_durations(about["days"].to_numpy(float)) else None
        logs = _log_errors(comparisons, days)
        level = logs.sub(logs.median()).mean(axis=1)
        typical = logs.sub(level, axis=0).median().fillna(0.0)
        level = logs.sub(typical).mean(axis=1)
        day = _day(about["date"])
        dates = [day.min(), day.mean(), day.max(), day.std()] if day.max() - day.min() >= 90 else []
        sizes = about[about["area"] != ""].groupby("area")["experiment"].nunique().nlargest(_MOST_AREAS)
        areas = sorted(sizes.index[sizes >= _SMALLEST_AREA])
        return cls(
            log_errors=typical.tolist() if errors and level.std() > 0.01 else [],
            error_range=(float(level.min()), float(level.max())),
            days=days,
            dates=list(map(float, dates)),
            undated=float(dates[1 if day.isna().any() else 2]) if dates else 0.0,
            areas=areas if len(areas) > 1 else [],
        )

    @property
    def counts(self) -> tuple[int, int]:
        """How many covariates the log scale has, and how many the centre."""
        shared = bool(self.dates) + len(self.areas)
        return bool(self.log_errors) + shared, 1 + shared

    def by_area(self, slopes: Floats) -> dict[str, Floats]:
        """Draws of each area's log scale, less the mean over the areas."""
        own = _BY_AREA * slopes[:, slopes.shape[1] - len(self.areas) :]
        return {area: own[:, k] - own.mean(axis=1) for k, area in enumerate(self.areas)}

    def by_year(self, slopes: Floats, centres: Floats) -> tuple[Floats, Floats]:
        """Draws of the yearly change in the log scale and in the centre, from their coefficients. It needs `dates`."""
        years = self.dates[3] / 365.25
        return _BY_DATE * slopes[:, int(bool(self.log_errors))] / years, _TREND * centres[:, 1] / years

    def design(self, comparisons: Comparisons) -> tuple[Floats, Floats]:
        """The covariates of the log scale and of the centre, a row each, times the widths of their priors."""
        about = comparisons.about
        for_scale: list[NDArray[np.floating]] = []
        for_centre: list[NDArray[np.floating]] = [np.full(len(comparisons), _CENTRE)]
        if self.log_errors:
            level = _log_errors(comparisons, self.days).sub(self.log_errors).mean(axis=1).fillna(0.0)
            for_scale.append(_BY_ERROR * level.clip(*self.error_range).to_numpy())
        if self.dates:
            first, mean, last, spread = self.dates
            when = (_day(about["date"]).fillna(self.undated).clip(first, last).to_numpy() - mean) / spread
            for_scale.append(_BY_DATE * when)
            for_centre.append(_TREND * when)
        for area in self.areas:
            inside = (about["area"] == area).to_numpy(float)
            for_scale.append(_BY_AREA * inside)
            for_centre.append(_AREA_CENTRE * inside)
        return np.reshape(for_scale, (len(for_scale), len(comparisons))), np.array(for_centre)


def _log_errors(comparisons: Comparisons, typical_days: float | None) -> pd.DataFrame:
    logs = pd.DataFrame(np.log(comparisons.own_se))
    if typical_days is None:
        return logs
    days = comparisons.about["days"]
    return logs.add(0.5 * np.log(days.where(days > 0, typical_days) / typical_days), axis=0)


def _day(date: pd.Series) -> pd.Series:
    return (date - pd.Timestamp(0)) / pd.Timedelta(days=1)
