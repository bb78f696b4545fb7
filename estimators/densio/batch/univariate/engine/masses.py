"""The count that a model expects in each cell, and its derivative by each parameter.

A model's parameters are one flat array: the coefficients of a fixed basis, then three numbers for
each unit: its size, centre and log width. A kernel model has no basis, and its sizes are log
counts. A network's sizes are its output weights.

`nodes` holds the cells' edges followed by their midpoints.
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit_simd
from densio.numerics.special import exp, mills_ratio

# The kinds of unit, as functions of t = (u − centre) / width.
KERNEL = 0  # A normal density
STEP = 1  # σ(t)
BUMP = 2  # 2σ(−t²)

# The places of a unit's parameters, and their number.
SIZE = 0
CENTRE = 1
LOG_WIDTH = 2
PER_UNIT = 3

MIN_MASS = 1e-12
"""Added to every cell, so that a value which the model misses costs much but not infinitely."""

NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


@jit_simd
def normal(z: float) -> tuple[float, float]:
    """The standard normal density and distribution function."""
    density = NORMAL_PEAK * exp(-z * z / 2)
    tail = density * mills_ratio(abs(z))
    return density, 1 - tail if z > 0 else tail


@jit_simd
def activation(t: float, kind: int) -> tuple[float, float]:
    """A hidden unit's output and slope."""
    is_bump = kind == BUMP
    logistic = 1 / (1 + exp(t * t if is_bump else -t))
    slope = logistic * (1 - logistic)
    return (2 * logistic, -4 * t * slope) if is_bump else (logistic, slope)


@jit_simd
def kernel_masses(theta: Floats, nodes: Floats, masses: Floats, jacobian: Floats) -> None:
    """Integrate Σ αₖ N(u; centreₖ, widthₖ²) over each cell."""
    cells = len(masses)
    below, density, moment = np.empty(cells + 1), np.empty(cells + 1), np.empty(cells + 1)
    masses.fill(MIN_MASS)
    for k in range(0, len(theta), PER_UNIT):
        count, centre = math.exp(theta[k + SIZE]), theta[k + CENTRE]
        sharpness = math.exp(-theta[k + LOG_WIDTH])
        for i in range(cells + 1):
            z = min(max((nodes[i] - centre) * sharpness, -10.0), 10.0)
            density[i], below[i] = normal(z)
            moment[i] = z * density[i]
        by_size, by_centre, by_width = jacobian[k], jacobian[k + CENTRE], jacobian[k + LOG_WIDTH]
        for i in range(cells):
            by_size[i] = count * max(below[i + 1] - below[i], 0.0)
            masses[i] += by_size[i]
        for i in range(cells):
            by_centre[i] = count * sharpness * (density[i] - density[i + 1])
            by_width[i] = count * (moment[i] - moment[i + 1])


@jit_simd
def network_masses(
    theta: Floats, kinds: Ints, basis: Floats, nodes: Floats, masses: Floats, jacobian: Floats
) -> None:
    """Integrate exp(Σ δᵢ basisᵢ(u) + Σ vₖ unitₖ(u)) over each cell, by Simpson's rule."""
    output = np.zeros(len(nodes))
    for p in range(len(basis)):
        coefficient, row = theta[p], basis[p]
        for i in range(len(nodes)):
            output[i] += coefficient * row[i]
    units = theta[len(basis) :]
    slopes = np.empty((len(units), len(nodes)))  # Of the output, by each of the units' parameters.
    for unit in range(len(kinds)):
        k, kind = PER_UNIT * unit, kinds[unit]
        weight, centre = units[k + SIZE], units[k + CENTRE]
        sharpness = math.exp(-units[k + LOG_WIDTH])
        by_size, by_centre, by_width = slopes[k], slopes[k + CENTRE], slopes[k + LOG_WIDTH]
        for i in range(len(nodes)):
            t = (nodes[i] - centre) * sharpness
            value, slope = activation(t, kind)
            by_size[i] = value
            by_centre[i] = -weight * slope * sharpness
            by_width[i] = -weight * slope * t
        for i in range(len(nodes)):
            output[i] += weight * by_size[i]
    for i in range(len(nodes)):
        output[i] = exp(output[i])

    # Simpson's rule gives each cell three terms, which also weigh the slopes at its three nodes.
    cells = len(masses)
    left, middle, right = np.empty(cells), np.empty(cells), np.empty(cells)
    at_midpoints = output[cells + 1 :]
    for i in range(cells):
        sixth = (nodes[i + 1] - nodes[i]) * (1 / 6)
        left[i], right[i] = sixth * output[i], sixth * output[i + 1]
        middle[i] = 4 * sixth * at_midpoints[i]
        masses[i] = left[i] + middle[i] + right[i] + MIN_MASS
    for p in range(len(theta)):
        slope_row = basis[p] if p < len(basis) else slopes[p - len(basis)]
        at_midpoints, row = slope_row[cells + 1 :], jacobian[p]
        for i in range(cells):
            row[i] = left[i] * slope_row[i] + middle[i] * at_midpoints[i]
            row[i] += right[i] * slope_row[i + 1]
