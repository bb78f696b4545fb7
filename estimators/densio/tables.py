"""Tables of numbers as users hold them: arrays, DataFrames and dicts of columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from densio.arrays import Floats

Name = str | int
"""A column's name. Only a DataFrame or a dict has numbers for names."""


def names_of(table: Any) -> list[Name] | None:
    """Those of a DataFrame's or a dict's columns."""
    labels = table if isinstance(table, Mapping) else getattr(table, "columns", None)
    if labels is None:
        return None
    return [int(label) if isinstance(label, Integral) else str(label) for label in labels]


def read_rows(table: Any, wanted: Sequence[Name] | None = None) -> Floats:
    """The numbers, with NaN for what is missing. Of named columns, the `wanted` in their order."""
    if (names := names_of(table)) is None:
        return _numbers(table, "The rows")
    require_distinct(names)
    labels = dict(zip(map(str, names), getattr(table, "columns", table), strict=True))
    if absent := [name for name in wanted or () if str(name) not in labels]:
        raise ValueError(f"The rows have no column {absent[0]!r}.")
    columns = [_numbers(table[labels[str(name)]], f"Column {name!r}") for name in wanted or names]
    if len({column.shape for column in columns}) != 1:
        raise ValueError("The table needs columns, and they must be equally long.")
    return np.stack(columns, axis=-1)


def require_distinct(names: Sequence[Name]) -> None:
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise ValueError(f"Column {repeated[0]!r} occurs twice.")


def _numbers(cells: Any, what: str) -> Floats:
    try:
        array = np.ma.asarray(cells)
        if array.dtype.kind in "cmM":
            raise TypeError(f"the type is {array.dtype}")
        if array.dtype.kind == "O" and hasattr(cells, "isna"):  # pandas' NA is no float.
            array = np.ma.asarray(np.where(cells.isna(), np.nan, array))
        numbers: Floats = np.ma.filled(array.astype(float, copy=False), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must be real numbers: {str(error)[:200]}.") from error
    return numbers
