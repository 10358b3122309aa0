"""Files, folders and data frames as sheets of cells under a header, and CSV files that read back unchanged."""

import csv
import io
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from abtails.data.read.names import plain
from abtails.data.read.sheet import CONTROLS, TEXT, Sheet, UndecidedError, place
from abtails.errors import InputError
from abtails.parameters.data import DataParameters

MAX_ROWS = 5_000_000
MAX_BYTES = 1_000_000_000
_HEADER_WITHIN = 50
_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".gz", ".zip")
_DELIMITERS = ",;\t|"
# Text that already starts with apostrophes gets one more, so that removing one is always the inverse.
_FORMULA = r"'*[=+\-@\t\r]"
_Cells = dict[int, dict[int, str]]
"""The cells that hold something, by row and column. A formatted cell far from the table costs nothing."""
# Streaming a sheet, openpyxl shows neither merged ranges nor which empty cells are formulas.
_MERGED = re.compile(r'<(?:\w+:)?mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_UNCOMPUTED = re.compile(
    r'<c(?![^>]* t="str")[^>]* r="([A-Z]+\d+)"[^>]*>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:<v\s*/>|<v></v>)?\s*</c>'
)


def read_sheets(source: str | Path | pd.DataFrame, names: Iterable[str], settings: DataParameters) -> Iterator[Sheet]:
    """Read each table in `source`. Its header is the early row that holds the most of `names`."""
    if isinstance(source, pd.DataFrame):
        check_size(len(source))
        yield _typed_sheet("", source, settings)
        return
    known = {plain(name) for name in names}
    files = input_files(source)
    check_bytes(sum(file.stat().st_size for file in files))
    for file in files:
        suffix = file.suffix.lower()
        if suffix in _UNREAD:
            pages = " GrowthBook's pages need `preset: growthbook_api`." if suffix == ".json" else ""
            raise InputError(f"{file.name}: {suffix} files are not read. Save it as CSV, .xlsx or Parquet.{pages}")
        read = _read_workbook if suffix in _EXCEL else _read_parquet if suffix in _PARQUET else _read_text
        try:
            sheet = read(file, known, settings)
        except (OSError, BadZipFile, KeyError, ParseError, csv.Error, pa.ArrowException) as error:
            raise InputError(f"{file.name} cannot be read as a table: {error}") from error
        yield sheet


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


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The data has more than the limit of {MAX_ROWS:,} rows. abtails reads one summary row for each "
            "arm or comparison, not one for each user: aggregate first, or export only the last snapshot."
        )


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"The data is over the limit of {MAX_BYTES:,} bytes. Export fewer rows or columns.")


def _read_text(file: Path, known: Collection[str], settings: DataParameters) -> Sheet:
    text = _decode(file, settings.encoding)
    lines = io.StringIO(text[:1_000_000], newline="").readlines()[:_HEADER_WITHIN]
    top, _ = _find_header([re.split(f"[{_DELIMITERS}]", line.strip()) for line in lines], known)
    delimiter = csv.Sniffer().sniff(lines[top], _DELIMITERS).delimiter
    rows = [next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter), []) for line in lines[: top + 2]]
    top, names = _whole_header(rows, top)
    body = (text[sum(map(len, lines[:top])) :] + "\n\n\n").encode()
    del text
    cells = _split_cells(file.name, body, delimiter, len(names), top)
    names = list(_unescape(pd.Series(names, dtype=TEXT)))
    return Sheet(file.name, _under_header(cells, names), settings.decimal, prefers_point=delimiter == ",")


def _decode(file: Path, encoding: str | None) -> str:
    raw = file.read_bytes()
    check_size(raw.count(b"\n") - _HEADER_WITHIN)
    text = None
    if not encoding:
        with suppress(UnicodeError):
            text = raw.decode("utf-8-sig")
    if raw and text is None:
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(raw, [encoding] if encoding else [], user_encodings=["utf-8", "cp1252"]).unicode_markup
    if not text or text.isspace():
        raise InputError(f"{file.name} is empty.")
    if "\0" in text:
        raise InputError(f"{file.name} is not plain text. Save it as CSV in UTF-8, or set `encoding`.")
    return text


