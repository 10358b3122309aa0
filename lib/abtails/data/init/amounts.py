"""Columns that describe an amount for each user under its own name, such as `totalRevenue` and `revenue_sum_sq`."""

import re
from collections.abc import Sequence

from abtails.data.read.names import candidates, words_of

# A header's measure is the first of these that it has. With none, as in `revenue`, it is a sum.
_MEASURES = {
    "sum_squares": r"squared?s?|sq|sumsq|ss",
    "sd": r"sd|std|stdd?ev|deviation",
    "variance": r"var|variance",
    "mean": r"mean|avg|average",
}
_FILLER = r"total|sum|of|standard|dev|per (?:user|visitor)"
_NOT_THE_NAME = re.compile(rf"\b(?:{'|'.join([*_MEASURES.values(), _FILLER])})\b")
_COMPLETE = (("sum", "sum_squares"), ("mean", "sd"), ("mean", "variance"))


def amount_columns(headers: Sequence[str]) -> dict[str, str]:
    """Our names for the first two headers that give the mean and the spread of one amount, or else nothing.

    >>> amount_columns(["visitors", "conversions", "totalRevenue", "totalSumSquaredRevenue"])
    {'sum': 'totalRevenue', 'sum_squares': 'totalSumSquaredRevenue'}
    """
    amounts: dict[str, dict[str, str]] = {}
    for header in headers:
        words = words_of(header)
        measure = next(
            (field for field, pattern in _MEASURES.items() if re.search(rf"\b(?:{pattern})\b", words)), "sum"
        )
        name = " ".join(_NOT_THE_NAME.sub("", words).split())
        amounts.setdefault(name, {})[measure] = header
    for name, measures in amounts.items():
        is_amount = not candidates([name]).keys() & {"successes", "rate", "effect"}
        for fields in _COMPLETE:
            if is_amount and measures.keys() >= set(fields):
                return {field: measures[field] for field in fields}
    return {}
