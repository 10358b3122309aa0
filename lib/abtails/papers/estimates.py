"""One metric's estimates, as the models take them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from abtails.arrays import Array, Flags, Floats, Ints, cluster_sums
from abtails.errors import InputError

FOLDS = 5


@dataclass(frozen=True)
class Observations:
    """One entry a comparison. Every weight is positive."""

    effect: Floats
    se: Floats
    weight: Floats
    cluster: Ints  # the same number for variants that share a control

    @classmethod
    def of(
        cls, effect: ArrayLike, se: ArrayLike, weight: ArrayLike | None = None, cluster: ArrayLike | None = None
    ) -> Self:
        """Check the arrays, and drop the entries whose weight is 0."""
        y, error = np.asarray(effect, dtype=float), np.asarray(se, dtype=float)
        w = np.ones(y.shape) if weight is None else np.asarray(weight, dtype=float)
        group = np.arange(y.size) if cluster is None else np.asarray(cluster)
        if not (y.ndim == 1 and y.shape == error.shape == w.shape == group.shape):
            raise InputError("Effects, standard errors, weights and clusters must be lists of one length.")
        for name, need, good in (
            ("effect", "finite", np.isfinite(y)),
            ("standard error", "positive and finite", np.isfinite(error) & (error > 0)),
            ("weight", "finite and not negative", np.isfinite(w) & (w >= 0)),
        ):
            if not good.all():
                raise InputError(f"The {name} at position {good.argmin()} must be {need}.")
        keep = w > 0
        return cls(y[keep], error[keep], w[keep], pd.factorize(group[keep], use_na_sentinel=False)[0])

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> Self:
        """From rows of the experiments table, with their weights if they have any."""
        return cls.of(rows["effect"], rows["se"], rows.get("weight"), pd.factorize(rows["experiment"])[0])

    def __len__(self) -> int:
        return self.effect.size

    def __getitem__(self, rows: Array) -> "Observations":
        return Observations(self.effect[rows], self.se[rows], self.weight[rows], self.cluster[rows])

    @property
    def experiments(self) -> int:
        return int(np.count_nonzero(np.bincount(self.cluster)))

    @property
    def unit(self) -> float:
        return typical_size(self.effect, self.se)

    @property
    def weight_inflation(self) -> float:
        """Σw²/Σw: what a weighted log-likelihood must be divided by to count as an ordinary one."""
        return float(self.weight @ self.weight / self.weight.sum())

    def in_units_of(self, unit: float) -> "Observations":
        return Observations(self.effect / unit, self.se / unit, self.weight, self.cluster)


def typical_size(effect: Floats, se: Floats) -> float:
    """The median standard error, or the effects' robust spread if that is larger. Fits work in this unit."""
    return float(max(np.median(se), 1.4826 * np.median(np.abs(effect - np.median(effect)))))


def design_effect(scores: Floats, cluster: Ints) -> float:
    """How much shared controls raise the variance of the worst-hit score; at least 1."""
    centred = scores - scores.mean(axis=0)
    alone, together = (centred**2).sum(axis=0), (cluster_sums(centred, cluster) ** 2).sum(axis=0)
    return float(np.max(together[alone > 0] / alone[alone > 0], initial=1.0))


def folds(cluster: Ints, rng: np.random.Generator) -> Iterator[Flags]:
    """Masks of held-out entries, which keep each experiment whole."""
    _, number = np.unique(cluster, return_inverse=True)
    fold = rng.permutation(number.max() + 1)[number] % FOLDS
    return (fold == k for k in range(FOLDS))


def at_most(rows: int, cluster: Ints, rng: np.random.Generator) -> Flags:
    """A mask of all the entries, or of whole experiments drawn at random if there are more than `rows`."""
    return np.asarray(rng.random(cluster.max() + 1)[cluster] < rows / cluster.size)
