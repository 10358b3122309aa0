"""A sheet's columns as text, numbers, dates or flags. A cell that is none of these is refused."""

import re
import unicodedata
from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from abtails.errors import InputError
from abtails.history.files import CONTROLS
from abtails.history.sheet import TEXT, Sheet, UndecidedError, place

_MISSING = ["", "-", "--", "---", "–", "—", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n"]
_MISSING += ["#n/a", "#div/0!", "#num!", "#value!"]
FLAGS = dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y"], 1.0)
FLAGS |= dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n"], 0.0)
_SPACES = " \u00a0\u202f\u2009'’"
_UNIX_DAY = 25_569  # 1970-01-01, as a spreadsheet numbers it
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"


def _number_pattern(decimal: str, grouping: str) -> str:
    thousands = f"[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}"
    digits = f"(?:[0-9]+|{thousands}|{lakhs})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"(?:[+-]?(?:(?:{digits})(?:e[+-]?[0-9]+)?|inf|infinity))"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def text(sheet: Sheet, column: str) -> pd.Series:
    """The column as tidy text."""
    if column in sheet.uncomputed:
        row, address = sheet.uncomputed[column]
        problem = f"cell {address} is a formula with no saved value. Open the file in a spreadsheet and save it again."
        raise sheet.refuse(row, column, problem)
    return tidy(sheet.cells[column])


def tidy(cells: pd.Series) -> pd.Series:
    """Text without the differences that nobody can see, "" where missing. The number 7.0 is "7"."""
    if cells.dtype == object:
        cells = cells.map(lambda cell: str(cell) if isinstance(cell, tuple | list | np.ndarray) else cell)
    words = cells.astype(TEXT).fillna("").str.strip()
    odd = words.str.contains("[^ -~]|  ").to_numpy(dtype=bool)
    if odd.any():
        words[odd] = words[odd].map({name: _visible(name) for name in words[odd].unique()}).to_numpy()
    return words.str.removesuffix(".0") if cells.dtype.kind == "f" else words


def _visible(name: str) -> str:
    """Pasted names bring odd spaces, control characters, and accents saved as two. Joiners are part of a spelling."""
    name = re.sub("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]", "", unicodedata.normalize("NFC", name))
    # Some control characters part words, as a space does.
    spaced = " ".join(name.split())
    without_colours = re.sub(r"\x1b\[[\d;]*m", "", spaced)
    return " ".join(re.sub(CONTROLS, "", without_colours).split())


def decimal_mark(sheet: Sheet, columns: Collection[str], counts: Collection[str] = ()) -> str:
    """The decimal mark that the cells of `columns` show. Those in `counts` hold whole numbers."""
    if sheet.decimal:
        return sheet.decimal
    written = {name: text(sheet, name) for name in columns if sheet.cells[name].dtype.kind not in "fiub"}
    for name in filter(written.__contains__, counts if sheet.prefers_point else ()):
        if written[name].str.fullmatch(r"[1-9]\d{0,2}\.\d{3}").mean() > 0.5:
            raise _either_mark(sheet, name, written[name], written[name].str.contains(".", regex=False).idxmax())
    if sheet.prefers_point and not any(words.str.contains(",", regex=False).any() for words in written.values()):
        return "."
    shown: dict[str, str] = {}
    doubt = None
    for name, words in written.items():
        cells = _bare(words[words.str.contains("[.,]")])
        point, comma = (cells.str.fullmatch(_NUMBER[mark]).astype(bool) for mark in ".,")
        either = point & comma
        grouped = either & (name in counts) & ~cells.str.endswith("000").astype(bool)
        has_comma = cells.str.contains(",", regex=False).astype(bool)
        for mark, proof in (
            (".", (point & ~comma) | (grouped & has_comma)),
            (",", (comma & ~point) | (grouped & ~has_comma & (not sheet.prefers_point))),
        ):
            if proof.any():
                row = proof.idxmax()
                shown.setdefault(mark, f"{place(sheet.name, row)}, column {name!r} has {words.at[row]!r}")
        unsettled = either & (has_comma | (not sheet.prefers_point))
        if doubt is None and unsettled.any():
            doubt = _either_mark(sheet, name, words, unsettled.idxmax())
    if len(shown) == 2:
        raise InputError(f"Decimal points and commas are mixed: {shown['.']}, but {shown[',']}. Use one.")
    if not shown and doubt:
        raise doubt
    return next(iter(shown), ".")


def _either_mark(sheet: Sheet, column: str, words: pd.Series, row: Hashable) -> UndecidedError:
    problem = f'{words.at[row]!r} could hold a decimal mark or a thousands separator. Set `decimal` to "." or ",".'
    return UndecidedError(str(sheet.refuse(row, column, problem)), "decimal", ".")


def numbers(sheet: Sheet, column: str, decimal: str) -> tuple[pd.Series, pd.Series]:
    """The numbers as written, NaN where missing, and which of them carry a percent sign."""
    cells = sheet.cells[column]
    unmarked = pd.Series(False, index=cells.index)
    if cells.dtype.kind in "fiub":
        return pd.Series(cells.to_numpy(dtype=float, na_value=np.nan), index=cells.index), unmarked
    words = text(sheet, column)
    if decimal == ".":
        try:
            return _floats(words), unmarked
        except pa.ArrowInvalid:
            pass
    bare = _bare(words).mask(is_missing(words), "")
    wrong = ~bare.str.fullmatch(_NUMBER[decimal]) & ~is_missing(words)
    _refuse_first(sheet, column, words, wrong, f"is not a number with the decimal mark {decimal!r}.")
    grouping = "," if decimal == "." else "."
    digits = bare.str.replace(f"[{grouping}{_SPACES}]", "", regex=True).str.replace(",", ".", regex=False)
    return _floats(digits), words.str.endswith("%").astype(bool)


def fractions(sheet: Sheet, column: str, decimal: str) -> pd.Series:
    """Numbers, with 5% read as 0.05."""
    values, percent = numbers(sheet, column, decimal)
    return values.mask(percent, values / 100)


def exact_fractions(sheet: Sheet, column: str, decimal: str) -> pd.Series:
    """Fractions, where a bound such as <0.001 or a word such as "n.s." is missing."""
    words = text(sheet, column)
    exact = words.where(words.str.match(r"[\d.,]").astype(bool), "").str.rstrip("* ")
    return fractions(replace(sheet, cells=exact.to_frame(column)), column, decimal)


def flags(sheet: Sheet, column: str) -> pd.Series:
    """1 for yes, 0 for no, NaN where missing."""
    words = text(sheet, column)
    lower = words.str.lower()
    wrong = ~lower.isin(list(FLAGS)) & ~is_missing(words)
    _refuse_first(sheet, column, words, wrong, "is neither yes nor no. Write true or false, or 1 or 0.")
    return lower.astype(object).map(FLAGS).astype(float)


def dates(sheet: Sheet, column: str, day_first: bool | None) -> pd.Series:
    """Naive datetimes, NaT where missing. A time with a zone is moved to UTC."""
    cells = sheet.cells[column]
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    words = text(sheet, column)
    distinct = words.drop_duplicates()
    distinct = distinct[~is_missing(distinct) & (distinct != "0")]
    year_first = _year_first(sheet, column, distinct, day_first)
    parsed = _datetimes(year_first.where(year_first.str.match("[0-9]{4}.+"), ""), "ISO8601")
    # A lenient parser would fill in whatever is missing, so it gets only cells that spell out a whole date.
    rest = year_first[parsed.isna()]
    named = rest.str.contains(_MONTHS, case=False) & rest.str.contains(r"\d{4}\D+\d|\d\D+\d\d")
    whole = rest[named | rest.str.match(r"\d{4}[-/.]\d\d?[-/.]\d")]
    parsed.loc[whole.index] = _datetimes(whole, "mixed")
    parsed = _counted(distinct).fillna(parsed)
    wrong = ~parsed.between(pd.Timestamp("1900-01-01"), pd.Timestamp("2200-01-01"))
    _refuse_first(sheet, column, distinct, wrong, "is not a date. Write dates as 2024-01-31.")
    return parsed.set_axis(pd.Index(distinct)).reindex(pd.Index(words)).set_axis(words.index)


def is_missing(words: pd.Series) -> pd.Series:
    return words.str.lower().isin(_MISSING)


def _year_first(sheet: Sheet, column: str, words: pd.Series, day_first: bool | None) -> pd.Series:
    """Rewrite dates such as 31/01/2024, taking the order of day and month from the whole column."""
    year_last = words[words.str.match(r"\d\d?[-/.]")]
    parts = year_last.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b(.*)$").dropna()
    if parts.empty:
        return words
    first, mark, second, year, time = (parts[i] for i in range(5))
    if day_first is None:
        day_first = bool((first.astype(int) > 12).any() or (mark == ".").all())
        differ = first.astype(int) != second.astype(int)
        if not day_first and not (second.astype(int) > 12).any():
            problem = "could have the day or the month first. Set `day_first` to true or false."
            for row in differ.index[differ.to_numpy(dtype=bool)][:1]:
                error = sheet.refuse(row, column, f"{words.at[row]!r} {problem}")
                raise UndecidedError(str(error), "day_first", trial=True)
    day, month = (first, second) if day_first else (second, first)
    year = year.mask(year.str.len() == 2, "20" + year)
    rewritten = words.copy()
    rewritten.loc[parts.index] = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + time
    return rewritten.mask(rewritten.str.match(r"\d{4}-(?:1[3-9]|[2-9]\d)"), "")


def _counted(words: pd.Series) -> pd.Series:
    """A spreadsheet's day numbers, and Unix times in seconds or milliseconds. Their ranges do not overlap."""
    digits = words.where(words.str.fullmatch(r"\d{5,}(?:[.,]\d+)?|\d\.\d{6,}[eE]\+?\d+").astype(bool), "")
    number = _floats(digits.str.replace(",", "."))
    seconds = np.select(
        [number.between(30_000, 73_000), number.between(5e8, 5e9), number.between(5e11, 5e12)],
        [(number - _UNIX_DAY) * 86_400, number, number / 1000],
        np.nan,
    )
    return pd.Series(pd.to_datetime(np.round(seconds), unit="s"), words.index).astype("datetime64[us]")


def _datetimes(words: pd.Series, style: Literal["ISO8601", "mixed"]) -> pd.Series:
    parsed = pd.to_datetime(words, format=style, errors="coerce", utc=True)
    return parsed.dt.tz_localize(None).astype("datetime64[us]")


def _bare(words: pd.Series) -> pd.Series:
    """Without percent and currency signs, and with a plain minus for a typographic or bracketed one."""
    bare = words.str.lower().str.replace("[%$€£¥₹₩±]", "", regex=True).str.replace("∞", "inf").str.strip()
    return bare.str.replace("^[−–]", "-", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _floats(words: pd.Series) -> pd.Series:
    values = pa.array(words.mask(words == "")).cast(pa.float64())
    return pd.Series(np.array(values, dtype=float), index=words.index)


def _refuse_first(sheet: Sheet, column: str, words: pd.Series, wrong: pd.Series, problem: str) -> None:
    if wrong.any():
        row = wrong.astype(bool).idxmax()
        raise sheet.refuse(row, column, f"{str(words.at[row])[:60]!r} {problem}")


_TYPESET = str.maketrans("‐‑–—‘’“”", "----''\"\"")


def one_spelling(frame: pd.DataFrame, field: str, within: list[str], preferred: Collection[str] = ()) -> pd.Series:
    """The column `field`, with each name in its `preferred` spelling, or else its commonest.

    Two spellings on rows that agree on all of `within` name two things, and stay as they are.
    """
    names = frame[field]
    counts = names.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    folded = pd.Series(
        [unicodedata.normalize("NFKC", n).casefold().translate(_TYPESET).rstrip(".") for n in counts.index],
        counts.index,
    )
    folded = folded[folded.duplicated(keep=False)]
    if folded.empty:
        return names
    if within:
        rows = frame.loc[names.isin(folded.index), [*within, field]].drop_duplicates()
        rows[field] = rows[field].map(folded)
        folded = folded[~folded.isin(rows.loc[rows.duplicated(), field])]
    chosen: dict[str, str] = {}
    for name in sorted(folded.index, key=lambda name: name not in preferred):
        chosen.setdefault(folded[name], name)
    return names.replace({name: chosen[key] for name, key in folded.items()})
