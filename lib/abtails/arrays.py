"""The types of arrays and tables, small helpers for them, and the estimate with an interval."""

import base64
import io
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic_core import CoreSchema, core_schema


@dataclass(frozen=True)
class _ArrayOf:
    """Tells `form.load` how to read an array back."""

    dtype: type

    def __get_pydantic_core_schema__(self, *_: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._read, core_schema.any_schema())

    def _read(self, stored: list[Any] | str) -> NDArray[Any]:
        try:
            items = stored if isinstance(stored, list) else np.load(io.BytesIO(base64.b64decode(stored)))
            return np.array(items, dtype=self.dtype, order="C")
        except (TypeError, EOFError) as error:
            raise ValueError(str(error)) from None


class _Parquet:
    """Tells `form.load` how to read a data frame back."""

    def __get_pydantic_core_schema__(self, *_: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(
            lambda text: pd.read_parquet(io.BytesIO(base64.b64decode(text))), core_schema.str_schema()
        )


Table = Annotated[pd.DataFrame, _Parquet()]
Floats = Annotated[NDArray[np.float64], _ArrayOf(np.float64)]
Ints = Annotated[NDArray[np.intp], _ArrayOf(np.intp)]
Flags = Annotated[NDArray[np.bool_], _ArrayOf(np.bool_)]
Array = NDArray[Any]

Z95 = 1.959963984540054
BORDERLINE = 0.2
"""In standard errors. With an effective sample size of 400, this is two Monte Carlo errors of an interval's end."""
KEY = ["experiment", "variant"]
"""The columns that identify a comparison of one variant with its control."""


def cluster_sums(values: Floats, cluster: Ints) -> Floats:
    """Totals of `values`, or of each of its columns, in each cluster that has an entry."""
    present = np.bincount(cluster) > 0
    if values.ndim == 1:
        return np.asarray(np.bincount(cluster, values)[present], dtype=float)
    return np.column_stack([np.bincount(cluster, column)[present] for column in values.T])


def has_durations(days: Floats) -> bool:
    """Whether most durations are known. One that never varies may be only the plan."""
    known = days[days > 0]
    return bool(2 * known.size > days.size and np.ptp(known) > 0)


def day_numbers(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)


def typical_size(effect: Floats, se: Floats) -> float:
    """The unit that fits work in: the median standard error, or the effects' robust spread if that is larger.

    Effects that are NaN are left out. With no other, the unit is 1.
    """
    seen = ~np.isnan(effect)
    if not seen.any():
        return 1.0
    deviation = np.abs(effect[seen] - np.median(effect[seen]))
    return float(max(np.median(se[seen]), 1.4826 * np.median(deviation)))


@dataclass(frozen=True)
class Estimate:
    """A number and its 95% interval. An unbounded end is infinite, and an unknown one is NaN."""

    mean: float
    lower: float
    upper: float

    @classmethod
    def from_error(cls, mean: float, error: float) -> Self:
        return cls(float(mean), float(mean - Z95 * error), float(mean + Z95 * error))

    @classmethod
    def from_draws(cls, draws: Floats) -> Self:
        """The mean and central interval of draws."""
        return cls(float(draws.mean()), *map(float, np.quantile(draws, [0.025, 0.975])))

    @classmethod
    def from_median(cls, draws: ArrayLike) -> Self:
        """The median and central interval of draws; unknown if more than a quarter of them are NaN."""
        values = np.asarray(draws, dtype=float)
        if np.isnan(values).mean() > 0.25:
            return cls(np.nan, np.nan, np.nan)
        return cls(*map(float, np.nanquantile(values, [0.5, 0.025, 0.975], method="inverted_cdf")))

    @classmethod
    def from_ratio(cls, top: Floats, bottom: Floats, cluster: Ints | None = None) -> Self:
        """`sum(top) / sum(bottom)` with its delta-method interval. Entries are independent, or their clusters are."""
        if cluster is not None:
            top, bottom = cluster_sums(top, cluster), cluster_sums(bottom, cluster)
        total = bottom.sum()
        if total == 0:
            return cls(np.nan, np.nan, np.nan)
        ratio = top.sum() / total
        if top.size < 2:
            return cls(float(ratio), np.nan, np.nan)
        return cls.from_error(ratio, np.sqrt(top.size) * np.std(top - ratio * bottom, ddof=1) / total)

    @property
    def error(self) -> float:
        """The standard error that the interval's width implies."""
        return (self.upper - self.lower) / (2 * Z95)

    @property
    def sign(self) -> int:
        """1 if clearly above zero, −1 if clearly below, and otherwise 0. "Clearly" always means this."""
        return int(self.lower > 0) - int(self.upper < 0)

    @property
    def borderline(self) -> bool:
        """Whether an end is so near zero that Monte Carlo error could change the `sign`."""
        return min(abs(self.lower), abs(self.upper)) < BORDERLINE * self.error < np.inf

    def nudged(self, errors: float) -> "Estimate":
        """Moved up by so many of its standard errors."""
        shift = errors and errors * self.error
        return Estimate(self.mean + shift, self.lower + shift, self.upper + shift)

    def times(self, factor: float) -> "Estimate":
        ends = (self.lower * factor, self.upper * factor)[:: -1 if factor < 0 else 1]
        return Estimate(self.mean * factor, *ends)

    def covers(self, value: float) -> bool:
        return self.lower <= value <= self.upper

    def differs_from(self, other: "Estimate") -> bool:
        """Whether two independent estimates differ at the 5% level, by the sides of their intervals that face."""
        low, high = (self, other) if self.mean < other.mean else (other, self)
        return high.mean - low.mean > float(np.hypot(low.upper - low.mean, high.mean - high.lower))
