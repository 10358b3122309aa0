"""Signs that an export breaks the model's assumptions as a whole, whatever its single rows say."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Estimate, Floats


@dataclass(frozen=True)
class ExportCheck:
    """Checks of one metric.

    Attributes:
        positive_share, significant_share: The shares of results with z > 0, and with |z| > 1.96.
        selected: Whether results look chosen by their outcome, as when only winners were exported.
        effect_error_corr: The rank correlation of signed effects with their standard errors.
        ratio_lifts: Whether effects of undeclared kind clearly rise with their errors, as ratio lifts do.
    """

    positive_share: float
    significant_share: float
    selected: bool
    effect_error_corr: Estimate
    ratio_lifts: bool

    @property
    def usable(self) -> bool:
        return not (self.selected or self.ratio_lifts)


def check_export(rows: pd.DataFrame, *, lift_declared: bool) -> ExportCheck:
    z = (rows["effect"] / rows["se"]).to_numpy()
    corr = _rank_correlation(rows["effect"] * rows["sign"], rows["se"], rows["experiment"])
    # Four standard errors above zero, and large enough to matter.
    rises = corr.mean > max(0.1, corr.upper - corr.lower) and rows["experiment"].nunique() >= 20
    return ExportCheck(
        float((z > 0).mean()), float((np.abs(z) > 1.96).mean()), _selected(z), corr, rises and not lift_declared
    )


def _selected(z: Floats) -> bool:
    """Noise smooths the distribution of z, so a cliff at a bar of significance is a filter's doing."""
    if z.size >= 20 and (z > 0).mean() >= 0.98:
        return True
    for values, bar in ((z, 0.0), (z, 1.645), (z, 1.96), (np.abs(z), 1.645), (np.abs(z), 1.96)):
        below, above = (int(((values >= low) & (values < low + 0.5)).sum()) for low in (bar - 0.5, bar))
        if special.bdtr(below, below + above, 0.35) < 1e-3:
            return True
    return bool(z.size >= 20 and np.abs(z).min() > 1.64)


def _rank_correlation(x: pd.Series, y: pd.Series, experiment: pd.Series) -> Estimate:
    a, b = x.rank().to_numpy(), y.rank().to_numpy()
    if a.std() == 0 or b.std() == 0:
        return Estimate(math.nan, math.nan, math.nan)
    product = (a - a.mean()) * (b - b.mean()) / (a.std() * b.std())
    return Estimate.from_ratio(product, np.ones(a.size), pd.factorize(experiment)[0])
