"""Rates, which an export may write as fractions or as percents."""

import re
from collections.abc import Callable

import pandas as pd

from abtails.data.read.frames import within
from abtails.data.read.sheet import Sheet, UndecidedError, read_numbers

BARE = "bare:"
"""The prefix of a column that holds rates with no percent sign, until their unit is settled."""
_WELL_ABOVE_ONE = 1.5
# A fraction among percents is about 100 times below its metric's median, and rates differ among experiments.
_FAR_BELOW = 20


def read_rates(sheet: Sheet, name: str, decimal: str) -> tuple[pd.Series, pd.Series]:
    """Shares of users: as fractions, those whose cell or header says percent; and the others as they are written."""
    rates, signs = read_numbers(sheet, name, decimal)
    percent = signs | bool(re.search("%|pct|percent", name, re.IGNORECASE))
    return rates.where(percent) / 100, rates.mask(percent)


def settle_rates(
    frame: pd.DataFrame, declared: str | None, place: Callable[[pd.Series], str]
) -> tuple[pd.DataFrame, str | None]:
    """`frame` with every rate as a fraction, and the unit of its bare rates if it had any."""
    names = [name for name in frame.columns if name.startswith(BARE)]
    bare = frame[names]
    frame = frame.drop(columns=names)
    if bare.isna().all(axis=None):
        return frame, None
    unit = declared or _rate_unit(frame, pd.concat([bare[name].dropna() for name in names]), place)
    for name in names:
        field = name.removeprefix(BARE)
        frame[field] = frame[field].fillna(bare[name] / (100 if unit == "percent" else 1))
    return frame, unit


def _rate_unit(frame: pd.DataFrame, rates: pd.Series, place: Callable[[pd.Series], str]) -> str:
    """Fractions if none is above 1, and percents if every metric plainly is. Anything between is a question."""
    if (rates <= 1).all():
        return "fraction"
    rates = rates[rates > 0]
    typical = within(rates, "median", frame["metric"].loc[rates.index])
    unlike_percent = (typical < _WELL_ABOVE_ONE) | ((rates <= 1) & (rates * _FAR_BELOW < typical))
    if not unlike_percent.any():
        return "percent"
    doubted = rates[unlike_percent]
    lowest = frame.loc[doubted.nsmallest(1).index].iloc[0]
    highest = frame.loc[rates.nlargest(1).index].iloc[0]
    raise UndecidedError(
        f"The rates could be fractions or percents: {place(lowest)} has {doubted.min():g}, and {place(highest)} has "
        f"{rates.max():g}. Write `rates_are: percent` if 0.8 means 0.8%, or `rates_are: fraction` if it means 80%, "
        "which leaves out any rate above 1. If the rows differ in their unit, give the percents a percent sign.",
        "rates_are",
        "percent",
    )
