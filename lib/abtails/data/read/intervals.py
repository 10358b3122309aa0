"""Whether an export's intervals are of the kind that gives a standard error: fixed-horizon, at the stated level."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from abtails.arrays import Flags, Floats
from abtails.data.read.frames import column
from abtails.data.read.names import called, matching
from abtails.data.read.sheet import YES_NO, UndecidedError
from abtails.errors import InputError

SEQUENTIAL = r"(?!.*\b(?:no|non|not)\b).*\b(?:sequential|(?:always|anytime) valid|m ?sprt|confidence sequence)\b.*"
"""The words for a test that may be stopped at any look."""
# Rounding and Student's t move a z-score by less than this share. The levels 90% and 95% are 16% apart.
_SLACK = 0.12
# Rounding decides too much of a z-score below the first of these, and of a p-value below the second.
_LEAST_Z, _LEAST_P = 0.25, 0.001


def says_sequential(words: pd.Series) -> pd.Series:
    """The cells that say yes, or that name a sequential method."""
    return called(words, SEQUENTIAL) | matching(words, lambda word: YES_NO.get(word.lower()) == 1)


def sequential_rows(frame: pd.DataFrame) -> Flags:
    """The rows that the column `sequential` marks."""
    if "sequential" not in frame:
        return np.zeros(len(frame), dtype=bool)
    return says_sequential(frame["sequential"]).to_numpy(dtype=bool)


@np.errstate(all="ignore")
def check_against_p_values(frame: pd.DataFrame, se: Floats) -> None:
    """Refuse the intervals that gave `se` if the p-values beside them contradict it.

    A fixed-horizon p-value gives a z-score in proportion to the interval's, and equal to it at the right level. An
    always-valid one stays at 1 until the effect is well away from zero, and then falls faster.
    """
    z, p = np.abs(column(frame, "effect") / se), column(frame, "p_value")
    telling = np.isfinite(z) & (z > _LEAST_Z) & (p > _LEAST_P)
    z, p = z[telling], p[telling]
    if not z.size:
        return
    two_sided, one_sided = -ndtri(p / 2) / z, np.abs(ndtri(p)) / z
    ratio = float(np.median(two_sided))
    is_stuck_at_one = (p == 1).sum() > 1 or (p == 1).all()
    if not is_stuck_at_one:
        if z.size == 1 or abs(ratio - 1) < _SLACK:
            return
        if _mostly_near(two_sided, ratio):
            raise _other_level(frame, ratio)
        if _mostly_near(one_sided, 1.0):
            return
    raise InputError(
        "The p-values do not fit the intervals at any one level. That is usual for sequential tests, whose "
        "always-valid intervals and p-values do not give the standard error. Export the standard errors, or each "
        "arm's users, mean and deviation. Only if the intervals are fixed-horizon ones, and the p-values alone were "
        "adjusted, write `columns: {p_value: null}`."
    )


def _mostly_near(ratios: Floats, centre: float) -> bool:
    """Whether three quarters of the ratios are, so that a few odd rows do not decide."""
    return bool(np.mean(np.abs(ratios / centre - 1) < _SLACK) >= 0.75)


def _other_level(frame: pd.DataFrame, ratio: float) -> UndecidedError:
    assumed = float(np.median(column(frame, "confidence_level")))
    critical = ndtri((1 + assumed) / 2) * ratio
    level = float(np.clip(round(2 * ndtr(critical) - 1, 3), 0.5, 0.999))
    return UndecidedError(
        f"The p-values fit intervals at a level of about {level:.2f}, not {assumed:g}. Set `confidence_level`. "
        "Or, if the p-values are one-sided or adjusted, write `columns: {p_value: null}`.",
        "confidence_level",
        level,
    )
