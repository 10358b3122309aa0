"""The Excel worksheet on which a person records which experiments are valid."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation

from abtails.arrays import KEY
from abtails.data.read.files import read_sheets
from abtails.data.read.layout import find_column
from abtails.data.read.sheet import CONTROLS, Sheet, decimal_mark, read_fractions, tidy
from abtails.errors import InputError
from abtails.parameters.data import DataParameters

FORMAT_VERSION = 1

_ANSWERS = ["valid_prob", "idea", "selected_as"]
_WIDTHS = {
    "experiment": 32,
    "variant": 16,
    "metric": 20,
    "effect": 12,
    "se": 12,
    "selected_as": 22,
    "valid_prob": 12,
    "idea": 28,
}
_INSTRUCTIONS = (
    "Save a copy of this file outside the run's folder, and fill in the shaded columns of the Audit sheet.",
    "valid_prob: 1 if the experiment is sound, 0 if it is broken, or your best probability in between.",
    "Leave valid_prob empty for an experiment that you did not check.",
    "Judge how the experiment was run, not whether its result looks too good or too bad.",
    "idea: give variations of one idea the same name. Leave it empty for an idea that stands alone.",
    "Keep experiment, variant and selected_as as they are. You may sort the rows and add columns for notes.",
    "Then name your copy in the audit section of the parameter file, and build the report again.",
)


def write_worksheet(rows: pd.DataFrame, path: str | Path) -> None:
    """Write the experiments to check, with any tags. Text goes into text cells, so none is a number or a formula."""
    widths = _WIDTHS | {str(tag): 16 for tag in rows.columns if tag not in _WIDTHS}
    book = Workbook()
    audit = book.active
    audit.title = "Audit"
    shade = PatternFill("solid", fgColor="FFF6D5")
    for index, (name, width) in enumerate(widths.items(), start=1):
        head = audit.cell(1, index, re.sub(CONTROLS, "", name))
        head.font, head.data_type = Font(bold=True), "s"
        audit.column_dimensions[head.column_letter].width = width
        for row, value in enumerate(rows[name], start=2):
            cell = audit.cell(row, index)
            if name in ("effect", "se", "valid_prob"):
                cell.value = float(value) if pd.notna(value) and np.isfinite(value) else None
            else:
                cell.value = "" if pd.isna(value) else re.sub(CONTROLS, "", str(value))
                cell.data_type, cell.number_format = "s", "@"
            if name in ("valid_prob", "idea"):
                cell.fill = shade
        if name == "valid_prob":
            rule = DataValidation("decimal", "0", "1", showErrorMessage=True, allow_blank=True)
            rule.error = "Enter a probability from 0 to 1."
            rule.add(f"{head.column_letter}2:{head.column_letter}{len(rows) + 2}")
            audit.add_data_validation(rule)
    audit.freeze_panes = "B2"

    guide = book.create_sheet("Instructions")
    guide.column_dimensions["A"].width = 110
    for line in (*_INSTRUCTIONS, "", f"abtails audit worksheet, format version {FORMAT_VERSION}"):
        guide.append([line])
    book.properties.creator, book.properties.version = "abtails", str(FORMAT_VERSION)
    book.save(path)


def apply_worksheet(
    table: pd.DataFrame, path: str | Path, other_names: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """`table` with the answers of a filled-in worksheet on every metric of each comparison.

    An empty answer leaves the table's own `valid_prob` or `idea`. The new column `selected_as` is "" for
    comparisons that are not on the worksheet. It may call an experiment by any of its `other_names`.
    """
    if not Path(path).expanduser().is_file():
        raise InputError(f"There is no audit worksheet {str(path)!r}. Paths start at the working directory.")
    (sheet,) = read_sheets(path, _WIDTHS, DataParameters())
    _check_version(Path(path).expanduser())
    answers, names = _read_answers(sheet)
    ids = table[KEY].astype(str)
    answers["experiment"] = _as_in_the_data(answers["experiment"], ids["experiment"], other_names or {})
    answers["variant"] = _as_in_the_data(answers["variant"], ids["variant"], {})
    keys = pd.MultiIndex.from_frame(ids)

    unknown = answers[~pd.MultiIndex.from_frame(answers[KEY]).isin(keys)]
    if not unknown.empty:
        experiment, variant = unknown.iloc[0][KEY]
        if ids["experiment"].eq(experiment).any():
            problem = f"experiment {experiment!r} has no variant {variant!r} in the data."
            raise sheet.refuse(unknown.index[0], names.get("variant", "variant"), problem)
        problem = f"the data has no experiment {experiment!r}. Check that no spreadsheet dropped a leading zero."
        raise sheet.refuse(unknown.index[0], names["experiment"], problem)

    for name in ("valid_prob", "idea"):
        given = answers.dropna(subset=name).drop_duplicates([*KEY, name])
        clash = given[given.duplicated(KEY, keep=False)].sort_values(KEY, kind="stable")
        if not clash.empty:
            problem = f"this differs from row {clash.index[0]}, which is the same experiment and variant."
            raise sheet.refuse(clash.index[1], names[name], problem)

    merged = answers.groupby(KEY)[["valid_prob", "idea"]].first()
    selections = answers.dropna(subset="selected_as").drop_duplicates([*KEY, "selected_as"])
    merged["selected_as"] = selections.sort_values("selected_as").groupby(KEY)["selected_as"].agg(", ".join)
    found = merged.reindex(keys).set_axis(table.index)
    return table.assign(
        valid_prob=found["valid_prob"].fillna(table["valid_prob"]),
        idea=found["idea"].astype("string").fillna(table["idea"]).astype(str),
        selected_as=found["selected_as"].astype("string").fillna("").astype(str),
    )


def _as_in_the_data(written: pd.Series, known: pd.Series, other_names: Mapping[str, Sequence[str]]) -> pd.Series:
    """The data's spelling of each name. An older worksheet keeps colour codes, and U+FFFD for control characters."""
    distinct = known.drop_duplicates()
    names = dict(zip(tidy(distinct), distinct, strict=True)) | dict(zip(distinct, distinct, strict=True))
    restored = tidy(written.str.replace("\ufffd?\\[[0-9;]*m|\ufffd", "", regex=True))
    spellings = {
        name: next((names[each] for each in (name, bare, *other_names.get(name, ())) if each in names), name)
        for name, bare in zip(written, restored, strict=True)
    }
    return written.map(spellings).astype(str)


