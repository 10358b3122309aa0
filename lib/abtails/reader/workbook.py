"""An Excel workbook's table, with each cell as the text that it shows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import pandas as pd
from openpyxl.utils.cell import coordinate_to_tuple

from abtails.errors import InputError
from abtails.reader.header import HEADER_WITHIN, find_header, whole_header
from abtails.reader.sheet import TEXT, Dialect, Sheet, UndecidedError, check_bytes, under_header

_Cells = dict[int, dict[int, str]]
"""The cells that hold something, by row and column. A formatted cell far from the table costs nothing."""

# Streaming a sheet, openpyxl shows neither merged ranges nor which empty cells are formulas.
_MERGED = re.compile(r'<(?:\w+:)?mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_UNCOMPUTED = re.compile(
    r'<c(?![^>]* t="str")[^>]* r="([A-Z]+\d+)"[^>]*>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:<v\s*/>|<v></v>)?\s*</c>'
)


def read_workbook(file: Path, known: Collection[str], dialect: Dialect) -> Sheet:
    """The one sheet that holds a table, or the one that `dialect` names."""
    with file.open("rb") as stream:
        archive = ZipFile(stream)
        check_bytes(sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        tabs = {tab.title: tab for tab in book.worksheets}
        tops = {title: _cells(tab, ".", HEADER_WITHIN)[0] for title, tab in tabs.items()}
        scores = {title: find_header(_grid(top).to_numpy().tolist(), known)[1] for title, top in tops.items() if top}
        tab = tabs[_choose_tab(file.name, scores, dialect.sheet)]
        cells, fractions = _cells(tab, dialect.decimal or ".", None)
        source = archive.read(tab._worksheet_path).decode(errors="replace")
    _fill_merged(cells, source)
    grid = _grid(cells)
    rows = grid.head(HEADER_WITHIN + 1).to_numpy().tolist()
    last, names = whole_header(rows, find_header(rows, known)[0])
    header, start = dict(zip(grid.columns, names, strict=True)), grid.index[last]
    uncomputed = {}
    for address in reversed(_UNCOMPUTED.findall(source)):
        row, column = coordinate_to_tuple(address)
        if row > start and column in header:
            uncomputed[header[column]] = row, address
    decimal = dialect.decimal or ("." if fractions > start else None)
    return Sheet(file.name, under_header(grid.iloc[last:], names), decimal, False, uncomputed)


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


def _fill_merged(cells: _Cells, source: str) -> None:
    """A cell that is merged down several rows holds for each of them."""
    rows = sorted(cells)
    for first, last in _MERGED.findall(source):
        (top, column), (bottom, _) = coordinate_to_tuple(first), coordinate_to_tuple(last)
        if value := cells.get(top, {}).get(column):
            for row in rows[bisect_left(rows, top) : bisect_right(rows, bottom)]:
                cells[row][column] = value


def _grid(cells: _Cells) -> pd.DataFrame:
    return pd.DataFrame(list(cells.values()), index=list(cells)).sort_index(axis=1).astype(TEXT).fillna("")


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
    return max(known_names, key=lambda title: known_names[title])
