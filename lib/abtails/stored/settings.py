"""How two sets of parameters differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from abtails.parameters.model import Parameters
from abtails.stored.paths import with_paths


@dataclass(frozen=True)
class Setting:
    """A parameter, by its dotted key, with two values. A path is cut to the name of its file."""

    key: str
    before: Any
    now: Any


def portable(params: Parameters) -> dict[str, Any]:
    """The parameters as plain data, with no local path."""
    return with_paths(params.model_dump(mode="json"), lambda _, path: path.resolve().name)


def differences(before: Parameters, now: Parameters) -> list[Setting]:
    return list(_differences(now, portable(before), portable(now), ""))


def _differences(section: BaseModel, before: dict[str, Any], now: dict[str, Any], prefix: str) -> Iterator[Setting]:
    for key, value in now.items():
        inner = getattr(section, key)
        if isinstance(inner, BaseModel) and isinstance(before.get(key), dict):
            yield from _differences(inner, before[key], value, f"{prefix}{key}.")
        elif value != before.get(key):
            yield Setting(prefix + key, before.get(key), value)
