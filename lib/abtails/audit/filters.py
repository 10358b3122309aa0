"""The user's choice of which comparisons to study."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches

import pandas as pd

from abtails.errors import InputError
from abtails.reader.rows import SEGMENT

Verdict = tuple[str, str, pd.Series]
"""A reason, its label in plain words, and the rows that it rejects."""


@dataclass(frozen=True)
class Filters:
    """Conditions on a comparison. `None`, `False` and empty collections set no condition."""

    exclude_dates: Sequence[tuple[date, date]]
    since: date | None
    until: date | None
    keep: Mapping[str, Sequence[str]]
    drop: Mapping[str, Sequence[str]]
    drop_triggered: bool
    min_traffic_share: float | None
    single_treatment: bool
    min_days: float | None
    max_days: float | None
    min_users: float | None
    required_metrics: Sequence[str]


def unwanted_segments(rows: pd.DataFrame, filters: Filters, *, partial: bool) -> pd.Series:
    """The rows that `keep` and `drop` reject."""
    unwanted = pd.Series(False, index=rows.index)
    for key, conditions in (("keep", filters.keep), ("drop", filters.drop)):
        for column, values in conditions.items():
            if SEGMENT + column in rows:
                cells = rows[SEGMENT + column]
                if not partial:
                    require_known(f"filters.{key}.{column}", values, list(cells.unique()))
                unwanted |= cells.isin(values) == (key == "drop")
    return unwanted


def require_known(key: str, names: Collection[str], known: Collection[str]) -> None:
    """Refuse a name that the data does not hold, since a misspelling would silently do nothing."""
    for name in names:
        if name not in known:
            near = get_close_matches(name, list(known)[:10_000], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"It has {sorted(known)[:20]}."
            raise InputError(f"`{key}` names {name!r}, which is not in the data. {hint}")


def apply_filters(table: pd.DataFrame, filters: Filters, *, partial: bool) -> Iterator[Verdict]:
    """Judge each comparison. An unknown value fails a bound, but lies in no excluded range of dates."""

    def known(column: str, key: str) -> bool:
        if table[column].notna().any():
            return True
        if partial:
            return False
        raise InputError(f"`{key}` needs the column `{column}`, which the data lacks. Map it under `columns`.")

    day = table["date"].dt.normalize()
    if filters.exclude_dates and known("date", "exclude_dates"):
        inside = pd.Series(False, index=table.index)
        for first, last in filters.exclude_dates:
            inside |= day.between(pd.Timestamp(first), pd.Timestamp(last))
        yield "excluded_dates", "In an excluded range of dates", inside
    if filters.since and known("date", "filters.since"):
        yield "too_early", f"Dated before {filters.since}, or undated", ~(day >= pd.Timestamp(filters.since))
    if filters.until and known("date", "filters.until"):
        yield "too_late", f"Dated after {filters.until}, or undated", ~(day <= pd.Timestamp(filters.until))
    yield "column_filter", "Outside the chosen segment", table["unwanted"]
    if filters.drop_triggered and known("triggered", "filters.drop_triggered"):
        yield "triggered", "Analysed only on triggered users", table["triggered"] == 1
    if (share := filters.min_traffic_share) and known("traffic_share", "filters.min_traffic_share"):
        yield (
            "partial_traffic",
            f"Not known to cover {share:.0%} of traffic",
            ~(table["traffic_share"] >= share),
        )
    if filters.single_treatment:
        treatments = table["variant"].cat.codes.mask(table["aa"])
        variants = treatments.groupby(table["experiment"].cat.codes).transform("nunique")
        yield "several_treatments", "One of several treatments", (variants > 1) & ~table["aa"]
    if (days := filters.min_days) and known("days", "filters.min_days"):
        yield "too_short", f"Ran under {days:g} days, or for an unknown time", ~(table["days"] >= days)
    if (days := filters.max_days) and known("days", "filters.max_days"):
        yield "too_long", f"Ran over {days:g} days, or for an unknown time", ~(table["days"] <= days)
    if (users := filters.min_users) and known("n", "filters.min_users"):
        yield "too_small", f"Under {users:,.0f} users, or an unknown number", ~(table["n"] >= users)


def lacking_metrics(table: pd.DataFrame, usable: pd.Series, metrics: Collection[str]) -> pd.Series:
    """The rows of comparisons that have no usable result for one of `metrics`."""
    present = usable & table["metric"].isin(list(metrics))
    comparison = table.groupby(["experiment", "variant"], observed=True).ngroup()
    return present.groupby(comparison).transform("sum") < len(metrics)
