"""Names, and where a table's header is among the rows above its data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

import pandas as pd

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
