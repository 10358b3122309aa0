"""Linear algebra on many small problems at once.

The last axis of every array runs over the problems, so that the compiler turns each inner loop into vector
instructions. A symmetric matrix is kept as its lower triangle.
"""

import math

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.compiled import brief, inlined, jitable, kernel, summing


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
def assign(out: Floats, x: Floats) -> None:
    """`out[:] = x`."""
    for n in range(out.size):
        out[n] = x[n]


@inlined
def clear(out: Floats) -> None:
    for n in range(out.size):
        out[n] = 0.0


@summing
def dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for n in range(x.size):
        total += x[n] * y[n]
    return total


@summing
def dot3(x: Floats, y: Floats, z: Floats) -> float:
    total = 0.0
    for n in range(x.size):
        total += x[n] * y[n] * z[n]
    return total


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


@kernel
def invert(factor: Floats, whitened: Floats) -> None:
    """Overwrite a Cholesky factor with the inverse of its matrix, and a vector that it `whitened` with that inverse
    times the vector."""
    back_solve(factor, whitened)
    k, total = len(factor), np.empty(factor.shape[2])
    for i in range(k):
        for j in range(i):
            clear(total)
            for c in range(j, i):
                add(total, -1.0, factor[i, c], factor[c, j])
            multiply(factor[i, j], total, factor[i, i])
    for i in range(k):
        for j in range(i + 1):
            clear(total)
            for c in range(i, k):
                add(total, 1.0, factor[c, i], factor[c, j])
            assign(factor[i, j], total)


@jitable
def product(matrix: Floats, vectors: Floats) -> Floats:
    """`matrix @ vectors`, for one matrix that serves all the problems. Its zeros cost nothing."""
    out = np.zeros((len(matrix), vectors.shape[1]))
    for i in range(len(matrix)):
        for j in range(len(vectors)):
            if matrix[i, j]:
                add_scaled(out[i], matrix[i, j], vectors[j])
    return out


@brief
def inverse_of(matrix: Floats) -> tuple[Floats, float]:
    """The inverse of one whole covariance matrix, by Gauss and Jordan's elimination, and its log determinant."""
    k, inverse, log_determinant = len(matrix), np.empty(matrix.shape), 0.0
    for i in range(k):
        assign(inverse[i], matrix[i])
    for c in range(k):
        pivot, inverse[c, c] = max(inverse[c, c], 1e-300), 1.0
        log_determinant += math.log(pivot)
        for j in range(k):
            inverse[c, j] /= pivot
        for i in range(k):
            if i != c:
                multiple, inverse[i, c] = inverse[i, c], 0.0
                add_scaled(inverse[i], -multiple, inverse[c])
    return inverse, log_determinant


@brief
def scatter(rows: Floats, weight: Floats) -> Floats:
    """`(rows * weight) @ rows.T`."""
    out = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot3(rows[i], rows[j], weight)
    return out


@jitable
def add_product(out: Floats, symmetric: Floats, vector: Floats) -> None:
    """`out += symmetric @ vector`."""
    for i in range(len(vector)):
        for j in range(len(vector)):
            add(out[i], 1.0, entry(symmetric, i, j), vector[j])


@jitable
def square(root: Floats) -> Floats:
    """`root @ root.T`."""
    out = np.empty((len(root), len(root)))
    for i in range(len(root)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(root[i], root[j])
    return out
