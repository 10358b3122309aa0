"""Sheets as one frame of typed rows under our names, each of which remembers where it came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.data.platforms.pages import holds_pages, read_pages
from abtails.data.read.control import control_word
from abtails.data.read.files import check_size, read_sheets
from abtails.data.read.frames import column, within
from abtails.data.read.launches import read_launches, read_rollbacks
from abtails.data.read.layout import (
    FILE_NAME,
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
from abtails.data.read.names import matching, one_spelling, plain
from abtails.data.read.rates import BARE, read_rates, settle_rates
from abtails.data.read.sheet import (
    TEXT,
    Sheet,
    decimal_mark,
    holds_moments,
    is_missing,
    place,
    read_dates,
    read_exact_fractions,
    read_flags,
    read_fractions,
    read_numbers,
)
from abtails.data.read.status import read_status
from abtails.data.read.totals import labelled_totals
from abtails.data.read.unmapped import check_unnamed_arms, check_unused_columns
from abtails.errors import InputError
from abtails.parameters.columns import ARM, DATES, DENOMINATORS, FIELDS, FLAGS, RANGES, TAG, TEXTS
from abtails.parameters.data import DataParameters

_OUTCOMES = ("shipped", "rolled_back", "status")
_IN_EFFECT_UNITS = ("effect", "se", "ci_lower", "ci_upper", "ci_half_width", "effect_variance")
_USUAL_LEVELS = (0.8, 0.85, 0.9, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)
_OUTLINED = ["experiment", "metric", "area", "idea", "date", "end_date", "days", "test_type", "reach", "traffic_share"]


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

    def refuse_any(self, wrong: pd.DataFrame, field: str, problem: str) -> None:
        """Refuse the first of the `wrong` rows, if there are any, for its cell in `field`."""
        if len(wrong):
            row = wrong.iloc[0]
            raise InputError(f"{self.place(row)}, column {self.their_names(field)[row['origin']]!r}: {problem}")

    def their_names(self, *fields: str) -> np.ndarray:
        """For each origin, the user's name for the first of `fields` that it has."""
        names = [next(filter(None, map(origin.columns.get, fields)), fields[0]) for origin in self.origins]
        return np.array(names, dtype=object)

    def cells(self, frame: pd.DataFrame, problem: str, *fields: str) -> pd.DataFrame:
        """The `row`, `column`, `problem` and `file` of each row's cell in the first of `fields` that its file has."""
        origin, row = frame[["origin", "row"]].dropna().to_numpy(dtype=int).T
        files = np.array([each.file for each in self.origins], dtype=object)
        found = {"row": row, "column": self.their_names(*fields)[origin], "problem": problem, "file": files[origin]}
        return pd.DataFrame(found)


def read_rows(source: str | Path | pd.DataFrame, settings: DataParameters, *, partial: bool = False) -> Rows:
    """Read and type every row. With `partial`, the optional columns that `settings` name may be absent."""
    frames: list[pd.DataFrame] = []
    origins: list[Origin] = []
    kinds: dict[tuple[Shape, bool], str] = {}
    signs: dict[bool, str] = {}
    for sheet, layout, extra in _laid_out(source, settings, partial):
        kinds.setdefault((layout.shape, layout.stored), sheet.name)
        if sheet.cells.empty:
            continue
        sheet, total_rows = _without_totals(sheet, layout)
        if not layout.stored:
            extra |= check_unused_columns(sheet, layout, settings, partial=partial)
        for metric, columns, frame, percent_signs in _parse_sheet(sheet, layout, extra, settings):
            signs.setdefault(percent_signs, f"{sheet.name} {metric or ''}".strip())
            if not total_rows.empty:
                frame = pd.concat([frame, pd.DataFrame({"row": total_rows, "is_total": 1.0})])
            if metric:
                frame["metric"] = metric
            frames.append(frame.assign(origin=len(origins)))
            origins.append(Origin(sheet.name, columns))
    if not frames:
        raise InputError("The data has a header but no rows.")
    if len(kinds) > 1:
        listed = "; ".join(f"{file} holds {'a run' if run else shape}" for (shape, run), file in kinds.items())
        raise InputError(f"The files in a folder must share one shape, but {listed}.")
    if len(signs) > 1 and not settings.effect_kind and len({origin.file for origin in origins}) > 1:
        raise InputError(
            f"Effects have percent signs in {signs[True]} but not in {signs[False]}. "
            "Say what the plain numbers are with `effects_are`."
        )
    shape, stored = next(iter(kinds))
    rows = Rows(_stack(frames, shape, settings), origins, shape, stored, percent_signs=list(signs) == [True])
    frame, rates_are = settle_rates(rows.frame, settings.rates_are, rows.place)
    return replace(rows, frame=_mark_ratios(frame), rates_are=rates_are)


