"""Linear algebra for matrices of a few dozen rows, where a call of LAPACK would cost more."""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit
from densio.numerics.search import unsigned

RELATIVE_PIVOT = 1e-12
"""A pivot below this share of its diagonal entry is mostly rounding error."""

TINY_PIVOT = 1e-30
"""A least pivot for a matrix of which nothing is known."""


@jit
def cholesky(matrix: Floats, least_pivot: float) -> None:
    """Overwrite the lower triangle with L, where L Lᵀ = matrix.

    Pivots are raised to `least_pivot`, so a singular matrix gets a finite factor.
    """
    for j in range(len(matrix)):
        pivot = matrix[j, j]
        for k in range(j):
            pivot -= matrix[j, unsigned(k)] ** 2
        matrix[j, j] = math.sqrt(max(pivot, least_pivot, RELATIVE_PIVOT * matrix[j, j]))
        reciprocal = 1 / matrix[j, j]
        for i in range(j + 1, len(matrix)):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, unsigned(k)] * matrix[j, unsigned(k)]
            matrix[i, j] = rest * reciprocal


@jit
def cholesky_solve(factor: Floats, right: Floats) -> Floats:
    """x such that L Lᵀ x = right, where L is the lower triangle of `factor`."""
    x = np.empty(len(factor))
    for i in range(len(x)):
        rest = right[i]
        for k in range(i):
            rest -= factor[i, k] * x[k]
        x[i] = rest * (1 / factor[i, i])
    for i in range(len(x) - 1, -1, -1):
        x[i] *= 1 / factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * x[i]
    return x
