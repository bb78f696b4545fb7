"""Elementary functions that vectorise, and linear algebra for matrices of a few dozen rows."""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit_simd

EXP_REACH = 60.0
"""`exp` holds its argument within this distance of 0."""


@jit_simd
def exp(x: float) -> float:
    """eˣ = (e^(x/256))²⁵⁶ to seven digits, by Taylor's series. libm's does not vectorise."""
    y = min(max(x, -EXP_REACH), EXP_REACH) * (1 / 256)
    high_terms = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040)))
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * high_terms)))
    for _ in range(8):
        y *= y
    return y


@jit_simd
def mills_ratio(z: float) -> float:
    """The normal law's tail over its density, for z ≥ 0 (Abramowitz and Stegun, 26.2.17)."""
    t = 1 / (1 + 0.2316419 * z)
    return t * (
        0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )


@jit_simd
def count_below(values: Floats, x: float) -> int:
    """How many of the rising values are below x. numba's `searchsorted` is slow to compile."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < x else (low, middle)
    return low


@jit_simd
def factorise(matrix: Floats) -> None:
    """Overwrite the lower triangle with its Cholesky factor; singular pivots are raised."""
    for j in range(len(matrix)):
        least = 1e-12 * matrix[j, j] + 1e-30
        for i in range(j, len(matrix)):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = math.sqrt(max(rest, least)) if i == j else rest / matrix[j, j]


@jit_simd
def solve(factor: Floats, right: Floats) -> Floats:
    """x such that L Lᵀ x = right, where L is the lower triangle of `factor`."""
    x = np.empty(len(right))
    for i in range(len(x)):
        rest = right[i]
        for k in range(i):
            rest -= factor[i, k] * x[k]
        x[i] = rest / factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * x[i]
    return x
