"""The automatic fit: grow models of both families on several axes, and rate each one.

A model's merit is its log-likelihood less charges, in nats, that play the part of a log prior.
Their form follows the Laplace approximation of the evidence. Their sizes were fitted to minimise
the squared error of the averaged density over 49 test laws, at three sample sizes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from .axes import Warp
from .cells import Cells
from .engine.masses import LOG_WIDTH
from .models import Grid, Model, grow_kernels, grow_network, loosen_layer, polynomial, tie_widths
from .options import Method, Progress
from .sample import Sample
from .survey import plain_axis, survey

PARAMETER_COST = 0.25
"""Times log n: half of Schwarz's charge, since a missed feature costs more than a spare one."""

KERNEL_NARROWNESS, UNIT_NARROWNESS = 0.12, 0.28
"""Times log n · log(1 / width). A narrow unit could sit in many places, and one will fit noise."""

EDGE_COST = 3.2
"""For each end at which a model stops at the sample's extreme, unless that is a known bound."""

WARP_COSTS: dict[Warp, float] = {
    "line": 0.0,
    "log": -2.2,
    "mirrored log": -2.2,
    "logit": -1.6,
    "asinh": 2.0,
}
"""A pole explains why the sample ends where it does, which earns back part of the edges' cost."""

PLAIN_BONUS = 5.7
"""For each term that a bare network has fewer than a normal law: exponential, then uniform."""

TIE_BONUS, MOST_TIED = 2.0, 4
"""A promising mixture of up to so many kernels is also tried with one width for all."""

LAYER_BONUS, LAYER_COST = 2.3, 1.25
"""A fixed layer is charged this multiple of its Occam factor, less the bonus."""

SMALL, SMALL_EDGE_COST, SMALL_PARAMETER_COST = 100, 130.0, 20.0
"""Under this size, edges and free parameters also cost these multiples of 1/n − 1/100. A dozen
values always seem to end abruptly and to cluster."""

MOST_UNITS = 40

PATIENCE, PLUNGE = 2, 2.0
"""A path ends after so many models without a gain. One that loses `PLUNGE` nats counts twice."""

HOPE, SLACK = 2.0, 5.5
"""It also ends if `HOPE` more gains like its last would leave it `SLACK` nats behind the leader."""


class Rated(NamedTuple):
    merit: float
    model: Model


@dataclass
class Path:
    """How the merit of models of growing freedom has gone so far."""

    best: float = -math.inf
    last: float = -math.inf
    hope: float = math.inf
    stale: int = 0

    def record(self, merit: float, plunge: float = PLUNGE) -> None:
        self.stale = 0 if merit > self.best else self.stale + 1 + (merit < self.best - plunge)
        self.best = max(self.best, merit)
        self.hope = max(self.best, merit + HOPE * max(merit - self.last, 0))
        self.last = merit


def explore(sample: Sample, cells: Cells, method: Method, progress: Progress) -> list[Rated]:
    """Grow all paths in step, dropping each when it stalls or can no longer catch the leader."""
    paths = [(models, Path()) for models in _paths(sample, cells, method)]
    rated, lead, rounds = [], -math.inf, 0
    while paths:
        for models, path in paths:
            if (model := next(models, None)) is None:
                path.stale = PATIENCE
                continue
            rated.append(rate(model, cells))
            path.record(rated[-1].merit)
            lead = max(lead, path.best)
        paths = [
            (m, path) for m, path in paths if path.stale < PATIENCE and path.hope > lead - SLACK
        ]
        rounds += 1
        progress(rounds / (rounds + 4))  # The number of rounds is not known ahead.
    return rated + [
        rate(tie_widths(model), cells)
        for merit, model in rated
        if model.grid.is_open and 1 < len(model.kinds) <= MOST_TIED and merit > lead - SLACK
    ]


def rate(model: Model, cells: Cells) -> Rated:
    """The three parameters of a normal law are free, since nearly every model has them."""
    log_size, grid, extra = math.log(cells.size), model.grid, len(model.theta) - 3
    charge = WARP_COSTS[grid.axis.warp] + (0 if grid.is_open else EDGE_COST * cells.free_ends)
    smallness = max(1 / cells.size - 1 / SMALL, 0)
    charge += 0 if grid.is_open else smallness * SMALL_EDGE_COST * cells.free_ends / 2
    if len(model.layer):
        charge += LAYER_COST * model.occam - LAYER_BONUS
    elif extra < 0:
        charge += PLAIN_BONUS * extra
    else:
        if model.is_tied:
            extra, charge = extra - (len(model.kinds) - 1), charge - TIE_BONUS
        narrowness = -sum(width for width in model.units[:, LOG_WIDTH].tolist() if width < 0)
        narrowness *= KERNEL_NARROWNESS if model.is_mixture else UNIT_NARROWNESS
        charge += log_size * (PARAMETER_COST * extra + narrowness)
        charge += smallness * SMALL_PARAMETER_COST * extra
    merit = model.likelihood - charge
    return Rated(merit if math.isfinite(merit) else -math.inf, model)


def _paths(sample: Sample, cells: Cells, method: Method) -> Iterator[Iterator[Model]]:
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
            yield loosen_layer(parabola)
