"""Habits that the estimates must allow for: errors that are too small, early stopping, reruns and holdbacks."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Z95, Estimate, Flags, Floats, has_durations
from abtails.data.audit.validity import trusted

# Errors are doubted at this p-value, or at the second over the number of metrics. A factor that was left free on less
# evidence would explain away real effects.
_DOUBT, _DOUBT_IN_ALL = 0.05, 0.25
# The fewest A/A results, or wins and others, from which a metric is judged.
_FEWEST = 5
# The chances of a false alarm, over all metrics: of a clear finding, and of early stopping.
_CLEAR, _STOPPING_LEVEL = 0.025, 0.01


@dataclass(frozen=True)
class AATests:
    """The history's usable A/A tests.

    Attributes:
        experiments: How many there are, and `results` how many results they give on each metric.
        measured: For each metric with five results or more, the real noise as a multiple of the stated errors.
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
    tests = trusted(table[is_aa])
    by_metric = {str(metric): rows for metric, rows in tests.groupby("metric")}
    measured, p_values = {}, {}
    for metric, rows in by_metric.items():
        if len(rows) >= _FEWEST:
            measured[metric], p_values[metric] = _error_factor(rows)
    doubted = [metric for metric, p in p_values.items() if p < max(_DOUBT, _DOUBT_IN_ALL / len(p_values))]
    too_small = [metric for metric, p in p_values.items() if p * len(p_values) < _CLEAR]
    verdict: Literal["too_few", "sound", "too_small"] = "too_small" if too_small else "sound" if measured else "too_few"
    results = {metric: len(rows) for metric, rows in by_metric.items()}
    return AATests(verdict, tests["experiment"].nunique(), results, measured, doubted, too_small)


def _error_factor(rows: pd.DataFrame) -> tuple[Estimate, float]:
    """The factor of one metric's A/A results, and the p-value of its being above 1."""
    mean_square = ((rows["effect"] / rows["se"]) ** 2).mean()
    # Two results that share a control have a squared correlation of the product of its shares in their noise.
    share = rows["control_share"].fillna(0.5)
    shared = (share.groupby(rows["experiment"]).sum() ** 2).sum() - (share**2).sum()
    freedom = len(rows) ** 2 / (len(rows) + shared)
    lower, upper = np.sqrt(mean_square * freedom / special.chdtri(freedom, [0.025, 0.975])).tolist()
    return Estimate(math.sqrt(mean_square), lower, upper), special.chdtrc(freedom, mean_square * freedom)


@dataclass(frozen=True)
class Stopping:
    """Whether experiments with a significant win ended sooner than the rest.

    Attributes:
        verdict: The wins ran for `fewer_days`; or, with no durations to go by, have `larger_errors`; or
            results only `pile_up` just past the bar of significance. `untimed` is no sign, but no durations
            either: errors reveal stopping only among tests of much the same planned size.
        metric: The metric that shows it most, and so is probably the one that was watched.
        wins, others: The experiments with a significant win on it, and those with no significant result.
        of_wins, of_others: Their mean days, or the geometric mean of their errors.
        p_value: Of a one-sided test on ranks, multiplied by the number of metrics tested.
    """

    verdict: Literal["fewer_days", "larger_errors", "pile_up", "no_sign", "untimed", "too_few"]
    metric: str | None = None
    wins: int = 0
    others: int = 0
    of_wins: float = math.nan
    of_others: float = math.nan
    p_value: float = math.nan

    @property
    def found(self) -> bool:
        return self.verdict in ("fewer_days", "larger_errors", "pile_up")


