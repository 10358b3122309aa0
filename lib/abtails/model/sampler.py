"""Hamiltonian Monte Carlo, started at the posterior's mode and shaped by its curvature.

PyMC's samplers spend thousands of gradients on finding that shape, and a report has time for only a few thousand.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from abtails.arrays import Floats
from abtails.lanes import kernel
from abtails.model.prior import Evidence, dimension, log_posterior

CHAINS = 2
_ACCEPTANCE = 0.75


@dataclass
class Chains:
    """The sampler's state: where each chain is, the axes along which it moves, and its step."""

    evidence: Evidence
    positions: list[Floats]
    axes: Floats
    step: float

    @classmethod
    def start(cls, evidence: Evidence, rng: np.random.Generator) -> "Chains":
        def loss(x: Floats) -> tuple[float, Floats]:
            value, slope = log_posterior(x, evidence)
            return (-value, -slope) if math.isfinite(value) else (1e300, x)

        size = dimension(evidence)
        options = {"maxiter": 120, "maxcor": 20, "gtol": 0.05, "ftol": 1e-6}
        mode = optimize.minimize(loss, np.zeros(size), jac=True, bounds=[(-8, 8)] * size, options=options).x
        there = loss(mode)[1]
        hessian = np.array([loss(mode + 0.02 * axis)[1] - there for axis in np.eye(size)]) / 0.02
        curvature, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        axes = directions / np.sqrt(np.maximum(np.abs(curvature), 1.0)) @ directions.T
        positions = [mode + 0.5 * axes @ rng.standard_normal(size) for _ in range(CHAINS)]
        return cls(evidence, positions, axes, 0.7 * size**-0.25)

    def warm_up(self, rounds: tuple[int, ...], leaps: int, rng: np.random.Generator) -> None:
        """After each round but the last, turn the axes to suit both the draws' spread and their gradients'."""
        for count in rounds[:-1]:
            draws, slopes = (each.reshape(CHAINS * count, -1) for each in self.run(count, leaps, rng, adapt=True))
            prior = len(self.axes) / 2 + 5
            spread, bend = (
                (centred.T @ centred + prior * np.eye(len(self.axes))) / (len(centred) + prior)
                for centred in (np.linalg.solve(self.axes, (draws - draws.mean(axis=0)).T).T, slopes)
            )
            half = _power(bend, 0.5)
            self.axes = self.axes @ _power(bend, -0.5) @ _power(half @ spread @ half, 0.25)
        self.run(rounds[-1], leaps, rng, adapt=True)

    def run(self, count: int, leaps: int, rng: np.random.Generator, *, adapt: bool = False) -> tuple[Floats, Floats]:
        """`count` more draws from each chain, and the gradients there along the axes."""
        noise = rng.standard_normal((CHAINS, count, len(self.axes)))
        uniform = rng.random((CHAINS, count, 2))

        def one(chain: int) -> tuple[Floats, Floats, float]:
            start, axes = self.positions[chain], np.ascontiguousarray(self.axes)
            return _chain(self.evidence, start, axes, self.step, leaps, adapt, noise[chain], uniform[chain])

        with ThreadPoolExecutor(CHAINS) as pool:
            draws, slopes, steps = map(np.array, zip(*pool.map(one, range(CHAINS)), strict=True))
        self.positions, self.step = [each[-1] for each in draws], float(np.exp(np.log(steps).mean()))
        return draws, slopes


def _power(matrix: Floats, power: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, 1e-12) ** power @ vectors.T)


@kernel
def _chain(
    evidence: Evidence,
    start: Floats,
    axes: Floats,
    step: float,
    leaps: int,
    adapt: bool,
    noise: Floats,
    uniform: Floats,
) -> tuple[Floats, Floats, float]:
    draws, slopes, x = np.empty(noise.shape), np.empty(noise.shape), start
    value, slope = log_posterior(x, evidence)
    slope = slope @ axes
    for i in range(len(noise)):
        # A step of random length gets through the narrow places, where one fixed length would stick.
        size = step * (0.3 + 1.1 * uniform[i, 0])
        new_x, new_value, new_slope, momentum = x, value, slope, noise[i]
        energy, gain = 0.5 * np.dot(momentum, momentum) - value, 0.0
        for _ in range(min(leaps, math.ceil(2.2 / size))):
            momentum = momentum + 0.5 * size * new_slope
            new_x = new_x + size * (axes @ momentum)
            new_value, new_slope = log_posterior(new_x, evidence)
            new_slope = new_slope @ axes
            momentum = momentum + 0.5 * size * new_slope
            gain = energy + new_value - 0.5 * np.dot(momentum, momentum)
            if not gain > -100:
                break
        chance = math.exp(min(gain, 0.0)) if gain > -100 else 0.0
        if uniform[i, 1] < chance:
            x, value, slope = new_x, new_value, new_slope
        if adapt:
            step *= math.exp((chance - _ACCEPTANCE) * 2 / (4 + i) ** 0.8)
        draws[i], slopes[i] = x, slope
    return draws, slopes, step
