"""The model against that of version 0.3.0, whose figures on the same histories are in `baseline.csv`."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from abtails import Analysis, Withheld
from validation.checks import Check
from validation.companies import SHOP, STUDIO, TRAVEL, Company, aligned
from validation.worlds import studio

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


def measures(company: Company, analysis: Analysis, truth: pd.DataFrame, _rng: np.random.Generator) -> dict[str, float]:
    """The squared error is over all comparisons, including those whose goal is not in yet."""
    if isinstance(impact := analysis.impact, Withheld):
        return sums(analysis, truth) | {"squared_error": math.nan, "width": math.nan}
    true = aligned(truth, analysis.comparisons)[analysis.goal].to_numpy()
    squared_error = np.mean((analysis.posterior.mean[:, 0] - true) ** 2)
    width = impact.total.delivered.upper - impact.total.delivered.lower
    return sums(analysis, truth) | {"squared_error": squared_error, "width": width} | _oracle(company, analysis, true)


def _oracle(company: Company, analysis: Analysis, true: np.ndarray) -> dict[str, float]:
    """The studio's own generator, as the prior, gives the least error that any model could have."""
    if company.name != STUDIO.name:
        return {}
    results = analysis.comparisons.on(studio.METRICS)
    mean, _ = studio.oracle(results.effect, results.se, results.about["area"].to_numpy())
    return {"oracle": np.mean((mean[:, 0] - true) ** 2)}


def checks(company: Company, found: pd.DataFrame) -> Iterator[Check]:
    name, before = company.name, recorded(company).reindex(found.index)
    same = np.isclose(found[SUMS], before[SUMS], atol=1e-4).all(axis=1)
    figure = "histories that are the same as 0.3.0 was measured on"
    yield Check(name, figure, f"{same.sum()} of {same.size}", "all", bool(same.all()))
    ours, theirs = found.mean(skipna=False), before.mean(numeric_only=True, skipna=False)
    figure = "squared error of the goal, over 0.3.0's"
    yield Check.ratio(name, figure, ours["squared_error"], theirs["squared_error"], high=MOST_ERROR.get(name, 1.0))
    if "oracle" in ours:
        yield Check.ratio(name, "the same for the oracle", ours["oracle"], theirs["squared_error"])
    figure = "width of the total's interval, over 0.3.0's"
    yield Check.ratio(name, figure, ours["width"], theirs["width"], high=MOST_WIDTH.get(name, math.inf))
