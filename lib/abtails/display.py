"""How an analysis and its results show at a prompt and in Jupyter: as a short table, with a line for each field."""

import html
import sys
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import wraps
from numbers import Real
from typing import Any

from abtails.arrays import Estimate

_LONGEST_REPR, _LONGEST_CELL = 300, 90
_shortened: set[type] = set()


def shorten_results() -> None:
    """Give every dataclass that the package has defined so far a short `repr`, and an HTML table for Jupyter."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("abtails.")]
    for module in modules:
        classes = {each for each in list(vars(module).values()) if isinstance(each, type)}
        for kind in classes - _shortened:
            if is_dataclass(kind) and kind.__module__ == module.__name__:
                _shorten(kind)
                _shortened.add(kind)


def as_text(title: str, values: Mapping[str, object]) -> str:
    width = max(map(len, values), default=0)
    return "\n".join([title, *(f"  {name:<{width}}  {_cell(value)}" for name, value in values.items())])


def as_html(title: str, values: Mapping[str, object]) -> str:
    rows = "".join(
        f'<tr><th>{name}</th><td style="text-align: left">{html.escape(_cell(value))}</td></tr>'
        for name, value in values.items()
    )
    # These classes keep MathJax from reading a dollar sign in a name as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{title}</caption>{rows}</table>'


def _shorten(kind: Any) -> None:
    whole: Callable[[object], str] = kind.__repr__

    @wraps(whole)
    def short(result: object) -> str:
        text = whole(result)
        fits = len(text) <= _LONGEST_REPR and "\n" not in text
        return text if fits else as_text(type(result).__name__, _fields(result))

    kind.__repr__ = short
    kind._repr_html_ = lambda result: as_html(type(result).__name__, _fields(result))


def _fields(result: Any) -> dict[str, object]:
    return {field.name: getattr(result, field.name) for field in fields(result) if field.repr}


def _cell(value: object) -> str:
    """A field on one line. Text is kept whole, since it may be the reason that a part is withheld."""
    if isinstance(value, str):
        return "".join(each if each.isprintable() else " " for each in value)
    text = _cell(_brief(value, nested=False))
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"


def _brief(value: Any, *, nested: bool = True) -> str:
    """A value in a few words. A result within a result gives its own fields, and one deeper only its kind."""
    if isinstance(value, Real) and not isinstance(value, int):
        return f"{float(value):.4g}"
    if isinstance(value, Estimate):
        return f"{value.mean:.3g} ({value.lower:.3g} to {value.upper:.3g})"
    if is_dataclass(value) and nested:
        return type(value).__name__
    if is_dataclass(value):
        return ", ".join(f"{name} {_brief(each)}" for name, each in _fields(value).items())
    if shape := getattr(value, "shape", None):
        return f"{type(value).__name__} of {' × '.join(map(str, shape))}"
    if isinstance(value, Mapping | list | tuple | set):
        return f"[{', '.join(map(_brief, list(value)[:_LONGEST_CELL]))}]"
    return str(value)
