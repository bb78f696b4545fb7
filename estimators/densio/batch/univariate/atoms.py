"""Split a sample into its point masses and the rest, by the rule in `numerics.support`."""

from typing import NamedTuple

import numpy as np

from densio.arrays import as_floats
from densio.batch.sample import Bounds, Sample
from densio.numerics import support

Atoms = dict[float, float]
"""The probability of each point mass."""

MAX_ATOMS = 1024
"""A fit keeps only the heaviest atoms, so that its size is bounded."""


class Split(NamedTuple):
    atoms: Atoms
    rest: Sample
    step: float | None
    """Of the lattice that the rest lies on."""
    is_discrete: bool


def split_atoms(sample: Sample) -> Split:
    if not sample.has_ties:
        return Split({}, sample, None, len(sample) < 2)
    values, counts, weights = sample.values, sample.counts, sample.weights
    fractions, step, is_discrete = support.classify(*map(as_floats, (values, counts, weights)))
    masses, found = weights * (1 - fractions) / sample.size, np.flatnonzero(fractions < 1)
    fractions[found[np.argsort(-masses[found])[MAX_ATOMS:]]] = 1
    atoms = dict(zip(values[fractions < 1].tolist(), masses[fractions < 1].tolist(), strict=True))
    rest = Sample(values, np.ceil(counts * fractions - 1e-9), weights * fractions)[fractions > 0]
    return Split(atoms, rest if atoms else sample, step or None, is_discrete)


def stop_at_atoms(sample: Sample, atoms: Atoms, bounds: Bounds) -> Bounds:
    """The bounds, moved in to any atom at an extreme: a limit such as no rain or full scale."""
    lowest, highest = sample.values[[0, -1]].tolist()
    return lowest if lowest in atoms else bounds[0], highest if highest in atoms else bounds[1]
