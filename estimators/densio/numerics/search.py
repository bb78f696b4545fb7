"""Searches of arrays, for compiled code. numba takes far longer to compile numpy's own."""

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit_inline

unsigned = np.uint64
"""An index of this type spares a hot loop numba's check for a negative one."""


@jit_inline
def count_below(rising: Floats, value: float) -> int:
    """How many of the rising values are below `value`: a branchless binary search."""
    start, size = 0, len(rising)
    if size == 0:
        return 0
    while size > 1:
        half = size >> 1
        start += half * (rising[unsigned(start + half - 1)] < value)
        size -= half
    return start + int(rising[unsigned(start)] < value)
