"""Pooling the experiments that test one idea, as far as they agree."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Floats
from abtails.model.comparisons import Comparisons


def disagreement(comparisons: Comparisons) -> Floats:
    """For each metric, the variance of the gap between two runs of an idea, beyond their noise, in units of it.

    Only winners are run again, so the first run is lucky and the gaps have a mean. That is no disagreement.
    """
    about = comparisons.about
    named = comparisons[(about["idea"] != "").to_numpy()]
    runs = named.about.sort_values("date", kind="stable").drop_duplicates(["idea", "experiment"])
    earlier = runs.index.to_series().groupby(runs["idea"]).shift().dropna().astype(int)
    first, second = earlier.to_numpy(), earlier.index.to_numpy()
    gaps = pd.DataFrame((named.effect[second] - named.effect[first]) / np.hypot(named.se[first], named.se[second]))
    return np.asarray((gaps.var() - 1).clip(lower=0).fillna(0.0).to_numpy())


def pooled(comparisons: Comparisons, apart: Floats) -> Comparisons:
    """Each comparison, with what its idea's other experiments say of it. `apart` is their `disagreement`.

    A result that a run lacks, such as a goal that is not in yet, is that of the other runs.
    """
    about = comparisons.about
    at = np.flatnonzero(about["idea"] != "")
    if not at.size:
        return comparisons
    y, variance, idea = comparisons.effect[at], comparisons.se[at] ** 2, comparisons.idea[at]
    run = about.iloc[at].groupby(["idea", "experiment"]).ngroup().to_numpy()

    def total(values: Floats, group: np.ndarray) -> Floats:
        return pd.DataFrame(values).groupby(group).transform("sum").to_numpy()

    # Variants of one experiment share a control, so together they count as one run.
    share = 1 / np.bincount(run)[run, None]
    precision = np.nan_to_num(share / variance)
    with np.errstate(invalid="ignore", divide="ignore"):
        centre = total(precision * y, idea) / total(precision, idea)
        misfit, freedom = total(precision * (y - centre) ** 2, idea), total(share * (precision > 0), idea) - 1
        # An idea whose runs differ far beyond chance is several ideas, whatever the rest of the history shows.
        several = (freedom > 0.5) & (special.chdtrc(freedom, misfit) < 1e-3 / y.shape[1])
        own = np.where(several, misfit / freedom - 1, 0.0)
        lent = precision / (1 + 2 * np.maximum(apart, own))
        others, their_sum = (total(each, idea) - total(each, run) for each in (lent, np.nan_to_num(lent * y)))
        whole = np.nan_to_num(1 / variance) + others
        effect, se = comparisons.effect.copy(), comparisons.se.copy()
        effect[at] = np.where(whole > 0, (np.nan_to_num(y / variance) + their_sum) / whole, np.nan)
        se[at] = np.where(whole > 0, whole**-0.5, np.nan)
    return replace(comparisons, effect=effect, se=se, about=about.assign(idea=""))
