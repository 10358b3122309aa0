"""Adaptive importance sampling, for posteriors with a handful of parameters.

The proposal is a multivariate Student-t, moved to the weighted mean and covariance of its own draws until
it fits. Draws are a randomly shifted Sobol sequence, so averages converge faster than with independent
draws, and come out the same on any processor.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from abtails.arrays import Floats, Ints

LogDensity = Callable[[Floats], Floats]
"""An unnormalised log density at each row of its argument."""

MAX_PARETO_K = 0.7
_PILOT = 128


@dataclass(frozen=True)
class Sample:
    """Weighted draws, and the diagnostics of the weights."""

    points: Floats
    weights: Floats
    ess: float
    pareto_k: float
    retries: int
    sound: bool


def sample(
    log_density: LogDensity,
    mean: Floats,
    covariance: Floats,
    *,
    draws: int,
    rng: np.random.Generator,
    rough: LogDensity | None = None,
) -> Sample:
    """Sample from `log_density`, starting from a proposal with this mean and covariance.

    The result is sound if its effective sample size is at least a quarter of `draws` and its Pareto k is
    below 0.7. Otherwise the proposal is refitted and the draws are tripled, at most twice. `rough` is a cheaper
    stand-in for the density, to place the first proposal by.
    """
    for _ in range(12):
        points, log_weights = _propose(rough or log_density, mean, covariance, _PILOT, rng)
        mean, covariance = _refit(points, log_weights, covariance)
        if _ess(_normalise(log_weights)) > 0.3 * _PILOT:
            break
    if draws >= 16 * _PILOT:
        mean, covariance = _refit(*_propose(log_density, mean, covariance, draws // 4, rng), covariance)
    for retries in range(3):
        # The more draws, the further they see into the target's tails, and the heavier the proposal's must be.
        count = draws * 3**retries
        points, log_weights = _propose(log_density, mean, covariance, count, rng, df=8 if count <= 512 else 4)
        weights = _normalise(log_weights)
        ess, k = _ess(weights), pareto_k(weights)
        if sound := ess >= draws / 4 and k < MAX_PARETO_K:
            break
        mean, covariance = _refit(points, log_weights, covariance)
        covariance = 1.15 * covariance
    return Sample(points, weights, ess, k, retries, sound)


def resample(weights: Floats, count: int) -> Ints:
    """The indices of `count` equally weighted draws, by systematic resampling."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count).clip(max=weights.size - 1)


def pareto_k(weights: Floats) -> float:
    """The shape of the weights' upper tail, as in Pareto smoothed importance sampling.

    This is Zhang and Stephens's estimate. ArviZ has it too, but at a cost that the study's target cannot bear.
    """
    size = int(min(weights.size / 5, 3 * math.sqrt(weights.size)))
    top = np.sort(weights)[-size - 1 :]
    excess = top[1:] - top[0]
    quartile = excess[int(size / 4 + 0.5) - 1]
    if not quartile > 1e-100:
        return math.inf
    count = 30 + int(math.sqrt(size))
    rates = 1 / excess[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = _normalise(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float((np.log1p(-rate * excess).sum() + 5) / (size + 10))


@cache
def _sobol(count: int, dimension: int) -> Floats:
    from scipy.stats import qmc

    sequence = qmc.Sobol(dimension, rng=0).random_base2(math.ceil(math.log2(count)))
    return np.asarray(sequence[:count])


def _propose(
    log_density: LogDensity, mean: Floats, covariance: Floats, count: int, rng: np.random.Generator, *, df: int = 8
) -> tuple[Floats, Floats]:
    size = mean.size
    uniform = _sobol(count, size + df // 2) + rng.random(size + df // 2)
    uniform -= np.floor(uniform)
    # Minus twice the log of a uniform draw is a chi-square on two degrees of freedom.
    chi_square = -2 * np.log(uniform[:, size:].prod(axis=1, keepdims=True))
    standard = special.ndtri(uniform[:, :size]) * np.sqrt(df / chi_square)
    points = mean + standard @ np.linalg.cholesky(covariance).T
    return points, log_density(points) + (df + size) / 2 * np.log1p((standard**2).sum(axis=1) / df)


def _normalise(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def _ess(weights: Floats) -> float:
    return float(1 / (weights @ weights))


def _refit(points: Floats, log_weights: Floats, previous: Floats) -> tuple[Floats, Floats]:
    """The weighted moments, with the weights flattened until enough draws count to estimate them."""
    for halvings in range(40):
        weights = _normalise(log_weights / 2**halvings)
        if (ess := _ess(weights)) >= 16:
            break
    mean = weights @ points
    centred = points - mean
    covariance = (centred.T * weights) @ centred
    keep = min(1 / ess, 0.1)
    return mean, (1 - keep) * covariance + keep * previous
