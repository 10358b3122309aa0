"""A platform's normal prior for each metric: the one that values significant results as the model does."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from abtails.advice.planning.sizing import too_few
from abtails.advice.release.rules import WIN_Z
from abtails.arrays import Floats
from abtails.errors import Withheld
from abtails.estimators.display import Displayed
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import Posterior

NOT_LIFTS = Withheld(
    "A platform's prior is on the relative lift, and this history's effects are not known to be lifts.",
    "Give the arms' means with `effect_scale: lift`, or say what `effect` holds with `effects_are`.",
)
# With fewer significant results than this, the best so many stand in for them.
_LEAST = 8
# A metric is mostly harmed if its wins are worth less than this share of its losses.
_MOSTLY_HARMED = 0.25


@dataclass(frozen=True)
class Normal:
    """One metric's prior. Everything is a lift over the control, as a fraction.

    Attributes:
        mean: The mean true effect of past ideas, in the metric's own direction.
        sd: The spread at which the normal gives the results that it is `fitted_to` the model's total.
        sd_at_zero: The same for a platform that fixes the mean at zero.
    """

    mean: float
    sd: float
    sd_at_zero: float
    fitted_to: Literal["wins", "losses"]


@dataclass(frozen=True, repr=False)
class Normals(Displayed):
    """The prior of each modelled metric that has enough results, with the goal's first."""

    metrics: dict[str, Normal]


def shrunk(effect: Floats, se: Floats, mean: float, sd: float) -> Floats:
    """Posterior means under a normal prior."""
    return np.asarray(mean + (effect - mean) * sd**2 / (sd**2 + se**2))


def fit_normals(
    comparisons: Comparisons,
    posterior: Posterior,
    *,
    turned: Collection[str],
    sought: Collection[str | None],
    guarded: Collection[str],
) -> Normals | Withheld:
    """Wins set the prior of a metric that is `sought`, and losses that of one that is `guarded` or mostly harmed."""
    found = {}
    for at, metric in enumerate(comparisons.metrics):
        if few := too_few(comparisons, metric):
            continue
        seen = np.isfinite(comparisons.effect[:, at])
        effect, se, weight = comparisons.effect[seen, at], comparisons.se[seen, at], comparisons.about["weight"][seen]
        z, true = effect / se, posterior.mean[seen, posterior.metrics.index(metric)]
        harmed = metric in guarded or true[z > WIN_Z].sum() < _MOSTLY_HARMED * -true[z < -WIN_Z].sum()
        side = -1 if harmed and metric not in sought else 1
        sign = -1 if metric in turned else 1
        # A lift p over the pooled mean is p/(1 − p/2) over the control's. Past a tripling, it counts as one.
        pooled = (np.array([effect, true]) / 100).clip(-1, 1)
        control = 1 - sign * pooled / 2
        effect, true = pooled / control
        found[metric] = _fit(effect, se / 100 / control[0] ** 2, z, true, weight.to_numpy() + 1e-9, side, sign)
    return few if few and not found else Normals(found)


def _fit(effect: Floats, se: Floats, z: Floats, true: Floats, weight: Floats, side: int, sign: int) -> Normal:
    count = max(int((side * z > WIN_Z).sum()), min(_LEAST, math.ceil(z.size / 4)))
    chosen = np.argsort(-side * z, kind="stable")[:count]
    mean = float(np.average(true, weights=weight))
    low, high = math.log(np.median(se) / 20), math.log(max(np.abs(effect).max(), np.median(se)))

    def spread(centre: float) -> float:
        def excess(log_sd: float) -> float:
            return float(side * (shrunk(effect[chosen], se[chosen], centre, math.exp(log_sd)) - true[chosen]).sum())

        if excess(low) >= 0:
            return math.exp(low)
        return math.exp(high if excess(high) <= 0 else scipy.optimize.brentq(excess, low, high))

    return Normal(sign * mean, spread(mean), spread(0.0), "wins" if side > 0 else "losses")