def _laid_out(
    source: str | Path | pd.DataFrame, settings: DataParameters, partial: bool
) -> Iterator[tuple[Sheet, Layout, dict[str, str]]]:
    """Each sheet with its layout, and its columns of offline scores, tags and segments."""
    if settings.preset == "growthbook_api" and holds_pages(source):
        named = chain(settings.holdbacks, *settings.filters.keep.values(), *settings.filters.drop.values())
        sheets = read_pages(source, partial=partial, named=set(named))
    else:
        preset = PRESETS.get(settings.preset or "", {})
        sheets = read_sheets(source, [*FIELDS, *filter(None, settings.columns.values()), *preset.values()], settings)
    size = 0
    for sheet in sheets:
        headers = list(sheet.cells.columns)
        try:
            layout = find_layout(headers, settings.columns, settings.preset, partial=partial)
            extra = _stored_extras(headers, settings) if layout.stored else _extra_columns(headers, settings, partial)
        except InputError as error:
            raise InputError(f"{sheet.name}: {error}" if sheet.name else str(error)) from None
        size += len(sheet.cells) * len(layout.parts)
        check_size(size)
        yield sheet, layout, extra


def _extra_columns(headers: Sequence[str], settings: DataParameters, partial: bool) -> dict[str, str]:
    extra = {}
    for prefix, key, names in (
        (OFFLINE, "offline_scores", settings.offline_scores),
        (TAG, "tags", settings.tags),
        (SEGMENT, "filters", [*settings.filters.keep, *settings.filters.drop]),
    ):
        for name in names:
            if header := find_column(headers, name) or find_column(headers, settings.columns.get(name) or name):
                extra[prefix + name] = header
            elif not partial:
                raise InputError(missing_column(key, name, headers))
    return extra


def _stored_extras(headers: Sequence[str], settings: DataParameters) -> dict[str, str]:
    scores = {header: header for header in headers if header.startswith(OFFLINE)}
    return scores | {TAG + name: name for name in settings.tags if name in headers}


def _without_totals(sheet: Sheet, layout: Layout) -> tuple[Sheet, pd.Index]:
    """The sheet without the rows that are labelled as totals, whose cells may hold anything, and their numbers."""
    keys = {field: name for field, name in layout.used.items() if field in (*RESULT, "part") and name in sheet.cells}
    if layout.stored or "experiment" not in keys:
        return sheet, pd.Index([])
    is_total = labelled_totals(pd.DataFrame({field: sheet.text(name) for field, name in keys.items()}))
    if is_total.all() or not is_total.any():
        return sheet, pd.Index([])
    return replace(sheet, cells=sheet.cells[~is_total]), sheet.cells.index[is_total]


