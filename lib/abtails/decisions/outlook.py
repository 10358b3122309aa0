"""What the coming year's ideas are worth, beside the history's. docs/methods.md has the equations."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from abtails.arrays import Floats
from abtails.decisions.sizing import ideas_like
from abtails.model.comparisons import Comparisons
from abtails.model.effects import EffectModel

NO_CHANGE = np.ones(1)
_QUANTILES = (np.arange(40) + 0.5) / 40
_BARS = np.linspace(-4, 6, 41)
# The trend is followed to the middle of the coming year, but for no more than this share of the history's span.
_HALF_A_YEAR, _FURTHEST = 183.0, 1 / 6


def coming_year(model: EffectModel, past: Comparisons, cap: float, cost: float) -> Floats:
    """Quantiles of the factor by which a test's gain will differ from that of the tests in `past`.

    The trend that the model finds is as likely to stop on the history's last day as to go on.
    """
    block, goal = model.blocks[0], model.metrics[0]
    errors = past.on([goal]).own_se
    if (dates := block.covariates.date) is None or np.isnan(errors).all():
        return NO_CHANGE
    se = float(np.nanmedian(errors))
    middle = dates.last + min(_HALF_A_YEAR, _FURTHEST * (dates.last - dates.first))
    covariates = replace(block.covariates, date=replace(dates, last=middle))
    model = replace(model, blocks=[replace(block, covariates=covariates)])

    def gain(tests: Comparisons) -> Floats:
        """For each draw, at the best bar."""
        ideas = ideas_like(model, tests, goal, se).capped(cap)
        shipped = special.ndtr((ideas.effect[:, None] - cost) / se - _BARS)
        gains = ideas.mass @ ((ideas.effect[:, None] - cost) * shipped)
        return np.asarray(np.maximum(gains.max(axis=1), 1e-6 * se))

    def on(day: float) -> Comparisons:
        return replace(past, about=past.about.assign(date=pd.Timestamp(round(day), unit="D")))

    return np.quantile(np.array([gain(on(dates.last)), gain(on(middle))]) / gain(past), _QUANTILES)