def find_stopping(rows: pd.DataFrame, piled_up: list[str]) -> Stopping:
    """Compare wins with the rest, an experiment at a time. `piled_up` lists the metrics with such a pile-up."""
    se, days = rows["se"].to_numpy(), rows["days"].to_numpy(float)
    z, experiment = rows["effect"].to_numpy() / se, pd.factorize(rows["experiment"])[0]
    timed = has_durations(days)
    tests = []
    for metric, where in rows.groupby("metric").indices.items():
        descending = np.asarray(where)[np.argsort(-z[where])]
        best = descending[np.unique(experiment[descending], return_index=True)[1]]
        if timed:
            best = best[days[best] > 0]
        wins, others = best[z[best] > Z95], best[np.abs(z[best]) <= Z95]
        if min(wins.size, others.size) >= _FEWEST:
            sizes = days if timed else se
            test = _compare_sizes(str(metric), sizes[wins], sizes[others], timed=timed)
            if not timed:
                both = np.r_[wins, others]
                test = replace(test, p_value=max(test.p_value, _p_value_of_jump(z[both], se[both])))
            tests.append(test)
    if tests:
        strongest = min(tests, key=lambda test: test.p_value)
        p_value = len(tests) * strongest.p_value
        if p_value < _STOPPING_LEVEL:
            return replace(strongest, p_value=p_value)
    if piled_up:
        return Stopping("pile_up", piled_up[0])
    if not tests:
        return Stopping("too_few")
    return Stopping("no_sign" if (days > 0).any() else "untimed")


def _compare_sizes(metric: str, wins: Floats, others: Floats, *, timed: bool) -> Stopping:
    """The rank-sum test of one metric's days if `timed`, or else of its errors."""
    from scipy import stats

    side, mean = ("less", np.mean) if timed else ("greater", stats.gmean)
    test = stats.mannwhitneyu(wins, others, alternative=side, method="asymptotic", use_continuity=False)
    # Where all are tied, there is no p-value.
    p_value = float(np.nan_to_num(test.pvalue, nan=1.0))
    verdict: Literal["fewer_days", "larger_errors"] = "fewer_days" if timed else "larger_errors"
    return Stopping(verdict, metric, wins.size, others.size, float(mean(wins)), float(mean(others)), p_value)


def _p_value_of_jump(z: Floats, se: Floats) -> float:
    """Whether errors jump at the bar of significance, beyond their trend in z: a regression discontinuity on ranks.

    Small tests can have better ideas, which makes errors rise with z. Only stopping makes them jump.
    """
    from scipy import stats

    near = (z > 0) & (z < 2 * Z95)
    design = np.column_stack([np.ones(z.size), z, z > Z95])[near]
    if near.sum() < _FEWEST or np.ptp(design[:, -1]) == 0:
        return 1.0
    ranks, weights = stats.rankdata(se[near]), np.linalg.pinv(design)
    coefficients = weights @ ranks
    error = np.linalg.norm(weights[-1] * (ranks - design @ coefficients))
    return float(special.ndtr(-coefficients[-1] / error)) if error else 1.0


@dataclass(frozen=True)
class Reruns:
    """How many `ideas` were tested in several experiments, and how many `experiments` came after their first."""

    verdict: Literal["unnamed", "none", "some"]
    ideas: int = 0
    experiments: int = 0


def is_rerun(rows: pd.DataFrame) -> Flags:
    """The rows whose idea was in an earlier experiment: by date, and then by name."""
    named = rows["idea"] != ""
    if not named.any():
        return np.zeros(len(rows), dtype=bool)
    ordered = rows.loc[named, ["idea", "date", "experiment"]].sort_values(["date", "experiment"])
    later = ordered["experiment"] != ordered.groupby("idea")["experiment"].transform("first")
    return later.reindex(rows.index, fill_value=False).to_numpy(bool)


def find_reruns(rows: pd.DataFrame, rerun: Flags) -> Reruns:
    if not rerun.any():
        return Reruns("none" if (rows["idea"] != "").any() else "unnamed")
    return Reruns("some", rows.loc[rerun, "idea"].nunique(), rows.loc[rerun, "experiment"].nunique())


@dataclass(frozen=True)
class Holdbacks:
    """The experiments that measure many launches together, and so are neither an idea nor a launch."""

    verdict: Literal["none", "present"]
    experiments: list[str]


def find_holdbacks(table: pd.DataFrame) -> Holdbacks:
    names = sorted(set(table["experiment"][table["excluded_by"] == "holdback"]))
    return Holdbacks("present" if names else "none", names)
