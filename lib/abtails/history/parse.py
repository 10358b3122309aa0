"""One sheet's columns, typed under our names, with whatever is impossible or unclear refused."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.history.control import control_word
from abtails.history.launches import read_launches, read_running
from abtails.history.layout import FILE_NAME, OFFLINE, RESULT, SEGMENT, Layout, Shape
from abtails.history.names import matching, plain
from abtails.history.sheet import (
    TEXT,
    Sheet,
    decimal_mark,
    read_dates,
    read_exact_fractions,
    read_flags,
    read_fractions,
    read_numbers,
)
from abtails.history.unmapped import check_unnamed_arms
from abtails.parameters.columns import ARM, DATES, FLAGS, RANGES, TEXTS
from abtails.parameters.data import DataParameters

BARE = "bare:"
"""The prefix of a column that holds rates with no percent sign, until their unit is settled."""
_IN_EFFECT_UNITS = ("effect", "se", "ci_lower", "ci_upper", "ci_half_width", "effect_variance")
_USUAL_LEVELS = (0.8, 0.85, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)


def parse_sheet(
    sheet: Sheet, layout: Layout, extra: dict[str, str], settings: DataParameters
) -> Iterator[tuple[str | None, dict[str, str], pd.DataFrame, bool]]:
    """For each part of `layout`: its metric, its columns with the `extra` ones, its rows, and any percent signs."""
    if layout.stored:
        settings = DataParameters()
        # Only a workbook's numbers were written out with the user's decimal mark.
        if not sheet.name.lower().endswith((".xlsx", ".xlsm")):
            sheet = replace(sheet, decimal=None)
    used = {pair for part in layout.parts.values() for pair in (part | extra).items()}
    numeric = {name for field, name in used if _holds_numbers(sheet, field, name)}
    counts = {name for field, name in used if field == "n" or field.endswith(("_n", "successes"))}
    decimal = decimal_mark(sheet, sorted(numeric), counts)
    for metric, part in layout.parts.items():
        columns = part | extra
        frame, signs = _typed(sheet, columns, layout.shape, decimal, settings.day_first)
        _fill_outline(frame)
        _refuse_impossible(sheet, frame, columns, layout.shape)
        if "shipped" in columns:
            frame["shipped"] = read_launches(sheet, columns["shipped"], frame, lists_controls=layout.shape == "arms")
        if "status" in columns or "shipped" in columns:
            frame["running"] = read_running(sheet, columns.get("status"), columns.get("shipped"), frame)
        if percent_signs := any(sign.any() for sign in signs.values()):
            _refuse_mixed_signs(sheet, frame, columns, signs)
            if settings.effect_kind in ("ratio", "multiplier", "difference"):
                frame[list(signs)] /= 100
        _combine_columns(frame)
        if layout.shape == "arms" and "variant" not in part:
            keys = [field for field in frame.columns if field in (*RESULT, "snapshot") or field.startswith(SEGMENT)]
            settled = {name for field, name in used if field in (*ARM, *keys, "is_control")}
            check_unnamed_arms(sheet, frame[keys], settled)
        yield metric, columns, frame, percent_signs


def is_text(field: str) -> bool:
    return field in (*TEXTS, "excluded_by") or field.startswith(SEGMENT)


def holds_dates(sheet: Sheet, column: str) -> bool:
    kind = sheet.cells[column].dtype.kind
    if kind in "Mfiu":
        return kind == "M"
    return bool(sheet.text(column).head(1000).str.contains(r"\d[-/]\w|\d\.\d\d?\.\d|\d,? \d{4}").any())


def _holds_numbers(sheet: Sheet, field: str, name: str) -> bool:
    if field == "snapshot":
        return not holds_dates(sheet, name)
    return not is_text(field) and field not in (*DATES, *FLAGS)


def _typed(
    sheet: Sheet, columns: Mapping[str, str], shape: Shape, decimal: str, day_first: bool | None
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Each column but the launches and the status. For those in the effect's units, also the cells with a % sign."""
    frame = pd.DataFrame({"row": sheet.cells.index}, index=sheet.cells.index)
    signs = {}
    for field, name in columns.items():
        if name == FILE_NAME:
            if not sheet.name or not is_text(field):
                raise InputError(f"The {field} cannot come from a file name here. Add a column `{field}`.")
            frame[field] = pd.Series(Path(sheet.name).stem, index=frame.index, dtype=TEXT)
        elif field in ("shipped", "status"):
            continue
        elif is_text(field):
            frame[field] = sheet.text(name)
        elif field == "is_control" and (named := matching(sheet.text(name), control_word)).any():
            frame[field] = named.astype(float).mask(sheet.text(name) == "")
        elif field in FLAGS:
            frame[field] = read_flags(sheet, name)
        elif field in DATES:
            frame[field] = read_dates(sheet, name, day_first)
        elif field == "snapshot" and holds_dates(sheet, name):
            frame[field] = (read_dates(sheet, name, day_first) - pd.Timestamp(0)).dt.total_seconds()
        elif shape == "effects" and field in _IN_EFFECT_UNITS:
            frame[field], signs[field] = read_numbers(sheet, name, decimal)
        elif field == "p_value":
            frame[field] = read_exact_fractions(sheet, name, decimal)
        elif field == "confidence_level":
            frame[field] = _levels(sheet, name, decimal)
        elif field.endswith("rate") and not field.startswith(OFFLINE):
            frame[field], frame[BARE + field] = _rates(sheet, name, decimal)
        else:
            frame[field] = read_fractions(sheet, name, decimal)
    return frame, signs


