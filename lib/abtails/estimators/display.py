"""How a result shows at a prompt and in Jupyter: as a short table, with a line for each field."""

import html
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

from abtails.arrays import Estimate

_LONGEST_CELL = 90


class Displayed:
    """A base for a dataclass whose fields are too large to print in full. Declare it with `repr=False`."""

    def _overview(self) -> dict[str, object]:
        return _fields(self)

    def __repr__(self) -> str:
        lines = (f"  {name}: {_cell(value)}" for name, value in self._overview().items())
        return "\n".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align: left">{html.escape(_cell(value))}</td></tr>'
            for name, value in self._overview().items()
        )
        # These classes keep MathJax from reading a dollar sign in a name as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{type(self).__name__}</caption>{rows}</table>'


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


def as_inference_data(posterior: dict[str, Any], **names: Any) -> Any:
    """Arrays by chain and draw, in ArviZ's form. `names` has any `coords` and `dims`."""
    import arviz

    return arviz.from_dict(posterior if arviz.__version__ < "1" else {"posterior": posterior}, **names)
