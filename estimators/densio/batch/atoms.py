"""Find point masses: values that occur far more often than their neighbours do."""

import numpy as np
from scipy import special

from densio.arrays import Bools, Floats, Ints
from densio.batch.sample import Bounds, Sample

Atoms = dict[float, float]
"""The share of the whole law at each point mass."""

RATIO, RISK = 3.0, 1e-3
"""An atom is seen RATIO times as often as its neighbours, and chance would make such a value
anywhere in the sample with a probability of at most RISK."""

NEAR, AROUND = 6, 32
"""The numbers of neighbours, by rank, that give a value's usual count and its rate of repeats."""

MARGIN = 1.5
"""That rate is a guess from few neighbours, so it is taken to be this much higher."""

RARE_TIES = 0.1
"""If a smaller share of the distinct values repeat, the data is not rounded."""

MOST_ATOMS = 1024


def split_atoms(sample: Sample) -> tuple[Atoms, Sample]:
    """The point masses, and the sample without them."""
    counts, distinct = sample.counts, len(sample)
    if distinct < 2 or not sample.has_ties:
        return {}, sample
    atoms, usual = _find_atoms(counts)
    if not len(atoms):
        return {}, sample
    # In rounded data an atom leaves its neighbours' count behind, or the density would have a hole.
    share_left = np.ones(distinct)
    share_left[atoms] = np.where(usual > 1, usual, 0) / counts[atoms]
    share_left[atoms[(atoms == 0) | (atoms == distinct - 1)]] /= 2  # The density ends mid-step.
    masses = (sample.weights * (1 - share_left))[atoms] / sample.size
    rest = Sample(sample.values, np.ceil(counts * share_left - 1e-9), sample.weights * share_left)
    found = dict(zip(sample.values[atoms].tolist(), masses.tolist(), strict=True))
    return found, rest[share_left > 0]


def stop_at_atoms(sample: Sample, atoms: Atoms, bounds: Bounds) -> Bounds:
    """The bounds, moved in to any atom at an extreme: a limit such as no rain or full scale."""
    lowest, highest = sample.values[[0, -1]].tolist()
    return lowest if lowest in atoms else bounds[0], highest if highest in atoms else bounds[1]


def _find_atoms(counts: Floats) -> tuple[Ints, Floats]:
    """The atoms' ranks, and the count that each would have if it were like its neighbours."""
    tied_share = float(np.mean(counts > 1))
    is_rounded = tied_share >= RARE_TIES
    suspects = _suspects(counts, is_rounded)
    around = _neighbours(counts, suspects, AROUND)
    usual = np.median(_neighbours(counts, suspects, NEAR), axis=1)
    if not is_rounded:  # Several atoms in a row must not hide one another.
        usual = np.minimum(usual, np.median(around, axis=1))
    repeats = np.maximum(usual - 1, np.maximum(np.mean(around > 1, axis=1), tied_share))
    # The Poisson probability of count − 1 repeats or more.
    chance = special.pdtrc(counts[suspects] - 2, MARGIN * repeats)
    is_atom: Bools = (counts[suspects] > RATIO * usual) & (chance < RISK / len(counts))
    return suspects[is_atom], usual[is_atom]


def _suspects(counts: Floats, is_rounded: bool) -> Ints:
    """The values seen three times or more; in rounded data, also twice as often as one beside."""
    padded = np.pad(counts, 1, mode="reflect")
    prominence = counts / np.minimum(padded[2:], padded[:-2])
    suspects = np.flatnonzero((counts >= 3) & ((prominence > 2) | (not is_rounded)))
    return np.sort(suspects[np.argsort(-prominence[suspects])[:MOST_ATOMS]])


def _neighbours(counts: Floats, centres: Ints, wanted: int) -> Floats:
    """For each centre, the counts of the values nearest in rank, itself left out."""
    wanted = min(wanted, len(counts) - 1)
    first = np.clip(centres - wanted // 2, 0, len(counts) - 1 - wanted)
    ranks = first[:, None] + np.arange(wanted)
    around: Floats = counts[ranks + (ranks >= centres[:, None])]
    return around
