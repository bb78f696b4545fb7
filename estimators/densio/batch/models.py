"""Models on a grid of cells, and how they grow one unit at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints

from .axes import Axis
from .cells import Cells
from .engine.ascent import FAR, climb
from .engine.growth import KIND, catalogue, shortlist, split_worst_kernel
from .engine.masses import BUMP, KERNEL, LOG_WIDTH, PER_UNIT, SIZE, STEP

KERNEL_PRIOR = np.array([0.5, 0.1, 3.0])
"""Prior precisions of a kernel's log weight, centre and log width. The first and last are about
their means over the kernels, and worth one or two values."""

TIED_PRIOR = np.array([0.5, 0.1, 1e6])

UNIT_PRIOR = np.array([0.01, 0.3, 0.2])
"""Prior precisions of a hidden unit's output weight, centre and log width."""

DIRECT_PRIOR = 1e-4
"""The polynomial's coefficients are as good as free."""

TRIAL_STEPS, FULL_STEPS = 3, 60
"""Rival starts each get a few steps of ascent, and the best of them gets the rest."""

LAYER_UNITS, LAYER_WIDTH, LAYER_SCALES = 24, 0.9, (1.0, 2.5)
"""A fixed layer has a row of up to so many narrow bumps, so wide at n = 200, and a row of
wider ones."""

SMOOTHNESS, TALLEST = 3, 1.0
"""A bump's prior height grows with this power of its width, up to a limit."""

LAYER_SPREADS = (0.02, 0.07, 0.2, 0.6, 1.8, 5.0)
"""Prior standard deviations of the narrow bumps' weights, from nearly a parabola upwards."""

NO_UNITS = np.empty(0, np.int64)
NO_BASIS = np.empty((0, 0))
NO_LAYER = np.empty((0, 2))


class Grid(NamedTuple):
    """Cells on one axis. An open grid has one more cell on each side, out to the bounds."""

    axis: Axis
    nodes: Floats
    counts: Floats
    is_open: bool

    @classmethod
    def closed(cls, cells: Cells, axis: Axis) -> "Grid":
        axis, edges = axis.standardised(cells.edges, cells.counts)
        return cls(axis, _nodes(edges), cells.counts, False)

    def opened(self, cells: Cells) -> "Grid":
        edges, counts = self.edges, self.counts
        (low, high), (under, over) = cells.bounds, cells.beyond
        with np.errstate(over="ignore"):
            outer = np.minimum(np.maximum(self.axis(np.array(cells.bounds)), -FAR), FAR)
        first, stop = int(low == cells.edges[0]), None if high > cells.edges[-1] else -1
        edges = np.concatenate((outer[:1], edges, outer[1:]))[first:stop]
        counts = np.concatenate(([under], counts, [over]))[first:stop]
        return Grid(self.axis, _nodes(edges), counts, True)

    def recut(self, edges: Floats, counts: Floats) -> "Grid":
        """Other cells, given in x, on the same axis."""
        return Grid(self.axis, _nodes(self.axis(edges)), counts, False)

    @property
    def edges(self) -> Floats:
        return self.nodes[: len(self.counts) + 1]


class Model(NamedTuple):
    """The end of one ascent. `engine.masses` lays out `theta`, and `climb` explains the rest."""

    grid: Grid
    kinds: Ints
    layer: Floats
    """A row of centre and width for each fixed bump."""
    theta: Floats
    masses: Floats
    jacobian: Floats
    likelihood: float
    prior: float
    occam: float
    converged: bool
    is_tied: bool = False

    @property
    def is_mixture(self) -> bool:
        return len(self.theta) == PER_UNIT * len(self.kinds)

    @property
    def units(self) -> Floats:
        """A row of size, centre and log width for each unit that was free to move."""
        return self.theta[len(self.theta) - PER_UNIT * len(self.kinds) :].reshape(-1, PER_UNIT)


def grow_kernels(grid: Grid, tries: int = 1) -> Iterator[Model]:
    """Mixtures of 1, 2, 3, … kernels."""
    kinds, precision = np.array([KERNEL]), KERNEL_PRIOR
    start = np.array([math.log(grid.counts.sum()), 0.0, 0.0])
    model = _best(grid, NO_BASIS, precision, [(start, kinds)])
    yield model
    candidates, profiles = catalogue(grid.nodes, True)
    while True:
        state = grid.counts, model.masses, model.jacobian
        kinds, precision = (
            np.full(len(kinds) + 1, KERNEL),
            np.concatenate((precision, KERNEL_PRIOR)),
        )
        units = shortlist(candidates, profiles, *state, 1e-12, tries)
        starts = [np.concatenate((model.theta, unit[:KIND])) for unit in units]
        starts.append(split_worst_kernel(model.theta, *state))
        model = _best(grid, NO_BASIS, precision, [(start, kinds) for start in starts])
        yield model


def tie_widths(model: Model) -> Model:
    """The mixture with one width for all its kernels."""
    start = model.units.copy()
    counts = np.exp(start[:, SIZE])
    start[:, LOG_WIDTH] = start[:, LOG_WIDTH] @ counts / counts.sum()
    precision = np.concatenate([TIED_PRIOR] * len(start))
    tied = _best(model.grid, NO_BASIS, precision, [(start.ravel(), model.kinds)])
    return tied._replace(is_tied=True)


