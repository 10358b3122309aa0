"""Which of a sheet's columns means what, under our names or a preset's, and so which shape it has."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from abtails.data.read.names import SYNONYMS, plain
from abtails.data.read.sheet import Sheet
from abtails.errors import InputError
from abtails.parameters.columns import (
    ARM,
    BESIDE_AN_ESTIMATE,
    BOTH_ARMS,
    DATES,
    DESCRIPTIVE,
    ESTIMATE,
    FIELDS,
    REPORTED,
    SIDES,
    TEXTS,
)

FILE_NAME = "FILE_NAME"
"""Stands for a column that holds the name of each row's file, without its extension."""
STATSIG_TOTAL = "!statsig_topline"
"""The `slice` of a row that covers the whole metric."""
_STATSIG = {
    "experiment": "name",
    "metric": "metric_name",
    "metric_type": "metric_type",
    "slice": "metric_dimension",
    "date": "start_date",
    "end_date": "end_date",
}
PRESETS: dict[str, dict[str, str]] = {
    "statsig": _STATSIG | {"variant": "experiment_group", "n": "units", "mean": "mean", "se": "stderr"},
    "statsig_gate": _STATSIG
    | {
        "variant": "rule",
        "control_n": "ctrl_units",
        "control_mean": "ctrl_mean",
        "control_se": "ctrl_stderr",
        "treatment_n": "test_units",
        "treatment_mean": "test_mean",
        "treatment_se": "test_stderr",
    },
    "growthbook": {
        "experiment": FILE_NAME,
        "variant": "variation",
        "n": "users",
        "mean": "perUserValue",
        "sd": "perUserValueStdDev",
        "reported_total": "totalValue",
        "reported_lift": "percentChange",
        "reported_lower": "percentChangeCILower",
        "reported_upper": "percentChangeCIUpper",
        "reported_p_value": "percentChangePValue",
        "reported_chance": "chanceToBeatControl",
    },
    "growthbook_api": {
        "date": "dateStart",
        "end_date": "dateEnd",
        "part": "dimension",
        "slice": "slice",
        "n": "users",
        "sd": "stddev",
        "frequentist": "frequentist",
        "reported_total": "total",
        "reported_lift": "percentChange",
        "reported_lower": "ciLow",
        "reported_upper": "ciHigh",
        "reported_p_value": "pValue",
        "reported_chance": "chanceToBeatControl",
        "reported_cuped": "cuped",
        "reported_post_stratified": "postStratified",
        "reported_sequential_tuning": "sequentialTuning",
        "reported_bandit": "bandit",
        "reported_abandoned": "abandoned",
        "status": "running",
    },
    "statsig_warehouse": {
        "experiment": "experimentName",
        "variant": "testGroupName",
        "metric": "metricName",
        "area": "experimentTeam",
        "snapshot": "ds",
        "date": "experimentStartTs",
        "end_date": "experimentEndTs",
        "days": "actualDuration",
        "higher_is_better": "higherIsBetter",
        "effect": "absoluteDelta",
        "ci_half_width": "absoluteDeltaCI",
        "p_value": "absoluteDeltaPValue",
        "control_n": "controlUnits",
        "treatment_n": "testUnits",
        "control_mean": "controlMean",
        "treatment_mean": "testMean",
    },
    "tea_tasting": {
        "experiment": FILE_NAME,
        "variant": "variants",
        "effect": "effect_size",
        "statistic": "statistic",
        "p_value": "pvalue",
        "ci_lower": "effect_size_ci_lower",
        "ci_upper": "effect_size_ci_upper",
        "control_mean": "control",
        "treatment_mean": "treatment",
    },
}
Shape = Literal["effects", "comparisons", "arms"]
RESULT = ["metric", "experiment", "variant"]
"""The columns that name one result: a comparison, or an arm, on one metric."""
SOURCE = ["row", "origin"]
"""The columns that say where a row came from."""
OFFLINE = "offline:"
SEGMENT = "segment:"
MEASURES: dict[Shape, tuple[str, ...]] = {
    "comparisons": BOTH_ARMS,
    "arms": ARM,
    "effects": ESTIMATE + BESIDE_AN_ESTIMATE,
}
# Exports use these names for other things too, so they count only when mapped.
_ONLY_MAPPED = ("metric_type", "slice", "part", "end_date", "statistic", "frequentist", *REPORTED)
_RUN = ("experiment", "variant", "metric", "effect", "se", "weight", "excluded_by", "posterior_mean")
_METRIC = "{metric}"
_ARM_WORDS = ("control", "treatment", "ctrl", "test", "c", "t", "a", "b")
_READ_FROM_A_RUN = (
    "experiment", "variant", "metric", "effect", "se", "excluded_by", "area", "idea", "date", "days", "noise_corr",
    "valid_prob", "shipped", "status", "aa", *BESIDE_AN_ESTIMATE, "control_variance", "treatment_variance", "reach",
    "traffic_share", "triggered", "test_type", "planned_days", "rolled_back", "primary_metric", "is_total",
)  # fmt: skip
_SHARED = (*TEXTS, *DATES, *_ONLY_MAPPED, "snapshot", "is_control", "confidence_level", "higher_is_better")
_PER_METRIC = [field for field in FIELDS if field not in _SHARED and not field.endswith("rate")]


