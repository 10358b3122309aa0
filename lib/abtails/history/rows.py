"""Sheets as one frame of typed rows under our names, each of which remembers where it came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.history import spread
from abtails.history.arms import labelled_totals
from abtails.history.files import check_size, read_sheets
from abtails.history.layout import (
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
from abtails.history.names import one_spelling
from abtails.history.pages import holds_pages, read_pages
from abtails.history.parse import BARE, is_text, parse_sheet
from abtails.history.sheet import TEXT, Sheet, UndecidedError, is_missing, place
from abtails.history.unmapped import check_unused_columns
from abtails.parameters.columns import DENOMINATORS, FIELDS
from abtails.parameters.data import DataParameters

_WELL_ABOVE_ONE = 1.5
# A fraction among percents is about 100 times below its metric's median, and rates differ among experiments.
_FAR_BELOW = 20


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
        for metric, columns, frame, percent_signs in parse_sheet(sheet, layout, extra, settings):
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
    frame, rates_are = _settle_rates(rows.frame, settings.rates_are, rows.place)
    return replace(rows, frame=_mark_ratios(frame), rates_are=rates_are)


def _laid_out(
    source: str | Path | pd.DataFrame, settings: DataParameters, partial: bool
) -> Iterator[tuple[Sheet, Layout, dict[str, str]]]:
    """Each sheet with its layout, and its columns of offline scores and segments."""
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
            extra = _stored_scores(headers) if layout.stored else _extra_columns(headers, settings, partial)
        except InputError as error:
            raise InputError(f"{sheet.name}: {error}" if sheet.name else str(error)) from None
        size += len(sheet.cells) * len(layout.parts)
        check_size(size)
        yield sheet, layout, extra


def _extra_columns(headers: Sequence[str], settings: DataParameters, partial: bool) -> dict[str, str]:
    extra = {}
    for prefix, key, names in (
        (OFFLINE, "offline_scores", settings.offline_scores),
        (SEGMENT, "filters", [*settings.filters.keep, *settings.filters.drop]),
    ):
        for name in names:
            if header := find_column(headers, name) or find_column(headers, settings.columns.get(name) or name):
                extra[prefix + name] = header
            elif not partial:
                raise InputError(missing_column(key, name, headers))
    return extra


def _stored_scores(headers: Sequence[str]) -> dict[str, str]:
    return {header: header for header in headers if header.startswith(OFFLINE)}


def _without_totals(sheet: Sheet, layout: Layout) -> tuple[Sheet, pd.Index]:
    """The sheet without the rows that are labelled as totals, whose cells may hold anything, and their numbers."""
    keys = {field: name for field, name in layout.used.items() if field in (*RESULT, "part") and name in sheet.cells}
    if layout.stored or "experiment" not in keys:
        return sheet, pd.Index([])
    is_total = labelled_totals(pd.DataFrame({field: sheet.text(name) for field, name in keys.items()}))
    if is_total.all() or not is_total.any():
        return sheet, pd.Index([])
    return replace(sheet, cells=sheet.cells[~is_total]), sheet.cells.index[is_total]


def _stack(frames: Sequence[pd.DataFrame], shape: Shape, settings: DataParameters) -> pd.DataFrame:
    frame = pd.concat(frames, ignore_index=True)
    for field in dict.fromkeys([*RESULT, *filter(is_text, frame.columns)]):
        default = "metric" if field == "metric" else ""
        words = frame[field] if field in frame else pd.Series(default, index=frame.index)
        frame[field] = words.astype(TEXT).fillna(default)
    if shape == "arms":
        within = [field for field in ("variant", "metric", "part") if field in frame]
        frame["experiment"] = one_spelling(frame, "experiment", within)
    # Where the data spells a metric in several ways, the parameters' spelling wins.
    named = [*settings.lower_is_better, getattr(settings, "goal", "")]
    frame["metric"] = one_spelling(frame, "metric", ["experiment", "variant"], named)
    if "idea" in frame:  # A placeholder would pool unrelated tests.
        frame["idea"] = frame["idea"].mask(is_missing(frame["idea"]) | frame["idea"].isin(["TBD", "tbd", "?"]), "")
    for field in frame.columns.intersection(["area", "idea"]):
        frame[field] = one_spelling(frame, field, [])
    frame["confidence_level"] = np.nan_to_num(spread.column(frame, "confidence_level"), nan=settings.confidence_level)
    return frame.astype(dict.fromkeys(RESULT, "category"))


def _settle_rates(
    frame: pd.DataFrame, declared: str | None, place: Callable[[pd.Series], str]
) -> tuple[pd.DataFrame, str | None]:
    """`frame` with every rate as a fraction, and the unit of its bare rates if it had any."""
    names = [name for name in frame.columns if name.startswith(BARE)]
    bare = frame[names]
    frame = frame.drop(columns=names)
    if bare.isna().all(axis=None):
        return frame, None
    unit = declared or _rate_unit(frame, pd.concat([bare[name].dropna() for name in names]), place)
    for name in names:
        field = name.removeprefix(BARE)
        frame[field] = frame[field].fillna(bare[name] / (100 if unit == "percent" else 1))
    return frame, unit


def _rate_unit(frame: pd.DataFrame, rates: pd.Series, place: Callable[[pd.Series], str]) -> str:
    """Fractions if none is above 1, and percents if every metric plainly is. Anything between is a question."""
    if (rates <= 1).all():
        return "fraction"
    rates = rates[rates > 0]
    metrics = frame["metric"].cat.codes.loc[rates.index].to_numpy()
    typical = rates.groupby(metrics).transform("median")
    unlike_percent = (typical < _WELL_ABOVE_ONE) | ((rates <= 1) & (rates * _FAR_BELOW < typical))
    if not unlike_percent.any():
        return "percent"
    doubted = rates[unlike_percent]
    lowest = frame.loc[doubted.nsmallest(1).index].iloc[0]
    highest = frame.loc[rates.nlargest(1).index].iloc[0]
    raise UndecidedError(
        f"The rates could be fractions or percents: {place(lowest)} has {doubted.min():g}, and {place(highest)} has "
        f"{rates.max():g}. Write `rates_are: percent` if 0.8 means 0.8%, or `rates_are: fraction` if it means 80%, "
        "which leaves out any rate above 1. If the rows differ in their unit, give the percents a percent sign.",
        "rates_are",
        "percent",
    )


def _mark_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a denominator missing for a plain metric, and 0 for an arm of a ratio metric that has none.

    Exports write either for both. A metric is a ratio in an experiment if any arm there has a denominator.
    """
    fields = [field for field in DENOMINATORS if field in frame]
    if not fields:
        return frame
    denominators = frame[fields].fillna(0.0)
    given = (denominators != 0).any(axis=1)
    is_ratio = given.groupby([frame["experiment"], frame["metric"]], observed=True).transform("any")
    return frame.assign(**{field: denominators[field].where(is_ratio, np.nan) for field in fields})
