"""A sheet's columns, typed under our names, with whatever is impossible or unclear refused.

Ratio metrics, such as revenue per order, whose denominator is not the number of users.

`spread.arm` does the arithmetic. These checks see that no ratio passes for its numerator per user.

A guard for arms without a `variant` column.

Such arms are told apart by position alone, so no conflict ever shows that a column was left unmapped. The
rows of another metric or another day would silently pass for further treatments, and a treatment that is listed
first for the control.
"""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.errors import InputError
from abtails.history import synonyms, values
from abtails.history.control import Choice, called_control, control_word, usual_control
from abtails.history.launches import read_launches, read_running
from abtails.history.layout import DATES, FILE_NAME, FLAGS, OFFLINE, RATIO, SEGMENT, SIDES, TEXTS, Layout, Shape
from abtails.history.sheet import TEXT, Dialect, Sheet, UndecidedError, plain, words_of
from abtails.history.synonyms import candidates

BARE = "bare:"
"""The prefix of a column that holds such rates, until their unit is settled."""

_WELL_ABOVE_ONE = 1.5
# A fraction among percents is about 100 times below its metric's median, and rates differ among experiments.
_FAR_BELOW = 20


def settle_rates(
    frame: pd.DataFrame, declared: str | None, place: Callable[[pd.Series], str]
) -> tuple[pd.DataFrame, str | None]:
    """`frame` with every rate as a fraction, and the unit of its bare rates if it had any."""
    names = [name for name in frame.columns if name.startswith(BARE)]
    bare = frame[names]
    frame = frame.drop(columns=names)
    if bare.isna().all(axis=None):
        return frame, None
    unit = declared or _unit(frame, pd.concat([bare[name].dropna() for name in names]), place)
    for name in names:
        field = name.removeprefix(BARE)
        frame[field] = frame[field].fillna(bare[name] / (100 if unit == "percent" else 1))
    return frame, unit


def _unit(frame: pd.DataFrame, rates: pd.Series, place: Callable[[pd.Series], str]) -> str:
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


_DENOMINATORS = tuple(side + "denominator_sum" for side in ("", *SIDES))


def refuse_unread_denominators(sheet: Sheet, layout: Layout, mapping: Mapping[str, str | None]) -> None:
    """Refuse a denominator that lacks the other sums of the delta method, or that was left unmapped."""
    sides = SIDES if layout.shape == "comparisons" else ("",)
    needed = [side + field for side in sides for field in RATIO]

    def refusal(name: str, field: str, found: Mapping[str, str]) -> UndecidedError:
        lacking = ", ".join(f"`{each}`" for each in needed if each not in found)
        return UndecidedError(
            f"{sheet.name or 'The data'}: the column {name!r} seems to belong to a ratio metric. To "
            f"read the ratio, map these sums over users under `columns`: {lacking}. To read the other columns "
            f"without it, write `columns: {{{field}: null}}`.",
            f"columns.{field}",
        )

    parts = list(layout.parts.values())
    for part in parts:
        for field in _DENOMINATORS:
            if field in part and not part.keys() >= set(needed):
                raise refusal(part[field], field, part)
    if any(mapping.get(field, "") is None or field in part for field in _DENOMINATORS for part in parts):
        return
    # A sum of products gives a ratio away, whatever its denominator is called.
    products = [name for part in parts for field, name in part.items() if field.endswith("sum_product")]
    for name in [*products, *filter(_of_a_ratio, layout.unused(sheet))]:
        users = (values.text(sheet, part[side + "n"]) for part in parts for side in sides)
        cells = values.text(sheet, name)
        given = ~values.is_missing(cells) & ~cells.str.fullmatch(r"0(?:[.,]0+)?")
        if not any((cells == counts)[given].all() for counts in users):
            raise refusal(name, sides[0] + "denominator_sum", parts[0])


def _of_a_ratio(header: str) -> bool:
    says_denominator = bool(re.search(r"\bden(?:om(?:inators?)?)?\b", words_of(header)))
    return says_denominator or any(field.endswith("sum_product") for field in synonyms.candidates([header]))


def mark_ratios(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a denominator missing for a plain metric, and 0 for an arm of a ratio metric that has none.

    Exports write either for both. A metric is a ratio in an experiment if any arm there has a denominator.
    """
    fields = [field for field in _DENOMINATORS if field in frame]
    if not fields:
        return frame
    denominators = frame[fields].fillna(0.0)
    given = (denominators != 0).any(axis=1)
    is_ratio = given.groupby([frame["experiment"], frame["metric"]], observed=True).transform("any")
    return frame.assign(**{field: denominators[field].where(is_ratio, np.nan) for field in fields})


def refuse_unmapped_columns(sheet: Sheet, keys: pd.DataFrame, settled: Collection[str]) -> None:
    """Refuse a column that names the control, or that sorts nearly every experiment into sets of arms.

    `keys` holds, for each row, the mapped columns that already separate one set of arms from another.
    The columns in `settled` are those, and the measures.
    """
    test = keys.groupby(list(keys.columns), dropna=False).ngroup()
    headers = sheet.cells.columns
    for name in headers[~headers.duplicated(keep=False)]:
        if name in settled:
            continue
        words = values.tidy(sheet.cells[name])
        control = called_control(words, Choice())
        if _mostly(control.groupby(test).any() & ~control.groupby(test).all()):
            problem = f"this names the control arm. Write `columns: {{variant: {name}}}`."
            raise sheet.refuse(control.idxmax(), name, problem)
        field, marked = _marked_controls(name, words)
        if _mostly(marked.groupby(test).any() & ~marked.groupby(test).all()):
            for row in words.index[marked & ~marked.groupby(test).transform("first")][:1]:
                problem = f"this marks a control that is not listed first. Write `columns: {{{field}: {name}}}`."
                raise sheet.refuse(row, name, problem)
        sets = words.groupby([test, words]).size().groupby(level=0)
        if _mostly((sets.size() > 1) & (sets.min() > 1)):
            problem = (
                "this sorts each experiment's rows into several sets of arms. Map it under `columns` as the "
                "`metric` or the `snapshot`, or pick one value with `filters.keep`. If the rows really are "
                "all arms of one test, add a `variant` column."
            )
            raise sheet.refuse(words.index[0], name, problem)


def _marked_controls(header: str, words: pd.Series) -> tuple[str, pd.Series]:
    """Our name for a column, and the rows that it would make controls. A 0 or a 1 says nothing without the header."""
    fields, flags = candidates([header]), words.str.lower().astype(object).map(values.FLAGS)
    if "is_control" in fields:
        return "is_control", flags == 1
    names = (words if "variant" in fields else words[flags.isna() & words.str.contains("[A-Za-z]")]).unique()
    return "variant", words.isin(list(filter(usual_control, names)))


def _mostly(holds: pd.Series) -> bool:
    return bool(holds.mean() > 0.8)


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
