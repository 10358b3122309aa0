"""A table as it was saved, and what its format leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from abtails.errors import InputError

MAX_ROWS = 5_000_000
MAX_BYTES = 1_000_000_000
TEXT = pd.StringDtype("pyarrow")


class UndecidedError(InputError):
    """The data leaves open something that the parameter `key` settles.

    With `trial` as its value the rest of the data can be read, though perhaps not rightly.
    """

    def __init__(self, message: str, key: str = "", trial: object = None) -> None:
        super().__init__(message)
        self.key, self.trial = key, trial


@dataclass(frozen=True)
class Dialect:
    """The user's answers to what a file leaves open. `None` means that the file has to show it."""

    decimal: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Sheet:
    """One table as it was saved."""

    name: str
    """The file's name without its folder, or "" for a data frame."""
    cells: pd.DataFrame
    """Text or typed cells, indexed by the row number that a spreadsheet would show."""
    decimal: str | None
    """The decimal mark, where the user or the format settles it."""
    prefers_point: bool
    """Whether 1.234 is a fraction when no other cell shows the decimal mark."""
    uncomputed: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    """For each column with one, the row and address of the first formula whose value was not saved."""

    def refuse(self, row: object, column: str, problem: str) -> InputError:
        return InputError(f"{place(self.name, row)}, column {column!r}: {problem}")


def place(file: str, row: object) -> str:
    """Where a row is, for a message."""
    return f"{file}, row {row}" if file else f"Row {row}"


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The data has more than the limit of {MAX_ROWS:,} rows. abtails reads one summary row for each "
            "arm or comparison, not one for each user: aggregate first, or export only the last snapshot."
        )


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"The data is over the limit of {MAX_BYTES:,} bytes. Export fewer rows or columns.")


def under_header(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Name the columns of text whose first row is the header's last, and drop empty rows and repeats of it."""
    cells = cells.apply(lambda column: column.str.strip())
    empty, repeat = np.ones((2, len(cells)), dtype=bool)
    for _, column in cells.items():
        empty &= column.eq("").to_numpy(dtype=bool)
        repeat &= column.eq(column.iloc[0]).to_numpy(dtype=bool)
    body: pd.DataFrame = cells[~(empty | repeat)]
    return body.set_axis(list(names), axis=1)
