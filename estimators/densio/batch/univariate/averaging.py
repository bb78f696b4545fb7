"""Average the candidate models into the parts of a density."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densio.batch.univariate.cells import Cells
from densio.batch.univariate.engine.masses import BUMP, CENTRE, LOG_WIDTH, SIZE
from densio.batch.univariate.grid import CellGrid
from densio.batch.univariate.mixture import Part
from densio.batch.univariate.models import Model
from densio.batch.univariate.search import PenalisedModel
from densio.batch.univariate.shapes import Kernels, Networks

TEMPERATURE = 3.0
"""A model's odds are exp(penalised log-likelihood / TEMPERATURE). Above 1, models that err
differently also get a say."""

MIN_ODDS = 0.05
"""A model with lower odds against the best one is dropped."""

MIN_PART_ODDS = 0.1
"""A part with lower odds against the heaviest one is dropped."""

WIDENING = 4.0
"""A kernel that holds m values gets 1 + 4/(m + 1) times its variance, for its own uncertainty."""

# The two kinds of hidden unit, as weights on 1, t and t².
STEP_INPUTS = (0.0, 1.0, 0.0)
BUMP_INPUTS = (0.0, 0.0, -1.0)

Weighted = list[tuple[float, Model]]
"""Models, each with its odds against the best one."""


class _Unit(NamedTuple):
    """weight · σ(inputs · (1, t, t²)), where t = (u − centre) / width."""

    weight: float
    centre: float
    width: float
    inputs: tuple[float, float, float]


def average(candidates: list[PenalisedModel], cells: Cells, mass: float) -> list[Part]:
    """Parts of this total mass: one for all the models of one family on one grid."""
    best = max(penalised for penalised, _ in candidates)
    groups: dict[tuple[int, bool], Weighted] = defaultdict(list)
    for penalised, model in candidates:
        if (odds := math.exp((penalised - best) / TEMPERATURE)) > MIN_ODDS:
            groups[id(model.grid), model.is_mixture].append((odds, model))
    totals = [(sum(odds for odds, _ in group), group) for group in groups.values()]
    least = MIN_PART_ODDS * max(total for total, _ in totals)
    kept = [(total, group) for total, group in totals if total >= least]
    mass /= sum(total for total, _ in kept)
    parts = []
    for total, group in kept:
        model = group[0][1]
        shape = _kernels(group) if model.is_mixture else _networks(_merge_layers(group))
        parts.append(make_part(model.grid, shape, cells, mass * total))
    return parts


def make_part(grid: CellGrid, shape: Kernels | Networks, cells: Cells, mass: float) -> Part:
    """A shape on a grid as a part of a density. On a closed grid it gets tails."""
    if grid.is_open and isinstance(shape, Kernels):
        return Part.open(grid.axis, shape, mass, cells.bounds)
    body = float(cells.edges[0]), float(cells.edges[-1])
    return Part.closed(grid.axis, shape, mass, body, cells.bounds, cells.size)


def _kernels(group: Weighted) -> Kernels:
    """All the mixtures' kernels as one mixture.

    The optimiser gives every model the same total count, so their odds serve as their weights.
    """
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
    units: list[_Unit] = []
    owners: list[int] = []
    for row, (odds, model) in enumerate(group):
        powers = model.terms - len(model.layer)
        direct[row, :powers] = model.theta[:powers]
        direct[row, 0] += math.log(odds)
        units += _hidden_units(model)
        owners += [row] * (len(units) - len(owners))
    is_wired = np.array(owners) == np.arange(len(group))[:, None]
    return Networks(
        direct=direct,
        outer=is_wired * np.array([unit.weight for unit in units]),
        inner=np.array([unit.inputs for unit in units]).reshape(-1, 3),
        centres=np.array([unit.centre for unit in units]),
        widths=np.array([unit.width for unit in units]),
    )


def _hidden_units(model: Model) -> Iterator[_Unit]:
    """The fixed layer and then the free units. A bump is 2σ(−t²), so its weight is doubled."""
    layer_weights = model.theta[model.terms - len(model.layer) : model.terms].tolist()
    for weight, (centre, width) in zip(layer_weights, model.layer.tolist(), strict=True):
        yield _Unit(2 * weight, centre, width, BUMP_INPUTS)
    for (weight, centre, log_width), kind in zip(model.units.tolist(), model.kinds, strict=True):
        height, inputs = (2, BUMP_INPUTS) if kind == BUMP else (1, STEP_INPUTS)
        yield _Unit(height * weight, centre, math.exp(log_width), inputs)
