"""Signs that tests were stopped as soon as they showed a win."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Z95, Floats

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