def _split_cells(file: str, body: bytes, delimiter: str, width: int, top: int) -> pd.DataFrame:
    """The text of each cell by row number. `body` starts after `top` rows, and ends with empty lines."""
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
                f"{place(file, top + row.number)} does not have the header's {width} cells: "
                f"{row.text[:60]!r}. Remove the row, or quote any value that holds {delimiter!r}."
            )
    # The empty lines at the end come back as an empty row, unless an open quote swallowed them.
    if table.column(width - 1)[-1].as_py():
        row = top + table.num_rows + len(ragged)
        raise InputError(f"{place(file, row)} opens a quotation mark that is never closed.")
    cells: pd.DataFrame = table.to_pandas(types_mapper=lambda _: TEXT).apply(_unescape)
    numbers = np.arange(1, len(cells) + len(ragged) + 1)
    cells.index = top + np.delete(numbers, [row.number - 1 for row in ragged])
    return cells


def _read_parquet(file: Path, known: Collection[str], settings: DataParameters) -> Sheet:
    import pyarrow.parquet

    with file.open("rb") as stream:
        parquet = pyarrow.parquet.ParquetFile(stream)
        check_size(parquet.metadata.num_rows)
        return _typed_sheet(file.name, parquet.read().to_pandas(integer_object_nulls=True), settings)


def _typed_sheet(name: str, frame: pd.DataFrame, settings: DataParameters) -> Sheet:
    in_index = [level for level in frame.index.names if level is not None and level not in frame.columns]
    cells = frame.reset_index(in_index) if in_index else frame
    cells = cells.set_axis([str(column).strip() for column in cells.columns], axis=1)
    cells = cells.set_axis(np.arange(1, len(cells) + 1))
    return Sheet(name, cells[cells.notna().any(axis=1)], settings.decimal, prefers_point=True)


