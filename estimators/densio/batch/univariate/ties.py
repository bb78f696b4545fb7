"""Undo the patterns that rounding and repetition leave in a continuous sample.

Every judgement uses ratios of distances and counts, so none depends on the data's unit or offset.
"""

import numpy as np

from densio.arrays import Floats, as_floats
from densio.batch.sample import Bounds, Sample, effective
from densio.batch.univariate.atoms import Atoms
from densio.numerics import support

MIN_HEAPS = 5
"""Fewer atoms than this are not taken for a coarser rounding."""

MIN_JITTER = 0.01
"""A lattice whose values are nearer than this fraction of a step to an even one is left alone."""

MAX_JITTER = 0.3
"""A lattice whose values are further than this fraction of a step from an even one is left too."""

EVEN_GAP_RATIO = 0.8
"""Two gaps are even if the smaller is over this fraction of the larger, as 11% are by chance."""

MIN_EVEN_FRACTION = 0.4
"""Data is rounded, if not by one step, when this fraction of it lies between even gaps."""


def lattice_step(sample: Sample) -> float | None:
    """The step of the lattice that the values lie on, if they do."""
    return support.sample_step(as_floats(sample.values), as_floats(sample.counts)) or None


def lattice_positions(values: Floats, step: float) -> Floats:
    """How many steps each value is from the first."""
    return np.concatenate(([0.0], np.cumsum(np.maximum(np.round(np.diff(values) / step), 1))))


def level_heaps(sample: Sample, atoms: Atoms, bounds: Bounds) -> Sample | None:
    """If the atoms of rounded data are only a coarser rounding of part of it, round it all so.

    People write down 120 more often than 119, and instruments are replaced by finer ones.
    """
    if len(atoms) < MIN_HEAPS:
        return None
    heaps, ones = np.array(list(atoms)), np.ones(len(atoms))
    step = lattice_step(Sample(heaps, ones, ones))
    if step is None or np.median(np.diff(heaps)) > 2.5 * step:  # The heaps are no full row.
        return None
    central = support.central_range(as_floats(sample.values), as_floats(sample.weights))
    if central / support.NORMAL_RANGE < 2 * step:  # So coarse a rounding would lose the shape.
        return None
    # A value halfway between two heaps gives half its weight to each.
    positions = np.round((sample.values - heaps[0]) / step + [[-1e-6], [1e-6]]).ravel()
    values, group = np.unique(np.clip(heaps[0] + step * positions, *bounds), return_inverse=True)
    counts, weights = (
        np.bincount(group, np.tile(w / 2, 2)) for w in (sample.counts, sample.weights)
    )
    return Sample(values, np.ceil(counts), weights.astype(float)) if len(values) > 1 else None


def even_out(sample: Sample, step: float) -> Sample:
    """Even out a lattice that was rounded again, as whole °F are to 0.1 °C."""
    values = sample.values
    if values[-1] - values[0] > 100 * len(values) * step:  # Too sparse to count the steps.
        return sample
    positions = lattice_positions(values, step)
    even = np.interp(positions, positions[[0, -1]], values[[0, -1]])
    is_jittered = MIN_JITTER < np.abs(even - values).max() / step < MAX_JITTER
    return Sample(even, sample.counts, sample.weights) if is_jittered else sample


def discount_repeats(sample: Sample) -> Sample:
    """Weigh the sample as its distinct values only, unless rounding explains its ties.

    Other ties are copies, from a held reading or a resample, and are no new evidence.
    """
    if not sample.has_ties:
        return sample
    gaps = np.diff(sample.values)
    is_even = np.minimum(gaps[1:], gaps[:-1]) > EVEN_GAP_RATIO * np.maximum(gaps[1:], gaps[:-1])
    if sample.counts[1:-1] @ is_even > MIN_EVEN_FRACTION * sample.counts.sum():
        return sample
    return Sample(sample.values, np.broadcast_to(1.0, len(sample)), effective(sample.weights))
