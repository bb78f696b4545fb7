"""The three kinds of state that a Markov model counts: numbers, bins and labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from densio.arrays import Floats, Ints, as_floats
from densio.distributions import Distribution, Histogram
from densio.numerics.jit import jit
from densio.online.layout import Arrays, require_layout
from densio.online.markov.labels import LabelList
from densio.online.markov.recursion import MISSING, UNKNOWN
from densio.online.markov.workspace import MAX_STATES
from densio.online.model import Readings, as_readings, require_flat


class StateSpace(ABC):
    """Turns readings into state indices, and probabilities of states into a distribution."""

    names: Sequence[Any]
    ordered = True

    @abstractmethod
    def locate(self, values: Readings, learn: bool) -> tuple[Floats, Ints]:
        """The readings as numbers (NaN if missing), and the index of each one's state, or MISSING.

        Raises ValueError, and learns nothing, if a reading has no state.
        """

    def distribution(self, probabilities: Floats) -> Distribution:
        return Distribution(atoms=dict(zip(self.names, probabilities.tolist(), strict=True)))

    def arrays(self) -> Arrays:
        """What the space itself has learned."""
        return {}

    def restored(self, arrays: Arrays) -> "StateSpace":
        return self


class Numbers(StateSpace):
    """A fixed set of numbers, in rising order."""

    def __init__(self, states: Sequence[float]) -> None:
        self._points = np.sort(as_floats(states))
        _require_rising(self._points, "states must be distinct, finite numbers.")
        self.names = [_plain(point) for point in self._points.tolist()]

    def locate(self, values: Readings, learn: bool) -> tuple[Floats, Ints]:
        return _locate_all(values, self._points, exact=True)


class Bins(StateSpace):
    """Bins (a, b] between edges, and two open ends that reach to the extremes seen."""

    def __init__(self, edges: Iterable[float]) -> None:
        self._edges = as_floats(list(edges))
        _require_rising(self._edges, "edges must be finite and rise strictly.")
        self._extremes = self._edges[[0, -1]]
        bounds = [-np.inf, *map(_plain, self._edges.tolist())]
        closed = [f"({low}, {high}]" for low, high in pairwise(bounds)]
        self.names = [*closed, f"({bounds[-1]}, inf)"]

    def locate(self, values: Readings, learn: bool) -> tuple[Floats, Ints]:
        readings, states = _locate_all(values, self._edges, exact=False)
        if learn:
            _widen(self._extremes, readings)
        return readings, states

    def distribution(self, probabilities: Floats) -> Distribution:
        edges = np.concatenate((self._extremes[:1], self._edges, self._extremes[1:]))
        wide = edges[1:] > edges[:-1]
        # The low end has no width while all its readings lie on the first edge itself.
        atoms = {} if wide[0] else {float(edges[0]): float(probabilities[0])}
        if not probabilities[wide].any():
            return Distribution(atoms=atoms)
        return Distribution(Histogram(np.unique(edges), probabilities[wide]), atoms)

    def arrays(self) -> Arrays:
        return {"extremes": self._extremes.copy()}

    def restored(self, arrays: Arrays) -> "Bins":
        require_layout(arrays, like=self.arrays())
        if not np.isfinite(arrays["extremes"]).all():
            raise ValueError("Array 'extremes' must be finite.")
        bins = Bins(self._edges)
        _widen(bins._extremes, as_floats(arrays["extremes"]))
        return bins


class Labels(StateSpace):
    """Texts without an order: a fixed set, or one that grows as new labels come."""

    names: LabelList
    ordered = False

    def __init__(self, labels: LabelList, *, grows: bool) -> None:
        self.names, self._grows = labels, grows

    def locate(self, values: Readings, learn: bool) -> tuple[Floats, Ints]:
        # A masked array stays one, and lists its masked entries as None.
        labels = require_flat(np.atleast_1d(np.asanyarray(values, dtype=object))).tolist()
        indices = {label: self._index(label) for label in dict.fromkeys(labels)}
        new = [label for label, index in indices.items() if index == UNKNOWN]
        if new and learn:
            indices.update(zip(new, count(len(self.names))))
            self._add(new)
        states = np.fromiter(map(indices.__getitem__, labels), np.int64, len(labels))
        return np.where(states == MISSING, np.nan, states), states

    def _index(self, label: object) -> int:
        if (index := self.names.find(label)) is not None:
            return index
        if _is_missing(label):
            return MISSING
        if not self._grows:
            raise ValueError(f"{label!r} is not one of the declared states.")
        if not isinstance(label, str):
            raise ValueError(f"{label!r} is not a label. For numbers, give states or edges.")
        return UNKNOWN

    def _add(self, labels: list[str]) -> None:
        if len(self.names) + len(labels) > MAX_STATES:
            raise ValueError(f"A model holds at most {MAX_STATES} labels.")
        if any(label.endswith("\0") for label in labels):  # numpy's text arrays would drop it.
            raise ValueError("A label must not end with a null character.")
        self.names = self.names.extended(labels)

    def arrays(self) -> Arrays:
        return {"labels": self.names.to_array()} if self._grows else {}

    def restored(self, arrays: Arrays) -> "Labels":
        if not self._grows:
            return self
        return Labels(LabelList.from_array(arrays.get("labels"), MAX_STATES), grows=True)


def _is_missing(label: object) -> bool:
    return label is None or (isinstance(label, float | np.floating) and bool(np.isnan(label)))


def _plain(number: float) -> float:
    """3.0 as 3, so that whole states print as users wrote them."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _require_rising(points: Floats, complaint: str) -> None:
    if points.ndim != 1 or not len(points):
        raise ValueError("states and edges must be flat sequences that are not empty.")
    if not (np.isfinite(points).all() and (points[1:] > points[:-1]).all()):
        raise ValueError(complaint)


def _locate_all(values: Readings, points: Floats, exact: bool) -> tuple[Floats, Ints]:
    readings = as_readings(values)
    states = np.empty(len(readings), dtype=np.int64)
    located = _locate(readings, points, exact, states)
    if located < len(readings):
        fault = "not one of the declared states" if exact else "not finite"
        raise ValueError(f"Reading {located} is {readings[located]}, which is {fault}.")
    return readings, states


@jit
def _locate(values: Floats, points: Floats, exact: bool, states: Ints) -> int:
    """Write into `states` how many points lie below each value, and return how many were written.

    It stops at a value that is infinite, or that is none of the points although `exact` asks so.
    """
    last = len(points) - 1
    for k, value in enumerate(values):
        if np.isnan(value):
            states[k] = MISSING
            continue
        below = int(min(max(value - points[0], 0), last))  # Right if the points are 1 apart.
        if points[below] != value:
            below = 0
            for i in range(len(points)):  # For so short a list, counting beats a search.
                below += points[i] < value
            if np.isinf(value) or (exact and points[min(below, last)] != value):
                return k
        states[k] = below
    return len(values)


@jit
def _widen(extremes: Floats, values: Floats) -> None:
    for value in values:
        if value < extremes[0]:
            extremes[0] = value
        if value > extremes[1]:
            extremes[1] = value