@dataclass(frozen=True)
class Layout:
    """How to read one sheet."""

    shape: Shape
    parts: dict[str | None, dict[str, str]]
    """Our names to theirs, for each side-by-side metric, or under `None` when metrics are in rows."""
    stored: bool = False
    """Whether this is a run's own experiments.csv."""

    @property
    def used(self) -> dict[str, str]:
        """Our names to theirs, with one metric's columns standing for all that are side by side."""
        return {field: name for part in self.parts.values() for field, name in part.items()}

    def unused(self, sheet: Sheet) -> list[str]:
        """The headers that are not read, except those that are empty or repeated."""
        taken = {"", *(name for part in self.parts.values() for name in part.values())}
        return [name for name in sheet.distinct_headers if name not in taken]


def find_layout(
    headers: Sequence[str], columns: Mapping[str, str | None], preset: str | None, *, partial: bool = False
) -> Layout:
    """Match `headers` to our names. With `partial`, a mapped column may be absent.

    A name that is mapped to `None` has no column, whatever the headers say.
    """
    if set(_RUN) <= {plain(header) for header in headers}:
        own = {name: header for name in _READ_FROM_A_RUN if (header := find_column(headers, name))}
        return Layout("effects", {None: own}, stored=True)

    found = _mapped(headers, columns, preset, partial)
    _add_unmapped(found, headers, columns, partial)
    if preset == "growthbook":
        found = _dimension(headers, found) | found

    templates = {field: name for field, name in columns.items() if name and _METRIC in name}
    if not templates and (shape := shape_of(found, preferred=[field for field in columns if columns[field]])):
        return Layout(shape, {None: _used(found, shape)})
    guesses = [{field: style.format(field, _METRIC) for field in _PER_METRIC} for style in ("{1}_{0}", "{0}_{1}")]
    for attempt in [templates] if templates else guesses:
        if "metric" not in found and (layout := _side_by_side(headers, found, attempt, bool(templates))):
            return layout
    raise InputError(_unrecognised(headers, found, preset))


def _mapped(
    headers: Sequence[str], columns: Mapping[str, str | None], preset: str | None, partial: bool
) -> dict[str, str]:
    """The columns that the user or the preset names."""
    found = {}
    for field, name in {**PRESETS.get(preset or "", {}), **columns}.items():
        if name is None:
            continue
        if name == FILE_NAME:
            if field in columns or not find_column(headers, field):
                found[field] = name
        elif header := find_column(headers, name):
            found[field] = header
        elif field in columns and _METRIC not in name and not partial:
            raise InputError(missing_column(f"columns.{field}", name, headers))
    return found


def _add_unmapped(
    found: dict[str, str], headers: Sequence[str], columns: Mapping[str, str | None], partial: bool
) -> None:
    """Add to `found` the columns that go by our own names."""
    for field in FIELDS:
        if field in found or field in _ONLY_MAPPED or columns.get(field, "") is None:
            continue
        # To overlook an interval's level, or that a test is running, would be to misread it.
        names = [field, *SYNONYMS[field]] if field in ("confidence_level", "status") else [field]
        if field == "status" and not partial:  # In a history, a state may be the users' own.
            names = [name for name in names if name.endswith("status")]
        header = next(filter(None, (find_column(headers, name) for name in names)), None)
        # `days` may double as the snapshot, but a column mapped to one measure is not also another.
        if header and (field in DESCRIPTIVE or header not in found.values()):
            found[field] = header


