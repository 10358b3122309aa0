"""Parsing YAML that cannot hang the program, or lose a value without a word."""

from typing import Any

import yaml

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
