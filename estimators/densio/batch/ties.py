"""What equal values mean, if they are not atoms: a discrete law, rounding, or mere repetition.

Every judgement uses ratios of distances and counts, so none depends on the data's unit or offset.
"""

import numpy as np

from densio.arrays import Floats
from densio.batch.atoms import Atoms
from densio.batch.sample import Bounds, Sample, effective

DISCRETE_SPREAD = 8.0
"""A lattice law is discrete if its standard deviation is under this many steps; else rounded."""

MOST_LEVELS, MOST_SINGLES = 64, 0.2
"""Off any lattice, a law is discrete if it has up to MOST_LEVELS values, and at most MOST_SINGLES
of the sample are values seen only once."""

LATTICE_SLACK, ON_LATTICE = 0.15, 0.9
"""Values lie on a lattice if ON_LATTICE of their gaps are within LATTICE_SLACK of whole steps."""

LONGEST_GAP = 1000
"""A gap of more steps than this says nothing, since the step is not known precisely enough."""

FEWEST_HEAPS = 5
"""Fewer atoms than this are not taken for a coarser rounding."""

LEAST_JITTER, MOST_JITTER = 0.01, 0.3
"""A lattice is evened out if its values stray from an even one by a share of a step in between."""

ALIKE, MOSTLY_ALIKE = 0.8, 0.4
"""Data is rounded, if not by one step, when MOSTLY_ALIKE of it lies between two gaps of which the
smaller is over ALIKE of the larger. Random gaps are that alike 11% of the time."""


def lattice_step(sample: Sample) -> float | None:
    """The step of the lattice that the values lie on, if they do."""
    gaps = np.diff(sample.values)
    if not len(gaps):
        return None
    smallest = np.quantile(gaps, 0.1, method="lower")
    is_one_step = np.abs(gaps - smallest) < smallest / 2
    step = float(gaps[is_one_step].mean())
    multiples = gaps[gaps < LONGEST_GAP * step] / step
    is_whole = (np.abs(multiples - np.round(multiples)) < LATTICE_SLACK) & (multiples > 0.5)
    if is_whole.mean() < ON_LATTICE:
        return None
    # On a true lattice, the points beside one seen c times are taken too, with a probability of
    # about 1 − exp(1 − c). So cubes, though they are integers, are not on the integers' lattice.
    shared = np.minimum(sample.counts[1:], sample.counts[:-1])
    expected = shared @ -np.expm1(1 - shared)
    return step if shared @ is_one_step >= expected / 2 else None


def lattice_positions(values: Floats, step: float) -> Floats:
    """How many steps each value is from the first."""
    return np.concatenate(([0.0], np.cumsum(np.maximum(np.round(np.diff(values) / step), 1))))


def is_discrete(sample: Sample, step: float | None) -> bool:
    """Whether a sample without its atoms comes from a discrete law."""
    if len(sample) < 2:
        return True
    if not sample.has_ties:
        return False
    if step is None:
        singles = np.count_nonzero(sample.counts == 1)
        return bool(len(sample) <= MOST_LEVELS and singles <= MOST_SINGLES * sample.counts.sum())
    return _spread(sample) < DISCRETE_SPREAD * step


def level_heaps(sample: Sample, atoms: Atoms, bounds: Bounds) -> Sample | None:
    """If the atoms of rounded data are only a coarser rounding of part of it, round it all so.

    People write down 120 more often than 119, and instruments are replaced by finer ones.
    """
    if len(atoms) < FEWEST_HEAPS:
        return None
    heaps, ones = np.array(list(atoms)), np.ones(len(atoms))
    step = lattice_step(Sample(heaps, ones, ones))
    if step is None or np.median(np.diff(heaps)) > 2.5 * step:  # The heaps are no full row.
        return None
    if _spread(sample) < 2 * step:  # So coarse a rounding would lose the law's shape.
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
    is_jittered = LEAST_JITTER < np.abs(even - values).max() / step < MOST_JITTER
    return Sample(even, sample.counts, sample.weights) if is_jittered else sample


def discount_repeats(sample: Sample) -> Sample:
    """Weigh the sample as its distinct values only, unless rounding explains its ties.

    Other ties are copies, from a held reading or a resample, and are no new evidence.
    """
    if not sample.has_ties:
        return sample
    gaps = np.diff(sample.values)
    is_even = np.minimum(gaps[1:], gaps[:-1]) > ALIKE * np.maximum(gaps[1:], gaps[:-1])
    if sample.counts[1:-1] @ is_even > MOSTLY_ALIKE * sample.counts.sum():
        return sample
    return Sample(sample.values, np.broadcast_to(1.0, len(sample)), effective(sample.weights))


def _spread(sample: Sample) -> float:
    """A standard deviation that outliers do not move: 90% of a normal law spans 3.29 of them."""
    low, high = sample.quantiles(0.05, 0.95)
    return (high - low) / 3.29
