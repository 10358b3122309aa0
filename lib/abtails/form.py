"""The one stored form: a result as JSON, with a key for each field of its dataclass.

A small array is nested lists. A large one is NumPy's `.npy` in base 64, and a table Parquet in base 64. Numbers that
JSON lacks are the strings "NaN", "Infinity" and "-Infinity".
Nothing in a file names a class: the reader says what type it expects.
"""

import base64
import io
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from pydantic_core import to_json

_T = TypeVar("_T")
# As lists, numbers take about ten times their size in memory to read.
_MOST_LISTED = 10_000


def dump(value: object) -> bytes:
    return to_json(value, inf_nan_mode="strings", fallback=_simple)


def load(kind: type[_T], stored: bytes) -> _T:
    """Raises `ValueError` if `stored` is not the JSON of a `kind`."""
    return TypeAdapter(kind).validate_json(stored)


def _simple(value: object) -> object:
    if isinstance(value, np.ndarray) and value.size > _MOST_LISTED:
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return base64.b64encode(file.getvalue()).decode()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, pd.DataFrame):
        return base64.b64encode(value.to_parquet()).decode()
    raise TypeError(f"a {type(value).__name__} has no stored form")
