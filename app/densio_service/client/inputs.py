"""From Python, numpy and pandas objects to readings. pandas is never imported here."""

import sys
from collections.abc import Iterable, Iterator, ValuesView
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio_service.formats.cells import PER_SECOND, Cell, Precision, read_time, to_batch
from densio_service.readings import Batch

Value = float | str | np.generic | None
Values = Value | Iterable[Any]
Times = Value | date | Iterable[Any]
Moment = date | np.datetime64 | float | str | None
"""An end of a span. Text is for the server to read: RFC 3339, "now", or relative as in "-7d"."""

ROUNDING_SECONDS = 0.7e-6
"""The most by which a reading's time, a float, differs from its datetime in microseconds."""


def to_readings(values: Values, seconds: Floats | None) -> Batch:
    """One reading or many. Without `seconds`, a pandas Series' datetime index gives the times."""
    array = _one_dimensional(values, "values")
    if array.dtype.kind in "iuf":
        batch = Batch(array.astype(float))
    else:
        batch = to_batch([_value(cell) for cell in _cells(array)], None, "s")
    if seconds is None and _is_pandas(values, "Series"):
        seconds = _index_seconds(values.index)  # type: ignore[union-attr]
    if seconds is not None and len(seconds) != len(array):
        raise ValueError(f"There are {len(seconds)} times for {len(array)} values.")
    batch.times = seconds
    return batch


def to_seconds(times: Times, precision: Precision = "s") -> Floats:
    """Unix seconds, with NaN for no time. A time without a zone is in UTC."""
    if precision not in PER_SECOND:
        raise ValueError(f"precision must be one of {list(PER_SECOND)}, not {precision!r}.")
    array = _one_dimensional(times, "times")
    if array.dtype.kind == "M":
        # Whole microseconds, so that a time is the same float however it was spelled.
        elapsed = array.astype("M8[us]") - np.datetime64(0, "us")
        return np.asarray(elapsed / np.timedelta64(1, "s"))
    if array.dtype.kind in "iuf":
        return np.asarray(array.astype(float) / PER_SECOND[precision])
    return np.array([_time(cell, precision) for cell in _cells(array)], float)


def span_query(start: Moment, end: Moment) -> dict[str, str | float]:
    """`from` and `to`, as far as they are given."""
    ends = [("from", start, -ROUNDING_SECONDS), ("to", end, ROUNDING_SECONDS)]
    return {name: _moment(time, margin) for name, time, margin in ends if time is not None}


def time_query(**moments: Moment) -> dict[str, str | float]:
    """Those that are given."""
    return {name: _moment(time, 0) for name, time in moments.items() if time is not None}


def _moment(time: Moment, margin: float) -> str | float:
    if isinstance(time, str):
        return time
    if not np.isfinite(seconds := _time(time, "s")):
        raise ValueError(f"{time} is no time. Pass None to leave it out.")
    may_be_rounded = isinstance(time, date | np.datetime64) and seconds % 1
    return seconds + margin if may_be_rounded else seconds


def to_numbers(values: object) -> NDArray[Any]:
    """A sample or a recording of any shape, with NaN for what is missing."""
    array = _to_array(values)
    if array.dtype.kind in "biuf":
        return array
    batch = to_readings(array.ravel(), None)
    if batch.labels:
        _, label = min(batch.labels.items())
        raise ValueError(f"The values must be numbers, but one is {label[:50]!r}.")
    return batch.values.reshape(array.shape)


def _one_dimensional(data: object, what: str) -> NDArray[Any]:
    array = _to_array(data)
    if array.ndim > 1:
        raise ValueError(
            f"The {what} must be one or a row of them, not a table of shape {array.shape}."
            " For a stream per column, use write_many."
        )
    return array if array.ndim else array.reshape(1)


def _to_array(data: Any) -> NDArray[Any]:
    if type(data) in (float, np.float64, np.ndarray):  # The usual, which need no more thought.
        return np.asarray(data)
    if _is_pandas(data, "Series") or _is_pandas(data, "Index"):
        if data.dtype.kind == "M":
            return np.asarray(data.to_numpy(dtype="M8[us]"))  # Zones become UTC.
        if data.dtype.kind in "iuf":
            return np.asarray(data.to_numpy(dtype=float, na_value=np.nan))
    if isinstance(data, np.ma.MaskedArray):
        return _to_array(data.tolist())  # Masked cells become None.
    if hasattr(data, "__array__"):
        return np.asarray(data)
    # As objects, since numpy would turn [1, "a"] into text and [True, 2] into numbers.
    array = np.array(list(data) if isinstance(data, Iterator | ValuesView) else data, dtype=object)
    return array.astype(float) if set(map(type, array.flat)) <= {float, int} else array


def _cells(array: NDArray[Any]) -> NDArray[Any]:
    """Python objects are quickest to walk, but times in nanoseconds would become integers."""
    return array if array.dtype.kind in "mM" else array.astype(object)


def _index_seconds(index: Any) -> Floats | None:
    if index.dtype.kind in "iuf" or not len(index):
        return None
    if index.inferred_type == "period":
        return to_seconds(index.to_timestamp())
    if index.inferred_type not in ("datetime64", "datetime", "date"):
        raise ValueError(
            "The index holds neither times nor row numbers. Convert it with pandas.to_datetime,"
            " pass times=, or drop it with reset_index(drop=True)."
        )
    return to_seconds(index)


def _value(cell: object) -> Cell:
    if isinstance(cell, str):
        return str.__str__(cell)  # The plain text, even of an enum's member.
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, Real | Decimal) and not isinstance(cell, np.timedelta64):
        return float(cell)
    if _is_missing(cell):
        return None
    is_time = isinstance(cell, date | np.datetime64)
    advice = " Pass times as times=, or as the index." if is_time else ""
    raise ValueError(f"A reading is a number, a label or None, not {type(cell).__name__}.{advice}")


def _time(cell: object, precision: Precision) -> float:
    if _is_missing(cell):
        return np.nan
    if isinstance(cell, date):
        return read_time(cell.isoformat(), "s")
    if isinstance(cell, np.datetime64):
        return float(to_seconds(cell)[0])
    if isinstance(cell, str | Real) and not isinstance(cell, bool | np.timedelta64):
        return read_time(_value(cell), precision)
    raise ValueError(f"A time is a datetime, ISO text or Unix seconds, not {type(cell).__name__}.")


def _is_missing(cell: object) -> bool:
    pandas = sys.modules.get("pandas")
    return cell is None or (pandas is not None and (cell is pandas.NA or cell is pandas.NaT))


def _is_pandas(data: object, kind: str) -> bool:
    """If nobody has imported pandas, nothing is from it."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, getattr(pandas, kind))
