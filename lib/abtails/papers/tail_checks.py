"""Ways to doubt a tail fit: does it describe the data, beat a normal, and survive losing its extremes?"""

from dataclasses import dataclass

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.papers import marginal, tails
from abtails.papers.estimates import Estimates, at_most, folds
from abtails.papers.prior import Prior
from abtails.papers.tails import TailFit

# Cross-validation uses at most this many comparisons, which is ample to tell models apart.
HELD_OUT_ROWS = 20_000


@dataclass(frozen=True)
class Envelope:
    """A statistic of the data at several points, beside its 95% band, median and mean under the fitted model."""

    at: Floats
    observed: Floats
    lower: Floats
    median: Floats
    upper: Floats
    mean: Floats

    @property
    def misfit(self) -> float:
        """Over the upper half of the points, the share that lie above the band less the share below it."""
        outside = (self.observed > self.upper).astype(float) - (self.observed < self.lower)
        return float(outside[self.at.size // 2 :].mean())


def envelopes(data: Estimates, prior: Prior, rng: np.random.Generator) -> tuple[Envelope, Envelope]:
    """The weighted quantiles of z = effect / se, and the weighted share of |z| above each threshold."""
    n, z = len(data), data.effect / data.se
    outer = np.unique(np.round(np.geomspace(1, n / 2, 40))) - 0.5
    levels = np.concatenate([outer / n, 1 - outer[::-1] / n])
    thresholds = np.geomspace(0.5, max(np.abs(z).max(), 3.0), 50) * (1 - 1e-9)
    share = data.weight / data.weight.sum()

    def summaries(z: Floats) -> tuple[Floats, Floats]:
        order = np.argsort(z)
        quantiles = z[order][np.searchsorted(np.cumsum(share[order]), levels).clip(max=n - 1)]
        passed = np.bincount(np.searchsorted(thresholds, np.abs(z)), share, thresholds.size + 1)
        return quantiles, np.cumsum(passed[::-1])[::-1][1:]

    copies = [
        summaries(prior.draw(data.se, rng) / data.se + rng.standard_normal(n))
        for _ in range(int(np.clip(2e6 / n, 40, 300)))
    ]

    def envelope(k: int, at: Floats) -> Envelope:
        simulated = np.array([copy[k] for copy in copies])
        lower, median, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
        return Envelope(at, summaries(z)[k], lower, median, upper, simulated.mean(axis=0))

    return envelope(0, levels), envelope(1, thresholds)


def advantage_over_normal(data: Estimates, rng: np.random.Generator) -> Estimate:
    """The Student-t prior's gain in held-out log density over a normal prior, for the average comparison."""
    data = data[at_most(HELD_OUT_ROWS, data.cluster, rng)]
    gain = np.zeros(len(data))
    for held in folds(data.cluster, rng):
        train, effect, se = data[~held], data.effect[held], data.se[held]
        normal = tails.fit_normal(train)[0]
        student = tails.fit(train, interval=False).prior or normal
        gain[held] = marginal.log_density(effect, se, student) - marginal.log_density(effect, se, normal)
    return Estimate.from_ratio(gain * data.weight, data.weight, data.cluster)


def without_most_influential(data: Estimates, prior: Prior, counts: tuple[int, ...]) -> dict[int, TailFit]:
    """Refits without the experiments that do most to lower α, for each number of them."""
    pull = np.bincount(data.cluster, tails.influence_on_alpha(data, prior))
    order = np.argsort(pull, kind="stable")
    return {count: tails.fit(data[~np.isin(data.cluster, order[:count])]) for count in counts}
