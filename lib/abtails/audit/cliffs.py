"""Noise smooths the distribution of z, so a cliff in it is someone's doing: a filter's, or a stopping rule's."""

from typing import Literal

import numpy as np
from scipy import special

from abtails.arrays import Estimate, Flags, Floats

# Stopping that makes a cliff leaves the results past it with errors larger by at least this, on the log scale.
_STOPPING_LEAVES = 0.2


def find_cliff(z: Floats, se: Floats, days: Floats | None) -> Literal["filter", "pile_up", "none"]:
    """Whether results are missing for their outcome, or only crowd past a bar of significance."""
    z = np.where(z == 0, np.nan, z)  # Rounded effects pile up there.
    signed = z[~np.isnan(z)]
    if (signed.size >= 20 and ((signed > 0).mean() >= 0.98 or np.abs(signed).min() > 1.64)) or _steps_up(z, 0.0):
        return "filter"
    cliffs = [(values, bar) for values in (z, np.abs(z)) for bar in (1.645, 1.96) if _steps_up(values, bar)]
    if not cliffs:
        return "none"
    # A stopping rule shows at its own bar, and blurs the others, so one cliff that it would explain is enough.
    stopped = any(_could_be_stopping(values, bar, se, days) for values, bar in cliffs)
    emptied = any(4 * _within(values, bar, -2).sum() < _within(values, bar, 0.5).sum() for values, bar in cliffs)
    return "pile_up" if stopped and not emptied else "filter"


def _steps_up(values: Floats, bar: float) -> bool:
    below, above = (int(_within(values, bar, width).sum()) for width in (-0.5, 0.5))
    return bool(special.bdtr(below, below + above, 0.35) < 1e-3)


def _could_be_stopping(values: Floats, bar: float, se: Floats, days: Floats | None) -> bool:
    """A filter leaves like tests on both sides of the bar, while stopping puts shorter ones past it."""
    by_error = _jump(values, bar, np.log(se))
    best = by_error if days is None else _jump(values, bar, -np.log(np.where(days > 0, days, np.nan)) / 2)
    # The days may be only the plan, so the errors can always speak for stopping.
    return by_error.sign > 0 or best.mean + best.error > _STOPPING_LEAVES


def _jump(values: Floats, bar: float, of: Floats) -> Estimate:
    below, above = (of[_within(values, bar, width) & np.isfinite(of)] for width in (-1, 0.5))
    if min(below.size, above.size) < 2:
        return Estimate(np.nan, np.nan, np.nan)
    error = np.sqrt(below.var(ddof=1) / below.size + above.var(ddof=1) / above.size)
    return Estimate.from_error(above.mean() - below.mean(), error)


def _within(values: Floats, bar: float, width: float) -> Flags:
    return (values >= bar + min(width, 0)) & (values < bar + max(width, 0))
