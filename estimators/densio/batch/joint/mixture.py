"""Mixtures of Student t kernels: densities and draws, given any of the columns.

A kernel gives each column that has atoms a chance of being on each of them, and has one t density
for the values that are on none. So an unknown value drops out of the formula, as does one on an
atom, and marginals and conditionals are exact.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints, as_floats, clipped
from densio.batch.joint.axes import FARTHEST, Axis
from densio.batch.joint.columns import Column
from densio.batch.joint.engine import student
from densio.batch.joint.engine.em import Kernels

TERMS_AT_ONCE = 2**17
"""Kernels times rows, so that memory does not grow with the rows."""

ROWS_AT_ONCE = 2**14

UNKNOWN = -1
"""The state of a value that is missing."""


class Points(NamedTuple):
    """Rows as kernels see them, with a column for each row."""

    u: Floats
    """The values on their axes. NaN is unknown, or on an atom."""
    states: Ints
    """For each column that has atoms, an index into the kernels' `chances`."""

    def take(self, which: np.ndarray) -> "Points":
        return Points(self.u.take(which, axis=1), self.states.take(which, axis=1))


class Space:
    """Turns rows into `Points` and back, on the plain axes or on the normal scores."""

    def __init__(self, columns: Sequence[Column], on_scores: bool) -> None:
        self.columns, self.on_scores = columns, on_scores
        axes = [column.scores if on_scores else column.plain for column in columns]
        self.axes: dict[int, Axis] = {j: axis for j, axis in enumerate(axes) if axis}
        ends = list(accumulate((column.states for column in columns), initial=0))
        self.state_count = ends[-1]
        self.states = {j: slice(a, b) for j, (a, b) in enumerate(pairwise(ends)) if b > a}
        self.noise_size = 1 + 2 * len(self.axes) + len(self.states)
        """How many uniform numbers a draw takes."""

    def encode(self, rows: Floats) -> tuple[Points, Floats]:
        """The points, and the log Jacobian of each: −∞ for a row that cannot occur."""
        values, logs = rows.T.copy(), np.zeros(len(rows))
        is_impossible = np.isinf(values).any(axis=0)
        states = np.empty((len(self.states), len(rows)), np.int64)
        for state, (j, span) in zip(states, self.states.items(), strict=True):
            column, x = self.columns[j], values[j]
            nearest = column.atoms[:-1].searchsorted(x)
            is_atom = column.atoms[nearest] == x
            state[:] = np.where(is_atom, span.start + nearest, span.stop - 1)
            state[np.isnan(x)] = UNKNOWN
            x[is_atom] = np.nan
            low, high = column.limits
            is_impossible |= (x < low) | (x > high) if j in self.axes else ~np.isnan(x)
        u = np.empty((len(self.axes), len(rows)))
        for i, (j, axis) in enumerate(self.axes.items()):
            u[i], log_slopes = axis.forward(values[j])
            logs += np.where(np.isnan(u[i]), 0, log_slopes)
        logs[is_impossible] = -np.inf
        return Points(u, states), logs

    def decode(self, points: Points) -> Floats:
        rows = np.empty((points.u.shape[1], len(self.columns)))
        for u, (j, axis) in zip(points.u, self.axes.items(), strict=True):
            rows[:, j] = clipped(axis.inverse(u), *self.columns[j].limits)
        for state, (j, span) in zip(points.states, self.states.items(), strict=True):
            atoms = self.columns[j].atoms
            is_atom = state - span.start < len(atoms)
            rows[is_atom, j] = atoms[state[is_atom] - span.start]
        return rows

    def complete(self, kernels: Kernels, points: Points, origins: Ints, noise: Floats) -> Points:
        """For each column of uniform `noise`, draw what is unknown of the point in `origins`."""
        _, centres, scales, freedoms, chances = kernels
        heights = np.empty((len(centres), points.u.shape[1]))
        for which, some, _ in _heights(kernels, points):
            heights[:, which] = some
        (u, states), chosen = (
            points.take(origins),
            student.choose(heights, origins, noise[0].copy()),
        )
        student.draw_unknown(u, chosen, centres, scales, freedoms, as_floats(noise[1:]))
        for state, span, levels in zip(states, self.states.values(), noise[::-1], strict=False):
            gaps = np.flatnonzero(state == UNKNOWN)
            state[gaps] = span.start + student.choose(
                chances[:, span].T.copy(), chosen[gaps], levels[gaps]
            )
        return Points(u, states)


