"""The model against the one without levers, whose figures on the same histories are in `baseline.csv`."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import Analysis, Withheld
from validation.checks import Check
from validation.companies import EXAMPLE, SHOP, STUDIO, TRAVEL, Company, aligned

MOST_ERROR = {STUDIO.name: 0.62, TRAVEL.name: 0.9}
MOST_WIDTH = {SHOP.name: 0.75}
SUMS = ["true_sum", "measured_sum"]


def recorded(company: Company) -> pd.DataFrame:
    """A row for each of its histories, in order."""
    rows = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#")
    return rows[rows["company"] == company.name].set_index("history")


def sums(analysis: Analysis, truth: pd.DataFrame) -> dict[str, float]:
    """What tells one history from another with no fit: the sums of its true and its measured effects on the goal."""
    goal = analysis.comparisons.on([analysis.goal])
    return {"true_sum": aligned(truth, goal)[analysis.goal].sum(), "measured_sum": np.nansum(goal.effect)}


def measures(_company: Company, analysis: Analysis, truth: pd.DataFrame, _rng: np.random.Generator) -> dict[str, float]:
    """The squared error is over all comparisons, including those whose goal is not in yet."""
    if isinstance(impact := analysis.impact, Withheld):
        return sums(analysis, truth) | {"squared_error": math.nan, "width": math.nan}
    true = aligned(truth, analysis.comparisons)[analysis.goal].to_numpy()
    squared_error = np.mean((analysis.posterior.mean[:, 0] - true) ** 2)
    width = impact.total.delivered.upper - impact.total.delivered.lower
    return sums(analysis, truth) | {"squared_error": squared_error, "width": width}


def checks(company: Company, found: pd.DataFrame) -> Iterator[Check]:
    name, before = company.name, recorded(company).reindex(found.index)
    same = np.isclose(found[SUMS], before[SUMS], atol=1e-4).all(axis=1)
    figure = "histories that are the same as the baseline's"
    yield Check(name, figure, f"{same.sum()} of {same.size}", "all", bool(same.all()))
    ours, theirs = found.mean(skipna=False), before.mean(numeric_only=True, skipna=False)
    figure = "squared error of the goal, over the baseline's"
    yield Check.ratio(name, figure, ours["squared_error"], theirs["squared_error"], high=MOST_ERROR.get(name, 1.0))
    figure = "width of the total's interval, over the baseline's"
    if name != EXAMPLE.name:  # The baseline knows nothing of its reach or its holdback.
        yield Check.ratio(name, figure, ours["width"], theirs["width"], high=MOST_WIDTH.get(name, math.inf))
