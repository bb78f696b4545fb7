"""Fit a density to a sample that has no point masses."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np

from densio.batch.options import ModelSpec
from densio.batch.sample import SMALLEST, Bounds, Sample
from densio.batch.univariate.averaging import average, make_part
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.axis_selection import plain_axis
from densio.batch.univariate.cells import make_cells
from densio.batch.univariate.grid import CellGrid
from densio.batch.univariate.mixture import Part
from densio.batch.univariate.models import THOROUGH_TRIES, grow_kernels
from densio.batch.univariate.paper_network import train_network
from densio.batch.univariate.search import FREE_PARAMETERS, PenalisedModel, search_models
from densio.batch.univariate.segments import Segment, find_segments, split_outliers
from densio.batch.univariate.shapes import Kernels
from densio.progress import Progress, section

MIN_VALUES = 8
"""Fewer values than this say nothing of a shape, and get one normal kernel."""

OUTLIER_WIDTH = 1 / 6
"""The width of a lone outlier's kernel, as a fraction of its distance from the rest."""

FAR_STRETCH = 30.0
"""Outliers are far if they stretch the range by this factor."""


class DensityEstimate(NamedTuple):
    """A density as a sum of parts."""

    parts: list[Part]
    converged: bool
    penalty: float
    """The nats to take off its log-likelihood, for parameters beyond FREE_PARAMETERS."""


def fit_density(
    sample: Sample, bounds: Bounds, options: ModelSpec, progress: Progress
) -> DensityEstimate:
    """Fit each segment of a sample that has two or more distinct values."""
    if options.kernels is not None and options.kernels > len(sample):
        raise ValueError(
            f"kernels={options.kernels} is more than the {len(sample)} distinct values to fit."
        )
    if not options.is_automatic:
        return _fit_given_size(sample, bounds, options, progress)
    estimates, done = [], 0.0
    for segment in find_segments(sample):
        mass = segment.sample.size / sample.size
        report = section(progress, done, done + mass)
        estimates.append(_fit_segment(segment, mass, bounds, options, report))
        done += mass
    return DensityEstimate(
        [part for estimate in estimates for part in estimate.parts],
        all(estimate.converged for estimate in estimates),
        sum(estimate.penalty for estimate in estimates),
    )


def _fit_segment(
    segment: Segment, mass: float, bounds: Bounds, options: ModelSpec, progress: Progress
) -> DensityEstimate:
    sample = segment.sample
    if min(len(sample), sample.size) < MIN_VALUES:
        return DensityEstimate([_one_kernel(segment, mass, bounds)], True, 0.0)
    cells = make_cells(sample, bounds)
    candidates = search_models(sample, cells, options.method, progress)
    penalised, best = max(candidates, key=lambda entry: entry.penalised)
    return DensityEstimate(
        average(candidates, cells, mass), best.converged, best.likelihood - penalised
    )


def _fit_given_size(
    sample: Sample, bounds: Bounds, options: ModelSpec, progress: Progress
) -> DensityEstimate:
    """One model of exactly the size asked for, on the plain axis.

    Outliers so far that the rest would shrink to a point get a kernel for each group of them.
    These count toward `kernels`.
    """
    main, outliers = split_outliers(sample)
    is_far = np.ptp(sample.values) > FAR_STRETCH * np.ptp(main.values) > 0
    leaves_a_kernel = options.kernels is None or options.kernels > len(outliers)
    if not (is_far and leaves_a_kernel):
        main, outliers = sample, []
    parts = [_one_kernel(group, group.sample.size / sample.size, bounds) for group in outliers]
    cells, mass = make_cells(main, bounds), main.size / sample.size
    grid = CellGrid.closed(cells, plain_axis(main, cells))
    if options.kernels is None:
        network, converged = train_network(main, cells, grid, options, progress)
        parameter_count = network.direct.size + network.outer.size + network.inner.size
        return DensityEstimate(
            [make_part(grid, network, cells, mass), *parts],
            converged,
            parameter_count - FREE_PARAMETERS,
        )
    kernels = options.kernels - len(outliers)
    for model in islice(grow_kernels(grid.opened(cells), tries=THOROUGH_TRIES), kernels):
        progress(len(model.kinds) / kernels)
    parts = average([PenalisedModel(0.0, model)], cells, mass) + parts
    return DensityEstimate(parts, model.converged, len(model.theta) - FREE_PARAMETERS)


def _one_kernel(segment: Segment, mass: float, bounds: Bounds) -> Part:
    """A normal distribution, widened because its mean and variance are themselves uncertain."""
    sample = segment.sample
    if len(sample) == 1:
        mean = float(sample.values[0])
        std = OUTLIER_WIDTH * segment.isolation / max(sample.size, 1)
    else:
        mean, std = sample.moments()
        std *= math.sqrt((sample.size + 1) / max(sample.size - 1, 1))
    std = max(std, 1024 * math.ulp(mean), SMALLEST)  # Floats must be dense enough to trace it.
    bell = Kernels(np.ones(1), np.zeros(1), np.ones(1))
    return Part.open(Axis("line", mean, mean + std), bell, mass, bounds)
