"""What a history shows of each metric, and the rows that do not fit it, in that history or in a weekly file."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Floats, day_numbers
from abtails.data.audit.split import UsualSplits
from abtails.data.audit.validity import trusted
from abtails.data.read.rows import Rows
from abtails.errors import InputError

# A value is unusual if it is this many times off the usual one, and the second many beyond the range of its peers.
_OFF_USUAL, _OFF_RANGE = 20.0, 5.0
# So many rows make a band for new rows, and the second so many can judge each other.
_FEWEST_ROWS, _FEWEST_TO_JUDGE = 3, 10
# Past this z-score the effect may be what is odd, and its error only follows it.
_ORDINARY_Z = 10.0
OUTLIER_GAP = 5.0
"""A result is an outlier if it is this many times the size of the rest."""
_MOST_OUTLIERS = 10
_NUMBERS = ["effect", "se", "stated_se", "given_rate", "n", "control_share"]
# A few precise tests may truly have tiny effects, so other units must show in this share of a metric's rows.
_SHARE_IN_OTHER_UNITS = 0.1
# The p-value under which noisy results hold real effects.
_REAL = 0.01
# An earlier date is a stand-in for a missing one, as 1970-01-01 often is.
_FIRST_PLAUSIBLE = (pd.Timestamp("1990-01-01") - pd.Timestamp(0)).days
_SHORTEST_GAP = 180
_MOST_RUNS = 10


@dataclass(frozen=True)
class Band:
    """The usual value of a positive quantity, and the range outside which it cannot be the same quantity."""

    lowest: float
    usual: float
    highest: float

    @classmethod
    def of(cls, values: Floats) -> Self | None:
        """The band of the densest cluster of `values`, which may be as few as a third of them."""
        logs = np.sort(np.log(values[np.isfinite(values) & (values > 0)]))
        if logs.size < _FEWEST_ROWS:
            return None
        third = max(logs.size // 3, 2)
        start = np.argmin(logs[third:] - logs[:-third])
        centre, reach = logs[start + third // 2], math.log(10)
        for _ in range(5):
            peers = logs[np.abs(logs - centre) <= reach]
            centre = np.median(peers)
            robust_sd = 1.4826 * np.median(np.abs(peers - centre))
            reach = max(math.log(10), 3.5 * robust_sd)
        least, usual, most = np.exp([peers[0], centre, peers[-1]]).tolist()
        return cls(min(usual / _OFF_USUAL, least / _OFF_RANGE), usual, max(usual * _OFF_USUAL, most * _OFF_RANGE))

    def misfit(self, values: Floats) -> Floats:
        """Each value as a multiple of the usual one, where it lies outside the band; otherwise NaN."""
        outside = (values > 0) & ((values < self.lowest) | (values > self.highest)) & np.isfinite(values)
        return np.where(outside, values / self.usual, np.nan)


@dataclass(frozen=True)
class Metric:
    """What is usual for one metric. A band is None where the history has too few rows to show it.

    Attributes:
        error: The stated standard error, and `user_error` that times the root of the users, at an even split.
        rate: The control's rate, where it was given as one, and so could be a fraction or a percentage.
        limit: The `proven_size` beyond which a result is an outlier.
    """

    error: Band | None
    user_error: Band | None
    rate: Band | None
    limit: float

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        ordinary = rows[_is_ordinary(rows)]
        bands = map(Band.of, (ordinary["stated_se"].to_numpy(), _user_error(ordinary), rows["given_rate"].to_numpy()))
        error, user_error, rate = bands
        fitting = np.isnan(cls(error, user_error, rate, math.inf).error_misfit(rows))
        return cls(error, user_error, rate, _limit(trusted(rows[fitting & ~rows["holdback"]])))

    def error_misfit(self, rows: pd.DataFrame) -> Floats:
        """Each row's error as a multiple of the usual one; NaN where it fits, either as it stands or for its users.

        A huge test has a small error for its many users, and a switchback has an ordinary one for its few periods.
        """
        if not self.error:
            return np.full(len(rows), np.nan)
        stated = rows["stated_se"].to_numpy()
        misfit = self.error.misfit(stated)
        if self.user_error:
            each = _user_error(rows)
            for_its_users, as_it_stands = self.user_error.misfit(each), stated / self.error.usual
            agree = np.where(for_its_users > 1, as_it_stands > _OFF_RANGE, as_it_stands < 1 / _OFF_RANGE)
            misfit = np.where(each > 0, np.where(agree, for_its_users, np.nan), misfit)
        return np.where((misfit > 1) & ~_is_ordinary(rows), np.nan, misfit)


@dataclass(frozen=True)
class Yardstick:
    """What is known of a history. It is worked out once, and stored with the run.

    Attributes:
        areas: Their names, as the history spells them.
        lifts: Whether its effects are known to be percent lifts.
        rates_are: What a rate with no percent sign was taken for.
        earliest: The day, counted from 1970, before which a date is isolated.
    """

    metrics: dict[str, Metric] = field(default_factory=dict)
    areas: list[str] = field(default_factory=list)
    splits: UsualSplits = field(default_factory=UsualSplits)
    lifts: bool = False
    rates_are: str | None = None
    earliest: float = -math.inf

    @property
    def spellings(self) -> dict[str, list[str]]:
        """The names that new rows are to take, for `read_results`."""
        return {"metric": list(self.metrics), "area": self.areas}


def proven_size(rows: pd.DataFrame, *, lifts: bool) -> pd.Series:
    """The least size that each result vouches for, so that a noisy one neither is an outlier nor hides one.

    A lift over the pooled mean stops at 200%, however large the fault, so it is taken over the smaller arm.
    """
    size = rows["effect"].abs() - 2 * rows["se"]
    return size / (1 - size / 200).clip(lower=0.01) if lifts else size


def measure(rows: pd.DataFrame) -> dict[str, Metric]:
    """From usable results, with `stated_se` and `given_rate` as `read_results` gives them, and their `size`."""
    columns = [*_NUMBERS, "experiment", "size", "holdback", "valid_prob"]
    places, numbers = rows.groupby("metric", observed=True).indices, rows[columns]
    unknown = Metric(None, None, None, math.inf)
    return {
        str(name): Metric.of(numbers.iloc[at]) if len(at) >= _FEWEST_ROWS else unknown for name, at in places.items()
    }


def against(yardstick: Yardstick, table: pd.DataFrame, *, own: bool) -> pd.DataFrame:
    """For each row: its `error` and its `rate` as multiples of the usual ones where they do not fit, and whether it
    is an `outlier`. With `own`, the yardstick was made from these rows."""
    error, rate = np.full((2, len(table)), np.nan)
    limit = np.full(len(table), np.inf)
    numbers = table[_NUMBERS]
    for name, at in table.groupby("metric", observed=True).indices.items():
        if usual := yardstick.metrics.get(str(name)):
            limit[at] = usual.limit
            if own and len(at) < _FEWEST_TO_JUDGE:
                continue
            rows = numbers.iloc[at]
            error[at] = usual.error_misfit(rows)
            if usual.rate:
                rate[at] = usual.rate.misfit(rows["given_rate"].to_numpy())
    if yardstick.lifts:  # A lift's error from counts has no units to be wrong in.
        error[table["counted"]] = np.nan
    if own:  # One metric's rates may truly be far apart, as on different pages.
        rate[~(np.abs(np.abs(np.log10(rate)) - 2) < 0.3)] = np.nan
    return pd.DataFrame({"error": error, "rate": rate, "outlier": table["size"] > limit}, table.index)


def is_too_precise(rows: pd.DataFrame, misfit: pd.Series) -> pd.Series:
    """The results whose error is far too small both for their users and for their effect, so that it is not theirs."""
    return (misfit < 1) & rows["n"].notna() & ~_is_ordinary(rows)


def _is_ordinary(rows: pd.DataFrame) -> np.ndarray:
    return (rows["effect"].abs() < _ORDINARY_Z * rows["se"]).to_numpy()


def _user_error(rows: pd.DataFrame) -> Floats:
    share = rows["control_share"].fillna(0.5)
    even_users = (4 * share * (1 - share) * rows["n"]).clip(lower=0)
    return np.asarray(rows["stated_se"] * np.sqrt(even_users), dtype=float)


def _limit(rows: pd.DataFrame) -> float:
    """`OUTLIER_GAP` times the largest result, once the few experiments that far beyond all the others are set apart."""
    sizes = rows["size"].groupby(pd.factorize(rows["experiment"])[0]).max()
    if len(sizes) < _FEWEST_ROWS:
        return math.inf
    few = min(len(sizes) // 5, _MOST_OUTLIERS)
    # Noise alone gives results of three errors, so nothing smaller is a measure of the rest.
    largest = sizes.nlargest(few + 1).clip(lower=3 * rows["se"].median()).to_numpy()
    gaps = np.flatnonzero(largest[:-1] > OUTLIER_GAP * largest[1:])
    return OUTLIER_GAP * float(largest[gaps[-1] + 1] if gaps.size else largest[0])


def refuse_other_units(rows: Rows, table: pd.DataFrame, misfit: pd.Series, what: str, *, weekly: bool) -> None:
    """Refuse a file in which a metric changes its units.

    `misfit` has each usable row's `what`, error or rate, as a multiple of the usual one, or NaN where it fits.
    """
    if misfit.count() < min(2, len(misfit)) or misfit.empty:
        return
    usable = table.loc[misfit.index, ["metric", "experiment", "effect", "se", "origin", "row"]].assign(misfit=misfit)
    for name, own in usable.groupby("metric", observed=True):
        if own["misfit"].count() == 0:
            continue
        factor = own["misfit"].quantile(0.5, interpolation="lower")
        odd = own["misfit"] > 1 if factor > 1 else own["misfit"] < 1
        if weekly:
            changed = odd.mean() > 0.5
        elif what == "rate":
            changed = odd.sum() >= _FEWEST_ROWS and odd.mean() >= _SHARE_IN_OTHER_UNITS
        else:
            is_noisy = odd if factor > 1 else ~odd
            changed = odd.sum() >= _FEWEST_ROWS and _effects_differ_too(own[is_noisy], own[~is_noisy])
        if changed:
            size = f"{max(factor, 1 / factor):,.0f} times {'larger' if factor > 1 else 'smaller'}"
            raise InputError(
                f"{_places(rows, own[odd].sort_values(['origin', 'row']))}: the {what}s on {name!r} are about {size} "
                f"than those in {'the history' if weekly else 'the other rows'}, so it seems that the units differ, as "
                "percents and fractions do. Write every row in the same units. If they already are, set "
                "`units_check: false`."
            )


def _effects_differ_too(noisy: pd.DataFrame, precise: pd.DataFrame) -> bool:
    """Whether the noisy results hold real effects, which are ten times the size of those of many precise results.

    Traffic changes only the errors. A change of units scales the true effects as well.
    """
    if len(precise) < _SHARE_IN_OTHER_UNITS * (len(noisy) + len(precise)):
        return False
    squares = ((noisy["effect"] / noisy["se"]) ** 2).groupby(noisy["experiment"], observed=True).mean()
    are_real = special.chdtrc(len(squares), squares.sum()) < _REAL
    return bool(are_real and noisy["effect"].abs().median() > 10 * precise["effect"].abs().median())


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


def _places(rows: Rows, found: pd.DataFrame) -> str:
    """The rows in the first file that has any, with each run of them as its ends."""
    files = found["origin"].map(lambda origin: rows.origins[int(origin)].file)
    numbers = np.unique(found.loc[files == files.iloc[0], "row"].astype(int))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = ", ".join(f"{run[0]} to {run[-1]}" if run.size > 1 else str(run[0]) for run in runs[:_MOST_RUNS])
    more = len(runs) > _MOST_RUNS or files.nunique() > 1
    return f"{files.iloc[0] or 'The data'}, {'rows' if numbers.size > 1 else 'row'} {listed}{' and more' * more}"
