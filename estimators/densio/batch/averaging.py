"""From rated models to the parts of a density."""

import math
from collections import defaultdict

import numpy as np

from densio.arrays import Floats

from .blend import Part
from .cells import Cells
from .engine.masses import BUMP, CENTRE, LOG_WIDTH, SIZE
from .models import Grid, Model
from .search import Rated
from .shapes import Kernels, Networks

TEMPERATURE = 2.0
NEGLIGIBLE = 0.03

STEP_INPUTS, BUMP_INPUTS = (0.0, 1.0, 0.0), (0.0, 0.0, -1.0)

Weighted = list[tuple[float, Model]]


def weigh(rated: list[Rated]) -> Weighted:
    """Shares in proportion to exp(merit / temperature), for the models that matter."""
    lead = max(merit for merit, _ in rated)
    odds = [(math.exp((merit - lead) / TEMPERATURE), model) for merit, model in rated]
    total = sum(odd for odd, _ in odds if odd > NEGLIGIBLE)
    return [(odd / total, model) for odd, model in odds if odd > NEGLIGIBLE]


def average(models: Weighted, cells: Cells, mass: float) -> list[Part]:
    """One part for all the models of one family on one grid."""
    groups: dict[tuple[int, bool], Weighted] = defaultdict(list)
    for share, model in models:
        groups[id(model.grid), model.is_mixture].append((share, model))
    return [
        make_part(
            group[0][1].grid,
            _kernels(group) if is_mixture else _networks(group),
            cells,
            mass * sum(share for share, _ in group),
        )
        for (_, is_mixture), group in groups.items()
    ]


def make_part(grid: Grid, shape: Kernels | Networks, cells: Cells, mass: float) -> Part:
    if grid.is_open and isinstance(shape, Kernels):
        return Part.open(grid.axis, shape, mass, cells.bounds)
    body = float(cells.edges[0]), float(cells.edges[-1])
    return Part.closed(grid.axis, shape, mass, body, cells.bounds, cells.size)


def _kernels(group: Weighted) -> Kernels:
    units = np.concatenate([model.units for _, model in group])
    shares = [share / model.masses.sum() for share, model in group for _ in model.kinds]
    return Kernels(shares * np.exp(units[:, SIZE]), units[:, CENTRE], np.exp(units[:, LOG_WIDTH]))


def _networks(group: Weighted) -> Networks:
    """List all hidden units side by side. Networks with the same fixed layer share its units."""
    hidden: list[tuple[float, float, bool]] = []
    columns: dict[int, int] = {}
    direct, outputs = np.zeros((len(group), 3)), []
    for row, (share, model) in enumerate(group):
        if len(model.layer):
            weights = model.theta[3:]
            if columns.setdefault(id(model.layer), len(hidden)) == len(hidden):
                hidden += [(centre, width, True) for centre, width in model.layer.tolist()]
            outputs.append((columns[id(model.layer)], weights))
        else:
            outputs.append((len(hidden), model.units[:, SIZE]))
            for (_, centre, log_width), kind in zip(model.units.tolist(), model.kinds, strict=True):
                hidden.append((centre, math.exp(log_width), kind == BUMP))
        terms = len(model.theta) - len(model.layer) - model.units.size
        direct[row, :terms] = model.theta[:terms]
        direct[row, 0] += math.log(share / model.masses.sum())
    outer: Floats = np.zeros((len(group), len(hidden)))
    for row, (first, weights) in enumerate(outputs):
        outer[row, first : first + len(weights)] = weights
    centres, widths, is_bump = np.array(hidden).reshape(-1, 3).T
    inner = np.where(is_bump[:, None], BUMP_INPUTS, STEP_INPUTS)
    return Networks(direct, outer * (1 + is_bump), inner, centres, widths)
