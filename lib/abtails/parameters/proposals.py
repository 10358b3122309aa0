"""What the names in a history suggest: which metrics should fall, and which launches a holdback measures."""

import re
from collections.abc import Iterable
from datetime import date

import pandas as pd

from abtails.reader.header import words_of

_FALLING = re.compile(
    r"\b(?:(?:refund|chargeback|error|crash|churn|bounce|complaint|timeout|defect|fraud|dispute)(?:e?s|e?d)?"
    r"|latenc(?:y|ies)|cancel\w*|unsub\w*|uninstall\w*|abandon\w*|fail(?:ures?|ed)?|opt ?outs?|drop ?offs?|spam"
    r"|page ?load(?! (?:count|success))|(?:load|loading|response|wait|render|startup) (?:times?|ms|sec\w*|duration)"
    r"|(?:support|service|cs) (?:contact|ticket|call|request|case)s?|contact rate|rebuffer\w*|ttfb|lcp|cac|cpa)\b"
)
_PERHAPS_FALLING = re.compile(r"\b(?:returns?|costs?|exits?|tickets?|ms|delays?|late|time to|zero results?|bugs?)\b")
_REVERSED = re.compile(
    r"\b(?:free|no|non|not|without|net|after|less|minus|excl\w*|saved?|saves|prevent\w*|avoid\w*|recover\w*|resol\w*"
    r"|reduc\w*|retained|winback|deflect\w*|speed|score|success\w*|satisfaction|adj\w*|revenue)\b"
)


def falling_metrics(metrics: Iterable[str]) -> tuple[list[str], list[str]]:
    """The metrics whose names plainly say that lower is better, and those whose names only hint at it."""
    words = {metric: words_of(metric) for metric in metrics}
    plain = [metric for metric, name in words.items() if _FALLING.search(name) and not _REVERSED.search(name)]
    hinted = [metric for metric, name in words.items() if _FALLING.search(name) or _PERHAPS_FALLING.search(name)]
    return plain, [metric for metric in hinted if metric not in plain]


def holdback_dates(table: pd.DataFrame) -> dict[str, tuple[date, date] | None]:
    """For each holdback, the year, half or quarter in its name, or else the span since the holdback before it."""
    dates = table[table["holdback"]].groupby("experiment")["date"].min()
    spans: dict[str, tuple[date, date] | None] = {}
    for name, own in dates.items():
        start = dates[dates < own].max() if (dates < own).any() else table["date"].min()
        eve = own - pd.Timedelta(days=1)
        before = (start.date(), eve.date()) if start <= eve else None
        spans[str(name)] = _named_period(str(name), own) or before
    return spans


def _named_period(name: str, own: pd.Timestamp) -> tuple[date, date] | None:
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
