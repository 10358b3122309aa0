"""Putting different primary metrics on one scale, so that the model can pool them.

A result `y` on the primary metric `m`, with the standard error `se`, is taken to be

    y ~ Normal(0, r_m·(s² + se²))        log s = level + slope·log(noise) + area        r_m ~ InverseGamma(ν/2, ν/2)

`noise` is the metric's error for one user, which follows its units and how rare its events are. Each `r_m` is an
empirical Bayes estimate, so a metric with few results has about the scale of its area's other primaries, and `ν` learns
how far they differ. A test's own results count too, so a huge lift on a new metric is mostly put down to that metric
being easy to move. Results are divided by `s·√r_m` without the area's term, since the model has a scale for each area.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import scipy
from scipy import special

from abtails.arrays import Floats, Table

# Each pair is the mean and the standard deviation of a normal prior. That of the level is around the median error.
_LEVEL, _SLOPE, _AREA, _LOG_FREEDOM = (0.0, 2.0), (0.5, 0.5), (0.0, 0.35), (math.log(8), 1.0)
_MOST_AREAS, _MOST_FITTED = 10, 5000


@dataclass(frozen=True)
class PrimaryScales:
    """The fitted terms above.

    Attributes:
        users: A typical test's, which stand in where a test gives none.
        typical: The scale of the history's typical primary metric.
        past: For each past `experiment` and its primary `metric`, the mean `square` of `y/√(s² + se²)`.
    """

    level: float
    slope: float
    areas: dict[str, float]
    freedom: float
    users: float
    typical: float
    past: Table

    @classmethod
    def fit(cls, rows: pd.DataFrame) -> Self:
        """From a history's usable results on its primary metrics."""
        users = float(np.nan_to_num(rows["n"].median(), nan=1.0))
        sample = rows.sort_values(["experiment", "variant"]).iloc[:: math.ceil(len(rows) / _MOST_FITTED)]
        areas = list(sample["area"].value_counts().sort_index().nlargest(_MOST_AREAS).index)
        noise, usual_error = _log_noise(sample, users), math.log(sample["se"].median())
        design = np.column_stack([np.ones(len(sample)), noise - noise.mean(), *(sample["area"] == a for a in areas)])
        level, slope, *by_area, log_freedom = _posterior_mode(sample, design.astype(float), math.exp(usual_error))

        level += usual_error - slope * noise.mean()
        scales = cls(level, slope, dict(zip(areas, by_area, strict=True)), math.exp(log_freedom), users, 1.0, rows)
        scales = replace(scales, past=scales._squares(rows))
        return replace(scales, typical=float(np.exp(np.log(scales.of(rows)).mean())))

    def of(self, rows: pd.DataFrame) -> Floats:
        """Each result's scale, as a multiple of the typical one. It rests on the history and on its own experiment."""
        own = self._squares(rows).set_index(["metric", "experiment"])["square"]
        past = self.past.set_index(["metric", "experiment"])["square"]
        by_metric = past.groupby(level="metric").agg(["sum", "count"]).reindex(own.index.get_level_values("metric"))
        total, count = by_metric.fillna(0.0).to_numpy().T
        earlier = past.reindex(own.index)
        ratio = (self.freedom + total - earlier.fillna(0.0) + own) / (self.freedom + count + earlier.isna())
        ratio = ratio.reindex(pd.MultiIndex.from_frame(rows[["metric", "experiment"]]))
        return np.asarray(self._by_noise(rows) * np.sqrt(ratio.to_numpy()) / self.typical)

    def _by_noise(self, rows: pd.DataFrame) -> Floats:
        return np.asarray(np.exp(self.level + self.slope * _log_noise(rows, self.users)))

    def _squares(self, rows: pd.DataFrame) -> pd.DataFrame:
        expected = self._by_noise(rows) * np.exp(rows["area"].map(self.areas).fillna(0.0).to_numpy(float))
        squares = rows["effect"] ** 2 / (expected**2 + rows["se"] ** 2)
        return rows.assign(square=squares).groupby(["metric", "experiment"])["square"].mean().reset_index()


def _log_noise(rows: pd.DataFrame, users: float) -> Floats:
    """The same for all of an experiment's variants."""
    share = rows["control_share"].fillna(0.5)
    each = rows["se"] * np.sqrt(4 * share * (1 - share) * rows["n"].fillna(users))
    return np.asarray(pd.Series(np.log(each)).groupby(rows["experiment"]).transform("mean"), dtype=float)


def _posterior_mode(rows: pd.DataFrame, design: Floats, unit: float) -> list[float]:
    """The coefficients of `log(s/unit)` and then `log ν`, with each `r_m` integrated out. An experiment counts once."""
    square, variance = ((rows[name].to_numpy() / unit) ** 2 for name in ("effect", "se"))
    metric, weight = pd.factorize(rows["metric"])[0], 1 / rows.groupby("experiment")["se"].transform("size").to_numpy()
    count = np.bincount(metric, weight)
    mean, sd = np.array([_LEVEL, _SLOPE, *[_AREA] * (design.shape[1] - 2), _LOG_FREEDOM]).T

    def misfit(scores: Floats) -> float:
        values = mean + sd * scores
        total, freedom = np.exp(2 * design @ values[:-1]) + variance, np.exp(values[-1])
        squares = np.bincount(metric, weight * square / total)
        by_metric = special.gammaln((freedom + count) / 2) - special.gammaln(freedom / 2)
        by_metric += (freedom * np.log(freedom) - (freedom + count) * np.log(freedom + squares)) / 2
        return float(scores @ scores / 2 + weight @ np.log(total) / 2 - by_metric.sum())

    scores = scipy.optimize.minimize(misfit, np.zeros(mean.size), bounds=[(-6, 6)] * mean.size).x
    # Without the last digits, which a change of units would move.
    return [float(each) for each in (mean + sd * scores).round(3)]