def polynomial(grid: Grid, degree: int) -> Model:
    """The network without hidden units, exp(δ₀ + δ₁u + … + δ_d uᵈ)."""
    span = grid.edges[-1] - grid.edges[0]
    start = np.zeros(degree + 1)
    start[0] = math.log(grid.counts.sum() / (span if degree < 2 else 2.5))
    start[2:3] = -0.5 / (1 + span * span / 400)  # A normal law, widened to reach a long tail.
    precision = np.full(degree + 1, DIRECT_PRIOR)
    return _best(grid, _powers(grid, degree), precision, [(start, NO_UNITS)])


def grow_network(model: Model, tries: int = 1, bumps: bool = True) -> Iterator[Model]:
    """Networks of 1, 2, 3, … hidden units, grown from one that has none."""
    grid, precision = model.grid, np.full(len(model.theta), DIRECT_PRIOR)
    basis = _powers(grid, len(model.theta) - 1)
    candidates, profiles = catalogue(grid.nodes, False)
    if not bumps:
        is_step = candidates[:, KIND] != BUMP
        candidates, profiles = candidates[is_step], profiles[is_step]
    while True:
        state = grid.counts, model.masses, model.jacobian
        starts = [
            (np.concatenate((model.theta, unit[:KIND])), np.array([*model.kinds, int(unit[KIND])]))
            for unit in shortlist(candidates, profiles, *state, UNIT_PRIOR[0], tries)
        ]
        precision = np.concatenate((precision, UNIT_PRIOR))
        model = _best(grid, basis, precision, starts)
        yield model


def spread_network(bare: Model, hidden: int, bumps: bool) -> Model:
    """The summit reached from units that each cover an equal share of the sample.

    Without bumps, two steps stand in for each.
    """
    grid, groups = bare.grid, hidden if bumps else (hidden + 1) // 2
    below = np.concatenate(([0.0], np.cumsum(grid.counts))) / grid.counts.sum()
    levels = (np.arange(groups)[:, None] + [0.05, 0.95]) / groups
    ends = np.interp(levels, below, grid.edges)
    spans = np.maximum(ends[:, 1] - ends[:, 0], 1e-6)
    if bumps:
        units = np.column_stack((np.ones(groups), ends.mean(axis=1), np.log(spans / 2)))
    else:
        signs, log_widths = np.tile([1.0, -1.0], groups), np.repeat(np.log(spans / 8), 2)
        units = np.column_stack((signs, ends.ravel(), log_widths))[:hidden]
    precision = np.concatenate(
        (np.full(len(bare.theta), DIRECT_PRIOR), np.tile(UNIT_PRIOR, hidden))
    )
    start = np.concatenate((bare.theta, units.ravel())), np.full(hidden, BUMP if bumps else STEP)
    return _best(grid, _powers(grid, len(bare.theta) - 1), precision, [start])


def loosen_layer(parabola: Model) -> Iterator[Model]:
    """Networks with a fixed layer of evenly spaced bumps, under ever weaker priors.

    Many small corrections suit a smooth law better than a few free units do.
    """
    grid = parabola.grid
    low, high = grid.edges[0], grid.edges[-1]
    fineness = (grid.counts.sum() / 200) ** -0.1  # A larger sample resolves finer detail.
    width = max(LAYER_WIDTH * fineness, 1.25 * (high - low) / (LAYER_UNITS - 1))
    rows = []
    for scale in LAYER_SCALES:
        gaps = math.ceil(1.25 * (high - low) / (scale * width))
        rows += [(low + (high - low) * i / gaps, scale * width) for i in range(gaps + 1)]
    layer, units = np.array(rows), len(rows)
    bumps = 1 - np.tanh(((grid.nodes - layer[:, :1]) / layer[:, 1:]) ** 2 / 2)
    basis = np.concatenate((_powers(grid, 2), bumps))
    theta = np.concatenate((parabola.theta, np.zeros(units)))
    precision = np.full(len(theta), DIRECT_PRIOR)
    for spread in np.multiply(LAYER_SPREADS, fineness**1.5):
        precision[3:] = (
            np.minimum(spread * (layer[:, 1] / width) ** SMOOTHNESS, max(spread, TALLEST)) ** -2
        )
        summit = climb(theta, NO_UNITS, precision, basis, grid.nodes, grid.counts, FULL_STEPS)
        model = Model(grid, NO_UNITS, layer, *summit)
        theta = model.theta
        # What the layer costs in evidence, over the parabola alone.
        yield model._replace(occam=model.occam - parabola.occam - model.prior)


def _best(grid: Grid, basis: Floats, precision: Floats, starts: list[tuple[Floats, Ints]]) -> Model:
    """Climb a little from each start, and to the summit from the one that got highest."""
    problem = precision, basis, grid.nodes, grid.counts
    theta, kinds = starts[0]
    if len(starts) > 1:
        trials = (Model(grid, k, NO_LAYER, *climb(s, k, *problem, TRIAL_STEPS)) for s, k in starts)
        best = max(trials, key=lambda trial: trial.likelihood + trial.prior)
        if best.converged:
            return best
        theta, kinds = best.theta, best.kinds
    return Model(grid, kinds, NO_LAYER, *climb(theta, kinds, *problem, FULL_STEPS))


def _nodes(edges: Floats) -> Floats:
    return np.concatenate((edges, (edges[1:] + edges[:-1]) / 2))


def _powers(grid: Grid, degree: int) -> Floats:
    powers = np.ones((degree + 1, len(grid.nodes)))
    for power in range(degree):
        np.multiply(powers[power], grid.nodes, out=powers[power + 1])
    return powers
