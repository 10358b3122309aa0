"""The settings that read a user's data, as far as its headers and cells show them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from abtails.data.audit.screen import History, screen
from abtails.data.init.amounts import amount_columns
from abtails.data.platforms.growthbook import UNREADABLE
from abtails.data.platforms.pages import holds_pages
from abtails.data.read.control import control_word
from abtails.data.read.files import read_sheets
from abtails.data.read.launches import RUNNING, launch_column
from abtails.data.read.layout import (
    FILE_NAME,
    PRESETS,
    Layout,
    find_column,
    find_layout,
    found_unmapped,
    lacking,
    matching_presets,
    shape_of,
)
from abtails.data.read.names import SYNONYMS, bare, called, candidates, metric_templates, own_errors, plain, words_of
from abtails.data.read.primaries import are_marks
from abtails.data.read.results import read_results
from abtails.data.read.rows import holds_dates
from abtails.data.read.sheet import YES_NO, Sheet, UndecidedError, is_missing, tidy
from abtails.data.read.unmapped import reference_column
from abtails.errors import InputError
from abtails.parameters.columns import FIELDS, SIDES
from abtails.parameters.data import DataParameters

_PHASE = re.compile(
    r"(?:(?:experiment|test|ramp|ramp up|rampup|rollout|traffic|allocation) )?(?:phase|stage|ramp|step|wave)"
    r"(?: (?:id|name|number|no|index))?"
)
_Columns = Mapping[str, str | None]
_OF_THE_EFFECT = ("effect", "se", "ci_lower", "ci_upper")
_NOT_RELATIVE = re.compile(r"\b(?:diff|delta|abs|points|pp)")


@dataclass
class Guess:
    """What is known so far of how to read some data."""

    settings: dict[str, Any] = field(default_factory=dict)
    """Parameters, with a trial value for each key in `open` that has one."""
    open: dict[str, str] = field(default_factory=dict)
    """The dotted keys that the user must settle, each with the reason."""
    headers: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    history: History | None = None
    problem: str = ""
    """Why the data cannot be read, if no key would settle it."""


def guess(data: Path) -> Guess:
    """Read `data` on trial, leaving open each key that a refusal asks for, until it reads or none would help."""
    found = Guess()
    if holds_pages(data):
        found.settings["preset"] = "growthbook_api"
    while True:
        try:
            if not found.headers and "preset" not in found.settings and not _recognise(data, found):
                return found
            settings = DataParameters(**found.settings)
            found.history = screen(read_results(data, settings), settings)
        except UndecidedError as error:
            if error.key in found.open:
                return found
            found.open[error.key] = str(error)
            if error.key.startswith("columns."):
                found.settings.setdefault("columns", {})[error.key.removeprefix("columns.")] = None
            else:
                found.settings[error.key] = error.trial
            continue
        except InputError as error:
            found.problem = str(error)
        _ask_for_growthbook_settings(found)
        return found


def _ask_for_growthbook_settings(found: Guess) -> None:
    """Leave open each parameter for want of which results were left out."""
    problems = set(found.history.bad_values["problem"]) if found.history else set()
    for key in ("growthbook_prior", "sequential_tuning"):
        if UNREADABLE[key] in problems:
            found.open[key] = (
                f"A result that is left out {UNREADABLE[key]}. Write null if this does not apply, or to leave it out."
            )


def _recognise(data: Path, found: Guess) -> bool:
    """Fill in the preset or the columns from the first sheet, and say whether they make a whole layout."""
    names = [*FIELDS, *(name for names in SYNONYMS.values() for name in names)]
    names += [name for preset in PRESETS.values() for name in preset.values()]
    sheet = next(read_sheets(data, names, DataParameters(sheet=found.settings.get("sheet"))))
    headers = found.headers = [header for header in sheet.cells.columns if header]
    preset = next(iter(matching_presets(headers)), None)
    columns = _metric_types(sheet, preset) if preset else _columns(sheet, headers, several=data.is_dir())
    if not preset:
        columns |= _amount(sheet, columns, found)
    layout = _layout(headers, columns, preset)
    if not layout and not preset:
        shared = {field: name for field, name in columns.items() if name}
        wide = shared | metric_templates([header for header in headers if header not in shared.values()])
        if layout := _layout(headers, dict(wide), None):
            columns = dict(wide)
    if layout and layout.stored:
        return True
    used = layout.used if layout else {field: name for field, name in columns.items() if name}
    unused = layout.unused(sheet) if layout else _unused(sheet, columns)
    columns = {field: name for field, name in columns.items() if field in used or name is None}
    if layout and (reference := reference_column(sheet, layout)):
        columns["compared_with"] = reference
    # A column that is not sure stays unmapped, so that reading the data asks about it.
    if "shipped" not in used and (launches := launch_column(sheet, unused, used)) and launches.sure:
        columns["shipped"] = launches.name
    if "primary_metric" not in used and (primaries := _column_of_primaries(sheet, used, unused)):
        columns["primary_metric"] = primaries
    found.unused = [header for header in unused if header not in columns.values()]
    found.settings |= {"preset": preset} if preset else _scale(sheet, used)
    found.settings["columns"] = {field: name for field, name in columns.items() if not found_unmapped(field, name)}
    if not preset and (rivals := _rival_effects(headers, used)):
        found.open["columns.effect"] = f"The errors could belong to any of {rivals}. Name the one that they describe."
        found.settings.pop("effects_are", None)
    if not layout:
        for name in lacking(columns):
            found.open[f"columns.{name}"] = "No column was recognised for this. Name yours."
        if not lacking(columns):
            find_layout(headers, columns, preset)
    return layout is not None


def _amount(sheet: Sheet, columns: _Columns, found: Guess) -> dict[str, str]:
    """The columns of an amount, such as revenue. Beside conversions, only the user knows which one counts."""
    amount = amount_columns(list(sheet.distinct_headers))
    field = next((field for field in ("successes", "rate") if columns.get(field)), None)
    if not amount or not field or (field == "rate" and "mean" in columns):
        return {}
    has_both = ~is_missing(_words(sheet, str(columns[field])))
    for name in amount.values():
        has_both &= _words(sheet, name).str.contains("[1-9]")
    if has_both.any():
        found.open[f"columns.{field}"] = (
            f"Some rows have both conversions, in {columns[field]!r}, and an amount, in "
            f"{' and '.join(map(repr, amount.values()))}. Write null to study the amount, or name the column of "
            "conversions to study those. If each metric needs a different one, leave the conversions blank on the "
            "rows of amounts."
        )
    return amount


def _unused(sheet: Sheet, columns: dict[str, str | None]) -> list[str]:
    return [name for name in sheet.distinct_headers if name and name not in columns.values()]


def _layout(headers: list[str], columns: dict[str, str | None], preset: str | None) -> Layout | None:
    try:
        return find_layout(headers, columns, preset)
    except InputError:
        return None


def _columns(sheet: Sheet, headers: list[str], *, several: bool) -> dict[str, str | None]:
    """The likeliest column for each of our names. Arms go ahead of a ready-made effect, as the better source."""
    cells = sheet.cells.loc[:, ~sheet.cells.columns.duplicated()]
    options = candidates(headers)
    columns: dict[str, str | None] = {field: names[0] for field, names in options.items()}
    own = {plain(header): header for header in headers if found_unmapped(plain(header), header)}
    columns |= own
    if "experiment" in options and "experiment" not in own:
        # Names are easier to read than ids, but two experiments may share one.
        distinct = {name: tidy(cells[name]).nunique() for name in options["experiment"]}
        columns["experiment"] = max(distinct, key=distinct.__getitem__)
    elif several and "experiment" not in own:
        columns["experiment"] = FILE_NAME
    columns = drop_misfits(sheet, columns)
    columns |= key_columns(sheet, columns, _unused(sheet, columns))
    for side in ("", *SIDES):
        mean = columns.get(side + "mean")
        spread = columns.keys() & {side + "sd", side + "variance"}
        if mean and spread and not is_missing(tidy(cells[mean])).any():
            columns.pop(side + "successes", None)
    if "effect" in columns:
        # Beside an effect, an error or an interval is the effect's, and says nothing of an arm.
        arms = {field: name for field, name in columns.items() if field not in _OF_THE_EFFECT}
        if shape_of(arms) in ("arms", "comparisons"):
            return arms | {field: None for field in _OF_THE_EFFECT[1:] if field in own}
    return columns


def _metric_types(sheet: Sheet, preset: str) -> dict[str, str | None]:
    """In Statsig, the count of an event and its daily users are two metrics of one name."""
    name, kind = (find_column(list(sheet.cells.columns), header) for header in ("metricName", "metricType"))
    if preset == "statsig_warehouse" and name and kind and (sheet.cells.groupby(name)[kind].nunique() > 1).any():
        return {"metric_type": kind}
    return {}


def _rival_effects(headers: list[str], used: dict[str, Any]) -> list[str]:
    """The columns of effects, where there are several, such as a lift and a difference, for one error or interval."""
    effects = candidates(headers).get("effect", [])
    if len(effects) < 2 or used.get("effect") not in effects or plain(used["effect"]) == "effect":
        return []
    error = next(filter(None, map(used.get, ("se", "ci_lower", "ci_half_width"))), None)
    return effects if error and error not in own_errors(used["effect"], headers).values() else []


def _scale(sheet: Sheet, used: dict[str, Any]) -> dict[str, Any]:
    """What the headers and the percent signs say of the effects and their intervals."""
    settings: dict[str, Any] = {}
    name = used.get("effect")
    if (
        name is not None
        and name in sheet.cells
        and plain(name) != "effect"
        and not _NOT_RELATIVE.search(words_of(name))
    ):
        signs = tidy(sheet.cells[name]).str.endswith("%").any()
        if "risk" in words_of(name):
            settings["effects_are"] = "multiplier"
        elif signs or "%" in name:
            settings["effects_are"] = "ratio_percent"
    level = re.search(r"\b[89]\d\b", words_of(used.get("ci_lower") or ""))
    if level and level[0] != "95":
        settings["confidence_level"] = int(level[0]) / 100
    return settings


def drop_misfits(sheet: Sheet, columns: _Columns) -> dict[str, str | None]:
    """`columns`, without the guesses from headers that the cells do not bear out."""
    return {
        field: name
        for field, name in columns.items()
        if name is None or name not in sheet.cells or found_unmapped(field, name) or _fits(sheet, field, name, columns)
    }


def _fits(sheet: Sheet, field: str, name: str, columns: _Columns) -> bool:
    if field == "is_control":
        words = _words(sheet, name).str.lower()
        return any(map(control_word, words.unique())) or bool(words.isin(["", *YES_NO]).all())
    if field == "status" and words_of(name) == "state":  # It may be Texas.
        return bool(called(_words(sheet, name), f"{RUNNING}|live|stopped|finished|completed?|ended|done").any())
    if field == "date":  # A launch date that some experiments lack is not their start.
        used = {ours: theirs for ours, theirs in columns.items() if theirs and ours == "experiment"}
        return name not in sheet.distinct_headers or not launch_column(sheet, [name], used)
    if field == "primary_metric":
        return are_marks(_words(sheet, name)) or _names_own_metric(sheet, name, columns)
    if "denominator" in field:  # Alone, it may only count the users.
        return any(side + "sum_product" in columns for side in ("", *SIDES))
    return True


def _column_of_primaries(sheet: Sheet, used: _Columns, unused: Sequence[str]) -> str | None:
    """The one unused column that names a metric of each experiment, or that is called the primary and marks rows."""
    by_header = [name for name in candidates(unused).get("primary_metric", []) if are_marks(_words(sheet, name))]
    fitting = by_header or [name for name in unused if _names_own_metric(sheet, name, used)]
    return fitting[0] if len(fitting) == 1 else None


def _names_own_metric(sheet: Sheet, name: str, columns: _Columns) -> bool:
    """Whether a column holds one name for each experiment, which is mostly that of one of its several metrics."""
    experiment, metric = columns.get("experiment") or "", columns.get("metric") or ""
    if experiment not in sheet.cells or metric not in sheet.cells:
        return False
    cells = {"experiment": experiment, "metric": metric, "named": name}
    rows = pd.DataFrame({key: _words(sheet, header) for key, header in cells.items()}).drop_duplicates()
    rows = rows[~is_missing(rows["named"])]
    if rows.empty:
        return False
    matches = (rows["named"].map(bare) == rows["metric"].map(bare)).groupby(rows["experiment"]).any()
    return bool(matches.mean() > 0.5 and rows.groupby("experiment")["named"].nunique().max() == 1)


def key_columns(sheet: Sheet, columns: _Columns, unused: Sequence[str]) -> dict[str, str]:
    """The `variant`, the `experiment` and a ramp's phases, where `columns` lacks them and only one column fits."""
    shape = shape_of([*columns, "experiment"])
    keys = {
        field: _words(sheet, name)
        for field in ("experiment", "variant", "metric", "snapshot")
        if (name := columns.get(field)) and name in sheet.cells
    }
    launches = launch_column(sheet, unused, {})
    free = [name for name in unused if not launches or name != launches.name]
    phases = [name for name in free if _PHASE.fullmatch(words_of(name))]
    found = {}

    def settle(field: str, fitting: Sequence[str]) -> None:
        if len(fitting) == 1:
            found[field] = fitting[0]
            keys[field] = _words(sheet, fitting[0])

    if shape == "arms" and "variant" not in columns:
        settle("variant", [name for name in free if _holds_arms(_words(sheet, name))])
    if "experiment" not in columns:
        names = [name for name in [*free, columns.get("idea")] if name and name not in (*phases, *found.values())]
        others = pd.DataFrame(keys | {name: _words(sheet, name) for name in phases}, index=sheet.cells.index)
        others = others[~sheet.cells.duplicated()]
        fitting = [name for name in names if _holds_experiments(sheet, name, others, of_arms=shape == "arms")]
        # Whole numbers may be an id, but also a count that was not recognised.
        texts = [name for name in fitting if not _words(sheet, name).str.fullmatch(r"\d*").all()]
        settle("experiment", texts or (fitting if shape else []))
    if shape == "arms" and "variant" in keys and ("experiment" in keys or "experiment" in columns):
        arms = pd.DataFrame(keys)
        count = len(arms.drop_duplicates()) if phases else 0
        settle(
            "part", [name for name in phases if len(arms.assign(part=_words(sheet, name)).drop_duplicates()) > count]
        )
    return found


def _holds_arms(words: pd.Series) -> bool:
    names = words.unique()
    return 0 < sum(control_word(name) is not None for name in names[:1000]) < len(names)


def _holds_experiments(sheet: Sheet, name: str, others: pd.DataFrame, *, of_arms: bool) -> bool:
    """Whether a column of names tells apart the rows that agree on `others`, and leaves each arm another to meet."""
    words = _words(sheet, name)
    if words.iloc[0] == "" or words.str.fullmatch(r"[-+]?\d*[.,]\d+%?|\d+%").any() or holds_dates(sheet, name):
        return False
    rows = others.assign(experiment=words.mask(words == "").ffill())
    if not of_arms:
        return not rows.duplicated().any()
    has_partner = rows.drop(columns="variant", errors="ignore").duplicated(keep=False)
    return bool(has_partner.mean() > 0.8) and not ("variant" in rows and rows.duplicated().any())


def _words(sheet: Sheet, name: str) -> pd.Series:
    """The text of the first column of that name."""
    return tidy(sheet.cells.iloc[:, list(sheet.cells.columns).index(name)])
