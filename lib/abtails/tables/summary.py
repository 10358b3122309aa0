"""Rows that set one run against another."""

import json
from collections.abc import Iterable

from abtails.arrays import Estimate
from abtails.stored.changes import Changes, Figure, Headline, Setting
from abtails.text import DASH, PLAIN, number, shorten

_CAUSES = {"data": "the data", "audit": "the audit's answers", "settings": "the settings", "code": "the software"}


def moved(changes: Changes) -> list[Figure]:
    """The headline figures that differ in the digits that a report shows.

    >>> changes = Changes("v1", [Figure("Launches", 17, 9), Figure("Rule", "keep", "keep")], [], ["data"])
    >>> [each.figure for each in moved(changes)]
    ['Launches']
    """
    return [figure for figure in changes.figures if _headline(figure.before) != _headline(figure.now)]


def causes(changes: Changes) -> list[str]:
    """What differs between the two runs, in words.

    >>> causes(Changes("v1", [], [], ["data", "code"]))
    ['the data', 'the software']
    """
    return [_CAUSES[cause] for cause in changes.causes]


def figures(changed: Iterable[Figure]) -> list[dict[str, object]]:
    """A row for each headline figure.

    >>> figures([Figure("Launches", 17, 9)])
    [{'Figure': 'Launches', 'Before': '17', 'Now': '9'}]
    """
    return [{"Figure": each.figure, "Before": _headline(each.before), "Now": _headline(each.now)} for each in changed]


def settings(changed: Iterable[Setting]) -> list[dict[str, object]]:
    """A row for each setting.

    >>> settings([Setting("seed", 1, 2)])
    [{'Setting': 'seed', 'Before': '1', 'Now': '2'}]
    """
    return [{"Setting": each.key, "Before": _setting(each.before), "Now": _setting(each.now)} for each in changed]


def against_defaults(changed: Iterable[Setting]) -> list[dict[str, object]]:
    """A row for each setting, with its default if it has one.

    >>> against_defaults([Setting("seed", 1, 2)])
    [{'Setting': 'seed', 'Value': '2 (by default, 1)'}]
    """

    def value(setting: Setting) -> str:
        default = _setting(setting.before)
        return _setting(setting.now) + ("" if default == DASH else f" (by default, {default})")

    return [{"Setting": each.key, "Value": value(each)} for each in changed]


def _headline(value: Headline | None) -> str:
    match value:
        case Estimate():
            return PLAIN.cell(value)
        case float():
            return number(value, 3)
        case int():
            return f"{value:,}"
    return DASH if value is None else value


def _setting(value: object) -> str:
    if value is None or value in ([], {}):
        return DASH
    return shorten(_written(value)[1:-1] if isinstance(value, dict | list) else _written(value), 1000)


def _written(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
