"""What equal values mean: point masses, a discrete law, rounding, or mere repetition.

Every judgement uses ratios of distances and counts, so none depends on the data's unit or offset.
"""

import numpy as np
from scipy import special

from densio.arrays import Floats

from .sample import Bounds, Sample, effective

DISCRETE_SPREAD = 8.0
"""A lattice law is discrete if its standard deviation is under this many steps; else rounded."""

MOST_LEVELS = 64
"""Off any lattice, up to this many values that nearly all repeat are a discrete law."""

ATOM_RATIO, ATOM_RISK = 3.0, 1e-3
"""An atom is seen this many times as often as its neighbours, and chance would do so anywhere in
the sample with at most this probability."""

RARE_TIES = 0.1
"""If a smaller share of the distinct values repeat, the data is not rounded."""

MOST_ATOMS = 1024
FEWEST_HEAPS = 5


def lattice_step(sample: Sample) -> float | None:
    """The step of the lattice that the values lie on, if they do."""
    gaps = np.diff(sample.values)
    if not len(gaps):
        return None
    smallest = np.quantile(gaps, 0.1, method="lower")
    is_single = np.abs(gaps - smallest) < smallest / 2
    step = float(gaps[is_single].mean())
    multiples = gaps[gaps < 1000 * step] / step
    if np.mean((np.abs(multiples - np.round(multiples)) < 0.15) & (multiples > 0.5)) < 0.9:
        return None
    # Where values repeat, their neighbours on a true lattice are taken too. Cubes are integers,
    # but not on the lattice of integers in this sense.
    pairs = np.minimum(sample.counts[1:], sample.counts[:-1])
    expected = pairs @ -np.expm1(1 - pairs)
    return step if pairs @ is_single >= expected / 2 else None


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
        return bool(len(sample) <= MOST_LEVELS and singles <= 0.2 * sample.counts.sum())
    return _spread(sample) < DISCRETE_SPREAD * step


def split_atoms(sample: Sample) -> tuple[dict[float, float], Sample]:
    """The point masses, as shares of the whole, and the sample without them."""
    counts, distinct = sample.counts, len(sample)
    if distinct < 2 or not sample.has_ties:
        return {}, sample
    padded = np.pad(counts, 1, mode="reflect")
    prominence = counts / np.minimum(padded[2:], padded[:-2])
    tied_share = float(np.mean(counts > 1))
    is_exact = tied_share < RARE_TIES
    suspects = np.flatnonzero((counts >= 3) & ((prominence > 2) | is_exact))
    suspects = np.sort(suspects[np.argsort(-prominence[suspects])[:MOST_ATOMS]])

    usual, around = (
        np.median(_neighbours(counts, suspects, 6), axis=1),
        _neighbours(counts, suspects, 32),
    )
    if is_exact:  # Several atoms in a row must not hide one another.
        usual = np.minimum(usual, np.median(around, axis=1))
    repeats = np.maximum(usual - 1, np.maximum(np.mean(around > 1, axis=1), tied_share))
    # The rate of repeats is itself a guess from a few neighbours, hence the margin.
    chance = special.pdtrc(counts[suspects] - 2, 1.5 * repeats)
    is_atom = (counts[suspects] > ATOM_RATIO * usual) & (chance < ATOM_RISK / distinct)
    if not is_atom.any():
        return {}, sample

    # In rounded data an atom leaves its neighbours' count behind, or the density would have a hole.
    atoms, left = suspects[is_atom], np.ones(distinct)
    left[atoms] = np.where(usual > 1, usual, 0)[is_atom] / counts[atoms]
    left[atoms[(atoms == 0) | (atoms == distinct - 1)]] /= 2  # The density ends there, mid-step.
    masses = (sample.weights * (1 - left))[atoms] / sample.size
    rest = Sample(sample.values, np.ceil(counts * left - 1e-9), sample.weights * left)[left > 0]
    return dict(zip(sample.values[atoms].tolist(), masses.tolist(), strict=True)), rest


def stop_at_atoms(sample: Sample, atoms: dict[float, float], bounds: Bounds) -> Bounds:
    """An atom at an extreme is a limit, like no rain or full scale, that the density keeps to."""
    lowest, highest = sample.values[[0, -1]].tolist()
    return lowest if lowest in atoms else bounds[0], highest if highest in atoms else bounds[1]


def level_heaps(sample: Sample, atoms: dict[float, float], bounds: Bounds) -> Sample | None:
    """If the atoms of rounded data are only a coarser rounding of part of it, round it all so.

    People write down 120 more often than 119, and instruments are replaced by finer ones.
    """
    if len(atoms) < FEWEST_HEAPS:
        return None
    heaps, ones = np.array(list(atoms)), np.ones(len(atoms))
    step = lattice_step(Sample(heaps, ones, ones))
    if step is None or np.median(np.diff(heaps)) > 2.5 * step or _spread(sample) < 2 * step:
        return None
    # A value halfway between two heaps gives half its weight to each.
    positions = np.round((sample.values - heaps[0]) / step + [[-1e-6], [1e-6]]).ravel()
    values, group = np.unique(np.clip(heaps[0] + step * positions, *bounds), return_inverse=True)
    counts, weights = (
        np.bincount(group, np.tile(w / 2, 2)) for w in (sample.counts, sample.weights)
    )
    return Sample(values, np.ceil(counts), weights.astype(float)) if len(values) > 1 else None


def straighten(sample: Sample, step: float) -> Sample:
    """Even out a lattice that was rounded again, as whole °F are to 0.1 °C."""
    values = sample.values
    if values[-1] - values[0] > 100 * len(values) * step:
        return sample
    positions = lattice_positions(values, step)
    even = np.interp(positions, positions[[0, -1]], values[[0, -1]])
    is_jittered = 0.01 < np.abs(even - values).max() / step < 0.3
    return Sample(even, sample.counts, sample.weights) if is_jittered else sample


def discount_repeats(sample: Sample) -> Sample:
    """Ties that rounding does not explain are copies (a held reading, a resample), not evidence."""
    if not sample.has_ties:
        return sample
    gaps = np.diff(sample.values)
    # A lattice whose step varies, as with significant digits. Random gaps are this alike 11% of
    # the time.
    is_even = np.minimum(gaps[1:], gaps[:-1]) > 0.8 * np.maximum(gaps[1:], gaps[:-1])
    if sample.counts[1:-1] @ is_even > 0.4 * sample.counts.sum():
        return sample
    return Sample(sample.values, np.broadcast_to(1.0, len(sample)), effective(sample.weights))


def _spread(sample: Sample) -> float:
    """A standard deviation that outliers do not move: 90% of a normal law spans 3.29 of them."""
    low, high = sample.quantiles(0.05, 0.95)
    return (high - low) / 3.29


def _neighbours(counts: Floats, centres: np.ndarray, wanted: int) -> Floats:
    """For each centre, the counts of the values nearest in rank, itself left out."""
    wanted = min(wanted, len(counts) - 1)
    first = np.clip(centres - wanted // 2, 0, len(counts) - 1 - wanted)
    ranks = first[:, None] + np.arange(wanted)
    around: Floats = counts[ranks + (ranks >= centres[:, None])]
    return around
