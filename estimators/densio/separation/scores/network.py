"""Learn a score ψ = −p′/p (the MLP paper's eq. 15) as a network with one hidden layer.

    ψ(y) = θ₀ + θ₁ y + Σₖ θₖ σ((y − cₖ) / sₖ)

is the score of the density exp(−∫ψ). The hidden units are not trained: they sit at quantiles, in
levels that halve in width. So the output weights follow from score matching: for any φ,
E[φ ψ] = E[φ′], and if the units are made orthonormal, each weight is just the mean of φ′.
Weights are shrunk as far as they may be noise, and a level is refined only where it found detail.
A weight's t² is its square over its sampling variance, so it is about 1 for pure noise.

For y of mean 0 and variance 1, the orthonormal units 1 and y get the weights 0 and 1 whatever the
distribution, so only the rest is fitted. Functions of y are held as their values at the nodes
between cells, and are linear in between.
"""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_simd
from densio.separation.scores.cells import CellMasses

UNIT_WIDTH = 0.55
"""A unit's width, as a fraction of the distance to its neighbours."""

FIRST_LEVEL_NOISE = 0.7
"""The first level's weights are multiplied by 1 − FIRST_LEVEL_NOISE / (their mean t²)."""

FINER_LEVEL_NOISE = 1.4
"""The same for each later level."""

MIN_FIRST_LEVEL_FACTOR = 0.2
"""The first level's weights are shrunk no further than this, so that a weak source is followed."""

SIGNIFICANT_T_SQUARED = 9.0
"""A weight whose t² is above this is kept even if the rest of its level is noise."""

FULL_LEVELS = 2
"""The levels that get all their units."""

PROMISING_T_SQUARED = 2.5
"""In later levels, a unit is added only beside one whose t² is above this."""

BANDWIDTH_RIDGE = 0.05
"""A penalty that keeps differences of broad units from making detail finer than the bandwidth."""

RIDGE = 1e-9
"""Added to divisors. It also silences a unit that the earlier ones already span."""


@jit
def fit_score(cells: CellMasses, levels: int, bandwidth: float) -> tuple[Floats, float, float]:
    """ψ(y) − y at the nodes, the Fisher information E[ψ′], and the Σt² of the full levels.

    The first level has 3 units, and later ones 4, 8, … in between. None is finer than `bandwidth`.
    Units sit at numbered places among the quantiles, and are `gap` places from their neighbours.
    """
    places = 2 << levels
    quantiles = _quantiles(cells, places)
    units, score = np.empty((places + 1, len(cells.nodes))), np.zeros(len(cells.nodes))
    weights, t_squared = np.empty(places + 1), np.empty(places + 1)
    # Units 0 and 1 are the functions 1 and y.
    for node in range(len(score)):
        units[0, node], units[1, node] = 1.0, cells.nodes[node]
    _orthonormalise(units, 1, RIDGE, cells)

    fisher, non_gaussianity, count = 1.0, 0.0, 2
    promising = np.zeros(places + 1, np.bool_)
    for level in range(levels):
        first, gap = count, places >> (level + 2)
        for place in range(gap, places, 2 * gap if level else gap):
            if level < FULL_LEVELS or promising[place]:
                width = max(UNIT_WIDTH * _spacing(quantiles, place, gap), bandwidth)
                _sigmoid(cells.nodes, quantiles[place], width, units[count])
                ridge = RIDGE + BANDWIDTH_RIDGE * gap / places * (bandwidth / width) ** 4
                weights[count], t_squared[count] = _orthonormalise(units, count, ridge, cells)
                for near in range(max(place - gap, 0), min(place + gap, places)):
                    promising[near] = t_squared[count] > PROMISING_T_SQUARED
                count += 1
        # Shrink this level's weights, and add its units to the score.
        total = t_squared[first:count].sum()
        non_gaussianity += total if level < FULL_LEVELS else 0.0
        for k in range(first, count):
            fraction = _shrinkage_factor(t_squared[k], total / (count - first), level)
            _add(score, fraction * weights[k], units[k])
            fisher += fraction * weights[k] ** 2
    return score, fisher, non_gaussianity


@jit
def _quantiles(cells: CellMasses, places: int) -> Floats:
    """The quantiles at the levels sin²(πk / 2 places).

    These crowd at both ends, where the score of a bounded distribution is steep.
    """
    quantiles, cell, below = np.empty(places + 1), 0, 0.0
    for k in range(places + 1):
        level = np.sin(np.pi / 2 * k / places) ** 2
        while cell < len(cells.masses) - 1 and below + cells.masses[cell] < level:
            below += cells.masses[cell]
            cell += 1
        fraction = min((level - below) / cells.masses[cell], 1.0)
        quantiles[k] = cells.nodes[cell] + fraction * (cells.nodes[cell + 1] - cells.nodes[cell])
    return quantiles


@jit
def _spacing(quantiles: Floats, place: int, gap: int) -> float:
    """The distance to the neighbouring units. An outermost one must not heed a lone far sample."""
    left = quantiles[place] - quantiles[place - gap]
    right = quantiles[place + gap] - quantiles[place]
    if place == gap:
        left = min(left, 2 * right)
    if place + gap == len(quantiles) - 1:
        right = min(right, 2 * left)
    return float(left + right) / 2


@jit_simd
def _sigmoid(y: Floats, centre: float, width: float, out: Floats) -> None:
    """The logistic function, scaled to ±1, by a rational formula that needs no exponential."""
    gain = 0.5 / width
    for node in range(len(y)):
        z = min(max((y[node] - centre) * gain, -3.0), 3.0)
        out[node] = z * (27 + z * z) / (27 + 9 * z * z)


@jit_simd
def _orthonormalise(units: Floats, k: int, ridge: float, cells: CellMasses) -> tuple[float, float]:
    """One Gram-Schmidt step, for unit k. Returns its weight E[φ′] and the t² of that."""
    unit, nodes = units[k], len(cells.nodes)
    for earlier in range(k):
        overlap = 0.0
        for node in range(nodes):
            overlap += unit[node] * units[earlier, node] * cells.node_masses[node]
        _add(unit, -overlap, units[earlier])
    norm = ridge
    for node in range(nodes):
        norm += unit[node] * unit[node] * cells.node_masses[node]
    gain = 1 / np.sqrt(norm)
    for node in range(nodes):
        unit[node] *= gain
    mean, mean_square = 0.0, RIDGE
    for cell in range(nodes - 1):
        slope = (unit[cell + 1] - unit[cell]) / (cells.nodes[cell + 1] - cells.nodes[cell])
        mean += cells.masses[cell] * slope
        mean_square += cells.masses[cell] * slope * slope
    return mean, cells.samples * mean * mean / mean_square


@jit
def _shrinkage_factor(own: float, level_mean: float, level: int) -> float:
    """James-Stein shrinkage, by the t² of the whole level or of this unit, whichever keeps more."""
    noise, least = (
        (FIRST_LEVEL_NOISE, MIN_FIRST_LEVEL_FACTOR) if level == 0 else (FINER_LEVEL_NOISE, 0.0)
    )
    return max(least, 1 - noise / (level_mean + RIDGE), 1 - SIGNIFICANT_T_SQUARED / (own + RIDGE))


@jit_simd
def _add(total: Floats, weight: float, unit: Floats) -> None:
    for node in range(len(total)):
        total[node] += weight * unit[node]
