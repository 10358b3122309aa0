"""Sheets as one frame of typed rows under our names, each of which remembers where it came from."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.reader import values
from abtails.reader.layout import (
    ARM,
    DATES,
    FIELDS,
    FLAGS,
    TEXTS,
    Layout,
    Shape,
    find_column,
    find_layout,
    missing_column,
)
from abtails.reader.presets import FILE_NAME, PRESETS
from abtails.reader.read import TEXT, Dialect, Sheet, check_size, place, read_sheets
from abtails.reader.unnamed import refuse_unmapped_columns

OFFLINE = "offline:"
SEGMENT = "segment:"
RESULT = ["metric", "experiment", "variant"]
"""The columns that name one result: a comparison, or an arm, on one metric."""
SOURCE = ["row", "origin"]
"""The columns that say where a row came from."""

_IN_EFFECT_UNITS = ("effect", "se", "ci_lower", "ci_upper", "effect_variance")
_RANGES = {
    "valid_prob": (0, 1),
    "noise_corr": (-1, 1),
    "traffic_share": (0, 1),
    "control_share": (0, 1),
    "days": (0, np.inf),
}


@dataclass(frozen=True)
class Reading:
    """The user's account of their columns."""

    columns: Mapping[str, str]
    preset: str | None
    effects_are: str | None
    confidence_level: float
    offline_scores: Sequence[str]
    segments: Sequence[str]
    """Further columns to read as text, for the filters."""
    dialect: Dialect


@dataclass(frozen=True)
class Origin:
    """A file, or one side-by-side metric of it."""

    file: str
    columns: Mapping[str, str]


@dataclass(frozen=True)
class Rows:
    """Everything that was read."""

    frame: pd.DataFrame
    """The fields that were found, with `row` and `origin`. The columns of `RESULT` are sorted categories."""
    origins: Sequence[Origin]
    shape: Shape
    stored: bool
    """Whether the rows are a run's own experiments.csv."""
    percent_signs: bool
    """Whether the effects were written as 1.2%."""

    def has(self, field: str) -> bool:
        return any(field in origin.columns for origin in self.origins)

    def place(self, row: pd.Series) -> str:
        return place(self.origins[int(row["origin"])].file, int(row["row"]))

    def their_names(self, *fields: str) -> np.ndarray:
        """For each origin, the user's name for the first of `fields` that it has."""
        return np.array(
            [next((o.columns[f] for f in fields if f in o.columns), fields[0]) for o in self.origins],
            dtype=object,
        )


def read_rows(source: str | Path | pd.DataFrame, reading: Reading, *, partial: bool) -> Rows:
    """Read and type every row. With `partial`, the optional columns that `reading` names may be absent."""
    names = (*FIELDS, *reading.columns.values(), *PRESETS.get(reading.preset or "", {}).values())
    frames: list[pd.DataFrame] = []
    origins: list[Origin] = []
    kinds: dict[tuple[Shape, bool], str] = {}
    signs: dict[bool, str] = {}
    total = 0
    for sheet in read_sheets(source, names, reading.dialect):
        headers = list(sheet.cells.columns)
        try:
            layout = find_layout(headers, reading.columns, reading.preset, partial=partial)
            extra = _stored_scores(headers) if layout.stored else _extra_columns(headers, reading, partial)
        except InputError as error:
            raise InputError(f"{sheet.name}: {error}" if sheet.name else str(error)) from None
        kinds.setdefault((layout.shape, layout.stored), sheet.name)
        total += len(sheet.cells) * len(layout.parts)
        check_size(total)
        if sheet.cells.empty:
            continue
        for metric, columns, frame, marked in _parse_sheet(sheet, layout, extra, reading):
            signs.setdefault(marked, f"{sheet.name} {metric or ''}".strip())
            frames.append(frame.assign(origin=len(origins), **({"metric": metric} if metric else {})))
            origins.append(Origin(sheet.name, columns))
    if not frames:
        raise InputError("The data has a header but no rows.")
    if len(kinds) > 1:
        listed = "; ".join(f"{file} holds {'a run' if run else shape}" for (shape, run), file in kinds.items())
        raise InputError(f"The files in a folder must share one shape, but {listed}.")
    if len(signs) > 1 and not reading.effects_are and len({origin.file for origin in origins}) > 1:
        raise InputError(
            f"Effects have percent signs in {signs[True]} but not in {signs[False]}. "
            "Say what the plain numbers are with `effects_are`."
        )
    shape, stored = next(iter(kinds))
    frame = _stack(frames)
    frame["confidence_level"] = frame.get("confidence_level", np.nan)
    frame["confidence_level"] = frame["confidence_level"].fillna(reading.confidence_level)
    rows = Rows(frame, origins, shape, stored, percent_signs=list(signs) == [True])
    _refuse_respellings(rows)
    return rows


def _parse_sheet(
    sheet: Sheet, layout: Layout, extra: dict[str, str], reading: Reading
) -> Iterator[tuple[str | None, dict[str, str], pd.DataFrame, bool]]:
    """For each part of `layout`: its metric, its columns, its rows, and whether it has percent signs."""
    if layout.stored:
        reading = replace(reading, effects_are=None, dialect=Dialect())
        # Only a workbook's numbers were written out with the user's decimal mark.
        if not sheet.name.lower().endswith((".xlsx", ".xlsm")):
            sheet = replace(sheet, decimal=None)
    used = {pair for part in layout.parts.values() for pair in (part | extra).items()}
    numeric = {
        name for field, name in used if _is_number(field) or (field == "snapshot" and not _holds_dates(sheet, name))
    }
    counts = {name for field, name in used if field == "n" or field.endswith(("_n", "successes"))}
    decimal = values.decimal_mark(sheet, sorted(numeric), counts)
    for metric, part in layout.parts.items():
        frame, marked = _parse(sheet, part | extra, layout.shape, decimal, reading)
        if layout.shape == "arms" and "variant" not in part:
            keys = [f for f in frame.columns if f in (*RESULT, "snapshot") or f.startswith(SEGMENT)]
            refuse_unmapped_columns(sheet, frame[keys], {name for f, name in used if f in (*ARM, *keys, "is_control")})
        yield metric, part | extra, frame, marked


