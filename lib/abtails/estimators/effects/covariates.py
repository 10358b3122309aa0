"""What was known of a test before it ran, on which the size and the centre of its effects may depend.

To add a covariate, write a `Covariate`, and give it a field in `Covariates`. The fit, the stored form and every
posterior then take it up, and `Covariates.on_scale` and `on_centre` give its coefficients by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_args, get_type_hints

import numpy as np
import pandas as pd
from pydantic import model_validator

from abtails.arrays import Floats, Ints, day_numbers, has_durations
from abtails.estimators.effects.comparisons import NO_HARM_GROUP, Comparisons

# The standard deviation of the prior on the centre's level, in scales.
_LEVEL_SD = 0.2
_LEAST_DAYS, _MOST_AREAS, _SMALLEST_AREA = 90, 10, 5
# Non-inferiority tests may differ from the rest by this many times as much as an area may.
_UNLIKE = 3.0


class Covariate(ABC):
    """A frozen dataclass of what places a comparison among a history's. It extrapolates nothing beyond their range.

    Attributes:
        scale_sd: The standard deviation of the prior on each of its coefficients in the log scale.
        centre_sd: The same in the centre, in scales; 0 if the centre does not depend on it.
    """

    scale_sd: ClassVar[float]
    centre_sd: ClassVar[float] = 0.0

    @classmethod
    @abstractmethod
    def of(cls, history: Comparisons) -> Self | None:
        """None if the history does not vary in it."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """One for each of its columns, unlike any other covariate's."""

    @abstractmethod
    def columns(self, comparisons: Comparisons) -> list[Floats]:
        """Its values for these comparisons, in the order of `names`."""


@dataclass(frozen=True)
class PlannedError(Covariate):
    """The log of a test's standard error, less the typical one, averaged over its metrics.

    A posterior holds under any stopping rule, if the prior does not look at when the test stopped. So the error is
    taken as `se·√days`, which stopping does not change.

    Attributes:
        typical: The typical log error of each metric.
        limits: The least and the most by which a past test exceeds that.
        days: The typical duration; None if durations are not known.
    """

    typical: list[float]
    limits: tuple[float, float]
    days: float | None

    scale_sd = 0.5

    @classmethod
    def of(cls, history: Comparisons) -> Self | None:
        durations = history.about["days"]
        days = float(durations.median()) if has_durations(durations.to_numpy(float)) else None
        logs = _log_errors(history, days)
        # One round of a median polish, since not every test has every metric.
        level = logs.sub(logs.median()).mean(axis=1)
        typical = logs.sub(level, axis=0).median().fillna(0.0)
        level = logs.sub(typical).mean(axis=1)
        return cls(typical.tolist(), (float(level.min()), float(level.max())), days) if level.std() > 0.01 else None

    @property
    def names(self) -> list[str]:
        return ["error"]

    def columns(self, comparisons: Comparisons) -> list[Floats]:
        level = _log_errors(comparisons, self.days).sub(self.typical).mean(axis=1)
        return [level.fillna(0.0).clip(*self.limits).to_numpy()]


@dataclass(frozen=True)
class Date(Covariate):
    """A test's date, standardised. The fields are in days since 1970.

    Attributes:
        undated: The date taken for a comparison without one: the last, unless the history has such comparisons too.
    """

    first: float
    mean: float
    last: float
    sd: float
    undated: float

    scale_sd, centre_sd = 0.3, 0.2

    @classmethod
    def of(cls, history: Comparisons) -> Self | None:
        day = day_numbers(history.about["date"])
        first, mean, last, sd = map(float, (day.min(), day.mean(), day.max(), day.std()))
        return cls(first, mean, last, sd, mean if day.isna().any() else last) if last - first >= _LEAST_DAYS else None

    @property
    def names(self) -> list[str]:
        return ["date"]

    def columns(self, comparisons: Comparisons) -> list[Floats]:
        day = day_numbers(comparisons.about["date"]).fillna(self.undated).clip(self.first, self.last)
        return [(day.to_numpy() - self.mean) / self.sd]


