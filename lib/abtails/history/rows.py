"""Sheets as one frame of typed rows under our names, each of which remembers where it came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.history import values
from abtails.history.arms import labelled_totals
from abtails.history.control import reference_column
from abtails.history.files import read_sheets
from abtails.history.launches import launch_column
from abtails.history.layout import (
    ARM,
    FIELDS,
    OFFLINE,
    PRESETS,
    RESULT,
    SEGMENT,
    Layout,
    Shape,
    find_column,
    find_layout,
    missing_column,
)
from abtails.history.pages import holds_pages, read_pages
from abtails.history.parse import (
    holds_dates,
    is_number,
    is_text,
    mark_ratios,
    parse,
    refuse_unmapped_columns,
    refuse_unread_denominators,
    settle_rates,
)
from abtails.history.sheet import TEXT, Dialect, Sheet, UndecidedError, check_size, place
from abtails.history.spread import column, first
from abtails.history.values import one_spelling


@dataclass(frozen=True)
class Reading:
    """The user's account of their columns."""

    columns: Mapping[str, str | None]
    preset: str | None
    effects_are: str | None
    rates_are: str | None
    confidence_level: float
    offline_scores: Sequence[str]
    segments: Sequence[str]
    """Further columns to read as text, for the filters."""
    metrics: Sequence[str]
    """Metrics that the parameters name, whose spelling wins where the data has several."""
    dialect: Dialect
    experiments: Sequence[str] = ()
    """Names in the parameters, which win where an experiment has several."""


@dataclass(frozen=True)
class Origin:
    """A file, or one side-by-side metric of it."""

    file: str
    columns: Mapping[str, str]


@dataclass(frozen=True)
class Rows:
    """Everything that was read."""

    frame: pd.DataFrame
    """The fields that were found, with `row` and `origin`. The columns of `RESULT` are sorted categories.

    A `status` is read into `running`. A spreadsheet's rows of totals are empty but for a 1 in `is_total`.
    """
    origins: Sequence[Origin]
    shape: Shape
    stored: bool
    """Whether the rows are a run's own experiments.csv."""
    percent_signs: bool
    """Whether the effects were written as 1.2%."""
    rates_are: str | None = None
    """The unit of the rates that had no percent sign, `fraction` or `percent`, if there were any."""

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

    def cells(self, frame: pd.DataFrame, problem: str, *fields: str) -> pd.DataFrame:
        """The `row`, `column`, `problem` and `file` of each row's cell in the first of `fields` that its file has."""
        origin, row = frame[["origin", "row"]].dropna().to_numpy(dtype=int).T
        files = np.array([each.file for each in self.origins], dtype=object)
        found = {"row": row, "column": self.their_names(*fields)[origin], "problem": problem, "file": files[origin]}
        return pd.DataFrame(found)


def read_rows(source: str | Path | pd.DataFrame, reading: Reading, *, partial: bool) -> Rows:
    """Read and type every row. With `partial`, the optional columns that `reading` names may be absent."""
    names = (*FIELDS, *filter(None, reading.columns.values()), *PRESETS.get(reading.preset or "", {}).values())
    frames: list[pd.DataFrame] = []
    origins: list[Origin] = []
    kinds: dict[tuple[Shape, bool], str] = {}
    signs: dict[bool, str] = {}
    total = 0
    paged = reading.preset == "growthbook_api" and holds_pages(source)
    pages = read_pages(source, partial=partial, named=reading.experiments)
    for sheet in pages if paged else read_sheets(source, names, reading.dialect):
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
        sheet, total_rows = _without_totals(sheet, layout)
        if not layout.stored:
            extra |= _unmapped_columns(sheet, layout, reading, partial)
        for metric, columns, frame, marked in _parse_sheet(sheet, layout, extra, reading):
            signs.setdefault(marked, f"{sheet.name} {metric or ''}".strip())
            if not total_rows.empty:
                frame = pd.concat([frame, pd.DataFrame({"row": total_rows, "is_total": 1.0})])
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
    rows = Rows(_stack(frames, shape, reading), origins, shape, stored, percent_signs=list(signs) == [True])
    frame, rates_are = settle_rates(rows.frame, reading.rates_are, rows.place)
    return replace(rows, frame=mark_ratios(frame), rates_are=rates_are)