def _extra_columns(headers: Sequence[str], reading: Reading, partial: bool) -> dict[str, str]:
    extra = {}
    for prefix, key, names in (
        (OFFLINE, "offline_scores", reading.offline_scores),
        (SEGMENT, "filters", reading.segments),
    ):
        for name in names:
            if header := find_column(headers, name) or find_column(headers, reading.columns.get(name, name)):
                extra[prefix + name] = header
            elif not partial:
                raise InputError(missing_column(key, name, headers))
    return extra


def _stored_scores(headers: Sequence[str]) -> dict[str, str]:
    return {header: header for header in headers if header.startswith(OFFLINE)}


def _is_text(field: str) -> bool:
    return field in (*TEXTS, "excluded_by") or field.startswith(SEGMENT)


def _is_number(field: str) -> bool:
    return not _is_text(field) and field not in (*DATES, *FLAGS, "snapshot")


def _holds_dates(sheet: Sheet, column: str) -> bool:
    kind = sheet.cells[column].dtype.kind
    if kind in "Mfiu":
        return kind == "M"
    return bool(values.text(sheet, column).head(1000).str.contains(r"\d[-/]\w|\d\.\d\d?\.\d|\d,? \d{4}").any())


def _parse(
    sheet: Sheet, columns: Mapping[str, str], shape: Shape, decimal: str, reading: Reading
) -> tuple[pd.DataFrame, bool]:
    """The typed rows, and whether their effects carry percent signs."""
    frame = pd.DataFrame({"row": sheet.cells.index}, index=sheet.cells.index)
    signs = {}
    for field, name in columns.items():
        if name == FILE_NAME:
            if not sheet.name or not _is_text(field):
                raise InputError(f"The {field} cannot come from a file name here. Add a column `{field}`.")
            frame[field] = pd.Series(Path(sheet.name).stem, index=frame.index, dtype=TEXT)
        elif _is_text(field):
            frame[field] = values.text(sheet, name)
        elif field in FLAGS:
            frame[field] = values.flags(sheet, name)
        elif field in DATES:
            frame[field] = values.dates(sheet, name, reading.dialect.day_first)
        elif field == "snapshot" and _holds_dates(sheet, name):
            frame[field] = (values.dates(sheet, name, reading.dialect.day_first) - pd.Timestamp(0)).dt.total_seconds()
        elif shape == "effects" and field in _IN_EFFECT_UNITS:
            frame[field], signs[field] = values.numbers(sheet, name, decimal)
        else:
            frame[field] = values.fractions(sheet, name, decimal)
    _refuse_impossible(sheet, frame, columns, shape)

    marked = any(sign.any() for sign in signs.values())
    for field, sign in signs.items() if marked else ():
        bare = ~sign & np.isfinite(frame[field]) & (frame[field] != 0)
        if bare.any() or field == "effect_variance":
            problem = "the units are unclear. Write every effect and error with a percent sign, or none."
            raise sheet.refuse(bare.idxmax(), columns[field], problem)
        if reading.effects_are in ("ratio", "difference"):
            frame[field] /= 100
    if "metric_type" in frame and "metric" in frame:
        frame["metric"] += " (" + frame.pop("metric_type") + ")"
    if "end_date" in frame and "date" in frame and "days" not in frame:
        frame["days"] = (frame.pop("end_date") - frame["date"]).dt.total_seconds() / 86_400
    return frame, marked


def _refuse_impossible(sheet: Sheet, frame: pd.DataFrame, columns: Mapping[str, str], shape: Shape) -> None:
    def refuse(field: str, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            row = wrong.astype(bool).idxmax()
            raise sheet.refuse(row, columns[field], problem.format(frame.at[row, field]))

    if frame["experiment"].iloc[-1].casefold() in ("total", "totals", "grand total", "sum", "average"):
        problem = "this looks like a row of totals. Remove it, or rename the experiment."
        raise sheet.refuse(frame.index[-1], columns["experiment"], problem)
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


def _refuse_respellings(rows: Rows) -> None:
    """Two spellings of a metric or an area would silently split its experiments between two fits."""
    for field in ("metric", "area"):
        spellings: dict[str, str] = {}
        for index, name in rows.frame[field].drop_duplicates().items() if field in rows.frame else ():
            folded = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
            if name and spellings.setdefault(folded, name) != name:
                row = rows.frame.loc[[index]].iloc[0]
                raise InputError(
                    f"{rows.place(row)}, column {rows.their_names(field)[row['origin']]!r}: {name!r} is "
                    f"also written {spellings[folded]!r}. Use one spelling, or names that differ more."
                )


def _stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    frame = pd.concat(frames, ignore_index=True)
    for field in dict.fromkeys([*RESULT, *filter(_is_text, frame.columns)]):
        default = "metric" if field == "metric" else ""
        words = frame[field] if field in frame else pd.Series(default, index=frame.index)
        frame[field] = words.astype(TEXT).fillna(default)
    return frame.astype(dict.fromkeys(RESULT, "category"))
