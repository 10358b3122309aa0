"""What moved the estimate of a variant's effect on the goal, result by result.

The starting point is the estimate that the variant would have if all its results were exactly zero. The results are
then put back one at a time, and each is credited with the change that it makes. Where results reinforce each other, the
order matters, so the credit is the mean over one order and its reverse. That is the Shapley value, if results interact
only in pairs. With a normal prior it is simply each result times its weight in the posterior mean.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from abtails.advice.weekly.scorer import Inference
from abtails.arrays import KEY, Flags, Floats, Ints
from abtails.estimators.effects.comparisons import PRIMARY, Comparisons
from abtails.estimators.effects.effects import EffectModel

START = "starting point"
COLUMNS = [*KEY, "metric", "contribution"]
_DRAWS = 200


@dataclass(frozen=True)
class Contributions:
    """`start` and a row of `moves` add up to each variant's estimate.

    Attributes:
        results: The results that the estimates rest on. The other variants' results count towards the `start`.
        moves: A column for each of their metrics; NaN where there is no result.
    """

    results: Comparisons
    start: Floats
    moves: Floats

    @classmethod
    def of(cls, found: Inference) -> Self:
        assert found.model
        assert found.on_goal
        return cls.split(found.model, found.pooled, found.on_goal.mean)

    @classmethod
    def split(cls, model: EffectModel, pooled: Comparisons, estimates: Floats) -> Self:
        """Of the `estimates` that the model makes from these results."""
        results, goal = pooled.on(model.blocks[0].metrics), model.metrics[0]
        flat, changed = results.copies_of(np.arange(len(results)))
        flat.effect[changed] *= 0
        start, moves = model.mixtures(flat, [goal])[goal].mean[changed], rough_moves(model, results)
        # What Monte Carlo error leaves over is shared out by size.
        left_over, size = estimates - start - np.nansum(moves, axis=1), np.nansum(abs(moves), axis=1)
        moves += abs(moves) * np.divide(left_over, size, out=np.zeros(size.size), where=size > 0)[:, None]
        return cls(results, estimates - np.nansum(moves, axis=1), moves)

    def table(self) -> pd.DataFrame:
        """Each variant's starting point, and then its results from the one that moved it most."""
        about, (row, column) = self.results.about, np.nonzero(np.isfinite(self.moves))
        moves = about.loc[row, KEY].assign(metric=np.array(self.results.metrics)[column])
        moves["metric"] = moves["metric"].mask(moves["metric"] == PRIMARY, about.loc[row, "primary_metric"])
        moves = moves.assign(contribution=self.moves[row, column]).sort_values("contribution", key=abs, ascending=False)
        table = pd.concat([about[KEY].assign(metric=START, contribution=self.start), moves])
        return table.sort_index(kind="stable", ignore_index=True)


def rough_moves(model: EffectModel, results: Comparisons) -> Floats:
    """Each result's credit, from some of the model's draws."""
    measured, goal = np.isfinite(results.effect), model.metrics[0]
    orders = [own[np.argsort(-abs(results.z[i, own]))] for i, own in enumerate(map(np.flatnonzero, measured))]
    steps = [(i, kept) for i, order in enumerate(orders) for kept in _steps(order, len(results.metrics))]
    variant, kept = (np.array(each) for each in zip(*steps, strict=True))
    copies, changed = results.copies_of(variant)
    copies.effect[changed] *= kept
    reached = model.mixtures(copies, [goal], _DRAWS)[goal].mean[changed]

    moves = np.full(measured.shape, np.nan)
    for i in np.flatnonzero(measured.any(axis=1)):
        own = reached[variant == i]
        forward, backward = (np.diff([own[0], *between, own[1]]) for between in np.split(own[2:], 2))
        moves[i, orders[i]] = (forward + backward[::-1]) / 2
    return moves


def _steps(order: Ints, metrics: int) -> list[Flags]:
    """Which results are in: none, all, and then each step between those, in this order and in its reverse."""
    sets = [order[:0], order, *(each[:count] for each in (order, order[::-1]) for count in range(1, order.size))]
    return [np.isin(range(metrics), each) for each in sets]
