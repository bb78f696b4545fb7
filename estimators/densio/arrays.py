"""The array types that the estimators pass around, and small helpers for them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def as_floats(values: ArrayLike) -> Floats:
    """Return a contiguous, writable float64 array of at least one dimension; masked is NaN.

    numba compiles a function anew for every other layout, read-only arrays included.
    """
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    array = np.ascontiguousarray(values, dtype=np.float64)
    return array if array.flags.writeable else array.copy()


def clipped(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """`np.clip`, but quicker on short arrays."""
    return np.minimum(np.maximum(values, low), high)
