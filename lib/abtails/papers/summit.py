"""The nearest maximum of the tail fit's likelihood, over `M`, `log s` and `log α`."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize

from abtails.arrays import Floats
from abtails.papers import marginal
from abtails.papers.estimates import Observations
from abtails.papers.prior import Prior

# Beyond the upper end, no history tells a Student-t from a normal.
ALPHA_RANGE = (0.2, 100.0)
LOWER = np.array([-np.inf, math.log(1e-18), math.log(ALPHA_RANGE[0])])
UPPER = np.array([np.inf, math.log(1e12), math.log(ALPHA_RANGE[1])])


@dataclass(frozen=True)
class Summit:
    """Where a climb ended, with the weighted log-likelihood and its Hessian there."""

    point: Floats
    value: float
    hessian: Floats
    converged: bool


def prior_at(point: Floats) -> Prior:
    return Prior(float(point[0]), math.exp(point[1]), math.exp(point[2]))


def climb(data: Observations, start: Floats, *, fix_alpha: bool = False) -> Summit:
    """Climb by L-BFGS-B, in coordinates in which the curvature at the start is 1."""

    @cache
    def at(*point: float) -> tuple[float, Floats, Floats]:
        found = marginal.derivatives(data.effect, data.se, prior_at(np.array(point)), data.weight)
        return float(data.weight @ found.log_density), data.weight @ found.scores, found.hessian

    start = np.clip(start, LOWER, UPPER)
    origin, _, hessian = at(*start)
    curvature, axes = np.linalg.eigh(-hessian)
    # Being triangular, the basis leaves α a coordinate of its own, and so keeps its bounds simple.
    basis = np.linalg.inv(np.linalg.cholesky((axes * np.maximum(np.abs(curvature), 1.0)) @ axes.T).T)
    low, high = (0.0, 0.0) if fix_alpha else (np.array([LOWER[2], UPPER[2]]) - start[2]) * (1 + 1e-12) / basis[2, 2]

    def place(step: Floats) -> Floats:
        return np.asarray(np.clip(start + basis @ step, LOWER, UPPER))

    def loss(step: Floats) -> tuple[float, Floats]:
        value, gradient, _ = at(*place(step))
        return origin - value, -gradient @ basis

    # With every coordinate bounded, the first step is a whole Newton step.
    bounds, options = [(-1e4, 1e4), (-1e4, 1e4), (low, high)], {"gtol": 1e-2 if fix_alpha else 1e-4, "ftol": 0.0}
    point = place(optimize.minimize(loss, np.zeros(3), jac=True, bounds=bounds, options=options).x)
    value, gradient, hessian = at(*point)
    free = (point > LOWER) & (point < UPPER) & [True, True, not fix_alpha]
    left_to_gain = gradient[free] @ np.linalg.pinv(-hessian[free][:, free]) @ gradient[free] / 2
    return Summit(point, value, hessian, bool(abs(left_to_gain) < 1e-2))