def _dimension(headers: Sequence[str], found: Mapping[str, str]) -> dict[str, str]:
    """GrowthBook puts a dimension just before `metric`. Its values part the users, unless they are running totals."""
    before = headers[: headers.index(found["metric"])][-1:] if found.get("metric") in headers else []
    taken = {name for field, name in found.items() if field != "date"}
    return {
        "snapshot" if plain(name) == "datecumulative" else "part": name
        for name in before
        if name not in taken and plain(name) not in ("", "datedaily", "unnamed:_0")
    }


def _side_by_side(
    headers: Sequence[str], shared: Mapping[str, str], templates: Mapping[str, str], declared: bool
) -> Layout | None:
    own: dict[str, dict[str, str]] = {}
    spelling: dict[str, str] = {}
    taken = set(shared.values())
    # The longest name first, so that "revenue_control_mean" is not the `mean` of "revenue_control".
    for field, template in sorted(templates.items(), key=lambda item: -len(item[1])):
        before, after = (
            r"[\s_.\-]+".join(map(re.escape, re.split(r"[\s_.\-]+", part))) for part in template.split(_METRIC, 1)
        )
        for header in headers:
            match = re.fullmatch(f"{before}(.+?){after}", header, re.IGNORECASE)
            if match and header not in taken:
                metric = spelling.setdefault(plain(match[1]), match[1])
                own.setdefault(metric, {})[field] = str(find_column(headers, header))
                taken.add(header)
    shapes = {metric: shape_of({**shared, **fields}, templates if declared else ()) for metric, fields in own.items()}
    complete = {metric: shape for metric, shape in shapes.items() if shape}
    # In "mean_control", the word is an arm and not a metric.
    if not complete or (not declared and any(complete[m] == "arms" and plain(m) in _ARM_WORDS for m in complete)):
        return None
    for metric, fields in own.items():
        if metric not in complete and fields.keys() & {"effect", "mean", "successes", "treatment_mean"}:
            raise InputError(
                f"The metric {metric!r} has only the columns {_listed(list(fields.values()))}. "
                "Give it the columns that the other metrics have, or remove it."
            )
    if len(set(complete.values())) > 1:
        raise InputError(f"Side-by-side metrics must share one shape, but these are {complete}.")
    parts: dict[str | None, dict[str, str]] = {
        metric: _used({**shared, **own[metric]}, shape) for metric, shape in complete.items()
    }
    return Layout(next(iter(complete.values())), parts)


def shape_of(fields: Collection[str], preferred: Collection[str] = ()) -> Shape | None:
    """The shape that `fields` complete. Arms win over a ready-made effect, unless the user mapped it."""

    def has(*names: str) -> bool:
        return all(name in fields for name in names)

    def has_spread(side: str) -> bool:
        single = any(has(side + name) for name in ("variance", "sd", "se"))
        return single or has(side + "ci_lower", side + "ci_upper")

    def has_arm(side: str) -> bool:
        measured = (has(side + "mean") or has(side + "sum")) and (has_spread(side) or has(side + "sum_squares"))
        return has(side + "n") and (has(side + "successes") or has(side + "rate") or measured)

    if not has("experiment"):
        return None
    effects = has("effect") and (
        has_spread("") or any(map(has, ("effect_variance", "statistic", "ci_half_width", "p_value")))
    )
    if effects and "effect" in preferred:
        return "effects"
    if all(map(has_arm, SIDES)):
        return "comparisons"
    # Beside an effect, `se` and an interval describe the effect and not a mean.
    if has_arm("") and (not effects or not (has("se") or has("ci_lower") or has("effect_variance"))):
        return "arms"
    return "effects" if effects else None


