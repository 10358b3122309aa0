"""What a column's cells show about its meaning, where its header misleads or says nothing."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from abtails.reader import values
from abtails.reader.control import control_word
from abtails.reader.header import called, words_of
from abtails.reader.launches import launch_column
from abtails.reader.layout import SIDES, found_unmapped, shape_of
from abtails.reader.parse import holds_dates
from abtails.reader.sheet import Sheet
from abtails.reader.status import RUNNING

_PHASE = re.compile(
    r"(?:(?:experiment|test|ramp|ramp up|rampup|rollout|traffic|allocation) )?(?:phase|stage|ramp|step|wave)"
    r"(?: (?:id|name|number|no|index))?"
)
_Columns = Mapping[str, str | None]


def drop_misfits(sheet: Sheet, columns: _Columns) -> dict[str, str | None]:
    """`columns`, without the guesses from headers that the cells do not bear out."""
    return {
        field: name
        for field, name in columns.items()
        if name is None or name not in sheet.cells or found_unmapped(field, name) or _fits(sheet, field, name, columns)
    }


def _fits(sheet: Sheet, field: str, name: str, columns: _Columns) -> bool:
    if field == "is_control":
        words = _words(sheet, name).str.lower()
        return any(map(control_word, words.unique())) or bool(words.isin(["", *values.FLAGS]).all())
    if field == "status" and words_of(name) == "state":  # It may be Texas.
        return bool(called(_words(sheet, name), f"{RUNNING}|live|stopped|finished|completed?|ended|done").any())
    if field == "date":  # A launch date that some experiments lack is not their start.
        used = {ours: theirs for ours, theirs in columns.items() if theirs and ours == "experiment"}
        return name not in sheet.cells.columns.drop_duplicates(keep=False) or not launch_column(sheet, [name], used)
    if "denominator" in field:  # Alone, it may only count the users.
        return any(side + "sum_product" in columns for side in ("", *SIDES))
    return True


def key_columns(sheet: Sheet, columns: _Columns, unused: Sequence[str]) -> dict[str, str]:
    """The `variant`, the `experiment` and a ramp's phases, where `columns` lacks them and only one column fits."""
    shape = shape_of([*columns, "experiment"])
    keys = {
        field: _words(sheet, name)
        for field in ("experiment", "variant", "metric", "snapshot")
        if (name := columns.get(field)) and name in sheet.cells
    }
    launches = launch_column(sheet, unused, {})
    free = [name for name in unused if not launches or name != launches.name]
    phases = [name for name in free if _PHASE.fullmatch(words_of(name))]
    found = {}

    def settle(field: str, fitting: Sequence[str]) -> None:
        if len(fitting) == 1:
            found[field] = fitting[0]
            keys[field] = _words(sheet, fitting[0])

    if shape == "arms" and "variant" not in columns:
        settle("variant", [name for name in free if _holds_arms(_words(sheet, name))])
    if "experiment" not in columns:
        names = [name for name in [*free, columns.get("idea")] if name and name not in (*phases, *found.values())]
        others = pd.DataFrame(keys | {name: _words(sheet, name) for name in phases}, index=sheet.cells.index)
        others = others[~sheet.cells.duplicated()]
        fitting = [name for name in names if _holds_experiments(sheet, name, others, of_arms=shape == "arms")]
        # Whole numbers may be an id, but also a count that was not recognised.
        texts = [name for name in fitting if not _words(sheet, name).str.fullmatch(r"\d*").all()]
        settle("experiment", texts or (fitting if shape else []))
    if shape == "arms" and "variant" in keys and ("experiment" in keys or "experiment" in columns):
        arms = pd.DataFrame(keys)
        count = len(arms.drop_duplicates()) if phases else 0
        settle(
            "part", [name for name in phases if len(arms.assign(part=_words(sheet, name)).drop_duplicates()) > count]
        )
    return found


def _holds_arms(words: pd.Series) -> bool:
    names = words.unique()
    return 0 < sum(control_word(name) is not None for name in names[:1000]) < len(names)


def _holds_experiments(sheet: Sheet, name: str, others: pd.DataFrame, *, of_arms: bool) -> bool:
    """Whether a column of names tells apart the rows that agree on `others`, and leaves each arm another to meet."""
    words = _words(sheet, name)
    if words.iloc[0] == "" or words.str.fullmatch(r"[-+]?\d*[.,]\d+%?|\d+%").any() or holds_dates(sheet, name):
        return False
    rows = others.assign(experiment=words.mask(words == "").ffill())
    if not of_arms:
        return not rows.duplicated().any()
    has_partner = rows.drop(columns="variant", errors="ignore").duplicated(keep=False)
    return bool(has_partner.mean() > 0.8) and not ("variant" in rows and rows.duplicated().any())


def _words(sheet: Sheet, name: str) -> pd.Series:
    """The text of the first column of that name."""
    return values.tidy(sheet.cells.iloc[:, list(sheet.cells.columns).index(name)])
