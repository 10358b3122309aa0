"""Linear algebra on many small problems at once.

The last axis of every array runs over the problems, so that the compiler turns each inner loop into vector
instructions. A symmetric matrix is kept as its lower triangle.
"""

import math

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import inlined, jitable


@inlined
def add(out: Floats, factor: float, x: Floats, y: Floats) -> None:
    """`out += factor * x * y`, with no temporary array."""
    for n in range(out.size):
        out[n] += factor * x[n] * y[n]


@inlined
def add_scaled(out: Floats, factor: float, x: Floats) -> None:
    """`out += factor * x`."""
    for n in range(out.size):
        out[n] += factor * x[n]


@inlined
def multiply(out: Floats, x: Floats, y: Floats) -> None:
    """`out[:] = x * y`."""
    for n in range(out.size):
        out[n] = x[n] * y[n]


@inlined
def scale(out: Floats, x: Floats) -> None:
    """`out *= x`."""
    for n in range(out.size):
        out[n] *= x[n]


@inlined
def entry(symmetric: Floats, i: int, j: int) -> Floats:
    return symmetric[max(i, j), min(i, j)]  # type: ignore[no-any-return]


@jitable
def cholesky(matrix: Floats) -> None:
    """Overwrite a symmetric matrix with its Cholesky factor, whose diagonal is kept as its reciprocal."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            here = matrix[i, j]
            for c in range(j):
                add(here, -1.0, matrix[i, c], matrix[j, c])
            if j < i:
                scale(here, matrix[j, j])
        diagonal = matrix[i, i]
        for n in range(diagonal.size):
            diagonal[n] = 1 / math.sqrt(max(diagonal[n], 1e-12))


@jitable
def whiten(factor: Floats, vector: Floats) -> None:
    """Overwrite a vector with `factor⁻¹ @ vector`."""
    for i in range(len(factor)):
        for j in range(i):
            add(vector[i], -1.0, factor[i, j], vector[j])
        scale(vector[i], factor[i, i])


@jitable
def back_solve(factor: Floats, vector: Floats) -> None:
    """Overwrite a vector with `factor.T⁻¹ @ vector`."""
    for i in range(len(factor) - 1, -1, -1):
        for j in range(i + 1, len(factor)):
            add(vector[i], -1.0, factor[j, i], vector[j])
        scale(vector[i], factor[i, i])


@jitable
def invert(factor: Floats) -> None:
    """Overwrite a Cholesky factor with the inverse of the matrix that it came from."""
    k, total = len(factor), np.empty(factor.shape[2])
    for i in range(k):
        for j in range(i):
            total[:] = 0.0
            for c in range(j, i):
                add(total, -1.0, factor[i, c], factor[c, j])
            multiply(factor[i, j], total, factor[i, i])
    for i in range(k):
        for j in range(i + 1):
            total[:] = 0.0
            for c in range(i, k):
                add(total, 1.0, factor[c, i], factor[c, j])
            factor[i, j] = 0.0
            add_scaled(factor[i, j], 1.0, total)


@jitable
def times(symmetric: Floats, vector: Floats) -> Floats:
    out = np.zeros(vector.shape)
    for i in range(len(vector)):
        for j in range(len(vector)):
            add(out[i], 1.0, entry(symmetric, i, j), vector[j])
    return out


@jitable
def product(matrix: Floats, vectors: Floats) -> Floats:
    """`matrix @ vectors`, for one matrix that serves all the problems. Its zeros cost nothing."""
    out = np.zeros((len(matrix), vectors.shape[1]))
    for i in range(len(matrix)):
        for j in range(len(vectors)):
            if matrix[i, j]:
                add_scaled(out[i], matrix[i, j], vectors[j])
    return out
