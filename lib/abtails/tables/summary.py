"""The first page's line on trust, and what sets one run against another."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from abtails.arrays import Estimate
from abtails.stored.changes import Changes, Figure, Headline, Setting
from abtails.text import DASH, PLAIN, count, escape, number, shorten

_CAUSES = {"data": "the data", "audit": "the audit's answers", "settings": "the settings", "code": "the software"}


def trust(audit: Mapping[str, Any] | None, fit: Mapping[str, Any] | None) -> str:
    """One sentence on how far to trust the first page, from those two chapters' results."""
    model = {
        "fits": "The model [predicts held-out tests well](#sec-fit)",
        "no_signal": "The goal's results [cannot be told from noise](#sec-fit)",
        "fails": "The model [failed its check on held-out tests](#sec-fit)",
        "too_few": "The history is too short to check the model",
        None: "The model was not checked",
    }[fit["verdict"] if fit else None]
    if not audit:
        return f"{model}."
    reviewed = audit["worksheet"]["audited"]
    person = (
        f"a person has reviewed {count(reviewed, 'variant')}"
        if reviewed
        else "nobody has yet reviewed the largest results"
    )
    joint = "but" if bool(reviewed) != bool(fit and fit["verdict"] == "fits") else "and"
    return f"{model}, {joint} {person} [for broken tests](#sec-audit)."


def moved(changes: Changes) -> list[Figure]:
    """The headline figures that differ in the digits that a report shows, with the largest change first."""
    differ = [figure for figure in changes.figures if _headline(figure.before) != _headline(figure.now)]
    return sorted(differ, key=_relative_change, reverse=True)


def largest_change(figure: Figure) -> str:
    """A sentence on one figure that moved."""
    before, now = (escape(shorten(_headline(value), 80)) for value in (figure.before, figure.now))
    return f"“{escape(figure.figure)}” went from {before} to {now}."


def _relative_change(figure: Figure) -> float:
    """The change as a share of the larger value. An estimate's own uncertainty is added to that value, so that noise
    around zero does not rank first. Words, and figures that only one run has, come after any number."""
    sizes = []
    for value in figure.before, figure.now:
        if value is None or isinstance(value, str):
            return 0.0
        sizes.append((value.mean, value.upper - value.lower) if isinstance(value, Estimate) else (value, 0.0))
    (before, _), (now, width) = sizes
    change = abs(now - before) / (max(abs(before), abs(now)) + width or 1.0)
    return 0.0 if math.isnan(change) else change


def causes(changes: Changes) -> list[str]:
    """What differs between the two runs, in words."""
    return [_CAUSES[cause] for cause in changes.causes]


def figures(changed: Iterable[Figure]) -> list[dict[str, object]]:
    """A row for each headline figure."""
    return [{"Figure": each.figure, "Before": _headline(each.before), "Now": _headline(each.now)} for each in changed]


def settings(changed: Iterable[Setting]) -> list[dict[str, object]]:
    """A row for each setting."""
    return [{"Setting": each.key, "Before": _setting(each.before), "Now": _setting(each.now)} for each in changed]


def changed_settings(changed: Iterable[Setting]) -> list[dict[str, str]]:
    """A row for each setting, with its value now."""
    return [{"Item": each.key, "Value": _setting(each.now)} for each in changed]


def _headline(value: Headline | None) -> str:
    match value:
        case Estimate():
            return PLAIN.cell(value)
        case float():
            return f"{value:,.0f}" if value.is_integer() else number(value, 3)
        case int():
            return f"{value:,}"
    return DASH if value is None else value


def _setting(value: object) -> str:
    if value is None or value in ([], {}):
        return DASH
    return shorten(_written(value)[1:-1] if isinstance(value, dict | list) else _written(value), 1000)


def _written(value: object) -> str:
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items() if item not in (None, [])) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value)
