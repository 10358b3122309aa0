"""CSV files that are safe to open in a spreadsheet, and that read back unchanged."""

from pathlib import Path
from typing import TextIO

import pandas as pd

CONTROLS = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
"""The characters that a terminal would obey, apart from tabs and the ends of lines."""

# Text that already starts with apostrophes gets one more, so that removing one is always the inverse.
_FORMULA = r"'*[=+\-@\t\r]"


def write_csv(frame: pd.DataFrame, target: str | Path | TextIO) -> None:
    """Write UTF-8 with full float precision, no control characters, and an apostrophe before a would-be formula."""
    safe = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind == "O":
            is_text = column.map(lambda cell: isinstance(cell, str)).astype(bool)
            safe[name] = column.astype(object).mask(is_text, _escape(column.astype("string")))
    header = list(_escape(pd.Series(frame.columns, dtype="string")))
    safe.to_csv(target, index=False, header=header, lineterminator="\n", encoding="utf-8")


def unescape(text: pd.Series) -> pd.Series:
    """Undo the escaping of `write_csv`."""
    if not text.str.startswith("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", r"\1", regex=True)


def _escape(text: pd.Series) -> pd.Series:
    printable = text.str.replace(CONTROLS, "", regex=True)
    return printable.str.replace(f"^({_FORMULA})", r"'\1", regex=True)
