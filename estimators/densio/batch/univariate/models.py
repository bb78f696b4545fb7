"""Models on a grid of cells, and how they grow one unit at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.univariate.engine.growth import (
    KIND,
    candidate_units,
    shortlist,
    split_worst_kernel,
)
from densio.batch.univariate.engine.masses import BUMP, KERNEL, LOG_WIDTH, PER_UNIT, SIZE, STEP
from densio.batch.univariate.engine.optimiser import maximise
from densio.batch.univariate.grid import CellGrid

KERNEL_PRIOR = np.array([0.5, 0.1, 3.0])
"""Prior precisions of a kernel's log weight, centre and log width. The first and last are drawn
toward their means over the kernels, as strongly as one or two values would draw them."""

TIED_PRIOR = np.array([0.5, 0.1, 1e6])
"""Like KERNEL_PRIOR, but so strong on the widths that they become equal."""

UNIT_PRIOR = np.array([0.01, 0.3, 0.2])
"""Prior precisions of a hidden unit's output weight, centre and log width."""

DIRECT_PRIOR = 1e-4
"""The prior precision of the polynomial's coefficients, which are as good as free."""

TRIAL_STEPS = 3
"""The optimiser's steps from each starting point. The best one then gets FULL_STEPS."""

FULL_STEPS = 60

THOROUGH_TRIES = 4
"""A fit of given size tries this many places for each new unit. The automatic fit tries one."""

LAYER_SCALES = (1.0, 2.5)
"""A fixed layer has a row of narrow bumps and a row of wide ones, with widths in this ratio."""

LAYER_WIDTH = 0.9
"""The width of the narrow bumps, for a sample of LAYER_SAMPLE_SIZE values."""

LAYER_SAMPLE_SIZE = 200

MAX_LAYER_UNITS = 24
"""The narrow bumps are widened if it would take more of them than this."""

LAYER_OVERLAP = 1.25
"""A bump's width is at least this multiple of the distance to the next."""

LAYER_SPREADS = (0.02, 0.07, 0.2, 0.6, 1.8, 5.0)
"""Prior standard deviations of the narrow bumps' weights, from nearly a parabola upwards."""

SMOOTHNESS = 3
"""A wide bump's prior standard deviation is larger by this power of its relative width."""

MAX_WIDE_SPREAD = 1.0
"""SMOOTHNESS raises no prior standard deviation past this."""

NO_UNITS = np.empty(0, np.int64)
NO_BASIS = np.empty((0, 0))
NO_LAYER = np.empty((0, 2))


class Model(NamedTuple):
    """An optimised model. `theta` to `converged` are what `engine.optimiser.maximise` returns."""

    grid: CellGrid
    kinds: Ints
    """The kind of each unit that was free to move."""
    layer: Floats
    """A row of centre and width for each fixed bump."""
    theta: Floats
    """The parameters, laid out as `engine.masses` describes."""
    masses: Floats
    jacobian: Floats
    likelihood: float
    prior: float
    occam: float
    converged: bool
    is_tied: bool = False

    @property
    def terms(self) -> int:
        """How many parameters belong to fixed functions: powers of u, and the layer."""
        return len(self.theta) - PER_UNIT * len(self.kinds)

    @property
    def is_mixture(self) -> bool:
        return self.terms == 0

    @property
    def units(self) -> Floats:
        """A row of size, centre and log width for each unit that was free to move."""
        return self.theta[self.terms :].reshape(-1, PER_UNIT)


class Start(NamedTuple):
    theta: Floats
    kinds: Ints


def grow_kernels(grid: CellGrid, tries: int = 1) -> Iterator[Model]:
    """Mixtures of 1, 2, 3, … kernels.

    Each comes from the last by adding a kernel at one of `tries` places, or by splitting one.
    """
    kinds, precision = np.array([KERNEL]), KERNEL_PRIOR
    start = np.array([math.log(grid.counts.sum()), 0.0, 0.0])
    model = _best(grid, NO_BASIS, precision, [Start(start, kinds)])
    yield model
    candidates, profiles = candidate_units(grid.nodes, is_mixture=True)
    while True:
        state = grid.counts, model.masses, model.jacobian
        kinds = np.full(len(kinds) + 1, KERNEL)
        precision = np.concatenate((precision, KERNEL_PRIOR))
        units = shortlist(candidates, profiles, *state, ridge=1e-12, wanted=tries)
        starts = [np.concatenate((model.theta, unit[:KIND])) for unit in units]
        starts.append(split_worst_kernel(model.theta, *state))
        model = _best(grid, NO_BASIS, precision, [Start(start, kinds) for start in starts])
        yield model


def tie_widths(model: Model) -> Model:
    """The mixture with one width for all its kernels."""
    start = model.units.copy()
    counts = np.exp(start[:, SIZE])
    start[:, LOG_WIDTH] = start[:, LOG_WIDTH] @ counts / counts.sum()
    precision = np.concatenate([TIED_PRIOR] * len(start))
    tied = _best(model.grid, NO_BASIS, precision, [Start(start.ravel(), model.kinds)])
    return tied._replace(is_tied=True)