def _without_totals(sheet: Sheet, layout: Layout) -> tuple[Sheet, pd.Index]:
    """The sheet without the rows that are labelled as totals, whose cells may hold anything, and their numbers."""
    keys = {field: name for field, name in layout.used.items() if field in (*RESULT, "part") and name in sheet.cells}
    if layout.stored or "experiment" not in keys:
        return sheet, pd.Index([])
    is_total = labelled_totals(pd.DataFrame({field: values.text(sheet, name) for field, name in keys.items()}))
    if is_total.all() or not is_total.any():
        return sheet, pd.Index([])
    return replace(sheet, cells=sheet.cells[~is_total]), sheet.cells.index[is_total]


def _unmapped_columns(sheet: Sheet, layout: Layout, reading: Reading, partial: bool) -> dict[str, str]:
    """Look among the unused columns for those that change the answer. Refuse them, or return those that are sure."""
    if not (partial or "shipped" in reading.columns or "shipped" in layout.used):
        _refuse_unmapped_launches(sheet, layout)
    if layout.shape != "effects" and not reading.preset:
        refuse_unread_denominators(sheet, layout, reading.columns)
    if reading.columns.get("compared_with", "") is not None and (name := reference_column(sheet, layout)):
        return {"compared_with": name}
    return {}


def _refuse_unmapped_launches(sheet: Sheet, layout: Layout) -> None:
    """Without the record, launches are guessed from significance, which can multiply the total."""
    if found := launch_column(sheet, layout.unused(sheet), layout.used):
        name = found.name
        raise UndecidedError(
            f"{sheet.name or 'The data'}: the column {name!r} seems to say what was launched. To count the launches "
            f"from it, write `columns: {{shipped: {name!r}}}`. If it does not, write `columns: {{shipped: null}}`.",
            "columns.shipped",
        )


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
        name for field, name in used if is_number(field) or (field == "snapshot" and not holds_dates(sheet, name))
    }
    counts = {name for field, name in used if field == "n" or field.endswith(("_n", "successes"))}
    decimal = values.decimal_mark(sheet, sorted(numeric), counts)
    for metric, part in layout.parts.items():
        frame, marked = parse(sheet, part | extra, layout.shape, decimal, reading.dialect, reading.effects_are)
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
            if header := find_column(headers, name) or find_column(headers, reading.columns.get(name) or name):
                extra[prefix + name] = header
            elif not partial:
                raise InputError(missing_column(key, name, headers))
    return extra


def _stored_scores(headers: Sequence[str]) -> dict[str, str]:
    return {header: header for header in headers if header.startswith(OFFLINE)}


def _stack(frames: Sequence[pd.DataFrame], shape: Shape, reading: Reading) -> pd.DataFrame:
    frame = pd.concat(frames, ignore_index=True)
    for field in dict.fromkeys([*RESULT, *filter(is_text, frame.columns)]):
        default = "metric" if field == "metric" else ""
        words = frame[field] if field in frame else pd.Series(default, index=frame.index)
        frame[field] = words.astype(TEXT).fillna(default)
    if shape == "arms":
        within = [field for field in ("variant", "metric", "part") if field in frame]
        frame["experiment"] = one_spelling(frame, "experiment", within)
    frame["metric"] = one_spelling(frame, "metric", ["experiment", "variant"], reading.metrics)
    if "idea" in frame:  # A placeholder would pool unrelated tests.
        frame["idea"] = frame["idea"].mask(
            values.is_missing(frame["idea"]) | frame["idea"].isin(["TBD", "tbd", "?"]), ""
        )
    for field in frame.columns.intersection(["area", "idea"]):
        frame[field] = one_spelling(frame, field, [])
    frame["confidence_level"] = first(column(frame, "confidence_level"), np.full(len(frame), reading.confidence_level))
    return frame.astype(dict.fromkeys(RESULT, "category"))
