"""Files, folders and data frames as sheets of cells under a header. Nothing is interpreted yet."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from bs4.dammit import UnicodeDammit

from abtails.errors import InputError
from abtails.reader.export import unescape

MAX_ROWS = 5_000_000
MAX_BYTES = 1_000_000_000
TEXT = pd.StringDtype("pyarrow")

_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".gz", ".zip")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50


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

    def refuse(self, row: object, column: str, problem: str) -> InputError:
        return InputError(f"{place(self.name, row)}, column {column!r}: {problem}")


def place(file: str, row: object) -> str:
    """Where a row is, for a message."""
    return f"{file}, row {row}" if file else f"Row {row}"


def plain(name: str) -> str:
    """A header without its letter case, spacing and word separators."""
    return re.sub(r"[\s_.\-\ufeff\u200b]+", "_", name.casefold()).strip("_")


def words_of(name: str) -> str:
    """A name as lower-case words and numbers: "controlGroup_2" is "control group 2"."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def input_files(path: str | Path) -> list[Path]:
    """The file itself, or the tables directly inside a folder, by name."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"There is no file or folder {str(path)!r}. Paths start at the working directory.")
    tables = (".csv", ".tsv", *_EXCEL, *_PARQUET, *_UNREAD)
    files = [
        file
        for file in sorted(path.iterdir())
        if file.is_file() and file.suffix.lower() in tables and not file.name.startswith((".", "~$"))
    ]
    if not files:
        raise InputError(f"The folder {str(path)!r} holds no .csv, .tsv, .xlsx or .parquet file.")
    return files


def read_sheets(source: str | Path | pd.DataFrame, names: Iterable[str], dialect: Dialect) -> Iterator[Sheet]:
    """Read each table in `source`. Its header is the early row that holds the most of `names`."""
    if isinstance(source, pd.DataFrame):
        check_size(len(source))
        yield _typed_sheet("", source, dialect)
        return
    known = {plain(name) for name in names}
    files = input_files(source)
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise InputError(f"The data is over the limit of {MAX_BYTES:,} bytes. Export fewer rows or columns.")
    for file in files:
        suffix = file.suffix.lower()
        if suffix in _UNREAD:
            raise InputError(f"{file.name}: {suffix} files are not read. Save it as CSV, .xlsx or Parquet.")
        read = _read_excel if suffix in _EXCEL else _read_parquet if suffix in _PARQUET else _read_text
        try:
            sheet = read(file, known, dialect)
        except (OSError, BadZipFile, KeyError, csv.Error, pa.ArrowException) as error:
            raise InputError(f"{file.name} cannot be read as a table: {error}") from error
        yield sheet


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The data has more than the limit of {MAX_ROWS:,} rows. abtails reads one summary row for each "
            "arm or comparison, not one for each user: aggregate first, or export only the last snapshot."
        )


def _find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, int]:
    """The header's position, and how many known names it holds."""
    scores = []
    for row in rows[:_HEADER_WITHIN]:
        names = {plain(cell.strip('"')) for cell in row} - {""}
        words = sum(not re.fullmatch(r"[\d_,+%−]+", name) for name in names)
        scores.append((sum(name in known for name in names) if len(names) > 1 else 0, words))
    best = max(scores)
    return scores.index(best), best[0]


def _read_text(file: Path, known: Collection[str], dialect: Dialect) -> Sheet:
    raw = file.read_bytes()
    check_size(raw.count(b"\n") - _HEADER_WITHIN)
    chosen = [dialect.encoding] if dialect.encoding else []
    text = UnicodeDammit(raw, chosen, user_encodings=["utf-8", "cp1252"]).unicode_markup if raw else ""
    if not text or text.isspace():
        raise InputError(f"{file.name} is empty.")
    if "\0" in text:
        raise InputError(f"{file.name} is not plain text. Save it as CSV in UTF-8, or set `encoding`.")
    lines = io.StringIO(text[:1_000_000], newline="").readlines()[:_HEADER_WITHIN]
    top, _ = _find_header([re.split(f"[{_DELIMITERS}]", line.strip()) for line in lines], known)
    delimiter = csv.Sniffer().sniff(lines[top], _DELIMITERS).delimiter
    body = (text[sum(map(len, lines[:top])) :] + "\n\n\n").encode()
    del raw, text
    width = len(next(csv.reader([lines[top]], delimiter=delimiter)))
    ragged: list[Any] = []

    def note_ragged(row: Any) -> str:
        ragged.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=[str(i) for i in range(width)], use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types={str(i): pa.large_string() for i in range(width)}),
    )
    for row in ragged:
        if row.text.strip(f" {delimiter}\x1a"):
            raise InputError(
                f"{place(file.name, top + row.number)} does not have the header's {width} cells: "
                f"{row.text[:60]!r}. Remove the row, or quote any value that holds {delimiter!r}."
            )
    # The empty lines added above come back as an empty row, unless an open quote swallowed them.
    if table.column(width - 1)[-1].as_py():
        row = top + table.num_rows + len(ragged)
        raise InputError(f"{place(file.name, row)} opens a quotation mark that is never closed.")
    cells = table.to_pandas(types_mapper=lambda _: TEXT).apply(unescape)
    numbers = np.arange(1, len(cells) + len(ragged) + 1)
    cells.index = top + np.delete(numbers, [row.number - 1 for row in ragged])
    return Sheet(file.name, _under_header(cells), dialect.decimal, prefers_point=delimiter == ",")


