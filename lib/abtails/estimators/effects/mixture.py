"""What is believed of some true effects on one metric: for each, a mixture of normals and an exact zero."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from abtails.arrays import Floats
from abtails.estimators.compiled import kernel, normal_cdf

_TAIL = 0.025


@dataclass(frozen=True)
class Mixture:
    """A row a component and a column an effect. The weight that is missing from 1 is that of exactly zero."""

    weight: Floats
    centre: Floats
    spread: Floats

    @property
    def null(self) -> Floats:
        return np.maximum(1 - self.weight.sum(axis=0), 0.0)

    @property
    def mean(self) -> Floats:
        return np.asarray((self.weight * self.centre).sum(axis=0))

    @property
    def sd(self) -> Floats:
        square = (self.weight * (self.centre**2 + self.spread**2)).sum(axis=0)
        return np.asarray(np.sqrt(np.maximum(square - self.mean**2, 0.0)))

    def above(self, bar: float) -> Floats:
        """The chance that each effect is strictly above `bar`."""
        chance = (self.weight * special.ndtr((self.centre - bar) / self.spread)).sum(axis=0)
        return np.asarray(np.clip(chance + self.null * np.less(bar, 0), 0.0, 1.0))

    def below(self, bar: float) -> Floats:
        return Mixture(self.weight, -self.centre, self.spread).above(-bar)

    def mapped(self, factor: Floats, shift: Floats, variance: Floats) -> "Mixture":
        """That of each effect times `factor`, plus a normal with this mean and variance."""
        weight = np.vstack([self.weight, self.null * (variance > 0)])
        centre, spread = (np.vstack([factor * each, np.zeros(self.null.size)]) for each in (self.centre, self.spread))
        return Mixture(weight, centre + shift, np.sqrt(spread**2 + variance + 1e-200))

    def log_density(self, result: Floats, variance: Floats) -> Floats:
        """Of these effects' results, whose noise has this variance."""
        each = log_normal(result - self.centre, self.spread**2 + variance)
        with np.errstate(divide="ignore", invalid="ignore"):
            some_effect = special.logsumexp(np.log(self.weight) + each, axis=0)
            return np.asarray(np.logaddexp(some_effect, np.log(self.null) + log_normal(result, variance)))

    def interval(self) -> tuple[Floats, Floats]:
        """The central 95% if the effect is not exactly zero, widened to hold the mean, and zero if that is plausible.

        No history can tell no effect from a tiny one, so an interval that collapsed onto zero would not cover.
        """
        weight = self.weight / np.maximum(self.weight.sum(axis=0), 1e-300)
        held = np.where(self.null > _TAIL, 0.0, self.mean), self.mean
        lower, upper = (side * _lower_end(weight, side * self.centre, self.spread) for side in (1.0, -1.0))
        return np.min([lower, *held], axis=0), np.max([upper, *held], axis=0)


def log_normal(value: Floats, variance: Floats) -> Floats:
    return np.asarray(-(value**2 / variance + np.log(2 * np.pi * variance)) / 2)


@kernel
def _lower_end(weight: Floats, centre: Floats, spread: Floats) -> Floats:
    """Each mixture's lower end, by bisection."""
    out = np.zeros(weight.shape[1])
    for i in range(out.size):
        low, high = np.inf, -np.inf
        for c in range(len(weight)):
            if weight[c, i] > 1e-4:
                low, high = min(low, centre[c, i] - 3 * spread[c, i]), max(high, centre[c, i])
        for _ in range(22 if low <= high else 0):
            out[i], mass = 0.5 * (low + high), 0.0
            for c in range(len(weight)):
                if weight[c, i] > 1e-4:
                    mass += weight[c, i] * normal_cdf((out[i] - centre[c, i]) / spread[c, i])
            low, high = (out[i], high) if mass < _TAIL else (low, out[i])
    return out
