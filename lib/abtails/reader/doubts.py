"""Estimates that do not look like what the parameters take them for."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from abtails.reader import spread
from abtails.reader.sheet import UndecidedError
from abtails.reader.spread import Floats


def refuse_multipliers(effect: Floats, se: Floats, lower: Floats, upper: Floats, *, centre: float) -> None:
    """Ratios such as 1.05 would all pass for large gains. They are positive, and crowd round `centre`, not 0."""
    known = np.isfinite(effect) & (se > 0)
    effect, se, lower, upper = (values[known] / centre for values in (effect, se, lower, upper))
    if not effect.size or (effect <= 0).any() or (lower <= 0).any():
        return
    off_centre = np.abs((lower + upper) / 2 - effect)
    on_log_scale = (np.abs(np.sqrt(lower * upper) - effect) < off_centre / 2) & (off_centre > 0.002 * effect)
    near_one = 0.8 < np.median(effect) < 1.25 and np.median(effect / se) > 4 and np.unique(effect).size > 1
    either_side = (effect - 2 * se).min() < 1 < (effect + 2 * se).max()
    if (near_one and either_side) or on_log_scale.mean() > 0.5:
        raise UndecidedError(
            "The effects look like treatment / control, where 1 means no change: all are positive, and far from 0 "
            "for their errors. If so, write `effects_are: multiplier`. If 0 does mean no change, write "
            "`effects_are: pooled_percent` or `difference`.",
            "effects_are",
            "multiplier",
        )


def refuse_other_level(frame: pd.DataFrame, se: Floats) -> None:
    """Where p-values stand beside the intervals that gave `se`, they show whether the level is the one assumed."""
    ratios = spread.against_p_value(frame, se)[spread.column(frame, "p_value") > 0.001]
    ratios = ratios[np.isfinite(ratios)]
    if ratios.size > 1 and not 0.88 < (ratio := float(np.median(ratios))) < 1.12:
        assumed = float(np.median(spread.column(frame, "confidence_level")))
        level = min(max(round(float(2 * ndtr(ndtri((1 + assumed) / 2) / ratio) - 1), 3), 0.5), 0.999)
        raise UndecidedError(
            f"The p-values fit intervals at a level of about {level:.2f}, not {assumed:g}. Set `confidence_level`. "
            "Or, if the p-values are one-sided or adjusted, write `columns: {p_value: null}`.",
            "confidence_level",
            level,
        )