def _used(found: Mapping[str, str], shape: Shape) -> dict[str, str]:
    used = {field: name for field, name in found.items() if field in DESCRIPTIVE + MEASURES[shape]}
    for side in ("", *SIDES):
        if used.keys() & {side + "successes", side + "mean"}:
            used.pop(side + "rate", None)
    if not any(field.endswith(("ci_lower", "ci_half_width", "reported_lower")) for field in used):
        used.pop("confidence_level", None)
    if shape == "arms":
        used.pop("compared_with", None)
    if shape != "effects" or used.keys() & {"se", "effect_variance", "statistic"}:
        used.pop("sequential", None)
    if shape != "effects":
        return used
    if used.keys() & {"se", "effect_variance"}:
        used.pop("p_value", None)
    loose = {field: used.pop(field) for field in ("sd", "variance") if field in used}
    if used.keys() & {"se", "effect_variance", "statistic", "ci_half_width"} or used.keys() >= {"ci_lower", "ci_upper"}:
        return used
    if "p_value" in used and (not loose or used.keys() & {"n", "control_n", "treatment_n"}):
        return used
    field, name = next(iter(loose.items()))
    exact = "se" if field == "sd" else "effect_variance"
    if used.keys() & {"n", "control_n", "treatment_n"}:
        raise InputError(
            f"The column {name!r} could describe the estimate or single users. If it is the estimate's, "
            f"write `columns: {{{exact}: {name}}}`. If not, export each arm's count, mean and {field}."
        )
    return used | {exact: name}


def found_unmapped(field: str, header: str | None) -> bool:
    """Whether `header` is read as `field` with no mapping."""
    return field in FIELDS and field not in _ONLY_MAPPED and plain(header or "") == field


def find_column(headers: Sequence[str], name: str) -> str | None:
    """The header that is `name`, give or take letter case and spacing."""
    matches = [header for header in headers if plain(header) == plain(name)]
    if len(matches) > 1:
        raise InputError(f"The columns {matches} have the same name. Rename or remove all but one.")
    return matches[0] if matches else None


def missing_column(key: str, name: str, headers: Sequence[str]) -> str:
    near = get_close_matches(name, headers, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return f"`{key}` names the column {name!r}, which the data lacks.{hint} It has: {_listed(headers)}."


def lacking(found: Collection[str]) -> list[str]:
    """The fields that would complete the shape to which `found` is nearest."""
    needs = {
        "effects": ["experiment", "effect", "se"],
        "comparisons": [
            "experiment",
            *(side + field for side in SIDES for field in ("n", "mean", "variance")),
        ],
        "arms": ["experiment", "n", *(["mean", "variance"] if "mean" in found else ["successes"])],
    }
    nearest = max(needs.values(), key=lambda fields: sum(field in found for field in fields[1:]))
    return ["experiment"] if shape_of([*found, "experiment"]) else [field for field in nearest if field not in found]


def _unrecognised(headers: Sequence[str], found: Collection[str], preset: str | None) -> str:
    mapping = "".join(f'\n    {field}: "YOUR COLUMN"' for field in lacking(found))
    fitting = [name for name in matching_presets(headers) if name != preset]
    advice = (
        f"These columns fit `preset: {fitting[0]}`. Add that to the parameter file."
        if fitting
        else f"Map our names to yours in the parameter file (`abtails init` tries to):\n  columns:{mapping}"
    )
    return (
        f"The columns fit no known layout{f' under the preset {preset!r}' if preset else ''}.\n"
        f"Found: {_listed(headers)}.\nNeeded, one of:\n"
        "  effects: experiment, effect, se\n"
        "  comparisons: experiment, control_n, control_mean, control_variance, and the same for treatment_\n"
        f"  arms: experiment, n, and successes or mean with variance\n{advice}"
    )


def matching_presets(headers: Sequence[str]) -> list[str]:
    """The presets whose essential columns are all among `headers`."""
    present = {plain(header) for header in (*headers, FILE_NAME)}
    return [
        preset
        for preset, names in PRESETS.items()
        if shape_of([field for field, name in names.items() if plain(name) in present])
    ]


def _listed(headers: Sequence[str]) -> str:
    names = [repr(header[:60]) for header in headers if header]
    return ", ".join(names[:60]) + (f" and {len(names) - 60} more" if len(names) > 60 else "")
