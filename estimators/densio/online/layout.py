"""Converts between a record, on which compiled code works, and named arrays, which are stored."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints

Arrays = Mapping[str, NDArray[Any]]

State = NDArray[np.void]
"""An array of one record."""

Record = Any
"""A numpy record. Compiled code reads and writes its fields as attributes."""

Bounds = tuple[float, float]
"""The least and the most that a field may hold."""

COUNT: Bounds = (0, 2.0**62)


def record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    """The dtype of a record with these (name, dtype) or (name, dtype, shape) fields."""
    return np.dtype(list(fields), align=True)


class _Check(NamedTuple):
    """The bounds of all the record's numbers of one dtype, so that they are checked at once."""

    dtype: np.dtype[Any]
    indices: Ints
    """Into the record, viewed as an array of that dtype."""
    lows: Floats
    highs: Floats
    names: tuple[str, ...]


class Layout:
    """The stored form of an aligned record: an array for each innermost field, named by its path.

    A field is a COUNT unless `bounds` has its name, or else the name of its dtype. Bounds of None
    allow anything, even NaN.

    >>> record = np.dtype([("count", np.int64), ("range", [("low", float)])], align=True)
    >>> layout = Layout(record, {"range_low": (-1, 1)})
    >>> layout.to_arrays(np.zeros(1, record))
    {'count': array([0]), 'range_low': array([0.])}
    >>> layout.from_arrays({"count": np.array([3]), "range_low": np.array([2.0])})
    Traceback (most recent call last):
    ValueError: Array 'range_low' must be finite, from -1.0 to 1.0.
    """

    def __init__(self, record: np.dtype[np.void], bounds: Mapping[str, Bounds | None]) -> None:
        fields: Any = {name: (dtype, offset) for name, dtype, offset in _fields(record)}
        dtypes = dict.fromkeys(dtype.base for dtype, _ in fields.values())
        if unknown := set(bounds) - set(fields) - {dtype.name for dtype in dtypes}:
            raise ValueError(f"The record has no fields named {sorted(unknown)}.")
        self._record = record
        self._flat = np.dtype(fields, align=True)  # The same bytes, without the nesting.
        self._template = {name: np.zeros(1, dtype) for name, (dtype, _) in fields.items()}
        self._checks = [_check(dtype, fields, bounds) for dtype in dtypes]

    def to_arrays(self, state: State) -> Arrays:
        # numpy copies plain bytes far sooner than nested fields.
        flat = np.frombuffer(state.view(np.uint8).copy(), self._flat)
        return {name: flat[name] for name in self._template}

    def from_arrays(self, arrays: Arrays) -> State:
        """Raises ValueError for an array that is absent, misshapen or out of bounds."""
        require_layout(arrays, like=self._template)
        memory = np.zeros(self._record.itemsize, np.uint8)
        flat = np.frombuffer(memory, self._flat)
        for name in self._template:
            flat[name] = arrays[name]
        for dtype, indices, lows, highs, names in self._checks:
            numbers = memory.view(dtype).take(indices)
            valid = (lows <= numbers) & (numbers <= highs)  # False for NaN, too.
            if not valid[at := valid.argmin()]:
                raise ValueError(
                    f"Array {names[at]!r} must be finite, from {lows[at]} to {highs[at]}."
                )
        return np.frombuffer(memory, self._record)


def require_layout(arrays: Arrays, like: Arrays) -> None:
    """Raise ValueError unless `arrays` has each name in `like`, with the same shape and dtype."""
    for name, expected in like.items():
        found = arrays.get(name)
        if found is None or found.shape != expected.shape or found.dtype != expected.dtype:
            raise ValueError(f"Array {name!r} must be {expected.dtype} of shape {expected.shape}.")


def _fields(record: Any, prefix: str = "", start: int = 0) -> Iterator[tuple[str, Any, int]]:
    """The name, dtype and offset of each innermost field."""
    for name, (dtype, offset) in record.fields.items():
        if dtype.names:
            yield from _fields(dtype, f"{prefix}{name}_", start + offset)
        else:
            yield prefix + name, dtype, start + offset


def _check(dtype: np.dtype[Any], fields: Any, bounds: Mapping[str, Bounds | None]) -> _Check:
    default = bounds.get(dtype.name, COUNT)
    numbers = [
        (byte // dtype.itemsize, *limits, name)
        for name, (field, offset) in fields.items()
        if field.base == dtype and (limits := bounds.get(name, default))
        for byte in range(offset, offset + field.itemsize, dtype.itemsize)
    ]
    indices, lows, highs, names = zip(*numbers, strict=True)
    return _Check(dtype, np.array(indices), np.array(lows, float), np.array(highs, float), names)