def _levels(sheet: Sheet, name: str, decimal: str) -> pd.Series:
    """0.9, 90 or 90%. A dashboard's "confidence" is one minus the p-value, and differs on every row."""
    levels = read_exact_fractions(sheet, name, decimal)
    levels = levels.mask(levels > 1, levels / 100)
    if plain(name) in ("confidence", "level", "alpha", "significance_level"):
        # These names mean other things too, so they count only if they hold the usual levels, or their complements.
        levels = levels.where(levels > 0.5, 1 - levels).round(6)
        return levels if levels.dropna().isin(_USUAL_LEVELS).all() else levels * np.nan
    odd = (levels < 0.5) | (levels >= 1) | (levels.notna() & (levels.nunique() > max(8, len(levels) / 5)))
    for row in levels.index[odd][:1]:
        problem = (
            f"{levels[row]:g} does not look like the level of the row's interval. If this column is something "
            "else, write `columns: {confidence_level: null}`."
        )
        raise sheet.ask(row, name, problem, "columns.confidence_level")
    return levels


def _rates(sheet: Sheet, name: str, decimal: str) -> tuple[pd.Series, pd.Series]:
    """Shares of users: as fractions, those whose cell or header says percent; and the others as they are written."""
    rates, signs = read_numbers(sheet, name, decimal)
    percent = signs | bool(re.search("%|pct|percent", name, re.IGNORECASE))
    return rates.where(percent) / 100, rates.mask(percent)


def _fill_outline(frame: pd.DataFrame) -> None:
    """Fill in an outline, which names every experiment once, on the first of its several rows."""
    named = (frame["experiment"] != "").astype(bool)
    if named.iloc[0] and not (named & named.shift(-1, fill_value=True)).any():
        block = named.cumsum()
        for field in frame.columns.intersection(["experiment", "metric", "area", "idea", "date", "end_date", "days"]):
            cells = frame[field].mask(frame[field] == "") if is_text(field) else frame[field]
            frame[field] = cells.groupby(block).ffill().fillna(frame[field])


def _refuse_impossible(sheet: Sheet, frame: pd.DataFrame, columns: Mapping[str, str], shape: Shape) -> None:
    def refuse(field: str, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            row = wrong.astype(bool).idxmax()
            raise sheet.refuse(row, columns[field], problem.format(frame.at[row, field]))

    for field in ("experiment", "metric"):
        if field in frame:
            refuse(field, frame[field] == "", f"the {field} is empty. Fill it in on every row.")
    for field, (low, high) in RANGES.items():
        if field in frame:
            refuse(field, (frame[field] < low) | (frame[field] > high), f"{{:g}} is outside {low} to {high}.")
    if "planned_share" in frame:
        share = frame["planned_share"]
        wrong = (share <= 0) | (share >= (np.inf if shape == "arms" else 1))
        refuse("planned_share", wrong, "{:g} is not a share between 0 and 1.")
    for field in frame.columns[frame.columns.str.startswith(OFFLINE)]:
        refuse(field, frame[field].abs() == np.inf, "an offline score cannot be infinite.")


def _refuse_mixed_signs(
    sheet: Sheet, frame: pd.DataFrame, columns: Mapping[str, str], signs: dict[str, pd.Series]
) -> None:
    for field, sign in signs.items():
        unsigned = ~sign & np.isfinite(frame[field]) & (frame[field] != 0)
        if unsigned.any() or field == "effect_variance":
            problem = "the units are unclear. Write every effect and error with a percent sign, or none."
            raise sheet.refuse(unsigned.idxmax(), columns[field], problem)


def _combine_columns(frame: pd.DataFrame) -> None:
    """A metric's type becomes part of its name, and an end date gives the days."""
    if "metric_type" in frame and "metric" in frame:
        frame["metric"] += " (" + frame.pop("metric_type") + ")"
    if "end_date" in frame and "date" in frame:
        days = (frame.pop("end_date") - frame["date"]).dt.total_seconds() / 86_400
        days = frame.get("days", days).fillna(days)
        frame["days"] = days.where(days >= 0)
