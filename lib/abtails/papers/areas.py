"""Tail fits by product area, and a test of whether the areas differ."""

import math
from dataclasses import dataclass

import pandas as pd
from scipy import special

from abtails.papers import marginal, tails
from abtails.papers.estimates import Estimates, design_effect
from abtails.papers.prior import Prior
from abtails.papers.tails import TailFit


@dataclass(frozen=True)
class AreaFits:
    """A fit for each area, largest first, and the likelihood-ratio test that all share one distribution.

    The test covers the `compared` areas that are large enough to fit; `p_value` is NaN without two of them.
    """

    fits: dict[str, TailFit]
    compared: int
    p_value: float


def fit_areas(rows: pd.DataFrame) -> AreaFits:
    """Fit one metric's rows area by area. Rows with no area are left out."""
    rows = rows[rows["area"] != ""]
    fits = {str(area): tails.fit(Estimates.from_rows(part)) for area, part in rows.groupby("area")}
    fits = dict(sorted(fits.items(), key=lambda item: -item[1].n))
    large = [area for area, fit in fits.items() if fit.status != "too_few"]
    if len(large) < 2:
        return AreaFits(fits, len(large), math.nan)
    data = Estimates.from_rows(rows[rows["area"].isin(large)])
    pooled = tails.fit(data, interval=False)
    scores = ((data.effect - pooled.location) / data.se**2)[:, None]
    if pooled.prior is not None:
        finite = min(pooled.prior.alpha, tails.ALPHA_RANGE[1])
        prior = Prior(pooled.location, pooled.scale, finite)
        scores = marginal.derivatives(data.effect, data.se, prior, data.weight).scores
    inflation = data.weight_inflation * design_effect(scores * data.weight[:, None], data.cluster)
    statistic = 2 * (sum(fits[area].loglik for area in large) - pooled.loglik) / inflation
    return AreaFits(fits, len(large), float(special.chdtrc(3 * (len(large) - 1), max(statistic, 0.0))))
