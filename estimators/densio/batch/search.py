"""The automatic fit: grow models of both families on several axes, and rate each one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from .axes import Axis
from .cells import Cells
from .engine.masses import LOG_WIDTH
from .models import Grid, Model, grow_kernels, grow_network, loosen_layer, polynomial
from .sample import Sample

PARAMETER_COST = 1.3
NARROWNESS_COST = 0.3
EDGE_COST = 1.0
WARP_COST = 2.5
NETWORK_COST = 2.0
LAYER_COST = 0.0
PATIENCE, SLACK, HOPE = 2, 6.0, 3.0
MOST_UNITS = 32
LAYER_WIDTHS = (0.5, 1.2)
SKEWED, HEAVY = 1.25, 4.5


class Rated(NamedTuple):
    merit: float
    model: Model


def merit(model: Model, cells: Cells) -> float:
    """The log-likelihood, less a charge for each freedom that the model took."""
    charge = WARP_COST * (model.grid.axis.warp != "line")
    charge += 0 if model.grid.is_open else EDGE_COST * cells.free_ends
    charge += 0 if model.is_mixture else NETWORK_COST
    if len(model.layer):
        charge += (
            model.occam
            - 3 * math.log(cells.size / 1e-4) / 2
            - model.prior
            + 3 * PARAMETER_COST
            + LAYER_COST
        )
    else:
        narrowness = -sum(min(width, 0) for width in model.units[:, LOG_WIDTH].tolist())
        charge += PARAMETER_COST * len(model.theta)
        charge += NARROWNESS_COST * math.log(cells.size) * narrowness
    value = model.likelihood - charge
    return value if math.isfinite(value) else -math.inf


@dataclass
class Path:
    """Models of growing freedom, and how their merit has gone so far."""

    best: float = -math.inf
    last: float = -math.inf
    hope: float = math.inf
    stale: int = 0

    def record(self, value: float) -> None:
        self.stale = 0 if value > self.best else self.stale + 1
        self.best = max(self.best, value)
        self.hope = max(self.best, value + HOPE * max(value - self.last, 0))
        self.last = value


def explore(
    sample: Sample, cells: Cells, method: str, progress: Callable[[float], None]
) -> list[Rated]:
    """Grow all paths in step, dropping each when it stalls or can no longer catch the leader."""
    paths = [(models, Path()) for models in _paths(sample, cells, method)]
    rated, lead, rounds = [], -math.inf, 0
    while paths:
        for models, path in paths:
            if (model := next(models, None)) is None:
                path.stale = PATIENCE
                continue
            rated.append(Rated(merit(model, cells), model))
            path.record(rated[-1].merit)
            lead = max(lead, path.best)
        paths = [
            (models, path)
            for models, path in paths
            if path.stale < PATIENCE and path.hope > lead - SLACK
        ]
        rounds += 1
        progress(rounds / (rounds + 4))
    return rated


def plain_axis(sample: Sample, cells: Cells) -> Axis:
    (median,) = sample.quantiles(0.5)
    return Axis("line", median, median + float(cells.edges[-1] - cells.edges[0]))


def _paths(sample: Sample, cells: Cells, method: str) -> Iterator[Iterator[Model]]:
    most = max(1, min(MOST_UNITS, len(cells.counts) // 3))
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
            for width in LAYER_WIDTHS:
                yield loosen_layer(parabola, width)


def survey(sample: Sample, cells: Cells) -> tuple[bool, list[Axis]]:
    """Whether the law seems to end abruptly, and the warps worth trying."""
    low, high, size = float(cells.edges[0]), float(cells.edges[-1]), cells.size
    level = min(max(4, math.sqrt(size) / 2) / size + 0.5 / size, 0.2)
    near = min(3.5 / size, level)
    lower = sample.quantiles(near, level, 2 * level, 0.25, 0.5)
    upper = sample.quantiles(1 - near, 1 - level, 1 - 2 * level, 0.75)
    median, quartile_span = lower[4], upper[3] - lower[3]
    crowds_low = lower[1] - low < 2.5 * (lower[2] - lower[1])
    crowds_high = high - upper[1] < 2.5 * (upper[1] - upper[2])
    floor = low - max(lower[0] - low, 4 * math.ulp(low), 1e-300)
    ceiling = high + max(high - upper[0], 4 * math.ulp(high), 1e-300)
    down, up = median - lower[1], upper[1] - median

    warps = []
    if up > SKEWED * down > 0:
        warps.append(Axis("log", min(floor, median - down * (up / (up - down))), ceiling))
    if down > SKEWED * up > 0:
        warps.append(Axis("mirrored log", floor, max(ceiling, median + up * (down / (down - up)))))
    if crowds_low and crowds_high:
        warps.append(Axis("logit", floor, ceiling))
    if up + down > HEAVY * quartile_span > 0:
        warps.append(Axis("asinh", median, median + quartile_span))
    return crowds_low or crowds_high, warps
