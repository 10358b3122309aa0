"""Pooling the experiments that test one idea, as far as they agree."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Flags, Floats
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons


def disagreement(comparisons: Comparisons) -> Floats:
    """For each metric, the variance of the gap between two runs of an idea, beyond their noise, in units of it.

    Only winners are run again, so the first run is lucky and the gaps have a mean. That is no disagreement.
    """
    about = comparisons.about
    named = _comparable(comparisons[(about["idea"] != "").to_numpy()])
    runs = named.about.sort_values("date", kind="stable").drop_duplicates(["idea", "experiment"])
    earlier = runs.index.to_series().groupby(runs["idea"]).shift().dropna().astype(int)
    first, second = earlier.to_numpy(), earlier.index.to_numpy()
    gaps = pd.DataFrame((named.effect[second] - named.effect[first]) / np.hypot(named.se[first], named.se[second]))
    return np.asarray((gaps.var() - 1).clip(lower=0).fillna(0.0).to_numpy())


def pooled(comparisons: Comparisons, apart: Floats) -> Comparisons:
    """Each comparison, with what its idea's other experiments say of it. `apart` is their `disagreement`.

    A result that a run lacks, such as a goal that is not in yet, is that of the other runs.
    """
    runs = _Runs(comparisons)
    if not runs.at.size:
        return comparisons
    y, variance = comparisons.effect[runs.at], comparisons.se[runs.at] ** 2
    lent = runs.precision / (1 + 2 * np.maximum(apart, runs.own_disagreement()))
    others, their_sum = (runs.of_the_others(each) for each in (lent, np.nan_to_num(lent * y)))
    whole = np.nan_to_num(1 / variance) + others
    whole = np.where(whole > 0, whole, np.nan)
    effect, se = comparisons.effect.copy(), comparisons.se.copy()
    effect[runs.at], se[runs.at] = (np.nan_to_num(y / variance) + their_sum) / whole, whole**-0.5
    # The other runs had other controls, so siblings now share less of their noise.
    own_part = pd.DataFrame((se / comparisons.se) ** 2).mean(axis=1).fillna(1.0).to_numpy()
    about = comparisons.about.assign(idea="", control_share=comparisons.about["control_share"] * own_part)
    return replace(comparisons, effect=effect, se=se, about=about)


def conflicts(comparisons: Comparisons) -> Flags:
    """For each comparison and metric, whether the runs of its idea differ far beyond chance."""
    runs, found = _Runs(comparisons), np.zeros(comparisons.effect.shape, dtype=bool)
    if runs.at.size:
        found[runs.at] = runs.own_disagreement() > 0
    return found


class _Runs:
    """The comparisons `at` that name an idea. An unconfirmed outlier says nothing of the others."""

    def __init__(self, comparisons: Comparisons) -> None:
        self.at = np.flatnonzero((comparisons.about["idea"] != "") & ~comparisons.unconfirmed)
        if self.at.size:
            self._effect, self._idea = comparisons.effect[self.at], comparisons.idea[self.at]
            self._run = comparisons.about.iloc[self.at].groupby(["idea", "experiment"]).ngroup().to_numpy()
            # Variants of one experiment share a control, so together they count as one run.
            self._share = 1 / np.bincount(self._run)[self._run, None]
            self.precision = np.nan_to_num(self._share / _comparable(comparisons[self.at]).se ** 2)

    def of_the_others(self, values: Floats) -> Floats:
        return _totals(values, self._idea) - _totals(values, self._run)

    @np.errstate(invalid="ignore", divide="ignore")
    def own_disagreement(self) -> Floats:
        """An idea whose runs differ far beyond chance is several ideas, whatever the rest of the history shows."""
        y, precision, idea = self._effect, self.precision, self._idea
        centre = _totals(precision * y, idea) / _totals(precision, idea)
        misfit = _totals(precision * (y - centre) ** 2, idea)
        freedom = _totals(self._share * (precision > 0), idea) - 1
        several = (freedom > 0.5) & (special.chdtrc(freedom, misfit) < 1e-3 / y.shape[1])
        return np.where(several, misfit / freedom - 1, 0.0)


def _comparable(runs: Comparisons) -> Comparisons:
    """Without the errors of the pooled primaries of any idea whose runs had different ones."""
    if PRIMARY not in runs.metrics:
        return runs
    mixed = runs.about.groupby("idea")["primary_metric"].transform("nunique").to_numpy() > 1
    return replace(runs, se=np.where(np.outer(mixed, np.equal(runs.metrics, PRIMARY)), np.nan, runs.se))


def _totals(values: Floats, group: np.ndarray) -> Floats:
    return pd.DataFrame(values).groupby(group).transform("sum").to_numpy()
