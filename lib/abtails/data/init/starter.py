"""A first parameter file for a user's data, with what its names suggest."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import yaml

from abtails.data.audit.screen import HELD_BACK_ARM, History
from abtails.data.init.directions import falling_metrics
from abtails.data.init.guess import Guess, guess
from abtails.data.init.holdbacks import guess_scopes
from abtails.data.reach import Reach
from abtails.data.read.names import words_of
from abtails.data.roles import not_rare, seems_to_have_primaries
from abtails.estimators.effects.comparisons import Comparisons
from abtails.parameters.data import OPEN

_WHAT_EFFECTS_ARE = (
    "Say what the effects are. Most platforms export treatment / control - 1: write `ratio` if 0.05 means 5%, or "
    "`ratio_percent` if 5 does. The other choices are `multiplier`, `pooled_percent` and `difference`."
)
_ABOUT_HOLDBACKS = (
    "Which launches does each holdback cover? These are guesses. Give the dates on which the launches were tested, "
    "with an `area` if it covers only one, or else a list of `launches`. Then confirm it by saying which arm was "
    "`held_back`: the `control` or the `variant`. Until then, a holdback that contradicts the tests is set aside."
)
_WHICH_PRIMARY = (
    "Most tests have a metric that few others have. If that is the metric that each was decided on, name the column "
    "that says so, adding one to the data if need be. Otherwise write null, and the model leaves those metrics out."
)
_SHOWN = 60


def starter(data: Path) -> tuple[str, str]:
    """What `data` holds, in a few lines, and the text of a commented parameter file that reads it.

    What the data does not show is written as `OPEN`, which validation refuses.
    """
    found = guess(data)
    metrics = sorted(found.history.table["metric"].unique()) if found.history else []
    if found.history and len(metrics) > 1:
        found.open["goal"] = (
            "The metric that you want to improve, or a weighted sum such as `{revenue: 1, retention: 2}`. The metrics "
            f"that many tests have are {_some(_common(found.history))}."
        )
    asked = "primary_metric" in found.settings.get("columns", {})
    if found.history and not asked and seems_to_have_primaries(found.history.table):
        found.open["columns.primary_metric"] = _WHICH_PRIMARY
    if found.history and not found.history.lift_declared:
        found.open["effects_are"] = _WHAT_EFFECTS_ARE
    if found.history and not (reach := _reach(found.history, metrics)).settled:
        found.open["reach"] = f"{reach.lacking:,} of the tests ran on only some users. {reach.remedy}"
    blocks = [*_reading(data, found), *(_studying(found.history, metrics) if found.history else ())]
    return "\n".join(_describe(found, metrics)), "\n\n".join(blocks) + "\n"


def _common(history: History) -> list[str]:
    return sorted(not_rare(history.table, "metric", ()))


def _reach(history: History, metrics: list[str]) -> Reach:
    return Reach.of(Comparisons.from_rows(history.table[history.table["excluded_by"] == ""], metrics))


def _describe(found: Guess, metrics: list[str]) -> Iterator[str]:
    if history := found.history:
        table = history.table
        used = int((table["excluded_by"] == "").sum())
        yield f"Shape: {history.shape}, in {history.rows_read:,} rows"
        yield f"Experiments: {table['experiment'].nunique():,}"
        yield f"Comparisons: {len(table):,} over all metrics, of which {used:,} are usable"
        yield f"Metrics: {_some(metrics)}"
        if primaries := sorted(set(table["primary_metric"]) - {""}):
            yield f"Primary metrics: {_some(primaries)}"
        yield f"Lower is probably better for: {_some(_falling(history, metrics)[0]) or 'none'}"
        yield f"Areas: {_some(sorted(set(table['area'].unique()) - {''})) or 'none'}"
        launches = table.loc[table["shipped"] == 1, "experiment"].nunique()
        recorded = table.loc[~table["holdback"], "shipped"].notna().any()
        yield f"Launches: {f'{launches:,}' if recorded else 'not recorded'}"
        if rolled_back := table.loc[table["rolled_back"], "experiment"].nunique():
            yield f"Rolled back: {rolled_back:,}"
        if holdbacks := list(table.loc[table["holdback"], "experiment"].unique()):
            yield f"Holdbacks: {_some(holdbacks)}. Under `holdbacks`, say what each covers and which arm was held back."
        if running := table.loc[table["running"], "experiment"].nunique():
            yield f"Still running: {running:,}"
        if no_harm := table.loc[table["test_type"] != "", "experiment"].nunique():
            yield f"Non-inferiority tests: {no_harm:,}"
    elif found.headers:
        yield f"Columns: {_some(found.headers)}"
    if found.headers:
        yield f"Unused columns: {_some(found.unused) or 'none'}"
    if found.settings.get("preset"):
        yield f"The data is read by the {found.settings['preset']} preset."
    if found.settings.get("columns"):
        yield "Some column names were guessed. Confirm them under `columns`."
    if found.problem:
        yield f"The data cannot be read yet. {found.problem}"
    for key, reason in found.open.items():
        yield f"To settle, where the file says {OPEN}: `{key}`. {reason}"


def _reading(data: Path, found: Guess) -> Iterator[str]:
    settings = found.settings
    if found.problem:
        yield _comment(f"The data cannot be read yet. {found.problem}")
    yield _entry("Paths start at the directory in which you run abtails.", "data", _quoted(str(data)))
    for key, reason in found.open.items():
        if not key.startswith("columns."):
            yield _entry(reason, key, _quoted(OPEN))
    for key, note in {
        "preset": "The tool that wrote the data.",
        "effects_are": "Confirm what the effects are: `ratio_percent` is treatment / control - 1, in percent.",
        "confidence_level": "The level of the intervals.",
    }.items():
        if key in settings and key not in found.open:
            yield _entry(note, key, str(settings[key]))
    lines = {
        ours: f"  {_quoted(ours)}: {_quoted(name) if name else 'null'}"
        for ours, name in settings.get("columns", {}).items()
    }
    for key, reason in found.open.items():
        if (ours := key.removeprefix("columns.")) != key:
            lines[ours] = textwrap.indent(_entry(reason, _quoted(ours), _quoted(OPEN)), "  ")
    if lines:
        yield "\n".join(["# Confirm these guesses: our name, then yours.", "columns:", *lines.values()])
    if found.unused:
        note = f"Unused columns: {_some(found.unused)}. To keep any, and compare its groups of tests, make it a tag."
        yield _entry(note, "# tags", "[COLUMN]")


def _studying(history: History, metrics: list[str]) -> Iterator[str]:
    falling, perhaps = _falling(history, metrics)
    note = "Confirm the metrics for which a fall is good." + (f" Perhaps also {_some(perhaps)}." if perhaps else "")
    names = ", ".join(map(_quoted, falling or ["METRIC"]))
    yield _entry(note, "lower_is_better" if falling else "# lower_is_better", f"[{names}]")
    if len(metrics) > 1:
        harms = ", ".join(f"{_quoted(metric)}: 2" for metric in falling[:10] or ["METRIC"])
        note = (
            "Metrics that a launch must not hurt, each with the true harm that you tolerate. With lifts, 2 is 2%. With "
            "differences, write it in the metric's own units."
        )
        yield _entry(note, "# guardrails", f"{{{harms}}}")
    yield _entry("What shipping one change costs, as an effect on the goal: 0.05 is 0.05%.", "# ship_cost", "0.05")
    yield _entry(
        "What the goal is worth in a year, to give gains in money.",
        "# goal_value",
        "{per_year: 50000000, currency: USD}",
    )
    if (history.table["test_type"] != "").any():
        yield _entry("The harm to the goal that a non-inferiority test may do: 0.5 is 0.5%.", "# harm_margin", "0.5")
    if history.table["holdback"].any():
        yield "\n".join(_holdbacks(history.table))
    if history.table["date"].notna().any():
        yield _entry("Periods to leave out.", "# exclude_dates", '[["2024-01-01", "2024-01-31"]]')


def _holdbacks(table: pd.DataFrame) -> Iterator[str]:
    scopes = guess_scopes(table)
    yield _comment(_ABOUT_HOLDBACKS)
    yield "holdbacks:" if any(scopes.values()) else "# holdbacks:"
    for name, scope in scopes.items():
        variant, area = table.loc[table["experiment"] == name, ["variant", "area"]].iloc[0]
        lines = [f"{_quoted(name)}:"]
        for key, value in (scope or {"from": "FIRST DAY", "to": "LAST DAY"}).items():
            lines.append(f"  {key}: {_quoted(value) if isinstance(value, str) else f'[{_some(value)}]'}")
        if area and not scope.keys() & {"area", "launches"}:
            lines.append(f"  # area: {_quoted(area)}  # Its rows name this area. Does it cover only that one?")
        arm = "variant" if re.fullmatch(HELD_BACK_ARM, words_of(variant)) else "control"
        lines.append(f"  # held_back: {arm}" + f"  # The variant is {_quoted(variant)}." * bool(variant))
        yield from (f"  {'' if scope else '# '}{line}" for line in lines)


def _falling(history: History, metrics: list[str]) -> tuple[list[str], list[str]]:
    """A platform's own record of each metric's direction goes ahead of its name."""
    recorded = sorted(history.table.loc[history.table["sign"] < 0, "metric"].unique())
    return (recorded, []) if recorded else falling_metrics(metrics)


def _entry(note: str, key: str, value: str) -> str:
    return f"{_comment(note)}\n{key}: {value}"


def _comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, 110, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _quoted(name: str) -> str:
    """`name` as a YAML string on one line."""
    return yaml.safe_dump(str(name), default_style='"', allow_unicode=True, width=float("inf")).strip()


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(_quoted, names[:_SHOWN])) + more
