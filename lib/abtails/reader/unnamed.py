"""A guard for arms without a `variant` column.

Such arms are told apart by position alone, so no conflict ever shows that a column was left unmapped. The
rows of another metric or another day would silently pass for further treatments, and a treatment that is listed
first for the control.
"""

from collections.abc import Collection

import pandas as pd

from abtails.reader import values
from abtails.reader.control import Choice, called_control, usual_control
from abtails.reader.sheet import Sheet
from abtails.reader.synonyms import candidates


def refuse_unmapped_columns(sheet: Sheet, keys: pd.DataFrame, settled: Collection[str]) -> None:
    """Refuse a column that names the control, or that sorts nearly every experiment into sets of arms.

    `keys` holds, for each row, the mapped columns that already separate one set of arms from another.
    The columns in `settled` are those, and the measures.
    """
    test = keys.groupby(list(keys.columns), dropna=False).ngroup()
    headers = sheet.cells.columns
    for name in headers[~headers.duplicated(keep=False)]:
        if name in settled:
            continue
        words = values.tidy(sheet.cells[name])
        control = called_control(words, Choice())
        if _mostly(control.groupby(test).any() & ~control.groupby(test).all()):
            problem = f"this names the control arm. Write `columns: {{variant: {name}}}`."
            raise sheet.refuse(control.idxmax(), name, problem)
        field, marked = _marked_controls(name, words)
        if _mostly(marked.groupby(test).any() & ~marked.groupby(test).all()):
            for row in words.index[marked & ~marked.groupby(test).transform("first")][:1]:
                problem = f"this marks a control that is not listed first. Write `columns: {{{field}: {name}}}`."
                raise sheet.refuse(row, name, problem)
        sets = words.groupby([test, words]).size().groupby(level=0)
        if _mostly((sets.size() > 1) & (sets.min() > 1)):
            problem = (
                "this sorts each experiment's rows into several sets of arms. Map it under `columns` as the "
                "`metric` or the `snapshot`, or pick one value with `filters.keep`. If the rows really are "
                "all arms of one test, add a `variant` column."
            )
            raise sheet.refuse(words.index[0], name, problem)


def _marked_controls(header: str, words: pd.Series) -> tuple[str, pd.Series]:
    """Our name for a column, and the rows that it would make controls. A 0 or a 1 says nothing without the header."""
    fields, flags = candidates([header]), words.str.lower().astype(object).map(values.FLAGS)
    if "is_control" in fields:
        return "is_control", flags == 1
    names = (words if "variant" in fields else words[flags.isna() & words.str.contains("[A-Za-z]")]).unique()
    return "variant", words.isin(list(filter(usual_control, names)))


def _mostly(holds: pd.Series) -> bool:
    return bool(holds.mean() > 0.8)
