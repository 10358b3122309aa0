"""Hamiltonian Monte Carlo, for the parameters whose posterior has no standard form."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.random import Generator

from abtails.arrays import Floats
from abtails.estimators.compiled import kernel

# A path of π/2 would give an independent draw from a normal. A longer one overshoots, which helps a Gibbs sampler.
_PATH, _MOST_LEAPS, _ACCEPTED = 2.2, 12, 0.8
_Data = TypeVar("_Data")


class Particle(NamedTuple):
    """Some parameters, and how their steps are tuned."""

    position: Floats
    mass: Floats
    leap: Floats  # one number

    @classmethod
    def at(cls, position: Floats, observations: float) -> Self:
        return cls(position, np.full(position.size, 1.0 + observations), np.full(1, 0.3))


def stepper(
    log_density: Callable[[Floats, _Data, Floats], float],
) -> Callable[[Particle, _Data, float, Generator], None]:
    """Compile one step. `log_density(position, data, gradient)` must fill in its last argument.

    The step takes a rate of `tuning`, which is 0 once draws are kept.
    """

    def step(particle: Particle, data: _Data, tuning: float, rng: Generator) -> None:
        mass, size, leap = particle.mass, particle.mass.size, particle.leap[0] * (0.8 + 0.4 * rng.random())
        position, momentum, gradient = np.empty(size), np.empty(size), np.empty(size)
        for j in range(size):
            position[j] = particle.position[j]
        leaps, gain = min(math.ceil(_PATH / leap), _MOST_LEAPS), 0.0
        for turn in range(leaps + 1):
            density = log_density(position, data, gradient)
            if turn == 0:
                gain -= density
                for j in range(size):
                    # At the mode, the mean square of the gradient is the curvature.
                    mass[j] = max(mass[j] * (1 + tuning / 3 * (min(gradient[j] ** 2 / mass[j], 8.0) - 1)), 1.0)
                    momentum[j] = math.sqrt(mass[j]) * rng.standard_normal()
                    gain += 0.5 * momentum[j] ** 2 / mass[j]
            for j in range(size):
                momentum[j] += leap * gradient[j] * (1.0 if 0 < turn < leaps else 0.5)
                position[j] += leap * momentum[j] / mass[j] * (turn < leaps)
        gain += density
        for j in range(size):
            gain -= 0.5 * momentum[j] ** 2 / mass[j]
        accepted = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        particle.leap[0] *= math.exp(tuning * (accepted - _ACCEPTED))
        if rng.random() < accepted:
            for j in range(size):
                particle.position[j] = position[j]

    step.__qualname__ = f"step_{log_density.__name__}"
    return kernel(step)
