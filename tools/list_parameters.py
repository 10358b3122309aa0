"""Rewrite the tables at the end of docs/parameters.md and docs/simulation.md from the parameter model."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from abtails.parameters.load import all_keys

_DOCS = Path(__file__).resolve().parents[1] / "docs"
PARAMETERS, SIMULATION = _DOCS / "parameters.md", _DOCS / "simulation.md"
_HEADING = "## Every key"
_FOR_SIMULATION = {
    "simulate", "world", "priors", "published", "paper_tables", "engine", "compare_engines", "corpora", "corpus_size",
    "sensitivity_corpora", "sequential", "noise_range", "workers", "audit.weights",
}  # fmt: skip
"""The keys and sections that serve only simulation or the two papers."""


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
