"""A series as consecutive pairs, prepared for the networks of `dbn`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from densio.arrays import Bools, Floats, Ints, as_floats
from densio.batch.sample import UNBOUNDED, Bounds, read_sample
from densio.batch.transition.engine import Pairs
from densio.batch.transition.result import Expert, encode
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.axis_selection import plain_axis, select_axes
from densio.batch.univariate.cells import make_cells
from densio.batch.univariate.result import Fit
from densio.batch.univariate.segments import split_outliers

MAX_STATES = 12
"""A discrete series with more values than this is modelled by a density over their ranks."""

AXIS_REACH = 8.0
"""Away from its pole, a warped axis serves for this many ranges beyond the series."""

MIN_WIDTH = 1e-3
"""No kernel is narrower than this fraction of a typical move, or than half a rounding step."""

UNIT_RANGE: Bounds = (0.0, 1.0)
"""Stands in for the range of a series that is all atoms, whose values the networks ignore."""


@dataclass(frozen=True)
class Series:
    values: Floats
    atom: Ints
    """Both come from `encode`, and have a row for the previous and for the following values."""
    tied: Floats
    """The marginal's log-probability of each following value."""
    atoms: int
    """How many atoms are states of their own."""
    on_ranks: bool
    """Whether the values are positions among a discrete marginal's many atoms."""
    has_kernels: bool
    """False if every value is an atom, which makes a plain Markov chain."""
    step: float
    """The rounding step, or 0."""
    span: Bounds
    """The range without far outliers. Pairs that leave it are the marginal's to explain."""
    axes: list[tuple[Axis, Bounds]]
    """The axes worth trying, and the stretch of x on which each one serves."""

    @classmethod
    def of(cls, pairs: Floats, marginal: Fit) -> Self:
        """From a row of previous values and a row of following ones."""
        atoms, is_discrete = np.array(list(marginal.atoms)), not marginal.record.parts
        on_ranks = is_discrete and len(np.unique(pairs)) > MAX_STATES
        values, atom = encode(pairs.ravel(), atoms, on_ranks, is_discrete)
        has_kernels = on_ranks or not is_discrete
        span, axes = (
            _axes(values[atom < 0])
            if has_kernels
            else (UNIT_RANGE, [(Axis("line", *UNIT_RANGE), UNIT_RANGE)])
        )
        return cls(
            values=values.reshape(2, -1),
            atom=atom.reshape(2, -1),
            tied=marginal.log_probability(pairs[1]),
            atoms=0 if on_ranks else len(atoms),
            on_ranks=on_ranks,
            has_kernels=has_kernels,
            step=1.0 if on_ranks else marginal.record.step or 0.0,
            span=span,
            axes=axes,
        )

    def __len__(self) -> int:
        return len(self.tied)

    @cached_property
    def usable(self) -> Bools:
        """Which pairs stay within the span, or on atoms."""
        is_inside = (self.values >= self.span[0]) & (self.values <= self.span[1])
        return np.asarray((is_inside | (self.atom >= 0)).all(axis=0))

    def select(self, which: Ints) -> Self:
        return replace(
            self, values=self.values[:, which], atom=self.atom[:, which], tied=self.tied[which]
        )

    def pairs(self, axis: Axis) -> Pairs:
        """The usable pairs on one of the `axes`."""
        return self._on_axes[axis][0]

    def log_likelihood(self, experts: list[Expert]) -> float:
        """Σ log P(next | previous), with the marginal taking the share that the experts leave."""
        logs = math.log(1 - math.fsum(expert.share for expert in experts)) + self.tied
        for expert in experts:
            pairs, log_slopes = self._on_axes[expert.axis]
            own = math.log(expert.share) + expert.network.infer(pairs).log_likelihoods + log_slopes
            logs[self.usable] = np.logaddexp(logs[self.usable], own)
        return float(logs.sum())

    @cached_property
    def _on_axes(self) -> dict[Axis, tuple[Pairs, Floats]]:
        return {axis: self._on_axis(axis) for axis, _ in self.axes}

    def _on_axis(self, axis: Axis) -> tuple[Pairs, Floats]:
        """With the log of the axis' slope at each following value that is no atom."""
        # Far atoms would drag the slopes.
        values = np.clip(self.values[:, self.usable], *self.span)
        previous, following = as_floats(axis(values))
        moves = np.abs(following - previous)
        typical_move = float(np.median(moves[moves > 0])) if moves.any() else 1.0
        step = self.step * float(np.max(axis.slope(axis.inverse(np.zeros(1)))))
        min_width = min(max(MIN_WIDTH * typical_move, step / 2, 1e-7), 1.0)
        previous_atom, following_atom = self.atom.compress(self.usable, axis=1)
        pairs = Pairs(previous, following, previous_atom, following_atom, self.atoms, min_width)
        return pairs, np.where(following_atom < 0, np.log(axis.slope(values[1])), 0)


def _axes(values: Floats) -> tuple[Bounds, list[tuple[Axis, Bounds]]]:
    """The `span` and the `axes` of a series with these values off its atoms."""
    sample = split_outliers(read_sample(values).sample)[0] if len(values) else None
    if sample is None or len(sample) < 2:
        return UNBOUNDED, []
    cells = make_cells(sample, UNBOUNDED)
    low, high = float(cells.edges[0]), float(cells.edges[-1])
    axes, reach = [], AXIS_REACH * (high - low)
    for axis in plain_axis(sample, cells), *select_axes(sample, cells, near_poles=True).warps:
        start = low if axis.warp in ("line", "log", "logit") else low - reach
        stop = high if axis.warp in ("line", "mirrored log", "logit") else high + reach
        axes.append((axis.standardised(cells.edges, cells.counts)[0], (start, stop)))
    return (low, high), axes
