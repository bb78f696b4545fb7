"""Each column by itself: its atoms, its rounding, and the axes for the rest of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.batch.joint.axes import Axis
from densio.batch.options import ModelSpec
from densio.batch.sample import LARGEST, Sample, read_sample
from densio.batch.univariate.atoms import split_atoms
from densio.batch.univariate.fitting import fit_sample
from densio.batch.univariate.ties import MIN_HEAPS
from densio.options import Method
from densio.progress import unreported
from densio.tables import Name

MAX_LEVELS = 12
"""A lattice with more values than this is a rounded density, which keeps their order."""

HEAVY_ATOM = 0.1
"""Among MIN_HEAPS atoms or more, a lighter one is only a coarser rounding or a held reading. It
joins the density, where its place tells about the other columns."""

MAX_HEAP_WIDTH = 0.1
"""Such a heap is spread as far as the next, but over at most this share of the quartiles' range."""


@dataclass(frozen=True)
class Column:
    name: Name
    atoms: Floats
    """Rising."""
    plain: Axis | None
    scores: Axis | None
    """A column has both axes, or it is all atoms and has neither."""
    bounds: tuple[float | None, float | None] = (None, None)
    step: float | None = None
    """To which the values were rounded."""

    def __post_init__(self) -> None:
        if self.atoms.ndim != 1 or (np.diff(self.atoms) <= 0).any():
            raise ValueError("a column's atoms must rise")
        if (self.plain is None) != (self.scores is None) or not (self.plain or len(self.atoms)):
            raise ValueError("a column needs atoms, or both axes")
        if self.plain and not self.limits[0] <= self.plain.x[0] <= self.limits[1]:
            raise ValueError("a column's axis must lie within its bounds")

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.bounds
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def states(self) -> int:
        """One for each atom, and then one for the density. Without atoms there are none."""
        return len(self.atoms) and len(self.atoms) + (self.plain is not None)


class FittedColumn(NamedTuple):
    column: Column
    values: Floats
    """With their ties spread out, except on the atoms."""
    penalty: float
    """The nats by which the normal scores flatter the values that they were fitted to."""


def fit_column(name: Name, x: Floats, method: Method, rng: np.random.Generator) -> FittedColumn:
    if np.isnan(x).all():
        raise ValueError(f"Column {name!r} has no values.")
    if (extreme := np.nanmax(np.abs(x))) > LARGEST:
        raise ValueError(f"Column {name!r} must be within ±{LARGEST:g}, but reaches ±{extreme:g}.")
    counted = read_sample(x)
    sample = counted.sample
    masses, _, step, is_discrete = split_atoms(sample)
    if is_discrete and (step is None or len(sample) <= MAX_LEVELS):
        return FittedColumn(Column(name, sample.values, None, None), x, 0.0)

    found, shares = np.array(list(masses)), np.array(list(masses.values()))
    is_extreme = np.isin(found, sample.values[[0, -1]])
    atoms = found[(len(found) < MIN_HEAPS) | (shares >= HEAVY_ATOM) | is_extreme]
    low, high = _bounds(atoms, np.setdiff1d(sample.values, atoms, assume_unique=True))
    if sample.has_ties:
        heaps, is_free = np.setdiff1d(found, atoms), ~np.isin(x, atoms)
        widths = _cell_widths(sample, step, heaps)[sample.values[:-1].searchsorted(x)]
        moved = x + widths * (rng.random(len(x)) - 0.5)
        spread = np.where(is_free & (low < moved) & (moved < high), moved, x)
        # The margin must see ties that are mere repeats, so as to count them once.
        x, counted = spread, read_sample((spread if step or len(heaps) else x)[is_free])
    margin, penalty = fit_sample(counted, (low, high), ModelSpec(method), False, unreported)
    scores = Axis.normal_scores(margin.pdf, counted.sample.values, (low, high))
    bounds = (low if low > -math.inf else None, high if high < math.inf else None)
    # Kernels on a straight axis would spill over a bound.
    plain = Axis.plain(counted.sample.values) if bounds == (None, None) else scores
    return FittedColumn(Column(name, atoms, plain, scores, bounds, step), x, penalty + 1)


def _cell_widths(sample: Sample, step: float | None, heaps: Floats) -> Floats:
    """How far to spread each distinct value, since kernels would shrink onto ties.

    That is the step of the rounding, or else a tie's distance to the nearest other value.
    """
    nearest = _nearest_distances(sample.values)
    widths = np.minimum(nearest, step) if step else nearest * (sample.counts > 1)
    low, high = sample.quantiles(0.25, 0.75)
    at = sample.values.searchsorted(heaps)
    widths[at] = np.maximum(
        widths[at], np.minimum(_nearest_distances(heaps), MAX_HEAP_WIDTH * (high - low))
    )
    return widths


def _nearest_distances(rising: Floats) -> Floats:
    gaps = np.diff(rising, prepend=-math.inf, append=math.inf)
    return np.minimum(gaps[1:], gaps[:-1])


def _bounds(atoms: Floats, rest: Floats) -> tuple[float, float]:
    """An atom at an extreme is a limit, such as no rain, unless it is far off like a code."""
    reach = rest[-1] - rest[0]
    under, over = atoms[atoms < rest[0]], atoms[atoms > rest[-1]]
    low = under[rest[0] - under < reach].max(initial=-math.inf)
    return float(low), float(over[over - rest[-1] < reach].min(initial=math.inf))
