"""Rewrite the manual's tables of parameters, and each notebook's cell for them, from the parameter model."""

import json
import re
from pathlib import Path

import nbformat
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from abtails.parameters.load import all_keys
from abtails.parameters.model import Parameters

_DOCS = Path(__file__).resolve().parents[1] / "docs"
PARAMETERS, SIMULATION = _DOCS / "parameters.md", _DOCS / "simulation.md"
_HEADING = "## Every key"
_CELL = """%reset -f
# Set any of the report's parameters here. A section takes a dictionary, or `-p audit.largest 5` from papermill.
from types import SimpleNamespace as Keys

"""
_FOR_SIMULATION = {
    "simulate", "world", "priors", "published", "paper_tables", "engine", "compare_engines", "corpora", "corpus_size",
    "sensitivity_corpora", "sequential", "noise_range", "workers", "audit.weights",
}  # fmt: skip
"""The keys and sections that serve only simulation or the two papers."""
_COMMON = ["data", "preset", "effects_are", "goal", "proxy", "lower_is_better", "tags", "title", "seed"]
_SECTIONS = ["columns", "guardrails", "labels", "filters", "audit", "simulate"]


def parameter_cell() -> str:
    """The common keys, in the form that `papermill --help-notebook` lists."""
    fields = Parameters.model_fields
    values = {key: repr(fields[key].default).replace("'", '"') for key in _COMMON} | dict.fromkeys(_SECTIONS, "Keys()")
    lines = [
        f"{key} = {value}  # {re.split(r'[.:] |, such as', str(fields[key].description))[0].rstrip('.')}"
        for key, value in values.items()
    ]
    return _CELL + "\n".join(lines)


def page(path: Path) -> str:
    """The page at `path`, with a fresh table of its keys for each section."""
    tables: dict[str, list[str]] = {}
    for key, field in all_keys():
        if _home(key) == path:
            section = key.partition(".")[0] if "." in key else ""
            tables.setdefault(section, []).append(f"| `{key}` | {_default(field)} | {field.description} |\n")
    text = path.read_text("utf-8").partition(_HEADING)[0] + _HEADING + "\n"
    for section, rows in sorted(tables.items(), key=lambda table: bool(table[0])):
        heading = f"\n### `{section}`\n" if section else ""
        text += heading + "\n| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)
    return text


def _home(key: str) -> Path:
    return SIMULATION if key in _FOR_SIMULATION or key.partition(".")[0] in _FOR_SIMULATION else PARAMETERS


def _default(field: FieldInfo) -> str:
    value = round(field.default, 3) if isinstance(field.default, float) else field.default
    if field.is_required():
        return "required"
    if value in (None, [], {}) or isinstance(value[0] if isinstance(value, list) else value, BaseModel):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    for path in PARAMETERS, SIMULATION:
        path.write_text(page(path), "utf-8")
    for path in (_DOCS.parent / "reports").glob("*.ipynb"):
        notebook = nbformat.read(path, as_version=4)
        (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
        cell.source = parameter_cell()
        nbformat.write(notebook, path)
