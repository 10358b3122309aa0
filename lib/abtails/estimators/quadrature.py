"""The trapezoid rule's grid in log λ, for integrals over a Student-t's mixing variable λ ~ Gamma(shape, rate shape)."""

import math

from abtails.estimators.compiled import inlined

LANES = 64
"""The kernels work on so many integrals at once, in their innermost loop, which the compiler can then vectorise."""
FINE, COARSE = 19.0, 9.0
"""A grid's depth sets its error, which is near exp(−depth). The coarse one has a third of the nodes."""


@inlined
def log_gamma_constant(shape: float) -> float:
    """The density of x = log λ, for λ ~ Gamma(shape, rate shape), is exp(this + shape·(x − λ))."""
    return shape * math.log(shape) - math.lgamma(shape)


@inlined
def grid_top(shape: float, depth: float) -> float:
    """The largest log λ that matters."""
    fall = (depth + 2.0) / shape
    return math.log(1.0 + fall + math.sqrt(2.0 * fall))


@inlined
def grid_step(shape: float, depth: float) -> float:
    """The trapezoid rule's step in log λ."""
    return 1.0 / math.sqrt(depth * (0.0605 * shape + 0.0139 * depth))


@inlined
def grid_bottom(shape: float, neg_loglik: float, extent: float, depth: float) -> float:
    """The smallest log λ that matters: the nearer of two points, past each of which nothing is left.

    Past the first, λ's own distribution has too little mass to make up for `neg_loglik`, the negative log
    likelihood at λ = 1. Past the second, the prior's variance is far beyond `extent`, the squared residual
    plus the noise variance in units of the scale, and the likelihood is falling too.
    """
    by_mass = (depth + neg_loglik) / shape
    by_extent = depth / (shape + 0.5)
    return -min(
        by_mass + min(1.0, math.sqrt(2.0 * by_mass)),
        by_extent + min(1.0, math.sqrt(2.0 * by_extent)) + math.log(1.0 + extent / (2.0 * shape)),
    )
