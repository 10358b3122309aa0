"""A first parameter file for a user's data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from abtails.audit.screen import History
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from abtails.reader.layout import FIELDS, find_column, find_layout, matching_presets
from abtails.reader.presets import PRESETS
from abtails.reader.read import Dialect, read_sheets

_ARM_NAMES = {
    "n": ("n", "users", "visitors", "units", "count", "impressions", "sample_size"),
    "successes": ("successes", "conversions", "clicks"),
    "mean": ("mean", "avg", "average"),
    "variance": ("variance", "var"),
    "sd": ("sd", "std", "stddev", "std_dev", "standard_deviation"),
    "se": ("se", "stderr", "std_err", "std_error", "standard_error"),
}
_SIDE_NAMES = {"control": ("control", "ctrl", "c"), "treatment": ("treatment", "test", "treat", "t")}
_LIKELY_NAMES = {
    "experiment": (
        "experiment_id",
        "experiment_name",
        "test_id",
        "test_name",
        "clickability_test_id",
        "test",
    ),
    "variant": ("variant_id", "variant_name", "variation", "arm", "group"),
    "metric": ("metric_id", "metric_name", "kpi"),
    "area": ("product_area", "team", "surface"),
    "date": ("start_date", "created_at", "started_at"),
    "snapshot": ("time_since_start", "as_of"),
    "days": ("duration_days", "time_since_start"),
    "effect": ("lift", "uplift", "delta", "estimate"),
    "ci_lower": ("ci_low", "lower", "conf_low"),
    "ci_upper": ("ci_high", "upper", "conf_high"),
    **_ARM_NAMES,
    **{
        f"{side}_{field}": tuple(name for word in words for tag in tags for name in (f"{word}_{tag}", f"{tag}_{word}"))
        for side, tags in _SIDE_NAMES.items()
        for field, words in _ARM_NAMES.items()
    },
}
_SHOWN = 12


def starter(data: Path) -> tuple[str, str]:
    """What `data` holds, in a few lines, and the text of a commented parameter file that reads it."""
    names = [*FIELDS, *(name for names in _LIKELY_NAMES.values() for name in names)]
    names += [name for preset in PRESETS.values() for name in preset.values()]
    settings = _guess(list(next(read_sheets(data, names, Dialect())).cells.columns))
    history = DataParameters(**settings).load(data)
    return _describe(history, settings), _parameter_file(data, history, settings)


def _guess(headers: Sequence[str]) -> dict[str, Any]:
    """The preset that fits, or else a mapping from the names that people commonly use."""
    if presets := matching_presets(headers):
        return {"preset": presets[0]}
    columns = {}
    for field, names in _LIKELY_NAMES.items():
        matches = [header for name in names if (header := find_column(headers, name))]
        if matches and not find_column(headers, field):
            columns[field] = matches[0]
    # Mapping an effect would put it ahead of the arms, which are the better source.
    for attempt in ({field: name for field, name in columns.items() if field != "effect"}, columns):
        try:
            layout = find_layout(headers, attempt, None)
        except InputError:
            continue
        used = {} if layout.stored else next(iter(layout.parts.values()))
        return {"columns": {field: name for field, name in attempt.items() if field in used}}
    return {}


def _describe(history: History, settings: dict[str, Any]) -> str:
    table = history.table
    used = int((table["excluded_by"] == "").sum())
    lines = [
        f"Shape: {history.shape}, in {history.rows_read:,} rows",
        f"Experiments: {table['experiment'].nunique():,}",
        f"Comparisons: {len(table):,} over all metrics, of which {used:,} are usable",
        f"Metrics: {_some(sorted(table['metric'].unique()))}",
        f"Areas: {_some(sorted(set(table['area'].unique()) - {''})) or 'none'}",
    ]
    if settings.get("preset"):
        lines.append(f"The columns are those of the {settings['preset']} preset.")
    if settings.get("columns"):
        lines.append("Some column names were guessed. Confirm them under `columns`.")
    return "\n".join(lines)


def _parameter_file(data: Path, history: History, settings: dict[str, Any]) -> str:
    metrics = sorted(history.table["metric"].unique())
    blocks = [f"# Paths start at the directory in which you run abtails.\ndata: {_quoted(str(data))}"]
    if settings.get("preset"):
        blocks.append(f"# The tool that wrote the data.\npreset: {settings['preset']}")
    if settings.get("columns"):
        pairs = "".join(f"\n  {_quoted(ours)}: {_quoted(name)}" for ours, name in settings["columns"].items())
        blocks.append(f"# Confirm these guesses: our name, then yours.\ncolumns:{pairs}")
    blocks += [
        f"# The metrics found: {_some(metrics)}.\n"
        "# Confirm the goal, which you want to improve, and the proxy, a quicker stand-in for it.\n"
        '# goal: "METRIC"\n# proxy: "METRIC"',
        "# The correlation between the sampling errors of the proxy and the goal: a number, `nested` if the\n"
        "# goal is zero for every user whose proxy is zero, or `aa` to estimate it from A/A tests.\n"
        "# noise_correlation: nested",
        '# Confirm the metrics for which a fall is good.\n# lower_is_better: ["METRIC"]',
    ]
    if history.shape == "arms":
        blocks.append(
            "# The control is the arm called control, ctrl or baseline, or else the first one listed.\n"
            '# control: "VARIANT"'
        )
    if not history.lift_declared:
        blocks.append(
            "# Say what the effects are. Most platforms export treatment / control - 1, which must be\n"
            "# converted: `ratio` if 0.05 means 5%, or `ratio_percent` if 5 does. The other choices are\n"
            "# `pooled_percent` and `difference`.\n"
            "# effects_are: ratio"
        )
    if history.table["date"].notna().any():
        blocks.append('# Periods to leave out.\n# exclude_dates: [["2024-01-01", "2024-01-31"]]')
    return "\n\n".join(blocks) + "\n"


def _quoted(name: str) -> str:
    """`name` as a YAML string on one line."""
    return yaml.safe_dump(str(name), default_style='"', allow_unicode=True, width=float("inf")).strip()


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(_quoted, names[:_SHOWN])) + more
