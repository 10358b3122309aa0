"""From a YAML file and `--set` overrides to validated parameters, with errors that name the key."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from abtails.errors import InputError
from abtails.parameters.model import Parameters

DEEPEST = 30
# How much aliases may add to a document, in values.
_MOST_ADDED = 100_000


def parse(text: str | bytes) -> Any:
    """Raises `yaml.YAMLError` for bad syntax, and `ValueError` with a reason for anything else."""
    loader = yaml.SafeLoader(text)
    try:
        root = loader.get_single_node()
        if root is None:
            return None
        measured: dict[yaml.Node, tuple[int, int]] = {}
        size, depth = _measure(root, measured)
        if depth > DEEPEST:
            raise RecursionError
        if size > len(text) + _MOST_ADDED:
            raise ValueError("its aliases (`*name`) repeat one another too many times. Write the values out.")
        for node in measured:
            _require_distinct_keys(node, loader)
        return loader.construct_document(root)
    except RecursionError:
        raise ValueError(f"it is nested more than {DEEPEST} levels deep.") from None
    finally:
        loader.dispose()


def _measure(node: yaml.Node, measured: dict[yaml.Node, tuple[int, int]]) -> tuple[int, int]:
    """A node's size and depth with its aliases written out, found without writing them out."""
    if node not in measured:
        if isinstance(node, yaml.ScalarNode):
            measured[node] = 1 + len(node.value) // 100, 0
        else:
            children = (
                [each for pair in node.value for each in pair] if isinstance(node, yaml.MappingNode) else node.value
            )
            inner = [_measure(child, measured) for child in children]
            measured[node] = 1 + sum(size for size, _ in inner), 1 + max((depth for _, depth in inner), default=0)
    return measured[node]


def _require_distinct_keys(node: yaml.Node, loader: yaml.SafeLoader) -> None:
    lines: dict[object, int] = {}
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
        if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
            # `1` and `"1"` are the same name here, and `1` and `1.0` are the same key to Python.
            value, line = loader.construct_object(key), key.start_mark.line + 1
            for first in (lines[same] for same in (value, str(value)) if same in lines):
                where = f", on lines {first} and {line}" if first != line else ""
                raise ValueError(f"the key {key.value!r} is given twice{where}. Keep one.")
            lines |= {value: line, str(value): line}


def validate(values: Mapping[str, Any]) -> Parameters:
    try:
        return Parameters.model_validate(values)
    except ValidationError as error:
        problems = dict(_explain(problem) for problem in reversed(error.errors()))
        raise InputError("\n".join(reversed(problems.values()))) from None


def read_file(path: str | Path) -> dict[str, Any]:
    try:
        values = parse(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the parameter file {str(path)!r}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"The parameter file {str(path)!r} is not valid YAML: {error}") from None
    except ValueError as error:
        raise InputError(f"Cannot read the parameter file {str(path)!r}: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"The parameter file {str(path)!r} must hold `key: value` lines.")
    return values or {}


def override(values: dict[str, Any], settings: Iterable[str]) -> dict[str, Any]:
    """Apply `KEY=VALUE` settings, whose keys may be dotted and whose values are YAML."""
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}.")
        if key.count(".") > DEEPEST:
            raise InputError(f"The key {reprlib.repr(key)} is nested more than {DEEPEST} levels deep.")
        try:
            values = _with(values, key.strip().split("."), parse(text))
        except ValueError as error:
            raise InputError(f"Cannot read the value of {key!r}: {error}") from None
        except yaml.YAMLError:
            raise InputError(f"The value of {key!r} is not valid YAML; quote it: --set '{key}=\"...\"'.") from None
    return values


def all_keys(model: type[BaseModel] = Parameters, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every parameter's dotted name and definition."""
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key, field
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from all_keys(kind, f"{key}.NAME." if key == "holdbacks" else f"{key}.")


def _with(values: object, path: list[str], value: object) -> dict[str, Any]:
    values = values if isinstance(values, dict) else {}
    return values | {path[0]: _with(values.get(path[0]), path[1:], value) if path[1:] else value}


def _explain(problem: Any) -> tuple[str, str]:
    keys = [key for key, _ in all_keys()]
    path = [str(part) for part in problem["loc"] if not isinstance(part, int)]
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        key = ".".join(path) or str(problem["input"])
        elsewhere = [known for known in keys if known.endswith(f".{key}") and not known.startswith("simulate.")]
        nearest = (elsewhere or get_close_matches(key, keys, n=1, cutoff=0))[0]
        return key, f"Unknown parameter {key!r}. The nearest valid one is {nearest!r}."
    while path and ".".join(path) not in keys:  # Pydantic adds the members of a union to the path.
        path.pop()
    key, message = ".".join(path), problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        message += f", not {problem['input']!r:.200}"
    return key, f"Bad value for {key!r}: {message}." if key else f"Bad parameters: {message}."
