"""Learn every output's score, and evaluate it at every sample."""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit
from densio.separation.scores.cells import (
    BinGrid,
    CellMasses,
    assign_bins,
    look_up,
    make_cells,
    make_grid,
    tabulate,
)
from densio.separation.scores.network import fit_score
from densio.separation.signals import Signals

MIN_BINS = 512
MAX_BINS = 16384
MIN_CELLS = 24
MAX_LEVELS = 5

# The resolution of the initial search's scores. Finer detail would make more local minima.
COARSE_BINS = 96
COARSE_CELLS = 8
COARSE_BANDWIDTH = 0.25

OUTER_SAMPLES = 8
"""An output's extent leaves out this many samples on each side."""

NO_ARRAY = np.empty((0, 0), np.float32)
"""Stands in for an array that need not be filled. None would make numba compile twice."""


class Scores(NamedTuple):
    """What was learned about each output."""

    fisher: Floats
    """The Fisher information E[ψ′], which is 1 for a Gaussian and more for all else."""
    non_gaussianity: Floats
    """A test statistic. For a Gaussian it is about χ² with 7 degrees of freedom."""
    extent: Floats
    """How far from 0 the output reaches."""


def fine_scores(
    outputs: Signals, bandwidth: Floats, scores: Signals, curvatures: Signals = NO_ARRAY
) -> Scores:
    """Fill `scores` with ψ, as sharp as the number of samples and each output's `bandwidth` allow.

    Outputs must have mean 0 and variance 1. A bandwidth is the least width of a hidden unit, in
    standard deviations. `curvatures` is filled with max(ψ′, 0) over its mean.
    """
    count, samples = outputs.shape
    # The solver could bend an output to fit any feature that rests on fewer samples than about
    # half the number of outputs. The outermost unit of L levels rests on 0.6 n / 4ᴸ.
    features = samples / (count / 2 + 1)
    levels = min(max(round(math.log(features, 4)), 1), MAX_LEVELS)
    bins = min(max(int(4 * features), MIN_BINS), MAX_BINS)
    grid = make_grid(samples, bins, max(2 << levels, MIN_CELLS))
    learned = Scores(*_score_each(outputs, grid, levels, bandwidth, scores, curvatures))
    scores += outputs  # Not through the bins, whose rounding would drown a faint ψ(y) − y.
    return learned


def coarse_scores(outputs: Signals) -> tuple[Signals, Scores]:
    """ψ(y) − y for outputs that are still mixed, from three broad units. It overwrites them."""
    grid = make_grid(outputs.shape[1], COARSE_BINS, COARSE_CELLS)
    bandwidth = np.full(len(outputs), COARSE_BANDWIDTH)
    return outputs, Scores(*_score_each(outputs, grid, 1, bandwidth, outputs, NO_ARRAY))


@jit
def _score_each(
    outputs: Signals,
    grid: BinGrid,
    levels: int,
    bandwidth: Floats,
    scores: Signals,
    curvatures: Signals,
) -> tuple[Floats, Floats, Floats]:
    """Fill `scores` with ψ(y) − y, and return the fields of `Scores`."""
    count, samples = outputs.shape
    fisher, non_gaussianity, extent = np.empty(count), np.empty(count), np.empty(count)
    assigned = np.empty(samples, np.uint16)
    for i in range(count):
        assign_bins(outputs[i], len(grid.centres), assigned)
        cells = make_cells(assigned, grid)
        score, fisher[i], non_gaussianity[i] = fit_score(cells, levels, bandwidth[i])
        extent[i], slopes = _extent(cells), _slopes(cells, score)
        look_up(tabulate(cells, score, slopes, grid), assigned, scores[i])
        if len(curvatures):
            flat = np.zeros(len(slopes))
            look_up(
                tabulate(cells, _curvatures(cells, slopes), flat, grid), assigned, curvatures[i]
            )
    return fisher, non_gaussianity, extent


@jit
def _slopes(cells: CellMasses, score: Floats) -> Floats:
    """ψ′ − 1 in each cell, from ψ(y) − y at the nodes."""
    slopes = np.empty(len(cells.masses))
    for cell in range(len(slopes)):
        slopes[cell] = (score[cell + 1] - score[cell]) / (cells.nodes[cell + 1] - cells.nodes[cell])
    return slopes


@jit
def _curvatures(cells: CellMasses, slopes: Floats) -> Floats:
    """max(ψ′, 0) in each cell, over its mean."""
    curvatures, mean = np.empty(len(slopes)), 0.0
    for cell in range(len(slopes)):
        mean += cells.masses[cell] * max(slopes[cell] + 1, 0.0)
    for cell in range(len(slopes)):
        curvatures[cell] = max(slopes[cell] + 1, 0.0) / mean
    return curvatures


@jit
def _extent(cells: CellMasses) -> float:
    outer, below, extent = min(OUTER_SAMPLES / cells.samples, 0.25), 0.0, 0.0
    for cell in range(len(cells.masses)):
        below += cells.masses[cell]
        if outer < below < 1 - outer:
            extent = max(extent, abs(cells.nodes[cell + 1]))
    return extent
