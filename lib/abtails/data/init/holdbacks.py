"""A first guess, from its name and date, at the launches that each holdback covers."""

import re
from datetime import date

import pandas as pd

from abtails.data.read.names import words_of

Span = tuple[date, date]
_MONTHS = {"q 1": (1, 3), "q 2": (4, 6), "q 3": (7, 9), "q 4": (10, 12), "h 1": (1, 6), "h 2": (7, 12)}
_EXCEPT = r"\b(?:excl\w*|except|ex|without|non|not|minus|but)\b"


def guess_scopes(table: pd.DataFrame) -> dict[str, dict[str, str | list[str]]]:
    """Each holdback's entry for `holdbacks`. It is empty where the name and the date suggest no simple scope."""
    ideas = table[~table["holdback"]]
    launched = list(ideas.loc[ideas["shipped"] != 0, "experiment"].unique())
    areas = [area for area in ideas["area"].unique() if area]
    dates = table[table["holdback"]].groupby("experiment")["date"].min()
    areas_of = {name: _named_in(str(name), areas) for name in dates.index}
    # In "Checkout holdout 2025", neither word names a launch, even if some test is called Checkout or 2025.
    launched = [name for name in launched if name not in areas and not re.fullmatch(r"20\d\d|[qh] \d", words_of(name))]
    launch_of = {name: _named_in(str(name), launched)[:1] for name in dates.index}

    scopes: dict[str, dict[str, str | list[str]]] = {str(name): {} for name in dates.index}
    for name, own in dates.items():
        if re.search(_EXCEPT, words_of(str(name))) or (len(areas_of[name]) > 1 and not launch_of[name]):
            continue
        alike = dates[[areas_of[other] == areas_of[name] and not launch_of[other] for other in dates.index]]
        if launch_of[name]:
            scopes[str(name)] = {"launches": launch_of[name]}
        elif span := _named_period(str(name), own) or _since_the_last(own, alike, table["date"].min()):
            scopes[str(name)] = {"from": str(span[0]), "to": str(span[1])}
            if areas_of[name]:
                scopes[str(name)]["area"] = areas_of[name][0]
    return scopes


def _named_in(name: str, candidates: list[str]) -> list[str]:
    """The longest first."""
    words = f" {words_of(name)} "
    return sorted((each for each in candidates if f" {words_of(each)} " in words), key=len, reverse=True)


def _since_the_last(own: pd.Timestamp, holdbacks: pd.Series, first_test: pd.Timestamp) -> Span | None:
    earlier = holdbacks[holdbacks < own]
    start, eve = earlier.max() if len(earlier) else first_test, own - pd.Timedelta(days=1)
    return (start.date(), eve.date()) if start <= eve else None


def _named_period(name: str, own: pd.Timestamp) -> Span | None:
    words = words_of(name)
    parts = re.findall(r"\b(?:q [1-4]|h [12])\b", words)
    months = [_MONTHS[part] for part in parts] or [(1, 12)]
    month, last_month = months[0][0], months[-1][1]
    years = [int(year) for year in re.findall(r"\b20\d\d\b", words)]
    if not years and parts:
        years = [2000 + int(year) for year in re.findall(r"\b\d\d\b", words)]
    # A number far from the experiment's own date is an id, and no year.
    years = [year for year in years if pd.isna(own) or abs(year - own.year) <= 2]
    if not years and parts and pd.notna(own):
        years = [own.year - (month > own.month)]
    if not years:
        return None
    first, last = date(min(years), month, 1), (pd.Timestamp(max(years), last_month, 1) + pd.offsets.MonthEnd()).date()
    return (first, last) if first < last else None
