"""Steps on a frame of rows that reading and screening share: optional columns, and answers for groups of rows."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from abtails.arrays import Floats

_Summary = Literal["any", "all", "size", "count", "nunique", "sum", "mean", "median", "min", "max", "idxmin", "first"]


def column(frame: pd.DataFrame, field: str) -> Floats:
    """The numbers of `field`, all missing if there is no such column."""
    if field not in frame:
        return np.full(len(frame), np.nan)
    return frame[field].to_numpy(dtype=float, na_value=np.nan)


def series(frame: pd.DataFrame, field: str) -> pd.Series:
    """The same under the frame's index."""
    return pd.Series(column(frame, field), frame.index)


def seconds(frame: pd.DataFrame, field: str) -> pd.Series:
    """The dates of `field` in seconds since 1970, all missing if there is no such column."""
    return (frame[field] - pd.Timestamp(0)).dt.total_seconds() if field in frame else series(frame, field)


def first(*choices: Floats) -> Floats:
    """For each row, the first choice that is not missing."""
    value = choices[0]
    for choice in choices[1:]:
        value = np.where(np.isnan(value), choice, value)
    return value


def group(frame: pd.DataFrame, keys: Iterable[str]) -> pd.Series:
    """A number for each row's values of `keys`, in the order of their first appearance. A blank is a value too."""
    numbers = np.zeros(len(frame), dtype=np.intp)
    for key in keys:
        codes, values = pd.factorize(frame[key], use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(values) + codes)[0]
    return pd.Series(numbers, frame.index)


def within(values: pd.Series, how: _Summary, *groups: pd.Series) -> pd.Series:
    """For each row, a summary of the `values` of all the rows that agree with it on `groups`."""
    return values.groupby(list(groups), observed=True, sort=False).transform(how)


def variant_counts(frame: pd.DataFrame) -> pd.Series:
    """How many variants each row's experiment has."""
    return within(frame["variant"].cat.codes, "nunique", frame["experiment"].cat.codes)
