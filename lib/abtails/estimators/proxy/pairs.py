"""A proxy's and a goal's estimates side by side, and the paper's four rules on them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from abtails.arrays import Array, Flags, Floats, Ints
from abtails.estimators.compiled import LOG_ROOT_2PI

RULES = ("proxy_significant", "goal_significant", "posterior_95", "posterior_mean")
# Two-sided 0.1, on the positive side.
SIGNIFICANT_Z = 1.645


@dataclass(frozen=True)
class Pairs:
    """One entry a comparison. Where a metric was not observed, its effect is NaN; one of the two must be."""

    proxy: Floats
    goal: Floats
    proxy_se: Floats
    goal_se: Floats
    noise_corr: Floats
    cluster: Ints  # the same number for variants that share a control

    def __len__(self) -> int:
        return self.goal.size

    def __getitem__(self, rows: Array | slice) -> "Pairs":
        return Pairs(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def has_both(self) -> Flags:
        return ~np.isnan(self.proxy) & ~np.isnan(self.goal)

    @property
    def complete(self) -> "Pairs":
        return self[self.has_both]

    def without_proxy(self) -> "Pairs":
        return replace(self, proxy=np.full(len(self), np.nan))

    def assuming(self, noise_corr: float) -> "Pairs":
        return replace(self, noise_corr=np.full(len(self), noise_corr))

    def with_errors_times(self, proxy: float, goal: float) -> "Pairs":
        return replace(self, proxy_se=self.proxy_se * proxy, goal_se=self.goal_se * goal)

    @cached_property
    def packed(self) -> Floats:
        """A column each: both effects, the noise precision's three entries and determinant, and the constant
        of the log density."""
        effect = np.array([self.proxy, self.goal])
        seen = ~np.isnan(effect)
        se = np.where(seen, [self.proxy_se, self.goal_se], 1.0)
        corr = np.where(seen.all(axis=0), self.noise_corr, 0.0)
        rest, (a, b) = 1 - corr**2, seen / se
        constant = -np.log(se).sum(axis=0) - 0.5 * np.log(rest) - LOG_ROOT_2PI * seen.sum(axis=0)
        precision = np.array([a * a, -corr * a * b, b * b, (a * b) ** 2]) / rest
        return np.array([*np.where(seen, effect, 0.0), *precision, constant])


def correlated_normals(corr: Floats | float, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Two arrays of standard normals with the given correlation, stacked."""
    first, other = rng.standard_normal((2, *shape))
    return np.array([first, corr * first + np.sqrt(1 - np.square(corr)) * other])


def decide(pairs: Pairs, goal_mean: Floats, goal_prob_positive: Floats) -> Flags:
    """Whether to release: a row for each of `RULES`. A rule that lacks its evidence does not release."""
    return np.array(
        [
            pairs.proxy / pairs.proxy_se > SIGNIFICANT_Z,
            pairs.goal / pairs.goal_se > SIGNIFICANT_Z,
            goal_prob_positive >= 0.95,
            goal_mean > 0,
        ]
    )
