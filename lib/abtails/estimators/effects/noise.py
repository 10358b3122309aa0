"""The covariance `N` of the noise in z-scores: its prior, and the sampler's step for it.

Its parameters are laid out as a lower triangle. Each row has that metric's partial correlations with the metrics before
it, on Fisher's scale, and then the standard normal score of how far its errors are too small.
"""

import math
from typing import NamedTuple

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import brief, jitable
from abtails.estimators.effects import hamiltonian
from abtails.estimators.effects.linear import inverse_of, product, square

OWN_NOISE = 0.003
"""A little noise of each metric's own keeps the density finite where one is a copy or a sum of others."""
LOG_EXCESS = (-2.0, 2.0)
"""The mean and the standard deviation of the log of the extra variance of a metric whose errors are doubted."""
CORRELATION_SCALE = 0.35
"""The partial correlation with the j-th metric is `tanh(CORRELATION_SCALE·sinh(x)/√j)`, for a standard normal `x`.

So most are small, and a few near 1. The first metrics may explain much of the others, and each later one less.
"""


class NoiseEvidence(NamedTuple):
    scatter: Floats  # the sum of the outer products of some draws of the noise
    draws: float
    measured: Floats  # correlations on Fisher's scale, and then their precisions; 0 where unknown
    doubted: Floats  # 1 for a metric whose standard errors A/A tests can check


@brief
def noise_of(root: Floats) -> Floats:
    noise = square(root)
    for i in range(len(noise)):
        noise[i, i] += OWN_NOISE
    return noise


@brief
def root_of(parameters: Floats, doubted: Floats) -> Floats:
    """The Cholesky factor of `N`, without `OWN_NOISE`."""
    root, at = np.zeros((doubted.size, doubted.size)), 0
    for i in range(doubted.size):
        left = math.sqrt(1 + doubted[i] * math.exp(LOG_EXCESS[0] + LOG_EXCESS[1] * parameters[at + i]))
        for j in range(i):
            corr = math.tanh(parameters[at + j])
            root[i, j], left = left * corr, left * math.sqrt(1 - corr * corr)
        root[i, i], at = left, at + i + 1
    return root


@jitable
def _log_likelihood(root: Floats, evidence: NoiseEvidence) -> tuple[float, Floats]:
    """With its gradient in `N`."""
    k, noise = len(root), noise_of(root)
    inverse, log_determinant = inverse_of(noise)
    loglik = -0.5 * evidence.draws * log_determinant
    scaled = product(inverse, evidence.scatter)
    slope = product(scaled, inverse)
    for i in range(k):
        loglik -= 0.5 * scaled[i, i]
        for j in range(k):
            slope[i, j] = 0.5 * (slope[i, j] - evidence.draws * inverse[i, j])
    for i in range(k):
        for j in range(k):
            precision = evidence.measured[1, i, j]
            if precision > 0 and i != j:
                spread = math.sqrt(noise[i, i] * noise[j, j])
                corr = noise[i, j] / spread
                miss = math.atanh(corr) - evidence.measured[0, i, j]
                pull = -0.5 * precision * miss / (1 - corr * corr)
                loglik -= 0.25 * precision * miss * miss
                slope[i, j] += pull / spread
                slope[i, i] -= pull * corr / noise[i, i]
    return loglik, slope


@jitable
def log_posterior_of_noise(parameters: Floats, evidence: NoiseEvidence, gradient: Floats) -> float:
    root, at = root_of(parameters, evidence.doubted), 0
    density, slope = _log_likelihood(root, evidence)
    slope = product(slope, root)
    for i in range(len(root)):
        # A larger correlation takes a share of what is left of the row, and so shortens all that follows it.
        following, left = 2 * slope[i, i] * root[i, i], root[i, i] ** 2
        for j in range(i - 1, -1, -1):
            after, left = left, left + root[i, j] ** 2
            own = (2 * slope[i, j] * after - following * root[i, j]) / math.sqrt(left)
            following += 2 * slope[i, j] * root[i, j]
            scale = CORRELATION_SCALE / math.sqrt(j + 1)
            x = parameters[at + j] / scale
            cosh = math.sqrt(1 + x * x)
            score = math.log(x + cosh)
            density -= 0.5 * score * score + math.log(cosh)
            gradient[at + j] = own - (score + x / cosh) / cosh / scale
        score = parameters[at + i]
        density -= 0.5 * score * score
        gradient[at + i] = following * 0.5 * LOG_EXCESS[1] * (1 - 1 / left) - score
        at += i + 1
    return density


learn_noise = hamiltonian.stepper(log_posterior_of_noise)
