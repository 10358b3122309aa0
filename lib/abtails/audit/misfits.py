"""Rows that do not fit the history's yardstick: in other units, with another kind of error, or on a stray date."""

import math

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader.rows import Rows
from abtails.reader.spread import ARM_SPREADS, ERRORS

# The factors that percentages and fractions would differ by, given the spread of honest errors.
_HUNDREDFOLD = (30, 300)
# An earlier date is a stand-in for a missing one, as 1970-01-01 often is.
_FIRST_PLAUSIBLE = (pd.Timestamp("1990-01-01") - pd.Timestamp(0)).days
_SHORTEST_GAP = 180
_MOST_RUNS = 10


def refuse_other_units(rows: Rows, table: pd.DataFrame, misfit: pd.Series, what: str, *, weekly: bool) -> None:
    """Refuse a file in which a metric changes its units. A stray row or two is only left out.

    `misfit` has each usable row's `what`, error or rate, as a multiple of the usual one, or NaN where it fits.
    """
    odd = misfit.notna()
    if not odd.any():
        return
    metric = table.loc[misfit.index, "metric"]
    hundredfold = misfit.where(misfit > 1, 1 / misfit).between(*_HUNDREDFOLD)
    by_metric = pd.DataFrame({"odd": odd, "hundredfold": hundredfold}).groupby(metric, observed=True)
    share, count = by_metric["odd"].mean(), by_metric.sum()
    if weekly:
        changed = (share > 0.5) & (odd.sum() >= min(2, len(odd)))
    else:
        changed = (count["hundredfold"] >= 3) | ((count["odd"] >= 3) & (share >= 0.1))
    if not changed.any():
        return
    name = changed.idxmax()
    found = table.loc[misfit.index[odd & (metric == name)]].sort_values(["origin", "row"])
    factor = float(misfit[found.index].median())
    size = f"{max(factor, 1 / factor):,.0f} times {'larger' if factor > 1 else 'smaller'}"
    raise InputError(
        f"{_places(rows, found)}: the {what}s on {name!r} are about {size} than those in "
        f"{'the history' if weekly else 'the other rows'}, so the units differ, as percents and fractions do. Write "
        "every row in the same units. If they are the same, set `units_check: false`."
    )


def plausible_days(dates: pd.Series) -> tuple[float, float]:
    """The first and last day, counted from 1970, that would not be isolated from the bulk of these dates.

    The bulk is all but the first and last twentieth of the distinct days, or up to three of them. It grows by each
    date that is no further from it than 180 days, half its span, or three times its own longest pause.
    """
    days = np.unique(day_numbers(dates).dropna().to_numpy() // 1)
    days = days[days >= _FIRST_PLAUSIBLE]
    if not days.size:
        return -math.inf, math.inf
    few = max(days.size // 20, min(days.size // 4, 3))
    first, last = few, days.size - 1 - few
    pauses = np.diff(days)
    reach = max(_SHORTEST_GAP, (days[last] - days[first]) / 2, 3 * pauses[first:last].max(initial=0))
    breaks = np.flatnonzero(pauses > reach)
    earliest = days[breaks[breaks < first].max(initial=-1) + 1] - reach
    latest = days[breaks[breaks >= last].min(initial=days.size - 1)] + reach
    return max(float(earliest), _FIRST_PLAUSIBLE), float(latest)


def day_numbers(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)


def odd_errors(rows: Rows, table: pd.DataFrame) -> pd.DataFrame:
    """The cells of these rows' errors, as `History.bad_values` lists them."""
    spreads = [side + name for side in ("", "treatment_") for name in (*ARM_SPREADS, "rate", "successes")]
    fields = ERRORS if rows.shape == "effects" else spreads
    return rows.cells(table, "gives an error far from the usual one for this metric", *fields)


def _places(rows: Rows, found: pd.DataFrame) -> str:
    """The rows in the first file that has any, with each run of them as its ends."""
    files = found["origin"].map(lambda origin: rows.origins[int(origin)].file)
    numbers = np.unique(found.loc[files == files.iloc[0], "row"].astype(int))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = ", ".join(f"{run[0]} to {run[-1]}" if run.size > 1 else str(run[0]) for run in runs[:_MOST_RUNS])
    more = len(runs) > _MOST_RUNS or files.nunique() > 1
    return f"{files.iloc[0] or 'The data'}, {'rows' if numbers.size > 1 else 'row'} {listed}{' and more' * more}"