def _check_version(path: Path) -> None:
    """A spreadsheet program may drop the file's properties, so the line on the Instructions sheet counts too."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with path.open("rb") as stream:
        book = load_workbook(stream, read_only=True)
        guide = (
            book["Instructions"].iter_rows(max_row=50, max_col=1, values_only=True) if "Instructions" in book else ()
        )
        versions = re.findall(r"abtails audit worksheet, format version (\d+)", " ".join(str(line) for line in guide))
        if book.properties.creator == "abtails" and (book.properties.version or "").isdecimal():
            versions.append(book.properties.version)
    if (version := max(map(int, versions), default=0)) > FORMAT_VERSION:
        raise InputError(
            f"The audit worksheet {path.name} has format version {version}, and this abtails reads up to "
            f"{FORMAT_VERSION}. Upgrade abtails."
        )


def _read_answers(sheet: Sheet) -> tuple[pd.DataFrame, dict[str, str]]:
    """The worksheet's rows, with empty answers missing, and its spelling of our column names."""
    headers = list(sheet.cells.columns)
    names = {name: header for name in (*KEY, *_ANSWERS) if (header := find_column(headers, name))}
    for name in ("experiment", "valid_prob"):
        if name not in names:
            raise InputError(f"The audit worksheet {sheet.name} has no column {name!r}. It has {headers}.")
    answers = pd.DataFrame(index=sheet.cells.index)
    for name in (*KEY, "idea", "selected_as"):
        words = sheet.text(names[name]) if name in names else pd.Series("", answers.index, "string")
        answers[name] = words.astype(str) if name in KEY else words.mask(words == "")
    column = names["valid_prob"]
    validity = answers["valid_prob"] = read_fractions(sheet, column, decimal_mark(sheet, [column]))
    outside = validity[(validity < 0) | (validity > 1)]
    if not outside.empty:
        raise sheet.refuse(outside.index[0], column, f"{outside.iloc[0]:g} is outside 0 to 1.")
    return answers, names
