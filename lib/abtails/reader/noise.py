"""The correlation between two metrics' sampling errors, where one is nested in the other."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abtails.errors import InputError

_ARMS = ("control", "treatment")
_OTHERWISE = "Give the correlation as a number or a `noise_corr` column instead."


def nested_correlation(proxy_rows: pd.DataFrame, goal_rows: pd.DataFrame) -> NDArray[np.float64]:
    """The noise correlation of each comparison, for the raw metrics, before any sign is flipped.

    The proxy is a rate `p`, and the goal is zero for every user whose proxy is zero. Within an arm the
    user-level covariance is then exactly `mean_goal·(1 − p)`. The two frames are row-aligned slices of the
    table of comparisons.
    """
    (n, p, proxy_variance), (goal_n, goal_mean, goal_variance) = (
        [rows[[f"{arm}_{name}" for arm in _ARMS]].to_numpy(dtype=float) for name in ("n", "mean", "variance")]
        for rows in (proxy_rows, goal_rows)
    )

    def require(holds: NDArray[np.bool_], problem: str) -> None:
        if not holds.all():
            experiment = proxy_rows["experiment"].iloc[int(np.argmin(holds))]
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
