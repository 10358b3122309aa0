"""How far one result would have to move, with all the others as they are, for a decision to go the other way."""

import numpy as np
import pandas as pd

from abtails.advice.release.policy import Policy
from abtails.arrays import Flags, Floats
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel

# The search looks this many standard errors beyond zero. Each of its rounds narrows the range to a quarter.
_FURTHEST, _ROUNDS, _DRAWS = 8.0, 3, 200
_QUARTERS = np.linspace(0, 1, 5)


def tipping_points(model: EffectModel, policy: Policy, results: Comparisons, cases: pd.DataFrame) -> Floats:
    """The nearest result at which each case's decision changes, or NaN if none does.

    Args:
        cases: The place of a `variant` among the `results`, whether it `ships`, and the `column` of the metric to move.
            The search starts from the case's `effect`, with its `se`, which may stand for a result that is not in yet.
            It tries worse results for a variant that ships, and better ones for the others.
    """
    effect, se, ships = cases["effect"].to_numpy(), cases["se"].to_numpy(), cases["ships"].to_numpy()
    direction = np.where(ships, -1.0, 1.0)
    near, far = effect.copy(), direction * (np.maximum(direction * effect, 0) + _FURTHEST * se)
    still_open = np.ones(len(cases), dtype=bool)
    for earlier_rounds in range(_ROUNDS):
        at = np.flatnonzero(still_open)
        if not at.size:
            break
        grid = near[at, None] + (far - near)[at, None] * _QUARTERS
        flips = np.tile(_QUARTERS == 1, (at.size, 1))
        unknown = slice(1, -1) if earlier_rounds else slice(None)
        flips[:, unknown] = _ships(model, policy, results, cases.iloc[at], grid[:, unknown]) != ships[at, None]
        first, rows = flips.argmax(axis=1), np.arange(at.size)
        near[at], far[at] = grid[rows, np.maximum(first - 1, 0)], grid[rows, first]
        still_open[at] = first > 0
    # If the decision differs with nothing moved, it is too close to search, or does not rest on the rule alone.
    return np.where(still_open, far, np.nan)


def _ships(model: EffectModel, policy: Policy, results: Comparisons, cases: pd.DataFrame, effects: Floats) -> Flags:
    """Whether each case's variant would ship with each of its row of `effects`."""
    tried = cases.iloc[np.repeat(range(len(cases)), effects.shape[1])]
    copies, changed = results.copies_of(tried["variant"].to_numpy())
    cells = changed, tried["column"].to_numpy()
    copies.effect[cells], copies.se[cells] = effects.ravel(), tried["se"]
    copies.own_se[cells] = np.where(np.isnan(copies.own_se[cells]), tried["se"], copies.own_se[cells])
    return policy.ships(copies, policy.posterior(model, copies, _DRAWS))[changed].reshape(effects.shape)
