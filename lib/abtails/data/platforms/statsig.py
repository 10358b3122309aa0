"""Statsig's table of results, which states neither a standard error nor the level or the sides of its tests."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from abtails.data.read.frames import column, first, seconds, series, within
from abtails.data.read.spread import from_p_value
from abtails.data.read.status import DAY, EARLIEST_DATE

_USUAL_ALPHAS = (0.2, 0.1, 0.05, 0.02, 0.01)


@np.errstate(all="ignore")
def corrected(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with errors, two-sided p-values, and the days that its results cover."""
    is_one_sided, p = _is_one_sided(frame), series(frame, "p_value")
    sides = 2 - is_one_sided
    alpha = _alpha(frame, sides)
    frame = frame.assign(p_value=p.mask(is_one_sided, 2 * np.minimum(p, 1 - p)))
    # A p-value near 0 or 1 has too few digits to show the level, so the other results do.
    alpha = alpha.where(frame["p_value"].between(1e-12, 0.8))
    alpha = alpha.fillna(within(alpha, "median", frame["experiment"])).fillna(alpha.median())
    alpha = alpha.fillna(1 - frame["confidence_level"])
    from_interval = series(frame, "ci_half_width") / -ndtri(alpha / sides)
    se = first(column(frame, "se"), from_interval.where(from_interval > 0).to_numpy(), from_p_value(frame))
    return _with_days_covered(frame).assign(se=se)


def _alpha(frame: pd.DataFrame, sides: pd.Series | int) -> pd.Series:
    """The significance level at which each interval agrees with its p-value, if the test had that many `sides`."""
    z = ndtri(series(frame, "p_value") / sides)
    critical = (z * series(frame, "ci_half_width") / frame["effect"]).abs()
    return pd.Series(sides * ndtr(-critical)).where(critical.between(0, np.inf, inclusive="neither"))


def _is_one_sided(frame: pd.DataFrame) -> pd.Series:
    """The right number of sides gives a level that is usual or recurs. The wrong one gives a new level each time."""
    alpha = pd.concat([_alpha(frame, 1), _alpha(frame, 2)], ignore_index=True)
    scale = 10 ** (2 - np.floor(np.log10(alpha)))
    alpha = (alpha * scale).round() / scale
    twice = pd.concat([frame[["experiment", "effect"]]] * 2, ignore_index=True)
    in_experiment = within(twice["effect"], "nunique", alpha, twice["experiment"]) + alpha.isin(_USUAL_ALPHAS)
    tie_break = within(twice["effect"], "nunique", alpha) / len(twice)
    for_one_side, for_two_sides = (in_experiment + tie_break).to_numpy().reshape(2, -1)
    vote = pd.Series(np.sign(for_one_side - for_two_sides), frame.index)
    own = within(vote, "sum", frame["experiment"], frame["metric"])
    return own.mask(own == 0, within(vote, "sum", frame["metric"])) > 0


def _with_days_covered(frame: pd.DataFrame) -> pd.DataFrame:
    """For an analyze-only experiment, `actualDuration` counts to today. No result goes past its end or its load."""
    if not {"date", "days"} <= set(frame.columns):
        return frame
    loaded = series(frame, "snapshot").where(lambda snapshot: snapshot > EARLIEST_DATE)
    last = np.fmin(loaded, seconds(frame, "end_date"))
    at_most = np.ceil((last - seconds(frame, "date")) / DAY)
    return frame.assign(days=frame["days"].clip(upper=at_most.where(at_most > 0)))
