"""Fit a density to a sample that has no point masses."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from densio.batch.averaging import average, make_part
from densio.batch.axes import Axis
from densio.batch.blend import Part
from densio.batch.cells import make_cells
from densio.batch.grid import Grid
from densio.batch.islands import Island, find_islands, split_strays
from densio.batch.models import THOROUGH, grow_kernels
from densio.batch.options import Options
from densio.batch.paper_network import train_network
from densio.batch.sample import SMALLEST, Bounds, Sample
from densio.batch.search import FREE_PARAMETERS, Rated, explore
from densio.batch.shapes import Kernels
from densio.batch.survey import plain_axis
from densio.progress import Progress, section

FEWEST = 8
"""Fewer values than this say nothing of a shape, and get one normal kernel."""

STRAY_WIDTH = 1 / 6
"""The width of a lone outlier's kernel, as a share of its distance from the rest."""

FAR_OUT = 30.0
"""Outliers are far if they stretch the range by this factor."""


class Estimate(NamedTuple):
    """A density as a sum of parts."""

    parts: list[Part]
    converged: bool
    charge: float
    """The nats to take off its log-likelihood, for its freedom beyond that of a normal law."""


def fit_density(sample: Sample, bounds: Bounds, options: Options, progress: Progress) -> Estimate:
    """Fit each island of a sample that has two or more distinct values."""
    if options.kernels is not None and options.kernels > len(sample):
        raise ValueError(
            f"kernels={options.kernels} is more than the {len(sample)} distinct values to fit."
        )
    if not options.is_automatic:
        return _fit_given_size(sample, bounds, options, progress)
    estimates, done = [], 0.0
    for island in find_islands(sample):
        mass = island.sample.size / sample.size
        report = section(progress, done, done + mass)
        estimates.append(_fit_island(island, mass, bounds, options, report))
        done += mass
    return Estimate(
        [part for estimate in estimates for part in estimate.parts],
        all(estimate.converged for estimate in estimates),
        sum(estimate.charge for estimate in estimates),
    )


def _fit_island(
    island: Island, mass: float, bounds: Bounds, options: Options, progress: Progress
) -> Estimate:
    sample = island.sample
    if min(len(sample), sample.size) < FEWEST:
        return Estimate([_one_kernel(island, mass, bounds)], True, 0.0)
    cells = make_cells(sample, bounds)
    rated = explore(sample, cells, options.method, progress)
    merit, best = max(rated, key=lambda entry: entry.merit)
    return Estimate(average(rated, cells, mass), best.converged, best.likelihood - merit)


def _fit_given_size(
    sample: Sample, bounds: Bounds, options: Options, progress: Progress
) -> Estimate:
    """One model of exactly the size asked for, on the plain axis.

    Outliers so far that the rest would shrink to a point get a kernel for each group of them.
    These count toward `kernels`.
    """
    main, strays = split_strays(sample)
    is_far = np.ptp(sample.values) > FAR_OUT * np.ptp(main.values) > 0
    leaves_a_kernel = options.kernels is None or options.kernels > len(strays)
    if not (is_far and leaves_a_kernel):
        main, strays = sample, []
    parts = [_one_kernel(stray, stray.sample.size / sample.size, bounds) for stray in strays]
    cells, mass = make_cells(main, bounds), main.size / sample.size
    grid = Grid.closed(cells, plain_axis(main, cells))
    if options.kernels is None:
        network, converged = train_network(main, cells, grid, options, progress)
        freedoms = network.direct.size + network.outer.size + network.inner.size
        return Estimate(
            [make_part(grid, network, cells, mass), *parts], converged, freedoms - FREE_PARAMETERS
        )
    kernels = options.kernels - len(strays)
    for model in islice(grow_kernels(grid.opened(cells), tries=THOROUGH), kernels):
        progress(len(model.kinds) / kernels)
    parts = average([Rated(0.0, model)], cells, mass) + parts
    return Estimate(parts, model.converged, len(model.theta) - FREE_PARAMETERS)


def _one_kernel(island: Island, mass: float, bounds: Bounds) -> Part:
    """A normal law, widened because its mean and variance are themselves uncertain."""
    sample = island.sample
    if len(sample) == 1:
        mean, std = float(sample.values[0]), STRAY_WIDTH * island.isolation / max(sample.size, 1)
    else:
        mean, std = sample.moments()
        std *= math.sqrt((sample.size + 1) / max(sample.size - 1, 1))
    std = max(std, 1024 * math.ulp(mean), SMALLEST)  # Floats must be dense enough to trace it.
    bell = Kernels(np.ones(1), np.zeros(1), np.ones(1))
    return Part.open(Axis("line", mean, mean + std), bell, mass, bounds)
