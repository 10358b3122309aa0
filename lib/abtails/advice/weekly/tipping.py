"""How far one result would have to move, with all the others as they are, for a decision to go the other way."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from abtails.advice.release.policy import Policy
from abtails.advice.release.rules import pick, place_of_chosen
from abtails.advice.weekly.close_calls import close_calls
from abtails.arrays import Array, Flags, Floats
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.effects import EffectModel

# The search looks this many standard errors beyond zero. Each of its rounds narrows the range to a quarter.
_FURTHEST, _ROUNDS, _DRAWS = 8.0, 3, 100
_QUARTERS = np.linspace(0, 1, 5)
# It uses few draws, so its answer is then checked with all of them, at these standard errors further on.
_CHECKED = np.array([0, 0.5])
# A decision is in doubt within three Monte Carlo errors of those few draws, in posterior standard deviations.
_IN_DOUBT = 3 / np.sqrt(_DRAWS)


@dataclass(frozen=True)
class Tipping:
    """Decisions on some `results`. Those that are `blocked` cannot ship, and so are nobody's rival.

    The variant whose result is moved is taken as if nothing blocked it.
    """

    model: EffectModel
    policy: Policy
    results: Comparisons
    blocked: Flags

    def points(self, cases: pd.DataFrame) -> pd.DataFrame:
        """The `cases`, with the nearest `point` at which each one's decision is known to change, or NaN.

        `firm` marks those that clearly kept their decision at every result tried, and `instead` has the place of the
        variant that would ship at that point, or −1.

        Args:
            cases: A `variant`'s place among the results, whether it `ships`, the `column` of a metric, and the
                `direction` in which to move it. The search starts from an `effect` with its `se`, which stand for a
                result that is not in yet unless it was `measured`.
        """
        rough, in_doubt = self._search(cases)
        cases = cases.assign(firm=np.isnan(rough) & ~in_doubt, point=np.nan, instead=-1)
        if (found := cases[np.isfinite(rough)]).empty:
            return cases
        tried = rough[np.isfinite(rough), None] + np.outer(found["direction"] * found["se"], _CHECKED)
        flips, _, chosen = self._flips(found, tried, draws=None)
        # A decision that differs with nothing moved has a reason beyond its own test, such as a rerun that ships.
        unmoved = tried == np.c_[found["effect"].where(found["measured"])]
        sound = flips.any(axis=1) & ~(flips & unmoved).any(axis=1)
        first = np.arange(len(found)), flips.argmax(axis=1)
        cases.loc[found.index, "point"] = np.where(sound, tried[first], np.nan)
        cases.loc[found.index, "instead"] = chosen[first]
        return cases

    def _search(self, cases: pd.DataFrame) -> tuple[Floats, Flags]:
        """Roughly where each decision first changes, or NaN, and whether more draws might change it anywhere."""
        effect, se, direction = (cases[column].to_numpy(float) for column in ("effect", "se", "direction"))
        furthest = direction * (np.maximum(direction * effect, 0) + _FURTHEST * se)
        grid = effect[:, None] + np.outer(furthest - effect, _QUARTERS)
        flips, in_doubt, _ = self._flips(cases, grid, _DRAWS)
        at, point = np.flatnonzero(flips.any(axis=1)), np.full(len(cases), np.nan)
        grid, flips = grid[at], flips[at]
        for rounds_left in reversed(range(_ROUNDS if at.size else 0)):
            rows, first = np.arange(at.size), flips.argmax(axis=1)
            near, point[at] = grid[rows, np.maximum(first - 1, 0)], grid[rows, first]
            if rounds_left:
                grid = near[:, None] + np.outer(point[at] - near, _QUARTERS[1:])
                between, *_ = self._flips(cases.iloc[at], grid[:, :-1], _DRAWS)
                grid, flips = np.c_[near, grid], np.c_[np.zeros(at.size, bool), between, np.ones(at.size, bool)]
        return point, np.asarray(in_doubt.any(axis=1))

    def _flips(self, cases: pd.DataFrame, effects: Floats, draws: int | None) -> tuple[Flags, Flags, Array]:
        """With each of a case's row of `effects`: whether its decision changes, whether a rough search leaves that in
        doubt, and the place of what ships, or −1."""
        tried = cases.iloc[np.repeat(range(len(cases)), effects.shape[1])]
        copies, changed = self.results.copies_of(tried["variant"].to_numpy())
        cells = changed, tried["column"].to_numpy()
        copies.effect[cells], copies.se[cells] = effects.ravel(), tried["se"]
        copies.own_se[cells] = np.where(tried["measured"], copies.own_se[cells], tried["se"])
        if goal := self.model.weighted_goal:
            copies = goal.summed(copies)

        original = self.results.index.get_indexer(copies.index)
        blocked = self.blocked[original]
        blocked[changed] = False
        posterior = self.policy.posterior(self.model, copies, draws)
        ships = pick(copies, self.policy.passes(copies, posterior) & ~blocked, self.policy.merit(copies, posterior))
        flips = ships[changed] != tried["ships"].to_numpy()
        in_doubt = close_calls(self.policy, copies, posterior, blocked, _IN_DOUBT).close[changed]
        chosen = np.append(original, -1)[place_of_chosen(copies.experiment, ships)[changed]]
        return flips.reshape(effects.shape), in_doubt.reshape(effects.shape), chosen.reshape(effects.shape)
