"""The automatic fit: grow models of both families on several axes, and rate each one.

A model's merit is its log-likelihood less charges, in nats, that play the part of a log prior.
Their form follows the Laplace approximation of the evidence. Their sizes were fitted to minimise
the squared error of the averaged density over 49 test laws, at three sample sizes.
"""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from densio.batch.axes import Warp
from densio.batch.cells import Cells
from densio.batch.engine.masses import LOG_WIDTH
from densio.batch.grid import Grid
from densio.batch.models import (
    Model,
    grow_kernels,
    grow_network,
    loosen_layer,
    polynomial,
    tie_widths,
)
from densio.batch.race import Rules, race
from densio.batch.sample import Sample
from densio.batch.survey import plain_axis, survey
from densio.options import Method
from densio.progress import Progress

FREE_PARAMETERS = 3
"""Those of a normal law, with its mass. Nearly every model has them, so they cost nothing."""

PARAMETER_COST = 0.25
"""Each further parameter costs this times log n. That is half of Schwarz's charge, since a missed
feature does more harm than a spare one."""

KERNEL_NARROWNESS, UNIT_NARROWNESS = 0.12, 0.28
"""A kernel or hidden unit costs this times log n · log(1 / width). A narrow one could sit in many
places, and in one of them it will fit noise."""

EDGE_COST = 3.2
"""The cost of each end at which a model stops at the sample's extreme, unless that is a bound."""

WARP_COSTS: dict[Warp, float] = {
    "line": 0.0,
    "log": -2.2,
    "mirrored log": -2.2,
    "logit": -1.6,
    "asinh": 2.0,
}
"""The cost of each axis. A pole explains why the sample ends, which repays some of EDGE_COST."""

PLAIN_BONUS = 5.7
"""The bonus for each term fewer than a normal law has: an exponential law, then a uniform."""

TIE_BONUS, MOST_TIED = 2.0, 4
"""A promising mixture of up to MOST_TIED kernels is also tried with one width, for a bonus."""

LAYER_BONUS, LAYER_COST = 2.3, 1.25
"""A fixed layer costs LAYER_COST times its Occam factor, less the bonus."""

SMALL, SMALL_EDGE_COST, SMALL_PARAMETER_COST = 100, 65.0, 20.0
"""Under this size, edges and free parameters also cost these multiples of 1/n − 1/100. A dozen
values always seem to end abruptly and to cluster."""

MOST_UNITS, CELLS_PER_UNIT = 40, 3
"""The limits on a model's kernels or hidden units."""

RULES = Rules(patience=2, slack=5.5, plunge=2.0)


class Rated(NamedTuple):
    merit: float
    model: Model


def explore(sample: Sample, cells: Cells, method: Method, progress: Progress) -> list[Rated]:
    """Every model that was tried, with its merit."""
    paths = [(rate(model, cells) for model in path) for path in _paths(sample, cells, method)]
    rated = race(paths, RULES, progress)
    promising = max(merit for merit, _ in rated) - RULES.slack
    return rated + [
        rate(tie_widths(model), cells)
        for merit, model in rated
        if model.grid.is_open and 1 < len(model.kinds) <= MOST_TIED and merit > promising
    ]


def rate(model: Model, cells: Cells) -> Rated:
    """merit = log-likelihood − the charge for the axis and its ends − that for the parameters."""
    merit = model.likelihood - _grid_charge(model.grid, cells) - _freedom_charge(model, cells.size)
    return Rated(merit if math.isfinite(merit) else -math.inf, model)


def _grid_charge(grid: Grid, cells: Cells) -> float:
    edges = 0 if grid.is_open else cells.free_ends
    edge_cost = EDGE_COST + SMALL_EDGE_COST * _smallness(cells.size)
    return WARP_COSTS[grid.axis.warp] + edges * edge_cost


def _freedom_charge(model: Model, size: float) -> float:
    if len(model.layer):
        return LAYER_COST * model.occam - LAYER_BONUS
    extra, bonus = len(model.theta) - FREE_PARAMETERS, 0.0
    if extra < 0:
        return PLAIN_BONUS * extra
    if model.is_tied:
        extra, bonus = extra - (len(model.kinds) - 1), TIE_BONUS
    parameter_cost = PARAMETER_COST * math.log(size) + SMALL_PARAMETER_COST * _smallness(size)
    narrowness = -sum(width for width in model.units[:, LOG_WIDTH].tolist() if width < 0)
    narrowness_cost = (KERNEL_NARROWNESS if model.is_mixture else UNIT_NARROWNESS) * math.log(size)
    return extra * parameter_cost + narrowness * narrowness_cost - bonus


def _smallness(size: float) -> float:
    return max(1 / size - 1 / SMALL, 0)


def _paths(sample: Sample, cells: Cells, method: Method) -> Iterator[Iterator[Model]]:
    """Sequences of ever freer models: for each family, on each axis that is worth trying."""
    most = max(1, min(MOST_UNITS, len(cells.counts) // CELLS_PER_UNIT))
    is_abrupt, warps = survey(sample, cells)
    plain = Grid.closed(cells, plain_axis(sample, cells))
    grids = [plain, *(Grid.closed(cells, axis) for axis in warps)]
    if method != "mlp":
        for grid in [plain.opened(cells), *(grids if is_abrupt else grids[1:])]:
            yield islice(grow_kernels(grid), most)
    if method != "kernel":
        if is_abrupt:
            yield (polynomial(plain, degree) for degree in (0, 1))
        for grid in grids:
            parabola = polynomial(grid, 2)
            yield islice(chain([parabola], grow_network(parabola)), most)
            yield loosen_layer(parabola)
