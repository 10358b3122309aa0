"""The one place where each way of giving an error becomes a variance or a standard error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from abtails.arrays import Flags, Floats
from abtails.data.read.frames import column, first, within
from abtails.parameters.columns import RATIO

ARM_SPREADS = ("variance", "sd", "se", "ci_lower", "sum_squares")
"""The fields that give an arm's spread, in the order of their use."""
ERRORS = ("se", "effect_variance", "statistic", "ci_lower", "ci_half_width", "p_value")
"""The same for an effect's error."""


class Arm(NamedTuple):
    """The users of each row's arm."""

    n: Floats
    mean: Floats
    variance: Floats
    binary: Flags
    """Whether the metric is a share of users, so that its variance follows from its mean."""


@np.errstate(all="ignore")
def arm_of(frame: pd.DataFrame, side: str = "") -> Arm:
    """The arms whose fields start with `side`. A negative deviation gives a negative variance."""
    n, successes, rate, total, sd = (column(frame, side + f) for f in ("n", "successes", "rate", "sum", "sd"))
    mean = first(successes / n, column(frame, side + "mean"), total / n, rate)
    width = column(frame, side + "ci_upper") - column(frame, side + "ci_lower")
    se = first(column(frame, side + "se"), width / (2 * _two_sided(frame)))
    from_sums = (column(frame, side + "sum_squares") - n * mean**2) / (n - 1)
    variance = first(column(frame, side + "variance"), sd * np.abs(sd), n * se * np.abs(se), from_sums)
    binary = ~np.isnan(successes) | ((mean == rate) & (np.isnan(variance) | (rate > 1)))
    # A spread in percentage points beside a rate gives 10,000 times the variance that a share of users has.
    in_points = (mean == rate) & (variance > 1000 * rate * (1 - rate))
    variance = np.select([binary, in_points], [mean * (1 - mean), variance / 100**2], variance)
    is_ratio = ~np.isnan(column(frame, side + "denominator_sum"))
    if not is_ratio.any():
        return Arm(n, mean, variance, binary)
    ratio, linearised = _delta_method(frame, side)
    return Arm(n, np.where(is_ratio, ratio, mean), np.where(is_ratio, linearised, variance), binary & ~is_ratio)


def _delta_method(frame: pd.DataFrame, side: str) -> tuple[Floats, Floats]:
    """A ratio of sums over users, and the variance for each user that gives it its error.

    With each user's numerator `x` and denominator `y`, the ratio `r = Σx / Σy` varies as the mean of
    `(x − r·y) / ȳ` does. Those terms add up to zero, so

        variance = (Σx² − 2·r·Σxy + r²·Σy²) / ((n − 1)·ȳ²)
    """
    n, x, xx, y, yy, xy = (column(frame, side + field) for field in ("n", *RATIO))
    ratio = x / y
    squares = xx - 2 * ratio * xy + ratio**2 * yy
    return ratio, squares / ((n - 1) * (y / n) ** 2)


@np.errstate(all="ignore")
def standard_error(frame: pd.DataFrame, whole: float | None) -> tuple[Floats, "pd.Categorical[str]"]:
    """The error of each row's `effect`, and the field of `ERRORS` that gave it.

    `whole` is what 100% is written as, if the effects are ratios.
    """
    effect, variance = column(frame, "effect"), column(frame, "effect_variance")
    ways = [
        column(frame, "se"),
        np.sign(variance) * np.sqrt(np.abs(variance)),
        effect / column(frame, "statistic"),
        from_interval(frame, whole),
        column(frame, "ci_half_width") / _two_sided(frame),
        from_p_value(frame),
    ]
    return first(*ways), pd.Categorical.from_codes(np.argmin(np.isnan(ways), axis=0), pd.Index(ERRORS))


@np.errstate(all="ignore")
def from_interval(frame: pd.DataFrame, whole: float | None) -> Floats:
    """An interval with one infinite end is one-sided. One with a blank end could be either, and gives nothing."""
    effect, lower, upper = (column(frame, field) for field in ("effect", "ci_lower", "ci_upper"))
    z = _two_sided(frame)
    se = (upper - lower) / (2 * z)
    if whole:
        # Some tools build a ratio's interval on the log scale. Where its centre lies shows which.
        low, high, ratio = whole + lower, whole + upper, whole + effect
        logged = np.abs(np.sqrt(low * high) - ratio) < np.abs((low + high) / 2 - ratio)
        se = np.where(logged, ratio * np.log(high / low) / (2 * z), se)
    below, above = effect - lower, upper - effect
    # The open end may be written as the bound of the scale, such as 1 for a difference of rates.
    open_above = np.isposinf(upper) | (np.isin(upper, (1, 100)) & (above > 4 * below) & (below > 0))
    open_below = np.isneginf(lower) | (np.isin(lower, (-1, -100)) & (below > 4 * above) & (above > 0))
    one_sided = np.where(open_above, below, above) / ndtri(column(frame, "confidence_level"))
    return np.where(open_above | open_below, one_sided, se)


@np.errstate(all="ignore")
def from_p_value(frame: pd.DataFrame) -> Floats:
    """From a two-sided p-value. One of 0 or 1, or an effect of 0, says nothing of the error."""
    se = np.abs(column(frame, "effect") / ndtri(column(frame, "p_value") / 2))
    return np.where(np.isfinite(se) & (se > 0), se, np.nan)


@np.errstate(all="ignore")
def against_p_value(frame: pd.DataFrame, se: Floats) -> Floats:
    """The error that each p-value gives, over `se`, where the p-value is far enough from 0 and 1 to say."""
    p = column(frame, "p_value")
    return np.where((p > 1e-15) & (p < 0.8) & (se > 0), from_p_value(frame) / se, np.nan)


def at_unknown_level(frame: pd.DataFrame, groups: Sequence[pd.Series]) -> Floats:
    """Errors from intervals whose level the p-values show: a row's own, or those of its first group with any."""
    se = first(from_interval(frame, None), column(frame, "ci_half_width") / _two_sided(frame))
    own = pd.Series(against_p_value(frame, se), frame.index)
    ratio = own
    for group in groups:
        ratio = ratio.fillna(within(own, "median", group))
    return first(np.where(se > 0, se * np.asarray(ratio.fillna(1), dtype=float), np.nan), from_p_value(frame))


def _two_sided(frame: pd.DataFrame) -> Floats:
    return np.asarray(ndtri((1 + column(frame, "confidence_level")) / 2))
