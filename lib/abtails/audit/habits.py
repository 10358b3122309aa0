"""Habits that the estimates must allow for: errors that are too small, early stopping, reruns and holdbacks."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Z95, Estimate, Flags, Floats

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


# The chance of a false alarm, over all metrics, and the fewest wins and others to compare.
_LEVEL, _ENOUGH = 0.01, 5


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
        p_value: Of a one-sided rank-sum test, multiplied by the number of metrics tested.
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


def has_durations(days: Floats) -> bool:
    """Whether most durations are known. One that never varies may be only the plan."""
    known = days[days > 0]
    return bool(2 * known.size > days.size and np.ptp(known) > 0)


def find_stopping(rows: pd.DataFrame, piled_up: list[str]) -> Stopping:
    """Compare wins with the rest, an experiment at a time. `piled_up` lists the metrics with such a pile-up."""
    se, days = rows["se"].to_numpy(), rows["days"].to_numpy(float)
    z, experiment = rows["effect"].to_numpy() / se, pd.factorize(rows["experiment"])[0]
    timed, tests = has_durations(days), []
    for metric, where in rows.groupby("metric").indices.items():
        at = np.asarray(where)[np.argsort(-z[where])]
        best = at[np.unique(experiment[at], return_index=True)[1]]
        best = best[days[best] > 0] if timed else best
        wins, others = best[z[best] > Z95], best[np.abs(z[best]) <= Z95]
        if min(wins.size, others.size) < _ENOUGH:
            continue
        if timed:
            lead, sizes = _lead(days[others], days[wins]), [days[part].mean() for part in (wins, others)]
        else:
            lead, sizes = _lead(se[wins], se[others]), [np.exp(np.log(se[part]).mean()) for part in (wins, others)]
        tests.append((lead, str(metric), wins.size, others.size, float(sizes[0]), float(sizes[1])))
    if tests:
        strongest = max(tests)
        p_value = min(1.0, len(tests) * float(special.ndtr(-strongest[0])))
        if p_value < _LEVEL:
            return Stopping("fewer_days" if timed else "larger_errors", *strongest[1:], p_value)
    if piled_up:
        return Stopping("pile_up", piled_up[0])
    return Stopping(("no_sign" if (days > 0).any() else "untimed") if tests else "too_few")


def _lead(larger: Floats, smaller: Floats) -> float:
    """The z-score of the rank-sum test, with ties, which are the rule among durations."""
    ranks = pd.Series(np.r_[larger, smaller]).rank().to_numpy()
    error = ranks.std(ddof=1) * math.sqrt(smaller.size / (larger.size * ranks.size))
    return float((ranks[: larger.size].mean() - ranks.mean()) / error) if error else 0.0


@dataclass(frozen=True)
class Reruns:
    """Ideas that were tested in several experiments.

    Attributes:
        verdict: `of_winners` if ideas that won at first were clearly the likelier to be run again.
        ideas: How many such ideas there are, and `experiments` how many experiments came after their first.
        won_first: How many of them had a significant win in that first experiment, on `metric`.
        metric: The metric whose wins go most with being run again.
    """

    verdict: Literal["unnamed", "none", "some", "of_winners"]
    ideas: int = 0
    experiments: int = 0
    won_first: int = 0
    metric: str | None = None


@dataclass(frozen=True)
class Holdbacks:
    """The experiments that measure many launches together, and so are neither an idea nor a launch."""

    verdict: Literal["none", "present"]
    experiments: list[str]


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
    first, ideas = rows[~rerun], rows.loc[rerun, "idea"].unique()
    flags = pd.DataFrame({"won": first["effect"] > Z95 * first["se"], "again": first["idea"].isin(ideas)})
    flags = flags.groupby([first["metric"], first["experiment"]]).any()
    counts = flags.assign(both=flags["won"] & flags["again"], all=1).groupby(level="metric").sum()
    p_values = special.bdtrc(counts["both"] - 1, counts["again"], counts["won"] / counts["all"])
    metric = str(p_values.idxmin())
    won = first[(first["metric"] == metric) & (first["effect"] > Z95 * first["se"])]
    return Reruns(
        "of_winners" if p_values.min() * len(counts) < 0.025 else "some",
        len(ideas),
        rows.loc[rerun, "experiment"].nunique(),
        len(set(won["idea"]) & set(ideas)),
        metric,
    )


def find_holdbacks(table: pd.DataFrame) -> Holdbacks:
    names = sorted(set(table["experiment"][table["excluded_by"] == "holdback"]))
    return Holdbacks("present" if names else "none", names)
