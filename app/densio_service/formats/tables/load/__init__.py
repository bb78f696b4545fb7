"""The pass over all rows, which turns cells into names, times and values."""