def _read_excel(file: Path, known: Collection[str], dialect: Dialect) -> Sheet:
    fractions = False

    def shown(cell: Any) -> str:
        nonlocal fractions
        value = cell.value
        if value is None or isinstance(value, bool) or not isinstance(value, int | float):
            return "" if value is None else str(value)
        if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            number = f"{100 * value:.15g}%"
        elif value == int(value):
            number = str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
        else:
            number = repr(value)
        fractions |= "." in number
        return number.replace(".", dialect.decimal or ".")

    with file.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        tabs = {tab.title: tab for tab in book.worksheets}
        headers = {}
        for title, tab in tabs.items():
            tab.reset_dimensions()
            top_rows = [[shown(cell) for cell in row] for row in tab.iter_rows(max_row=_HEADER_WITHIN)]
            if any(map(any, top_rows)):
                headers[title] = _find_header(top_rows, known)
        title = _choose_tab(file.name, {title: score for title, (_, score) in headers.items()}, dialect.sheet)
        top, fractions = headers[title][0], False
        rows = [[shown(cell) for cell in row] for row in tabs[title].iter_rows(min_row=top + 1)]
    cells = pd.DataFrame(rows, index=top + 1 + np.arange(len(rows))).astype(TEXT).fillna("")
    decimal = dialect.decimal or ("." if fractions else None)
    return Sheet(file.name, _under_header(cells), decimal, prefers_point=False)


def _choose_tab(file: str, known_names: dict[str, int], chosen: str | None) -> str:
    if not known_names:
        raise InputError(f"{file} is empty.")
    if chosen is not None:
        if chosen not in known_names:
            raise InputError(f"{file} has no sheet {chosen!r} with data. It has {list(known_names)}.")
        return chosen
    tables = [title for title, count in known_names.items() if count >= 3]
    if len(tables) > 1:
        raise InputError(f"{file} has data on several sheets, {tables}. Name one with `sheet`.")
    return max(known_names, key=lambda title: known_names[title])


def _read_parquet(file: Path, known: Collection[str], dialect: Dialect) -> Sheet:
    with file.open("rb") as stream:
        parquet = pyarrow.parquet.ParquetFile(stream)
        check_size(parquet.metadata.num_rows)
        return _typed_sheet(file.name, parquet.read().to_pandas(integer_object_nulls=True), dialect)


def _typed_sheet(name: str, frame: pd.DataFrame, dialect: Dialect) -> Sheet:
    in_index = [level for level in frame.index.names if level is not None and level not in frame.columns]
    cells = frame.reset_index(in_index) if in_index else frame
    cells = cells.set_axis([str(column).strip() for column in cells.columns], axis=1)
    cells = cells.set_axis(np.arange(1, len(cells) + 1))
    return Sheet(name, cells[cells.notna().any(axis=1)], dialect.decimal, prefers_point=True)


def _under_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns by the first row, and drop empty rows and repeats of the header."""
    cells = cells.apply(lambda column: column.str.strip())
    header = cells.iloc[0].tolist()
    empty, repeat = np.ones((2, len(cells)), dtype=bool)
    for (_, column), name in zip(cells.items(), header, strict=True):
        empty &= column.eq("").to_numpy(dtype=bool)
        repeat &= column.eq(name).to_numpy(dtype=bool)
    body: pd.DataFrame = cells[~(empty | repeat)]
    return body.set_axis(header, axis=1)