def polynomial(grid: CellGrid, degree: int) -> Model:
    """The network without hidden units, exp(δ₀ + δ₁u + … + δ_d uᵈ)."""
    span = grid.edges[-1] - grid.edges[0]
    start = np.zeros(degree + 1)
    if degree < 2:  # A uniform distribution.
        start[0] = math.log(grid.counts.sum() / span)
    else:  # A normal distribution, with √2π ≈ 2.5, widened to reach the end of a long tail.
        start[0] = math.log(grid.counts.sum() / 2.5)
        start[2] = -0.5 / (1 + span * span / 400)
    precision = np.full(degree + 1, DIRECT_PRIOR)
    return _best(grid, grid.powers(degree), precision, [Start(start, NO_UNITS)])


def grow_network(model: Model, tries: int = 1, bumps: bool = True) -> Iterator[Model]:
    """Networks of 1, 2, 3, … hidden units, grown from one that has none."""
    grid, precision = model.grid, np.full(len(model.theta), DIRECT_PRIOR)
    basis = grid.powers(model.terms - 1)
    candidates, profiles = candidate_units(grid.nodes, is_mixture=False)
    if not bumps:
        is_step = candidates[:, KIND] != BUMP
        candidates, profiles = candidates[is_step], profiles[is_step]
    while True:
        state = grid.counts, model.masses, model.jacobian
        starts = [
            Start(
                np.concatenate((model.theta, unit[:KIND])),
                np.array([*model.kinds, int(unit[KIND])]),
            )
            for unit in shortlist(candidates, profiles, *state, UNIT_PRIOR[SIZE], tries)
        ]
        precision = np.concatenate((precision, UNIT_PRIOR))
        model = _best(grid, basis, precision, starts)
        yield model


def spread_network(base: Model, hidden: int, bumps: bool) -> Model:
    """The optimum reached from units that each cover an equal fraction of the sample.

    Without bumps, two steps stand in for each.
    """
    grid, groups = base.grid, hidden if bumps else (hidden + 1) // 2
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
        (np.full(len(base.theta), DIRECT_PRIOR), np.tile(UNIT_PRIOR, hidden))
    )
    kinds = np.full(hidden, BUMP if bumps else STEP)
    start = Start(np.concatenate((base.theta, units.ravel())), kinds)
    return _best(grid, grid.powers(base.terms - 1), precision, [start])


def fixed_layer_path(parabola: Model) -> Iterator[Model]:
    """Networks with a fixed layer of evenly spaced bumps, under ever weaker priors.

    Many small corrections suit a smooth distribution better than a few free units do.
    """
    grid = parabola.grid
    # A larger sample resolves finer detail.
    fineness = (grid.counts.sum() / LAYER_SAMPLE_SIZE) ** -0.1
    layer = _layer(grid, LAYER_WIDTH * fineness)
    centres, widths = layer[:, :1], layer[:, 1:]
    bumps = 1 - np.tanh(((grid.nodes - centres) / widths) ** 2 / 2)  # 2σ(−t²)
    basis = np.concatenate((grid.powers(2), bumps))
    theta = np.concatenate((parabola.theta, np.zeros(len(layer))))
    precision, heights = np.full(len(theta), DIRECT_PRIOR), (widths / widths[0])[:, 0] ** SMOOTHNESS
    for spread in np.multiply(LAYER_SPREADS, fineness**1.5):
        spreads = np.minimum(spread * heights, max(spread, MAX_WIDE_SPREAD))
        precision[parabola.terms :] = spreads**-2
        optimum = maximise(theta, NO_UNITS, precision, basis, grid.nodes, grid.counts, FULL_STEPS)
        model = Model(grid, NO_UNITS, layer, *optimum)
        theta = model.theta
        # What the layer costs in evidence, over the parabola alone.
        yield model._replace(occam=model.occam - parabola.occam - model.prior)


def _layer(grid: CellGrid, width: float) -> Floats:
    """The centre and width of each bump, in even rows from one end of the grid to the other."""
    low, high = grid.edges[0], grid.edges[-1]
    width = max(width, LAYER_OVERLAP * (high - low) / (MAX_LAYER_UNITS - 1))
    bumps = []
    for scale in LAYER_SCALES:
        gaps = math.ceil(LAYER_OVERLAP * (high - low) / (scale * width))
        bumps += [(low + (high - low) * i / gaps, scale * width) for i in range(gaps + 1)]
    return np.array(bumps)


def _best(grid: CellGrid, basis: Floats, precision: Floats, starts: list[Start]) -> Model:
    """Take a few steps from each start, and go on to the optimum from the best."""

    def optimised(theta: Floats, kinds: Ints, steps: int) -> Model:
        optimum = maximise(theta, kinds, precision, basis, grid.nodes, grid.counts, steps)
        return Model(grid, kinds, NO_LAYER, *optimum)

    if len(starts) == 1:
        return optimised(*starts[0], FULL_STEPS)
    trials = (optimised(*start, TRIAL_STEPS) for start in starts)
    best = max(trials, key=lambda trial: trial.likelihood + trial.prior)
    return best if best.converged else optimised(best.theta, best.kinds, FULL_STEPS)
