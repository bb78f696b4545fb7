"""The automatic fit: grow models of both families on several axes, and penalise each one.

The penalties, in nats, play the part of a log prior. Their form follows the Laplace approximation
of the marginal likelihood. Their sizes were tuned to minimise the squared error of the averaged
density over 49 test distributions, at three sample sizes.
"""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from densio.batch.early_stopping import StoppingRule, grow_together
from densio.batch.sample import Sample
from densio.batch.univariate.axes import WarpName
from densio.batch.univariate.axis_selection import plain_axis, select_axes
from densio.batch.univariate.cells import Cells
from densio.batch.univariate.engine.masses import LOG_WIDTH
from densio.batch.univariate.grid import CellGrid
from densio.batch.univariate.models import (
    Model,
    fixed_layer_path,
    grow_kernels,
    grow_network,
    polynomial,
    tie_widths,
)
from densio.options import Method
from densio.progress import Progress

FREE_PARAMETERS = 3
"""Those of a normal density, with its mass. Nearly every model has them, so they cost nothing."""

PARAMETER_COST = 0.25
"""Each further parameter costs this times log n. That is half of BIC's penalty, since a missed
feature does more harm than a spare one."""

KERNEL_NARROWNESS_COST = 0.12
"""A kernel costs this times log n · log(1 / width). A narrow one could sit in many places, and in
one of them it will fit noise."""

UNIT_NARROWNESS_COST = 0.28
"""The same for a hidden unit."""

EDGE_COST = 3.2
"""The cost of each end at which a model stops at the sample's extreme, unless that is a bound."""

WARP_COSTS: dict[WarpName, float] = {
    "line": 0.0,
    "log": -2.2,
    "mirrored log": -2.2,
    "logit": -1.6,
    "asinh": 2.0,
}
"""The cost of each axis. A pole explains why the sample ends, which repays some of EDGE_COST."""

PLAIN_BONUS = 5.7
"""For each term fewer than a normal density has: an exponential, then a uniform."""

MAX_TIED = 4
"""A promising mixture of up to this many kernels is also tried with one width, for TIE_BONUS."""

TIE_BONUS = 2.0

LAYER_COST = 1.25
"""A fixed layer costs this times its Occam factor, less LAYER_BONUS."""

LAYER_BONUS = 2.3

SMALL_SAMPLE = 100
"""A dozen values always seem to end abruptly and to cluster. So under this size, each edge and each
parameter also costs a multiple of 1 / n − 1 / SMALL_SAMPLE."""

SMALL_EDGE_COST = 65.0
SMALL_PARAMETER_COST = 20.0

MAX_UNITS = 40
"""Kernels or hidden units in one model."""

MIN_CELLS_PER_UNIT = 3

STOPPING_RULE = StoppingRule(patience=2, slack=5.5, large_drop=2.0)


class PenalisedModel(NamedTuple):
    penalised: float
    """The log-likelihood less the penalties."""
    model: Model


def search_models(
    sample: Sample, cells: Cells, method: Method, progress: Progress
) -> list[PenalisedModel]:
    """Every model that was tried, with its penalised log-likelihood."""
    paths = [(penalise(model, cells) for model in path) for path in _paths(sample, cells, method)]
    candidates = grow_together(paths, STOPPING_RULE, progress)
    promising = max(penalised for penalised, _ in candidates) - STOPPING_RULE.slack
    return candidates + [
        penalise(tie_widths(model), cells)
        for penalised, model in candidates
        if model.grid.is_open and 1 < len(model.kinds) <= MAX_TIED and penalised > promising
    ]


def penalise(model: Model, cells: Cells) -> PenalisedModel:
    """Take off the penalties for the axis and its ends, and for the parameters."""
    penalised = (
        model.likelihood - _grid_penalty(model.grid, cells) - _complexity_penalty(model, cells.size)
    )
    return PenalisedModel(penalised if math.isfinite(penalised) else -math.inf, model)


def _grid_penalty(grid: CellGrid, cells: Cells) -> float:
    edges = 0 if grid.is_open else cells.free_ends
    edge_cost = EDGE_COST + SMALL_EDGE_COST * _smallness(cells.size)
    return WARP_COSTS[grid.axis.warp] + edges * edge_cost


def _complexity_penalty(model: Model, size: float) -> float:
    if len(model.layer):
        return LAYER_COST * model.occam - LAYER_BONUS
    extra, bonus = len(model.theta) - FREE_PARAMETERS, 0.0
    if extra < 0:
        return PLAIN_BONUS * extra
    if model.is_tied:
        extra, bonus = extra - (len(model.kinds) - 1), TIE_BONUS
    parameter_cost = PARAMETER_COST * math.log(size) + SMALL_PARAMETER_COST * _smallness(size)
    narrowness = -sum(width for width in model.units[:, LOG_WIDTH].tolist() if width < 0)
    narrowness_cost = KERNEL_NARROWNESS_COST if model.is_mixture else UNIT_NARROWNESS_COST
    narrowness_cost *= math.log(size)
    return extra * parameter_cost + narrowness * narrowness_cost - bonus


def _smallness(size: float) -> float:
    return max(1 / size - 1 / SMALL_SAMPLE, 0)


def _paths(sample: Sample, cells: Cells, method: Method) -> Iterator[Iterator[Model]]:
    """Sequences of ever larger models: for each family, on each axis that is worth trying."""
    max_units = max(1, min(MAX_UNITS, len(cells.counts) // MIN_CELLS_PER_UNIT))
    is_abrupt, warps = select_axes(sample, cells)
    plain = CellGrid.closed(cells, plain_axis(sample, cells))
    grids = [plain, *(CellGrid.closed(cells, axis) for axis in warps)]
    if method != "mlp":
        for grid in [plain.opened(cells), *(grids if is_abrupt else grids[1:])]:
            yield islice(grow_kernels(grid), max_units)
    if method != "kernel":
        if is_abrupt:
            yield (polynomial(plain, degree) for degree in (0, 1))
        for grid in grids:
            parabola = polynomial(grid, 2)
            yield islice(chain([parabola], grow_network(parabola)), max_units)
            yield fixed_layer_path(parabola)