@dataclass(frozen=True)
class Area(Covariate):
    """Whether a test is in each of the `areas` that have enough experiments for a scale of their own.

    Non-inferiority tests count as one more area, if there are enough of them.
    """

    areas: list[str]

    scale_sd, centre_sd = 0.35, 0.1

    @classmethod
    def of(cls, history: Comparisons) -> Self | None:
        sizes = history.about["experiment"].groupby(history.group).nunique()
        sizes = sizes[(sizes >= _SMALLEST_AREA) & (sizes.index != "")]
        areas = list(sizes.drop(NO_HARM_GROUP, errors="ignore").nlargest(_MOST_AREAS).index)
        if NO_HARM_GROUP in sizes and not history.non_inferiority.all():
            return cls(sorted([*areas, NO_HARM_GROUP]))
        return cls(sorted(areas)) if len(areas) > 1 else None

    def place(self, comparisons: Comparisons) -> Ints:
        """Each comparison's place in `areas`. All other areas share the place after the last."""
        names = comparisons.group if NO_HARM_GROUP in self.areas else comparisons.about["area"]
        return np.asarray(pd.Index(self.areas).get_indexer(pd.Index(names)) % (len(self.areas) + 1))

    @property
    def names(self) -> list[str]:
        return [f"area:{area}" for area in self.areas]

    def columns(self, comparisons: Comparisons) -> list[Floats]:
        place = self.place(comparisons)
        return [(place == k) * (_UNLIKE if area == NO_HARM_GROUP else 1.0) for k, area in enumerate(self.areas)]


@dataclass(frozen=True)
class Covariates:
    """Every covariate; None for one that a fit did not use. Stored coefficients follow this order."""

    error: PlannedError | None = None
    date: Date | None = None
    area: Area | None = None

    @classmethod
    def of(cls, history: Comparisons, *, without: Collection[str] = ()) -> Self:
        kinds = {name: get_args(hint)[0] for name, hint in get_type_hints(cls).items() if name not in without}
        return cls(**{name: kind.of(history) for name, kind in kinds.items()})

    @property
    def scale_sds(self) -> dict[str, float]:
        """The prior's standard deviation for each of the log scale's coefficients."""
        return {name: each.scale_sd for each in self._used for name in each.names}

    @property
    def centre_sds(self) -> dict[str, float]:
        """The same for the centre's."""
        moving = [each for each in self._used if each.centre_sd]
        return {"level": _LEVEL_SD} | {name: each.centre_sd for each in moving for name in each.names}

    def design(self, comparisons: Comparisons) -> tuple[Floats, Floats]:
        """The covariates of the log scale and of the centre, a row each, times their priors' standard deviations."""
        columns = {"level": np.ones(len(comparisons))}
        for each in self._used:
            columns.update(zip(each.names, each.columns(comparisons), strict=True))
        for_scale, for_centre = (
            np.reshape([sd * columns[name] for name, sd in sds.items()], (len(sds), len(comparisons)))
            for sds in (self.scale_sds, self.centre_sds)
        )
        return for_scale, for_centre

    @property
    def areas(self) -> list[str]:
        """Those that have coefficients of their own."""
        return self.area.areas if self.area else []

    def place_of_area(self, comparisons: Comparisons) -> Ints:
        return (self.area or Area([])).place(comparisons)

    def on_scale(self, draws: Floats) -> dict[str, Floats]:
        """Draws of the log scale's coefficients, by name, from those on the rows of `design`."""
        return _named(draws, self.scale_sds)

    def on_centre(self, draws: Floats) -> dict[str, Floats]:
        """The same for the centre's."""
        return _named(draws, self.centre_sds)

    @property
    def _used(self) -> list[Covariate]:
        return [each for each in vars(self).values() if each]

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, stored: Any) -> Any:
        """That format has the fields of all three covariates side by side."""
        match stored:
            case {"log_errors": typical, "error_range": limits, "days": days, "dates": list(dates), "areas": areas}:
                date = dict(zip(("first", "mean", "last", "sd"), dates, strict=False))
                return {
                    "error": {"typical": typical, "limits": limits, "days": days} if typical else None,
                    "date": date | {"undated": stored.get("undated")} if dates else None,
                    "area": {"areas": areas} if areas else None,
                }
        return stored


def _named(draws: Floats, sds: dict[str, float]) -> dict[str, Floats]:
    return {name: sd * column for (name, sd), column in zip(sds.items(), draws.T, strict=True)}


def _log_errors(comparisons: Comparisons, typical_days: float | None) -> pd.DataFrame:
    logs = pd.DataFrame(np.log(comparisons.own_se))
    if typical_days is None:
        return logs
    days = comparisons.about["days"]
    return logs.add(0.5 * np.log(days.where(days > 0, typical_days) / typical_days), axis=0)
