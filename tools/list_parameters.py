"""Rewrite the tables at the end of docs/parameters.md from the parameter model."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from abtails.parameters.load import all_keys

PAGE = Path(__file__).resolve().parents[1] / "docs/parameters.md"
_HEADING = "## Every key"


def page() -> str:
    tables: dict[str, list[str]] = {}
    for key, field in all_keys():
        section = key.partition(".")[0] if "." in key else ""
        tables.setdefault(section, []).append(f"| `{key}` | {_default(field)} | {field.description} |\n")
    text = PAGE.read_text("utf-8").partition(_HEADING)[0] + _HEADING + "\n"
    for section, rows in tables.items():
        text += (
            f"\n### `{section}`\n" * bool(section) + "\n| Key | Default | Meaning |\n|---|---|---|\n" + "".join(rows)
        )
    return text


def _default(field: FieldInfo) -> str:
    value = round(field.default, 3) if isinstance(field.default, float) else field.default
    if field.is_required():
        return "required"
    if value in (None, [], {}) or isinstance(value[0] if isinstance(value, list) else value, BaseModel):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
