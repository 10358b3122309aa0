"""A table as it was saved: its header, its cells, and what its format leaves open."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd

from abtails.errors import InputError

HEADER_WITHIN = 50


def plain(name: str) -> str:
    """A header without its letter case, spacing and word separators."""
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "_", name.casefold()).strip("_")


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """A name as lower-case words and numbers: "controlGroup_2" is "control group 2"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def called(names: pd.Series, pattern: str) -> pd.Series:
    """The rows whose name's words match `pattern`."""
    return names.isin([name for name in names.unique() if re.fullmatch(pattern, words_of(name))])


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, int]:
    """The position of the row with the most `known` names, or else the most words, and how many are known."""
    scores = []
    for row in rows[:HEADER_WITHIN]:
        names = {plain(cell.strip('"')) for cell in row} - {""}
        scores.append((sum(name in known for name in names) if len(names) > 1 else 0, sum(map(_is_word, names))))
    best = max(scores)
    return scores.index(best), best[0]


def whole_header(rows: Sequence[Sequence[str]], top: int) -> tuple[int, list[str]]:
    """The position of the header's last row, and its names.

    A header takes two rows where the upper labels groups of columns, and the lower repeats for each group.
    """
    for last in (top, top + 1):
        if 0 < last < len(rows) and (names := _grouped(rows[last - 1], rows[last])):
            return last, names
    return top, [cell.strip() for cell in rows[top]]


def _grouped(upper: Sequence[str], lower: Sequence[str]) -> list[str] | None:
    width = max(len(upper), len(lower))
    upper, lower = ([cell.strip() for cell in row] + [""] * (width - len(row)) for row in (upper, lower))
    repeated = {name for name, count in Counter(filter(None, lower)).items() if count > 1}
    if len(repeated) < 2 or not all(_is_word(plain(name)) for name in lower if name):
        return None
    groups = [next(filter(None, reversed(upper[: i + 1])), "") for i in range(width)]
    names = [
        f"{group} {name}" if name in repeated else name or label
        for label, group, name in zip(upper, groups, lower, strict=True)
    ]
    return names if len(set(filter(None, names))) == sum(map(bool, names)) else None


def _is_word(name: str) -> bool:
    return not re.fullmatch(r"[\d_,+%−]+", name)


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
