"""Tail fits by product area, and a test of whether the areas differ."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from scipy import special

from abtails.papers import marginal, tails
from abtails.papers.description import MetricRows
from abtails.papers.estimates import Observations, design_effect
from abtails.papers.prior import Prior
from abtails.papers.summit import ALPHA_RANGE
from abtails.papers.tails import TailFit

MOST_METRICS = 10
"""How many of a history's metrics are fitted by area, starting with the goal and its proxies."""


@dataclass(frozen=True)
class AreaFits:
    """One metric's fit in each area, largest first, and the likelihood-ratio test that all share one distribution.

    The test covers the `compared` areas that are large enough to fit. `p_value` is NaN without two of them, and
    for a metric that can have no verdict.
    """

    fits: dict[str, TailFit]
    compared: int
    p_value: float

    @property
    def verdict(self) -> Literal["differ", "alike", "too_few"]:
        return "too_few" if math.isnan(self.p_value) else "differ" if self.p_value < 0.05 else "alike"

    def areas_that_are(self, verdict: tails.Verdict) -> list[str]:
        return [area for area, fit in self.fits.items() if fit.verdict == verdict]


def fit_areas(metric: MetricRows) -> AreaFits:
    """Fit one metric's rows area by area. Rows with no area are left out."""
    rows = metric.rows[metric.rows["area"] != ""]
    fits = {str(area): metric.fit(Observations.from_rows(part)) for area, part in rows.groupby("area")}
    fits = dict(sorted(fits.items(), key=lambda item: -item[1].n))
    large = [area for area, fit in fits.items() if fit.status != "too_few"]
    untested = AreaFits(fits, len(large), math.nan)
    if len(large) < 2 or metric.obstacle:
        return untested
    data = Observations.from_rows(rows[rows["area"].isin(large)])
    pooled = tails.fit(data, interval=False)
    scores = ((data.effect - pooled.location) / data.se**2)[:, None]
    if pooled.prior is not None:
        finite = min(pooled.prior.alpha, ALPHA_RANGE[1])
        prior = Prior(pooled.location, pooled.scale, finite)
        scores = marginal.derivatives(data.effect, data.se, prior, data.weight).scores
    inflation = data.weight_inflation * design_effect(scores * data.weight[:, None], data.cluster)
    statistic = 2 * (sum(fits[area].loglik for area in large) - pooled.loglik) / inflation
    return replace(untested, p_value=float(special.chdtrc(3 * (len(large) - 1), max(statistic, 0.0))))
