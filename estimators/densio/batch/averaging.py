"""From rated models to the parts of a density."""

import math
from collections import defaultdict

import numpy as np

from .blend import Part
from .cells import Cells
from .engine.masses import BUMP, CENTRE, LOG_WIDTH, SIZE
from .models import Grid, Model
from .search import Rated
from .shapes import Kernels, Networks

TEMPERATURE = 3.0
"""Shares go as exp(merit / temperature). Above 1, rivals that err differently also get a say."""

LEAST_ODDS, LEAST_PART = 0.05, 0.1
"""Models with less than this of the best one's share are dropped, and likewise whole parts."""

WIDENING = 4.0
"""A kernel that holds m values gets 1 + 4/(m + 1) times its variance, for its own uncertainty."""

STEP_INPUTS, BUMP_INPUTS = (0.0, 1.0, 0.0), (0.0, 0.0, -1.0)
"""The two kinds of hidden unit as weights on 1, t and t²."""

Weighted = list[tuple[float, Model]]


def average(rated: list[Rated], cells: Cells, mass: float) -> list[Part]:
    """Parts of this total mass: one for all the models of one family on one grid."""
    lead = max(merit for merit, _ in rated)
    groups: dict[tuple[int, bool], Weighted] = defaultdict(list)
    for merit, model in rated:
        if (odds := math.exp((merit - lead) / TEMPERATURE)) > LEAST_ODDS:
            groups[id(model.grid), model.is_mixture].append((odds, model))
    totals = [(sum(odds for odds, _ in group), group) for group in groups.values()]
    least = LEAST_PART * max(total for total, _ in totals)
    kept = [(total, group) for total, group in totals if total >= least]
    mass /= sum(total for total, _ in kept)
    parts = []
    for total, group in kept:
        model = group[0][1]
        shape = _kernels(group) if model.is_mixture else _networks(_merge_layers(group))
        parts.append(make_part(model.grid, shape, cells, mass * total))
    return parts


def make_part(grid: Grid, shape: Kernels | Networks, cells: Cells, mass: float) -> Part:
    if grid.is_open and isinstance(shape, Kernels):
        return Part.open(grid.axis, shape, mass, cells.bounds)
    body = float(cells.edges[0]), float(cells.edges[-1])
    return Part.closed(grid.axis, shape, mass, body, cells.bounds, cells.size)


def _kernels(group: Weighted) -> Kernels:
    """The ascent leaves every model on a grid with the same total count, so odds are weights."""
    units = np.concatenate([model.units for _, model in group])
    odds = np.array([odds for odds, model in group for _ in range(len(model.kinds))])
    counts = np.exp(units[:, SIZE])
    widths = np.exp(units[:, LOG_WIDTH]) * np.sqrt(1 + WIDENING / (counts + 1))
    return Kernels(odds * counts, units[:, CENTRE], widths)


def _merge_layers(group: Weighted) -> Weighted:
    """Networks with the same fixed layer become one, with the mean of their weights."""
    layered = [(odds, model) for odds, model in group if len(model.layer)]
    if len(layered) < 2:
        return group
    total = sum(odds for odds, _ in layered)
    theta = np.dot([odds / total for odds, _ in layered], [model.theta for _, model in layered])
    grown = [(odds, model) for odds, model in group if not len(model.layer)]
    return [*grown, (total, layered[0][1]._replace(theta=theta))]


def _networks(group: Weighted) -> Networks:
    """List all hidden units side by side, each wired to its own network's output."""
    direct = np.zeros((len(group), 3))
    hidden: list[tuple[float, ...]] = []
    for row, (odds, model) in enumerate(group):
        terms = len(model.theta) - len(model.layer) - model.units.size
        direct[row, :terms] = model.theta[:terms]
        direct[row, 0] += math.log(odds)
        # A bump is 2σ(−t²), hence the doubled output weights.
        for (centre, width), weight in zip(
            model.layer.tolist(), model.theta[3:].tolist(), strict=False
        ):
            hidden.append((row, 2 * weight, centre, width, *BUMP_INPUTS))
        for (weight, centre, log_width), kind in zip(
            model.units.tolist(), model.kinds, strict=True
        ):
            height, inputs = (2, BUMP_INPUTS) if kind == BUMP else (1, STEP_INPUTS)
            hidden.append((row, height * weight, centre, math.exp(log_width), *inputs))
    table = np.array(hidden).reshape(-1, 7)
    rows, weights, centres, widths = table[:, :4].T
    outer = (rows == np.arange(len(group))[:, None]) * weights
    return Networks(direct, outer, table[:, 4:], centres, widths)
