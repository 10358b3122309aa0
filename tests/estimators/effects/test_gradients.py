"""The gradients that Hamiltonian Monte Carlo follows, against finite differences. These run as plain Python."""

import numpy as np
import pytest
from scipy import optimize

from abtails.estimators.effects import noise, shares
from abtails.estimators.effects.state import SIZES, Families


def check(log_density, position, evidence):
    gradient = np.empty(position.size)
    log_density(position, evidence, gradient)
    expected = optimize.approx_fprime(position, log_density, 1e-7, evidence, np.empty(position.size))
    assert gradient == pytest.approx(expected, abs=1e-3, rel=1e-4)


def test_that_of_the_noise(rng):
    draws, measured = rng.standard_normal((4, 20)), np.zeros((2, 4, 4))
    measured[:, 2, 1] = measured[:, 1, 2] = 0.4, 50.0
    evidence = noise.NoiseEvidence(draws @ draws.T, 20.0, measured, np.array([1.0, 0.0, 1.0, 0.0]))
    check(noise.log_posterior_of_noise, 0.5 * rng.standard_normal(10), evidence)


def test_that_of_the_sizes(rng):
    families = Families(np.array([0, 4]), np.array([3, 6]), np.zeros(9, dtype=np.intp))
    evidence = shares.SizeEvidence(families, rng.uniform(0.5, 1, 9), rng.random((SIZES.size, 9)) ** 4, 1)
    check(shares.log_posterior_of_sizes, rng.standard_normal(SIZES.size + 2), evidence)