def _parse_sheet(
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
        if columns.keys() & _OUTCOMES:
            frame["rolled_back"] = read_rollbacks(sheet, columns, frame)
        if "status" in columns or "shipped" in columns:
            frame["running"] = read_status(sheet, columns, frame, settings.statuses)
        if percent_signs := any(sign.any() for sign in signs.values()):
            _refuse_mixed_signs(sheet, frame, columns, signs)
            if settings.effect_kind in ("ratio", "multiplier", "difference"):
                frame[list(signs)] /= 100
        if "metric_type" in frame and "metric" in frame:
            frame["metric"] += " (" + frame.pop("metric_type") + ")"
        if layout.shape == "arms" and "variant" not in part:
            keys = [field for field in frame.columns if field in (*RESULT, "snapshot") or field.startswith(SEGMENT)]
            settled = {name for field, name in used if field in (*ARM, *keys, "is_control")}
            check_unnamed_arms(sheet, frame[keys], settled)
        yield metric, columns, frame, percent_signs


def _is_text(field: str) -> bool:
    return field in (*TEXTS, "excluded_by") or field.startswith((SEGMENT, TAG))


def holds_dates(sheet: Sheet, column: str) -> bool:
    kind = sheet.cells[column].dtype.kind
    if kind in "Mfiu":
        return kind == "M"
    return bool(sheet.text(column).head(1000).str.contains(r"\d[-/]\w|\d\.\d\d?\.\d|\d,? \d{4}").any())


def _holds_numbers(sheet: Sheet, field: str, name: str) -> bool:
    if field == "snapshot":
        return not (holds_dates(sheet, name) or holds_moments(sheet, name))
    return not _is_text(field) and field not in (*DATES, *FLAGS)


def _typed(
    sheet: Sheet, columns: Mapping[str, str], shape: Shape, decimal: str, day_first: bool | None
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Each column but the launches and the status. For those in the effect's units, also the cells with a % sign."""
    frame = pd.DataFrame({"row": sheet.cells.index}, index=sheet.cells.index)
    signs = {}
    for field, name in columns.items():
        if name == FILE_NAME:
            if not sheet.name or not _is_text(field):
                raise InputError(f"The {field} cannot come from a file name here. Add a column `{field}`.")
            frame[field] = pd.Series(Path(sheet.name).stem, index=frame.index, dtype=TEXT)
        elif field in _OUTCOMES:
            continue
        elif _is_text(field):
            frame[field] = sheet.text(name)
        elif field == "is_control" and (named := matching(sheet.text(name), control_word)).any():
            frame[field] = named.astype(float).mask(sheet.text(name) == "")
        elif field in FLAGS:
            frame[field] = read_flags(sheet, name)
        elif field in DATES:
            frame[field] = read_dates(sheet, name, day_first)
        elif field == "snapshot" and not _holds_numbers(sheet, field, name):
            frame[field] = (read_dates(sheet, name, day_first) - pd.Timestamp(0)).dt.total_seconds()
        elif shape == "effects" and field in _IN_EFFECT_UNITS:
            frame[field], signs[field] = read_numbers(sheet, name, decimal)
        elif field == "p_value":
            frame[field] = read_exact_fractions(sheet, name, decimal)
        elif field == "confidence_level":
            frame[field] = _levels(sheet, name, decimal)
        elif field.endswith("rate") and not field.startswith(OFFLINE):
            frame[field], frame[BARE + field] = read_rates(sheet, name, decimal)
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


def _fill_outline(frame: pd.DataFrame) -> None:
    """Fill in an outline, which names every experiment once, on the first of its several rows."""
    named = (frame["experiment"] != "").astype(bool)
    if named.iloc[0] and not (named & named.shift(-1, fill_value=True)).any():
        block = named.cumsum()
        for field in (field for field in frame.columns if field in _OUTLINED or field.startswith(TAG)):
            cells = frame[field].mask(frame[field] == "") if _is_text(field) else frame[field]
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
    if "reach" in frame:
        problem = (
            "{:g} is not a share above 0 and up to 1, such as 0.05 or 5%. If this column is not the share of the "
            "company that a launch touches, write `columns: {{reach: null}}`."
        )
        refuse("reach", (frame["reach"] <= 0) | (frame["reach"] > 1), problem)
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


def _stack(frames: Sequence[pd.DataFrame], shape: Shape, settings: DataParameters) -> pd.DataFrame:
    frame = pd.concat(frames, ignore_index=True)
    for field in dict.fromkeys([*RESULT, *filter(_is_text, frame.columns)]):
        default = "metric" if field == "metric" else ""
        words = frame[field] if field in frame else pd.Series(default, index=frame.index)
        frame[field] = words.astype(TEXT).fillna(default)
    if shape == "arms":
        of_an_arm = [field for field in ("variant", "metric", "part") if field in frame]
        frame["experiment"] = one_spelling(frame, "experiment", of_an_arm)
    # Where the data spells a metric in several ways, the parameters' spelling wins.
    named = [*settings.lower_is_better, *getattr(settings, "goal_parts", [])]
    frame["metric"] = one_spelling(frame, "metric", ["experiment", "variant"], named)
    if "idea" in frame:  # A placeholder would pool unrelated tests.
        ideas = frame["idea"]
        frame["idea"] = ideas.mask(is_missing(ideas) | ideas.isin(["TBD", "tbd", "?"]), "")
    for field in (field for field in frame.columns if field in ("area", "idea") or field.startswith(TAG)):
        frame[field] = one_spelling(frame, field, [])
    frame["confidence_level"] = np.nan_to_num(column(frame, "confidence_level"), nan=settings.confidence_level)
    return frame.astype(dict.fromkeys(RESULT, "category"))


def _mark_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a denominator missing for a plain metric, and 0 for an arm of a ratio metric that has none.

    Exports write either for both. A metric is a ratio in an experiment if any arm there has a denominator.
    """
    fields = [field for field in DENOMINATORS if field in frame]
    if not fields:
        return frame
    denominators = frame[fields].fillna(0.0)
    given = (denominators != 0).any(axis=1)
    is_ratio = within(given, "any", frame["experiment"], frame["metric"])
    return frame.assign(**{field: denominators[field].where(is_ratio, np.nan) for field in fields})
