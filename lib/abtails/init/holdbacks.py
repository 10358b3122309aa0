"""A first guess, from its name and date, at the launches that each holdback covers."""

import re
from datetime import date

import pandas as pd

from abtails.history.names import words_of

Span = tuple[date, date]


def guess_scopes(table: pd.DataFrame) -> dict[str, dict[str, str | list[str]]]:
    """Each holdback's entry for `holdbacks`, which is empty if there is nothing to go by."""
    ideas = table[~table["holdback"]]
    launched = ideas.loc[ideas["shipped"] != 0, "experiment"].unique()
    areas = [area for area in ideas["area"].unique() if area]
    dates = table[table["holdback"]].groupby("experiment")["date"].min()
    area_of = {name: _longest_within(str(name), areas) for name in dates.index}
    launch_of = {name: _longest_within(str(name), list(launched)) for name in dates.index}
    # In "Checkout holdout 2025", neither word names a launch, even if some test is called Checkout or 2025.
    for name, launch in launch_of.items():
        if launch and (words_of(launch) == words_of(area_of[name] or "") or _named_period(launch, dates[name])):
            launch_of[name] = launch if len(words_of(launch).split()) > 2 else None

    scopes: dict[str, dict[str, str | list[str]]] = {}
    for name, own in dates.items():
        alike = dates[[area_of[other] == area_of[name] and not launch_of[other] for other in dates.index]]
        span = _named_period(str(name), own) or _since_the_last(own, alike, table["date"].min())
        scope: dict[str, str | list[str]] = {}
        if launch := launch_of[name]:
            scope["launches"] = [launch]
        elif span:
            scope = {"from": str(span[0]), "to": str(span[1])}
            scope |= {"area": area} if (area := area_of[name]) else {}
        scopes[str(name)] = scope
    return scopes


def _longest_within(name: str, candidates: list[str]) -> str | None:
    words = f" {words_of(name)} "
    return max((each for each in candidates if f" {words_of(each)} " in words), key=len, default=None)


def _since_the_last(own: pd.Timestamp, holdbacks: pd.Series, first_test: pd.Timestamp) -> Span | None:
    earlier = holdbacks[holdbacks < own]
    start, eve = earlier.max() if len(earlier) else first_test, own - pd.Timedelta(days=1)
    return (start.date(), eve.date()) if start <= eve else None


def _named_period(name: str, own: pd.Timestamp) -> Span | None:
    words = words_of(name)
    part = re.search(r"\b(q [1-4]|h [12])\b", words)
    months, number = ({"q": 3, "h": 6}[part[1][0]], int(part[1][2])) if part else (12, 1)
    month = months * (number - 1) + 1
    years = [int(year) for year in re.findall(r"\b20\d\d\b", words)]
    if not years and part:
        years = [2000 + int(year) for year in re.findall(r"\b\d\d\b", words)]
    # A number far from the experiment's own date is an id, and no year.
    years = [year for year in years if pd.isna(own) or abs(year - own.year) <= 2]
    if not years and part and pd.notna(own):
        years = [own.year - (month > own.month)]
    if not years:
        return None
    end = pd.Timestamp(max(years), month, 1) + pd.DateOffset(months=months, days=-1)
    return date(min(years), month, 1), end.date()