def _read_workbook(file: Path, known: Collection[str], settings: DataParameters) -> Sheet:
    """The one sheet that holds a table, or the one that `settings` name."""
    import openpyxl

    with file.open("rb") as stream:
        archive = ZipFile(stream)
        check_bytes(sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        tabs = {tab.title: tab for tab in book.worksheets}
        tops = {title: _cells(tab, ".", _HEADER_WITHIN)[0] for title, tab in tabs.items()}
        scores = {title: _find_header(_grid(top).to_numpy().tolist(), known)[1] for title, top in tops.items() if top}
        tab = tabs[_choose_tab(file.name, scores, settings.sheet)]
        cells, fractions = _cells(tab, settings.decimal or ".", None)
        source = archive.read(tab._worksheet_path).decode(errors="replace")
    locate = openpyxl.utils.cell.coordinate_to_tuple
    _fill_merged(cells, [(locate(first), locate(end)) for first, end in _MERGED.findall(source)])
    grid = _grid(cells)
    rows = grid.head(_HEADER_WITHIN + 1).to_numpy().tolist()
    last, names = _whole_header(rows, _find_header(rows, known)[0])
    header, start = dict(zip(grid.columns, names, strict=True)), grid.index[last]
    uncomputed = {}
    for address in reversed(_UNCOMPUTED.findall(source)):
        row, column = locate(address)
        if row > start and column in header:
            uncomputed[header[column]] = row, address
    decimal = settings.decimal or ("." if fractions > start else None)
    return Sheet(file.name, _under_header(grid.iloc[last:], names), decimal, False, uncomputed)


def _choose_tab(file: str, known_names: dict[str, int], chosen: str | None) -> str:
    if not known_names:
        raise InputError(f"{file} is empty.")
    if chosen is not None:
        if chosen not in known_names:
            raise InputError(f"{file} has no sheet {chosen!r} with data. It has {list(known_names)}.")
        return chosen
    tables = [title for title, count in known_names.items() if count >= 3]
    if len(tables) > 1:
        raise UndecidedError(f"{file} has data on several sheets, {tables}. Name one with `sheet`.", "sheet", tables[0])
    return max(known_names, key=known_names.__getitem__)


def _cells(tab: Any, decimal: str, rows: int | None) -> tuple[_Cells, int]:
    """The sheet's cells, and the last row in which a number has a fraction."""
    cells: _Cells = {}
    fractions = 0
    tab.reset_dimensions()
    for row in filter(None, tab.iter_rows(max_row=rows)):
        for cell in row:
            if cell.value is None or cell.value == "":
                continue
            if isinstance(cell.value, bool) or not isinstance(cell.value, int | float):
                shown = str(cell.value)
            else:
                number = _number(cell.value, cell.number_format)
                fractions = cell.row if "." in number else fractions
                shown = number.replace(".", decimal)
            cells.setdefault(cell.row, {})[cell.column] = shown
    return cells, fractions


def _number(value: float, style: str) -> str:
    if "%" in re.sub(r'"[^"]*"|\\.', "", style):
        return f"{100 * value:.15g}%"
    if value == int(value):
        return str(int(value)).zfill(len(style) if set(style) == {"0"} else 0)
    return repr(value)


def _fill_merged(cells: _Cells, ranges: Iterable[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A cell that is merged down several rows holds for each of them."""
    rows = sorted(cells)
    for (top, column), (bottom, _) in ranges:
        if value := cells.get(top, {}).get(column):
            for row in rows[bisect_left(rows, top) : bisect_right(rows, bottom)]:
                cells[row][column] = value


def _grid(cells: _Cells) -> pd.DataFrame:
    return pd.DataFrame(list(cells.values()), index=list(cells)).sort_index(axis=1).astype(TEXT).fillna("")


def _find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, int]:
    """The position of the row with the most `known` names, or else the most words, and how many are known."""
    scores = []
    for row in rows[:_HEADER_WITHIN]:
        names = {plain(cell.strip('"')) for cell in row} - {""}
        scores.append((sum(name in known for name in names) if len(names) > 1 else 0, sum(map(_is_word, names))))
    best = max(scores)
    return scores.index(best), best[0]


def _whole_header(rows: Sequence[Sequence[str]], top: int) -> tuple[int, list[str]]:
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


def _under_header(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Name the columns of text whose first row is the header's last, and drop empty rows and repeats of it."""
    cells = empty = repeats = cells.apply(lambda column: column.str.strip())
    for label, header in cells.iloc[0].items():
        empty = empty[empty[label] == ""]
        repeats = repeats[repeats[label] == header]
    body: pd.DataFrame = cells[~cells.index.isin(empty.index.union(repeats.index))]
    return body.set_axis(list(names), axis=1)


def write_csv(frame: pd.DataFrame, target: str | Path | TextIO) -> None:
    """Write UTF-8 with full float precision, no control characters, and an apostrophe before a would-be formula."""
    safe = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind == "O":
            is_text = column.map(lambda cell: isinstance(cell, str)).astype(bool)
            safe[name] = column.astype(object).mask(is_text, _escape(column.astype("string")))
    header = list(_escape(pd.Series(frame.columns, dtype="string")))
    safe.to_csv(target, index=False, header=header, lineterminator="\n", encoding="utf-8")


def _escape(text: pd.Series) -> pd.Series:
    printable = text.str.replace(CONTROLS, "", regex=True)
    return printable.str.replace(f"^({_FORMULA})", r"'\1", regex=True)


def _unescape(text: pd.Series) -> pd.Series:
    """Undo the escaping of `write_csv`."""
    if not text.str.startswith("'").any():
        return text
    return text.str.replace(f"^'({_FORMULA})", r"\1", regex=True)
