"""A table as it was saved, and its columns as text, numbers, dates or flags. Any other cell is refused."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from abtails.errors import InputError

TEXT = pd.StringDtype("pyarrow")
CONTROLS = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
"""The characters that a terminal would obey, apart from tabs and the ends of lines."""
YES_NO = dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y"], 1.0)
YES_NO |= dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n"], 0.0)
_MISSING = ["", "-", "--", "---", "–", "—", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n"]
_MISSING += ["#n/a", "#div/0!", "#num!", "#value!"]
_SPACES = " \u00a0\u202f\u2009'’"
_UNIX_DAY = 25_569  # 1970-01-01, as a spreadsheet numbers it
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"


class UndecidedError(InputError):
    """The data leaves open something that the parameter `key` settles.

    With `trial` as its value the rest of the data can be read, though perhaps not rightly.
    """

    def __init__(self, message: str, key: str = "", trial: object = None) -> None:
        super().__init__(message)
        self.key, self.trial = key, trial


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
    _texts: dict[str, pd.Series] = field(default_factory=dict, init=False, repr=False)

    @property
    def distinct_headers(self) -> pd.Index:
        """The headers that only one column has."""
        return self.cells.columns.drop_duplicates(keep=False)

    def text(self, column: str) -> pd.Series:
        """The column as tidy text."""
        if column in self.uncomputed:
            row, address = self.uncomputed[column]
            advice = "Open the file in a spreadsheet and save it again."
            raise self.refuse(row, column, f"cell {address} is a formula with no saved value. {advice}")
        if column not in self._texts:
            self._texts[column] = tidy(self.cells[column])
        return self._texts[column]

    def refuse(self, row: object, column: str, problem: str) -> InputError:
        return InputError(f"{place(self.name, row)}, column {column!r}: {problem}")

    def ask(self, row: object, column: str, problem: str, key: str, trial: object = None) -> UndecidedError:
        """A refusal that the parameter `key` would settle."""
        return UndecidedError(str(self.refuse(row, column, problem)), key, trial)


def place(file: str, row: object) -> str:
    """Where a row is, for a message."""
    return f"{file}, row {row}" if file else f"Row {row}"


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


def is_missing(words: pd.Series) -> pd.Series:
    return words.str.lower().isin(_MISSING)


def _number_pattern(decimal: str, grouping: str) -> str:
    thousands = f"[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?(?:[{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}"
    digits = f"(?:[0-9]+|{thousands}|{lakhs})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"(?:[+-]?(?:(?:{digits})(?:e[+-]?[0-9]+)?|inf|infinity))"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def decimal_mark(sheet: Sheet, columns: Collection[str], counts: Collection[str] = ()) -> str:
    """The decimal mark that the cells of `columns` show. Those in `counts` hold whole numbers."""
    if sheet.decimal:
        return sheet.decimal
    written = {name: sheet.text(name) for name in columns if sheet.cells[name].dtype.kind not in "fiub"}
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
    return sheet.ask(row, column, problem, "decimal", ".")


def read_numbers(sheet: Sheet, column: str, decimal: str) -> tuple[pd.Series, pd.Series]:
    """The numbers as written, NaN where missing, and which of them carry a percent sign."""
    cells = sheet.cells[column]
    unmarked = pd.Series(False, index=cells.index)
    if cells.dtype.kind in "fiub":
        return pd.Series(cells.to_numpy(dtype=float, na_value=np.nan), index=cells.index), unmarked
    words = sheet.text(column)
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


def read_fractions(sheet: Sheet, column: str, decimal: str) -> pd.Series:
    """Numbers, with 5% read as 0.05."""
    values, percent = read_numbers(sheet, column, decimal)
    return values.mask(percent, values / 100)


def read_exact_fractions(sheet: Sheet, column: str, decimal: str) -> pd.Series:
    """Fractions, where a bound such as <0.001 or a word such as "n.s." is missing."""
    words = sheet.text(column)
    exact = words.where(words.str.match(r"[\d.,]").astype(bool), "").str.rstrip("* ")
    return read_fractions(replace(sheet, cells=exact.to_frame(column)), column, decimal)


def _bare(words: pd.Series) -> pd.Series:
    """Without percent and currency signs, and with a plain minus for a typographic or bracketed one."""
    bare = words.str.lower().str.replace("[%$€£¥₹₩±]", "", regex=True).str.replace("∞", "inf").str.strip()
    return bare.str.replace("^[−–]", "-", regex=True).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _floats(words: pd.Series) -> pd.Series:
    values = pa.array(words.mask(words == "")).cast(pa.float64())
    return pd.Series(np.array(values, dtype=float), index=words.index)


def read_flags(sheet: Sheet, column: str) -> pd.Series:
    """1 for yes, 0 for no, NaN where missing."""
    words = sheet.text(column)
    lower = words.str.lower()
    wrong = ~lower.isin(list(YES_NO)) & ~is_missing(words)
    _refuse_first(sheet, column, words, wrong, "is neither yes nor no. Write true or false, or 1 or 0.")
    return lower.astype(object).map(YES_NO).astype(float)


def holds_moments(sheet: Sheet, column: str) -> bool:
    """Whether a column that may count days, weeks or looks holds dates instead, in any form that `read_dates` takes."""
    words = sheet.text(column).drop_duplicates()
    words = words[~is_missing(words)]
    has_month = words.str.contains(_MONTHS, case=False).any()
    is_compact = words.str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:T.+)?").astype(bool)
    return bool(has_month or (len(words) and (is_compact | _counted(words).notna()).all()))


def read_dates(sheet: Sheet, column: str, day_first: bool | None) -> pd.Series:
    """Naive datetimes, NaT where missing. A time with a zone is moved to UTC."""
    cells = sheet.cells[column]
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    words = sheet.text(column)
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
                raise sheet.ask(row, column, f"{words.at[row]!r} {problem}", "day_first", trial=True)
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


def _refuse_first(sheet: Sheet, column: str, words: pd.Series, wrong: pd.Series, problem: str) -> None:
    if wrong.any():
        row = wrong.astype(bool).idxmax()
        raise sheet.refuse(row, column, f"{str(words.at[row])[:60]!r} {problem}")
