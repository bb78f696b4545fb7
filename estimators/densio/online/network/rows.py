"""Checks the rows that users give."""

from typing import Any

import numpy as np

from densio.arrays import Floats, as_floats
from densio.online.clock import first_infinite
from densio.online.network.state import MAX_SENSORS


def as_table(rows: Any, width: int, known: tuple[str, ...]) -> tuple[Floats, tuple[str, ...]]:
    """The rows in the order of the `known` names, and their own names. A `width` of 0 is any."""
    names = tuple(map(str, getattr(rows, "columns", ())))
    try:
        table = as_floats(rows.to_numpy(float, na_value=np.nan) if names else rows)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Rows must be a table of numbers: {error}") from None
    if table.ndim == 1:
        table = table[None] if len(table) else np.empty((0, width or 2))
    if table.ndim != 2 or not 2 <= table.shape[1] <= MAX_SENSORS:
        raise ValueError(
            f"Rows must have 2 to {MAX_SENSORS} columns, one for each sensor. "
            f"Their shape is {table.shape}."
        )
    if width not in (0, table.shape[1]):
        raise ValueError(f"The network has {width} sensors, not {table.shape[1]}.")
    if len(set(names)) < len(names):
        raise ValueError(f"Each column needs a name of its own, unlike {list(names)}.")
    if (infinite := first_infinite(table.ravel())) >= 0:
        row, column = divmod(infinite, table.shape[1])
        raise ValueError(f"Row {row} is infinite in column {column}. Give NaN for no reading.")
    if names and known and names != known:
        if set(names) != set(known):
            raise ValueError(f"The columns must be {list(known)}, not {list(names)}.")
        table = as_floats(table[:, [names.index(name) for name in known]])
    return table, names
