"""One metric's estimates, and the distribution of its true effects."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from abtails.arrays import Array, Floats, Ints, cluster_sums, typical_size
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


def design_effect(scores: Floats, cluster: Ints) -> float:
    """How much shared controls raise the variance of the worst-hit score; at least 1."""
    centred = scores - scores.mean(axis=0)
    alone, together = (centred**2).sum(axis=0), (cluster_sums(centred, cluster) ** 2).sum(axis=0)
    return float(np.max(together[alone > 0] / alone[alone > 0], initial=1.0))


@dataclass(frozen=True)
class Prior:
    """`t = location + scale·T`, with `T` Student-t on `alpha` degrees of freedom, or normal if it is infinite.

    Two departures from that model are optional. With `loss_scale` and `loss_alpha`, the half of the effects
    below `location` has its own scale and tail. With `se_power`, the scales are multiplied by
    `(se / se_reference) ** se_power`, with `se` held inside `se_range`.
    """

    location: float
    scale: float
    alpha: float
    loss_scale: float | None = None
    loss_alpha: float | None = None
    se_power: float | None = None
    se_reference: float = 1.0
    se_range: tuple[float, float] = (0.0, np.inf)

    @property
    def sides(self) -> list[tuple[float, float, float]]:
        """Direction, scale and tail index of each part; the direction of a symmetric prior is 0."""
        if self.loss_scale is None or self.loss_alpha is None:
            return [(0.0, self.scale, self.alpha)]
        return [(1.0, self.scale, self.alpha), (-1.0, self.loss_scale, self.loss_alpha)]

    def stretch(self, se: Floats) -> Floats:
        """The factor on the scales, for each standard error."""
        if self.se_power is None:
            return np.ones(se.shape)
        return np.asarray((np.clip(se, *self.se_range) / self.se_reference) ** self.se_power)

    def at(self, se: float) -> "Prior":
        """The prior of an idea whose test has this standard error."""
        factor = float(self.stretch(np.array(se)))
        loss_scale = None if self.loss_scale is None else self.loss_scale * factor
        return replace(self, scale=self.scale * factor, loss_scale=loss_scale, se_power=None)

    def times(self, factor: float) -> "Prior":
        """The same prior, for effects and standard errors multiplied by `factor`."""
        loss_scale = None if self.loss_scale is None else self.loss_scale * factor
        scaled = replace(self, location=self.location * factor, scale=self.scale * factor, loss_scale=loss_scale)
        if self.se_power is None:
            return scaled
        low, high = self.se_range
        return replace(scaled, se_reference=self.se_reference * factor, se_range=(low * factor, high * factor))

    def tail(self, side: float, distance: Floats) -> Floats:
        """The chance of an effect further than `distance` from the location, on that side of it."""
        _, scale, alpha = self.sides[0 if side > 0 else -1]
        return np.asarray(special.stdtr(alpha, -distance / scale))

    def draw(self, se: Floats, rng: np.random.Generator) -> Floats:
        """One true effect for each standard error."""
        (_, scale, alpha), (_, loss_scale, loss_alpha) = self.sides[0], self.sides[-1]
        gain = rng.random(se.shape) < 0.5
        size = np.abs(rng.standard_normal(se.shape)) * mixing_factor(np.where(gain, alpha, loss_alpha), rng)
        return self.location + self.stretch(se) * np.where(gain, scale, -loss_scale) * size


def mixing_factor(alpha: Floats, rng: np.random.Generator) -> Floats:
    """1/√λ for each tail index: the factor that turns a normal draw into a Student-t one."""
    shape = np.where(np.isinf(alpha), 1.0, alpha / 2)
    return np.where(np.isinf(alpha), 1.0, np.sqrt(shape / np.maximum(rng.gamma(shape), 1e-200)))
