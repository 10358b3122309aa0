"""Correlations between metrics' sampling errors: from a file, or where one is nested in another."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from abtails.arrays import Flags, Floats
from abtails.data.read.files import read_sheets
from abtails.data.read.sheet import read_fractions, tidy
from abtails.errors import InputError
from abtails.parameters.columns import SIDES
from abtails.parameters.data import DataParameters

_OTHERWISE = "Give the correlation as a number or a `noise_corr` column instead."


def read_matrix(path: str | Path) -> pd.DataFrame:
    """A matrix of user-level correlations, with the metrics' names along both edges, in the header's order.

    One triangle may be left blank. Rounding is evened out, so the result is exactly symmetric.
    """
    if not Path(path).expanduser().is_file():
        raise InputError(f"`noise_correlation` names {str(path)!r}, which is not a file.")
    (sheet,) = read_sheets(path, (), DataParameters())

    def refuse(problem: str) -> InputError:
        return InputError(f"`noise_correlation`: {sheet.name} {problem}")

    cells = sheet.cells.loc[:, sheet.cells.astype("string").fillna("").ne("").any().to_numpy()]
    if cells.shape[1] < 2:
        raise refuse("must hold a matrix, with the metrics' names along both edges.")
    names = tidy(pd.Series(cells.columns[1:])).tolist()
    edge = tidy(cells.iloc[:, 0]).tolist()
    if sorted(names) != sorted(edge) or len(set(names)) < len(names):
        raise refuse(
            f"must name each metric once in its header and once in its first column, but these hold "
            f"{names[:20]} and {edge[:20]}."
        )
    sheet = replace(sheet, cells=cells.set_axis(["", *names], axis=1))
    # No correlation is in the thousands, so a comma can only be a decimal mark.
    commas = any(sheet.text(name).str.contains(",").any() for name in names)
    read = pd.DataFrame({name: read_fractions(sheet, name, "," if commas else ".") for name in names})
    given = read.set_axis(edge).loc[names].to_numpy()
    matrix = np.where(np.isnan(given), given.T, given)
    for wrong, problem in (
        (np.isnan(matrix), "is empty"),
        (np.diag(np.abs(np.diag(matrix) - 1) > 1e-3), "must be 1: give correlations, not covariances"),
        (np.abs(matrix) > 1 + 1e-3, "is outside -1 to 1"),
        (np.abs(matrix - matrix.T) > 0.0101, "differs from its mirror image, so the matrix is not symmetric"),
    ):
        for row, column in np.argwhere(wrong)[:1]:
            raise refuse(f"has a cell, for {names[row]!r} and {names[column]!r}, that {problem}.")
    matrix = (matrix + matrix.T) / 2
    np.fill_diagonal(matrix, 1.0)
    sizes, directions = np.linalg.eigh(matrix)
    if sizes[0] < 1e-8:
        involved = [names[i] for i in np.argsort(-np.abs(directions[:, 0]))[:3]]
        raise refuse(
            f"is not positive definite, chiefly through {involved}. Measure every pair on the same users, keep "
            "more digits, and leave out a metric that is a copy or a sum of others."
        )
    return pd.DataFrame(matrix, index=names, columns=names)


def nested_correlation(proxy_rows: pd.DataFrame, goal_rows: pd.DataFrame) -> Floats:
    """The noise correlation of each comparison, for the raw metrics, before any sign is flipped.

    The proxy is a rate `p`, and the goal is zero for every user whose proxy is zero. Within an arm the
    user-level covariance is then exactly `mean_goal·(1 − p)`. The two frames are row-aligned slices of the
    table of comparisons, with `experiment` in their columns or their index.
    """
    (n, p, proxy_variance), (goal_n, goal_mean, goal_variance) = (
        [rows[[side + name for side in SIDES]].to_numpy(dtype=float) for name in ("n", "mean", "variance")]
        for rows in (proxy_rows, goal_rows)
    )

    def require(holds: Flags, problem: str) -> None:
        if not holds.all():
            experiments = proxy_rows.reset_index(drop="experiment" in proxy_rows)["experiment"]
            experiment = experiments.iloc[int(np.argmin(holds))]
            raise InputError(f"`noise_correlation: nested` {problem} (experiment {experiment!r}). {_OTHERWISE}")

    known = np.isfinite(n + p + proxy_variance + goal_n + goal_mean + goal_variance)
    require(known.all(axis=1), "needs each arm's count, mean and variance, and the data lacks them")
    pooled = (n * p).sum(axis=1, keepdims=True) / n.sum(axis=1, keepdims=True)
    # The allowance covers rounding in an export, and a sample variance's n/(n − 1).
    own, shared = (np.abs(proxy_variance - q * (1 - q)) <= (0.05 + 2 / n) * proxy_variance for q in (p, pooled))
    is_rate = (p >= 0) & (p <= 1) & (own | shared)
    require(is_rate.all(axis=1), "needs a proxy that is a 0-1 rate, with variance p(1 − p), and this one is not")
    require(
        np.isclose(n, goal_n, rtol=0.01).all(axis=1),
        "needs both metrics on the same users, but their counts differ",
    )

    covariance = (goal_mean * (1 - p) / n).sum(axis=1)
    correlation = covariance / np.sqrt((proxy_variance / n).sum(axis=1) * (goal_variance / goal_n).sum(axis=1))
    require(
        np.abs(correlation) <= 1.01,
        "gives a correlation beyond 1, so the goal is not zero wherever the proxy is",
    )
    return np.asarray(np.clip(correlation, -1, 1), dtype=float)
