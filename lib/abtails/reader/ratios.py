"""Ratio metrics, such as revenue per order, whose denominator is not the number of users.

`spread.arm` does the arithmetic. These checks see that no ratio passes for its numerator per user.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from abtails.reader import synonyms, values
from abtails.reader.header import words_of
from abtails.reader.layout import RATIO, SIDES, Layout
from abtails.reader.sheet import Sheet, UndecidedError

_DENOMINATORS = tuple(side + "denominator_sum" for side in ("", *SIDES))


def refuse_unread_denominators(sheet: Sheet, layout: Layout, mapping: Mapping[str, str | None]) -> None:
    """Refuse a denominator that lacks the other sums of the delta method, or that was left unmapped."""
    sides = SIDES if layout.shape == "comparisons" else ("",)
    needed = [side + field for side in sides for field in RATIO]

    def refusal(name: str, field: str, found: Mapping[str, str]) -> UndecidedError:
        lacking = ", ".join(f"`{each}`" for each in needed if each not in found)
        return UndecidedError(
            f"{sheet.name or 'The data'}: the column {name!r} seems to belong to a ratio metric. To "
            f"read the ratio, map these sums over users under `columns`: {lacking}. To read the other columns "
            f"without it, write `columns: {{{field}: null}}`.",
            f"columns.{field}",
        )

    parts = list(layout.parts.values())
    for part in parts:
        for field in _DENOMINATORS:
            if field in part and not part.keys() >= set(needed):
                raise refusal(part[field], field, part)
    if any(mapping.get(field, "") is None or field in part for field in _DENOMINATORS for part in parts):
        return
    # A sum of products gives a ratio away, whatever its denominator is called.
    products = [name for part in parts for field, name in part.items() if field.endswith("sum_product")]
    for name in [*products, *filter(_of_a_ratio, layout.unused(sheet))]:
        users = (values.text(sheet, part[side + "n"]) for part in parts for side in sides)
        cells = values.text(sheet, name)
        given = ~values.is_missing(cells) & ~cells.str.fullmatch(r"0(?:[.,]0+)?")
        if not any((cells == counts)[given].all() for counts in users):
            raise refusal(name, sides[0] + "denominator_sum", parts[0])


def _of_a_ratio(header: str) -> bool:
    says_denominator = bool(re.search(r"\bden(?:om(?:inators?)?)?\b", words_of(header)))
    return says_denominator or any(field.endswith("sum_product") for field in synonyms.candidates([header]))


def mark_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a denominator missing for a plain metric, and 0 for an arm of a ratio metric that has none.

    Exports write either for both. A metric is a ratio in an experiment if any arm there has a denominator.
    """
    fields = [field for field in _DENOMINATORS if field in frame]
    if not fields:
        return frame
    denominators = frame[fields].fillna(0.0)
    given = (denominators != 0).any(axis=1)
    is_ratio = given.groupby([frame["experiment"], frame["metric"]], observed=True).transform("any")
    return frame.assign(**{field: denominators[field].where(is_ratio, np.nan) for field in fields})
