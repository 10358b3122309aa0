"""The analysis of one history: its model, and the decisions that rest on it."""

from pathlib import Path
from typing import Any

import pandas as pd

from abtails.analysis.decided import Decided
from abtails.parameters.load import validate


class Analysis(Decided):
    """One history and its parameters. Each part is computed on first use, and is a result or `Withheld`."""


def analyse(data: str | Path | pd.DataFrame | None = None, **params: Any) -> Analysis:
    """Analyse a file, a folder or a data frame, under a report's parameters. With no data, a history is simulated."""
    if isinstance(data, pd.DataFrame):
        return Analysis(validate(params), data=data)
    return Analysis(validate(params | {"data": data}))
