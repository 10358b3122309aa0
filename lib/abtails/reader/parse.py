"""A sheet's columns, typed under our names, with whatever is impossible refused."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader import values
from abtails.reader.control import control_word
from abtails.reader.header import plain
from abtails.reader.launches import read_launches
from abtails.reader.layout import DATES, FLAGS, OFFLINE, SEGMENT, TEXTS, Shape
from abtails.reader.presets import FILE_NAME
from abtails.reader.rates import BARE
from abtails.reader.sheet import TEXT, Dialect, Sheet, UndecidedError
from abtails.reader.status import read_running

_IN_EFFECT_UNITS = ("effect", "se", "ci_lower", "ci_upper", "ci_half_width", "effect_variance")
_USUAL_LEVELS = (0.8, 0.85, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)
_RANGES = {
    "valid_prob": (0, 1),
    "noise_corr": (-1, 1),
    "traffic_share": (0, 1),
    "control_share": (0, 1),
    "p_value": (0, 1),
    "days": (0, np.inf),
}


def is_text(field: str) -> bool:
    return field in (*TEXTS, "excluded_by") or field.startswith(SEGMENT)


def is_number(field: str) -> bool:
    return not is_text(field) and field not in (*DATES, *FLAGS, "snapshot")


def holds_dates(sheet: Sheet, column: str) -> bool:
    kind = sheet.cells[column].dtype.kind
    if kind in "Mfiu":
        return kind == "M"
    return bool(values.text(sheet, column).head(1000).str.contains(r"\d[-/]\w|\d\.\d\d?\.\d|\d,? \d{4}").any())


def parse(
    sheet: Sheet, columns: Mapping[str, str], shape: Shape, decimal: str, dialect: Dialect, effects_are: str | None
) -> tuple[pd.DataFrame, bool]:
    """The typed rows, and whether their effects carry percent signs."""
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
            frame[field] = values.text(sheet, name)
        elif field == "is_control" and any(map(control_word, (roles := values.text(sheet, name)).unique())):
            frame[field] = roles.isin(list(filter(control_word, roles.unique()))).astype(float).mask(roles == "")
        elif field in FLAGS:
            frame[field] = values.flags(sheet, name)
        elif field in DATES:
            frame[field] = values.dates(sheet, name, dialect.day_first)
        elif field == "snapshot" and holds_dates(sheet, name):
            frame[field] = (values.dates(sheet, name, dialect.day_first) - pd.Timestamp(0)).dt.total_seconds()
        elif shape == "effects" and field in _IN_EFFECT_UNITS:
            frame[field], signs[field] = values.numbers(sheet, name, decimal)
        elif field == "p_value":
            frame[field] = values.exact_fractions(sheet, name, decimal)
        elif field == "confidence_level":
            frame[field] = _levels(sheet, name, decimal)
        elif field.endswith("rate") and not field.startswith(OFFLINE):
            frame[field], frame[BARE + field] = _rates(sheet, name, decimal)
        else:
            frame[field] = values.fractions(sheet, name, decimal)
    _fill_outline(frame)
    _refuse_impossible(sheet, frame, columns, shape)
    if "shipped" in columns:
        frame["shipped"] = read_launches(sheet, columns["shipped"], frame, lists_controls=shape == "arms")
    if "status" in columns or "shipped" in columns:
        frame["running"] = read_running(sheet, columns.get("status"), columns.get("shipped"), frame)

    marked = any(sign.any() for sign in signs.values())
    for field, sign in signs.items() if marked else ():
        bare = ~sign & np.isfinite(frame[field]) & (frame[field] != 0)
        if bare.any() or field == "effect_variance":
            problem = "the units are unclear. Write every effect and error with a percent sign, or none."
            raise sheet.refuse(bare.idxmax(), columns[field], problem)
        if effects_are in ("ratio", "multiplier", "difference"):
            frame[field] /= 100
    if "metric_type" in frame and "metric" in frame:
        frame["metric"] += " (" + frame.pop("metric_type") + ")"
    if "end_date" in frame and "date" in frame:
        days = (frame.pop("end_date") - frame["date"]).dt.total_seconds() / 86_400
        frame["days"] = frame.get("days", days).fillna(days).where(lambda days: days >= 0)
    return frame, marked


def _levels(sheet: Sheet, name: str, decimal: str) -> pd.Series:
    """0.9, 90 or 90%. A dashboard's "confidence" is one minus the p-value, and differs on every row."""
    levels = values.exact_fractions(sheet, name, decimal)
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
        raise UndecidedError(str(sheet.refuse(row, name, problem)), "columns.confidence_level")
    return levels


def _rates(sheet: Sheet, name: str, decimal: str) -> tuple[pd.Series, pd.Series]:
    """Shares of users: as fractions, those whose cell or header says percent; and the others as they are written."""
    rates, signs = values.numbers(sheet, name, decimal)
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
    for field, (low, high) in _RANGES.items():
        if field in frame:
            refuse(field, (frame[field] < low) | (frame[field] > high), f"{{:g}} is outside {low} to {high}.")
    if "planned_share" in frame:
        share = frame["planned_share"]
        wrong = (share <= 0) | (share >= (np.inf if shape == "arms" else 1))
        refuse("planned_share", wrong, "{:g} is not a share between 0 and 1.")
    for field in frame.columns[frame.columns.str.startswith(OFFLINE)]:
        refuse(field, frame[field].abs() == np.inf, "an offline score cannot be infinite.")
