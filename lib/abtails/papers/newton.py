"""Newton's method inside a box, for smooth functions of a few parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from abtails.arrays import Floats

Objective = Callable[[Floats], tuple[float, Floats, Floats]]
"""A function that returns its value, gradient and Hessian."""


@dataclass(frozen=True)
class Maximum:
    point: Floats
    value: float
    hessian: Floats
    converged: bool


def maximise(objective: Objective, start: Floats, lower: Floats, upper: Floats, *, tolerance: float) -> Maximum:
    """Climb until a full step promises to gain less than `tolerance`. Equal bounds fix a parameter."""
    point = np.clip(start, lower, upper)
    value, gradient, hessian = objective(point)
    reach = 1.5
    for _ in range(300):
        free = ~(((point <= lower) & (gradient <= 0)) | ((point >= upper) & (gradient >= 0)))
        curvature, axes = np.linalg.eigh(-hessian[free][:, free])
        step = np.zeros(point.size)
        # The absolute value turns a saddle's step uphill.
        step[free] = axes @ (axes.T @ gradient[free] / np.maximum(np.abs(curvature), 1e-10))
        promise = gradient @ step / 2
        if not promise > tolerance:
            return Maximum(point, value, hessian, bool(np.isfinite(promise)))
        length = min(reach, np.abs(step).max())
        step /= np.abs(step).max()
        for _ in range(12):
            trial = np.clip(point + length * step, lower, upper)
            outcome = objective(trial)
            if outcome[0] > value:
                break
            length /= 3
        else:  # What is left to gain is lost in the quadrature's error.
            return Maximum(point, value, hessian, bool(promise < 1e-2))
        point, (value, gradient, hessian), reach = trial, outcome, min(max(3 * length, 0.5), 4.0)
    return Maximum(point, value, hessian, False)
