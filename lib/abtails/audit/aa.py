"""What A/A tests say of the standard errors: with no true effect, their z-scores should have a variance of 1."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate

ENOUGH = 5
"""The fewest A/A results from which a metric's errors are judged."""
# Errors are doubted at this p-value, or at the second over the number of metrics. A factor that was left free on less
# evidence would explain away real effects.
_DOUBT, _DOUBT_IN_ALL = 0.05, 0.25


@dataclass(frozen=True)
class AATests:
    """The history's usable A/A tests.

    Attributes:
        experiments: How many there are, and `results` how many results they give on each metric.
        measured: For each metric with `ENOUGH`, the real noise as a multiple of the stated errors.
        doubted: Those for which it may well be above 1. Their errors are widened in every fit.
        too_small: The metrics on which that is clearly above 1, allowing for how many metrics were checked.
    """

    verdict: Literal["none", "too_few", "sound", "too_small"]
    experiments: int
    results: dict[str, int]
    measured: dict[str, Estimate]
    doubted: list[str]
    too_small: list[str]

    @property
    def factors(self) -> dict[str, Estimate]:
        """By how much to widen each doubted metric's errors. They are never narrowed."""
        return {m: replace(self.measured[m], lower=max(self.measured[m].lower, 1.0)) for m in self.doubted}


def check_errors(table: pd.DataFrame) -> AATests:
    """Each factor is the root mean square of z, with a chi-square interval on Satterthwaite's degrees of freedom."""
    is_aa = table["excluded_by"] == "aa_test"
    if not is_aa.any():
        return AATests("none", 0, {}, {}, [], [])
    tests = table[is_aa & ~(table["valid_prob"] < 0.5)]
    z, share = (tests["effect"] / tests["se"]).to_numpy(), tests["control_share"].fillna(0.5).to_numpy()
    experiment = pd.factorize(tests["experiment"])[0]
    results, measured, p_values = {}, {}, {}
    for metric, at in tests.groupby("metric").indices.items():
        size = results[str(metric)] = len(at)
        if size >= ENOUGH:
            # Two results that share a control have a squared correlation of the product of its shares in their noise.
            shared = (np.bincount(experiment[at], share[at]) ** 2).sum() - (share[at] ** 2).sum()
            freedom, square = size**2 / (size + shared), np.mean(z[at] ** 2)
            bounds = np.sqrt(square * freedom / special.chdtri(freedom, [0.025, 0.975]))
            measured[str(metric)] = Estimate(float(np.sqrt(square)), *map(float, bounds))
            p_values[str(metric)] = special.chdtrc(freedom, square * freedom)
    doubted = [metric for metric, p in p_values.items() if p < max(_DOUBT, _DOUBT_IN_ALL / len(p_values))]
    too_small = [metric for metric, p in p_values.items() if p * len(p_values) < 0.025]
    verdict: Literal["too_few", "sound", "too_small"] = "too_small" if too_small else "sound" if measured else "too_few"
    return AATests(verdict, len(set(experiment)), results, measured, doubted, too_small)
