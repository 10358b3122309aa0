"""The values that a user's chapter keeps for a later one: plain data, estimates, arrays and tables."""

import json
from typing import Any

import numpy as np
import pandas as pd

from abtails import form
from abtails.arrays import Estimate
from abtails.errors import InputError

_MARK = "abtails:kind"


def dump(kept: dict[str, Any]) -> str:
    return json.dumps(kept, default=_marked)


def load(stored: str) -> dict[str, Any]:
    return dict(json.loads(stored, object_hook=_restored))


def _marked(value: object) -> object:
    match value:
        case np.generic():
            return value.item()
        case np.ndarray():
            return {_MARK: "array", "value": value.tolist()}
        case Estimate():
            return {_MARK: "estimate", "value": vars(value)}
        case pd.Series():
            return {_MARK: "series", "value": value.to_frame("value"), "name": value.name}
        case pd.DataFrame():
            return {_MARK: "table", "value": form.dump(value).decode()}
    raise InputError(
        f"`finish` cannot keep a {type(value).__name__}. It keeps numbers, text, lists, dictionaries, estimates, "
        "arrays and data frames."
    )


def _restored(stored: dict[str, Any]) -> object:
    match stored.get(_MARK):
        case "array":
            return np.array(stored["value"])
        case "estimate":
            return Estimate(**stored["value"])
        case "series":
            return stored["value"]["value"].rename(stored["name"])
        case "table":
            return form.load(form.Table, stored["value"].encode())
    return stored
