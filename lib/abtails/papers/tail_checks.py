"""Ways to doubt a tail fit: does it describe the data, beat a normal, and survive losing its extremes?"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from abtails.arrays import Estimate, Floats
from abtails.papers import marginal, tails
from abtails.papers.estimates import Observations, at_most, folds
from abtails.papers.prior import Prior
from abtails.papers.tails import TailFit

# Cross-validation uses at most this many comparisons, which is ample to tell models apart.
HELD_OUT_ROWS = 20_000
REMOVED = (1, 3, 10)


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


@dataclass(frozen=True)
class Checks:
    """How well a tail fit describes its data.

    Attributes:
        quantiles, survival: The z-scores' quantiles, and the share above each size, against the fit.
        normal_survival: The second of those against the best normal distribution.
        advantage: The fit's gain in held-out log density over that normal, for the average result.
        refits: The fit without each number of the experiments that do most to lower α; empty if α is infinite.
        changes_without: The fewest of those whose removal changes the verdict, if any does.
    """

    quantiles: Envelope
    survival: Envelope
    normal_survival: Envelope
    advantage: Estimate
    refits: dict[int, TailFit]
    changes_without: int | None

    @property
    def large_results(self) -> Literal["as_expected", "commoner", "rarer"]:
        """How often large results occur, against what the fit expects."""
        misfit = self.survival.misfit
        return "as_expected" if abs(misfit) <= 0.25 else "commoner" if misfit > 0 else "rarer"


def check(
    data: Observations, fit: TailFit, refit: Callable[[Observations], TailFit], rng: np.random.Generator
) -> Checks | None:
    """Every check of a fit that `refit` made; None if it found no distribution."""
    if fit.prior is None:
        return None
    refits = without_most_influential(data, fit.prior, refit) if fit.status == "ok" else {}
    return Checks(
        *envelopes(data, fit.prior, rng),
        envelopes(data, tails.fit_normal(data)[0], rng)[1],
        advantage_over_normal(data, rng),
        refits,
        next((count for count, other in refits.items() if other.verdict != fit.verdict), None),
    )


def envelopes(data: Observations, prior: Prior, rng: np.random.Generator) -> tuple[Envelope, Envelope]:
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


def advantage_over_normal(data: Observations, rng: np.random.Generator) -> Estimate:
    """The Student-t prior's gain in held-out log density over a normal prior, for the average comparison."""
    data = data[at_most(HELD_OUT_ROWS, data.cluster, rng)]
    gain = np.zeros(len(data))
    for held in folds(data.cluster, rng):
        train, effect, se = data[~held], data.effect[held], data.se[held]
        normal = tails.fit_normal(train)[0]
        student = tails.fit(train, interval=False).prior or normal
        gain[held] = marginal.log_density(effect, se, student) - marginal.log_density(effect, se, normal)
    return Estimate.from_ratio(gain * data.weight, data.weight, data.cluster)


def without_most_influential(
    data: Observations, prior: Prior, refit: Callable[[Observations], TailFit]
) -> dict[int, TailFit]:
    """Refits without the experiments that do most to lower α, for each number in `REMOVED`."""
    pull = np.bincount(data.cluster, tails.influence_on_alpha(data, prior))
    order = np.argsort(pull, kind="stable")
    return {count: refit(data[~np.isin(data.cluster, order[:count])]) for count in REMOVED}