@dataclass(frozen=True)
class Part:
    """Kernels on one kind of axis, as they are saved. Scales are flattened to a row each."""

    on_scores: bool
    weights: Floats
    centres: Floats
    scales: Floats
    freedoms: Floats
    chances: Floats

    @classmethod
    def of(cls, on_scores: bool, mixtures: Sequence[tuple[float, Kernels]]) -> "Part":
        """The weighted sum of some mixtures."""
        scaled = [kernels._replace(weights=mass * kernels.weights) for mass, kernels in mixtures]
        weights, centres, scales, *rest = map(np.concatenate, zip(*scaled, strict=True))
        return cls(on_scores, weights, centres, scales.reshape(len(weights), -1), *rest)

    def kernels(self, space: Space) -> Kernels:
        """Raises ValueError for arrays that the compiled code must not be given."""
        size, d = self.weights.size, len(space.axes)
        arrays = self.weights, self.centres, self.scales, self.freedoms, self.chances
        shapes = (size,), (size, d), (size, d * d), (size,), (size, space.state_count)
        if not size or tuple(array.shape for array in arrays) != shapes:
            raise ValueError("the kernels do not match the columns")
        if not all((array > 0).all() for array in (self.weights, self.freedoms - 1, self.chances)):
            raise ValueError("weights and chances must be positive, and freedoms over 1")
        if (abs(self.centres) > FARTHEST).any() or (abs(self.scales) > 4 * FARTHEST**2).any():
            raise ValueError("the kernels lie beyond the axes")
        return Kernels(*arrays)._replace(scales=self.scales.reshape(size, d, d))


class Mixture:
    """The sum of parts, as a law of rows in which NaN is unknown."""

    def __init__(self, columns: Sequence[Column], parts: Sequence[Part]) -> None:
        self.spaces = [Space(columns, part.on_scores) for part in parts]
        self.kernels = [part.kernels(space) for part, space in zip(parts, self.spaces, strict=True)]
        self.noise_size = 1 + self.spaces[0].noise_size

    def log_density(self, rows: Floats) -> Floats:
        """That of each row's known values."""
        logs: Floats = np.logaddexp.reduce(self._by_part(rows)[1])
        return logs

    def log_evidence(self, row: Floats) -> float:
        return float(self.log_density(row[None])[0])

    def sample(self, row: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Rows that agree with the known values of this one."""
        drawn = np.empty((count, len(row)))
        for some in np.array_split(drawn, count // ROWS_AT_ONCE + 1):
            some[:] = self.complete(row[None], rng.random((self.noise_size, len(some))))
        return drawn

    def complete(self, rows: Floats, noise: Floats) -> Floats:
        """Draw each row's unknown values, once for each of its equal share of the `noise`."""
        encoded, logs = self._by_part(rows)
        origins = np.arange(noise.shape[1]) // max(noise.shape[1] // len(rows), 1)
        shares = np.exp(logs - logs.max(axis=0))
        parts, drawn = student.choose(shares, origins, noise[-1]), rows[origins]
        for index, (space, kernels) in enumerate(zip(self.spaces, self.kernels, strict=True)):
            which = np.flatnonzero(parts == index)
            points = space.complete(kernels, encoded[index], origins[which], noise[:-1, which])
            drawn[which] = np.where(np.isnan(drawn[which]), space.decode(points), drawn[which])
        return drawn

    def _by_part(self, rows: Floats) -> tuple[list[Points], Floats]:
        encoded, logs = [], []
        for space, kernels in zip(self.spaces, self.kernels, strict=True):
            points, jacobians = space.encode(rows)
            encoded.append(points)
            logs.append(log_density(kernels, points) + jacobians)
        return encoded, np.array(logs)


def log_density(kernels: Kernels, points: Points) -> Floats:
    logs = np.empty(points.u.shape[1])
    for which, heights, log_unit in _heights(kernels, points):
        logs[which] = log_unit + np.log(heights.sum(axis=0))
    return logs


def _heights(kernels: Kernels, points: Points) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Some of the points, each kernel's weighted density at them, and the log of its unit."""
    weights, centres, scales, freedoms, chances = kernels
    is_known = ~np.isnan(points.u)
    order = np.argsort(2 ** np.arange(len(is_known)) @ is_known, kind="stable")
    known, size = is_known.sum(axis=0), max(TERMS_AT_ONCE // len(weights), student.BLOCK)
    for start in range(0, len(order), size):
        which = order[start : start + size]
        falls, logs = student.distances(points.u.take(which, axis=1), centres, scales, freedoms)
        np.log1p(falls, out=falls)
        falls *= freedoms[:, None] / 2 + known[which] / 2
        logs -= falls
        logs += np.log(weights)[:, None]
        if len(points.states):
            log_chances = np.log(np.column_stack((chances, np.ones(len(weights)))))  # For UNKNOWN.
            for state in points.states:
                logs += log_chances.take(state[which], axis=1)
        logs -= (top := logs.max(axis=0))
        yield which, np.exp(np.maximum(logs, -100, out=logs), out=logs), top
