"""Noise smooths the distribution of z, so a cliff in it is someone's doing: a filter's, or a stopping rule's."""

import math
from typing import Literal

import numpy as np

from abtails.arrays import Estimate, Flags, Floats
from abtails.audit.shapes import MILDEST, Shape, fit_shape

# The complete histories that are most like a filter, whose ideas all have much the same effect, reach this log
# likelihood ratio about once in 100.
_EVIDENCE = 4.0
# Histories with early stopping reach this one, for a floor under the results, at most about as often.
_EVIDENCE_OF_FLOOR = 2.0
# Stopping that makes a cliff leaves the results past it with log errors larger by at least this. The errors themselves
# show less of it than the days do, since tests that were planned to be large win more often.
_STOPPING_IN_DAYS, _STOPPING_IN_ERRORS = 0.3, 0.2
# Stopping leaves in the tests that never win, so no more than this share of the results is past its bar.
_MOST_THAT_STOP = 0.85


def find_cliff(
    effect: Floats, se: Floats, days: Floats | None, *, among: int = 1
) -> Literal["filter", "pile_up", "none"]:
    """Whether results are missing for their outcome, or only crowd past a bar of significance.

    The evidence needed grows with `among`, the number of metrics that share one chance of a false alarm.
    """
    if _one_kind_only(effect / se):
        return "filter"
    if not effect.any():
        return "none"
    z = _unrounded(effect) / se
    shape = fit_shape(z)
    too_sharp = shape.over_complete > _EVIDENCE + math.log(among)
    # Two groups can imitate a log of launches closely, so that account has to be clearly the better one.
    errors_too_large = shape.over_narrow_peak < 0 or shape.over_two_groups < -_EVIDENCE
    if not too_sharp or errors_too_large:
        return "none"
    return "pile_up" if _could_be_stopping(shape, z, se, days) else "filter"


def _one_kind_only(z: Floats) -> bool:
    """Whether nearly all results are positive, or all significant. Far from the bar, that leaves no cliff to see."""
    z = z[z != 0]
    return bool(z.size >= 20 and ((z > 0).mean() >= 0.98 or np.abs(z).min() > 1.64))


def _unrounded(effect: Floats) -> Floats:
    """Effects spread evenly over the unit that they were rounded to, since rounding makes cliffs of its own."""
    gaps = np.diff(np.unique(effect))
    unit = gaps.min() if gaps.size else 0.0
    # Multiples of the golden ratio fill an interval evenly, with no random numbers.
    offsets = (np.arange(effect.size) * (1 + math.sqrt(5)) / 2) % 1 - 0.5
    return np.asarray(effect + unit * offsets)


def _could_be_stopping(shape: Shape, z: Floats, se: Floats, days: Floats | None) -> bool:
    """Stopping keeps the losses and puts shorter tests past the bar. A filter leaves like tests on both sides."""
    fitted = shape.filter
    past_bar = (np.abs(z) if fitted.two_sided else z) - fitted.bar
    lacks_losses = fitted.bar == 0 or shape.over_no_floor > _EVIDENCE_OF_FLOOR
    if lacks_losses or (past_bar > -fitted.blur).mean() > _MOST_THAT_STOP:
        return False
    # A few looks make a low cliff, and shorten the tests by too little to show.
    if fitted.others == MILDEST:
        return True
    below, above = (past_bar >= -1) & (past_bar < 0), (past_bar >= 0) & (past_bar < 0.5)
    by_error = _jump(np.log(se), below, above)
    # The days may be only the plan, so the errors can always speak for stopping.
    if by_error.sign > 0:
        return True
    # An unknown jump is NaN, and does not rule stopping out.
    if days is None:
        return not by_error.upper < _STOPPING_IN_ERRORS
    by_days = _jump(-np.log(np.where(days > 0, days, np.nan)) / 2, below, above)
    return not by_days.mean + by_days.error < _STOPPING_IN_DAYS


def _jump(values: Floats, below: Flags, above: Flags) -> Estimate:
    """The mean of the values above the bar, less that of those below."""
    before, after = (values[side & np.isfinite(values)] for side in (below, above))
    if min(before.size, after.size) < 2:
        return Estimate(np.nan, np.nan, np.nan)
    error = np.sqrt(before.var(ddof=1) / before.size + after.var(ddof=1) / after.size)
    return Estimate.from_error(after.mean() - before.mean(), error)
