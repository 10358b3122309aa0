"""Files, folders and data frames as sheets of cells under a header. Nothing is interpreted yet."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from bs4.dammit import UnicodeDammit

from abtails.errors import InputError
from abtails.reader.export import unescape
from abtails.reader.header import HEADER_WITHIN, find_header, plain, whole_header
from abtails.reader.sheet import TEXT, Dialect, Sheet, check_bytes, check_size, place, under_header
from abtails.reader.workbook import read_workbook

_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".gz", ".zip")
_DELIMITERS = ",;\t|"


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
    check_bytes(sum(file.stat().st_size for file in files))
    for file in files:
        suffix = file.suffix.lower()
        if suffix in _UNREAD:
            pages = " GrowthBook's pages need `preset: growthbook_api`." if suffix == ".json" else ""
            raise InputError(f"{file.name}: {suffix} files are not read. Save it as CSV, .xlsx or Parquet.{pages}")
        read = read_workbook if suffix in _EXCEL else _read_parquet if suffix in _PARQUET else _read_text
        try:
            sheet = read(file, known, dialect)
        except (OSError, BadZipFile, KeyError, ParseError, csv.Error, pa.ArrowException) as error:
            raise InputError(f"{file.name} cannot be read as a table: {error}") from error
        yield sheet


def _read_text(file: Path, known: Collection[str], dialect: Dialect) -> Sheet:
    raw = file.read_bytes()
    check_size(raw.count(b"\n") - HEADER_WITHIN)
    chosen = [dialect.encoding] if dialect.encoding else []
    text = UnicodeDammit(raw, chosen, user_encodings=["utf-8", "cp1252"]).unicode_markup if raw else ""
    if not text or text.isspace():
        raise InputError(f"{file.name} is empty.")
    if "\0" in text:
        raise InputError(f"{file.name} is not plain text. Save it as CSV in UTF-8, or set `encoding`.")
    lines = io.StringIO(text[:1_000_000], newline="").readlines()[:HEADER_WITHIN]
    top, _ = find_header([re.split(f"[{_DELIMITERS}]", line.strip()) for line in lines], known)
    delimiter = csv.Sniffer().sniff(lines[top], _DELIMITERS).delimiter
    rows = [next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter), []) for line in lines[: top + 2]]
    top, names = whole_header(rows, top)
    body = (text[sum(map(len, lines[:top])) :] + "\n\n\n").encode()
    del raw, text
    width = len(names)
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
    names = list(unescape(pd.Series(names, dtype=TEXT)))
    return Sheet(file.name, under_header(cells, names), dialect.decimal, prefers_point=delimiter == ",")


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
