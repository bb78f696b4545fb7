"""All that a network has learned, as one record for each number of sensors."""

import functools

import numpy as np

from densio.online.layout import Arrays, Bounds, Layout, State
from densio.online.monitor import rule
from densio.online.network.scores import GIVEN_OTHERS
from densio.online.network.sizes import CELLS

MAX_SENSORS = 64

FIRST_BLOCK, LEAST_BLOCK, MOST_BLOCK = 64, 32, 256
"""The rows between fits, which grow rarer with age."""

DELAY = 32
"""Rows wait at least so long to be learned, since a fault is seen only some rows after it began."""

WAITING = DELAY + MOST_BLOCK

_HUGE = (-1e100, 1e100)

_BOUNDS: dict[str, Bounds | None] = {
    **dict.fromkeys(("centre", "rows", "jumps")),  # NaN is a missing reading.
    **dict.fromkeys(("mean", "covariance", "last", "doubt", "means", "jump"), _HUGE),
    "unit": (0, 1e308),
    "jump_variance": (0, 1e100),
    "cells": (0, CELLS),
    "waiting": (0, WAITING - 1),
    "due": (1, MOST_BLOCK),
}

# The rule's record always has room for the most sensors, or it would be compiled for each number.
RULE_LAYOUT = Layout(np.dtype([("rule", rule.record(1 + MAX_SENSORS))]), rule.bounds("rule_"))


def record(d: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            # gaussian.py
            ("weight", np.float64),
            ("centre", np.float64, (d,)),
            ("unit", np.float64, (d,)),
            ("mean", np.float64, (2 * d,)),
            ("covariance", np.float64, (2 * d, 2 * d)),
            # filtering.py
            ("last", np.float64, (d,)),
            ("doubt", np.float64, (d, d)),
            # scores.py
            ("means", np.float64, (3, d)),
            ("jump", np.float64, (2,)),
            # learning.py
            ("jump_variance", np.float64),
            ("strain", np.float64),  # recent rows in which a sensor had left the others
            ("moves", np.float64),  # recent times that the mean was moved to a lasting change
            ("age", np.int64),  # rows learned
            ("due", np.int64),  # rows until the next fit
            ("waiting", np.int64),  # rows not yet learned; the arrays below have one entry each
            ("jumps", np.float64, (WAITING,)),
            ("rows", np.float64, (1 + WAITING, d)),  # from the row before the first that waits
            ("counts", np.float32, (GIVEN_OTHERS + 1, d, CELLS)),
            ("cells", np.uint8, (WAITING, GIVEN_OTHERS, d)),
            ("status", np.uint8, (WAITING,)),
            ("settled", np.uint8),  # whether strained rows were learned in this incident
        ],
        align=True,
    )


@functools.lru_cache(maxsize=8)
def layout(d: int) -> Layout:
    return Layout(record(d), _BOUNDS)


def blank(d: int) -> State:
    state = np.zeros(1, record(d))
    state["centre"] = state["rows"] = np.nan
    state["due"] = FIRST_BLOCK
    return state


def from_arrays(arrays: Arrays, d: int) -> State:
    """Raises ValueError for arrays that no network could hold."""
    state = layout(d).from_arrays(arrays)
    now = state[0]
    if now["waiting"] + now["due"] > WAITING:
        raise ValueError(f"Arrays 'waiting' and 'due' must add up to at most {WAITING}.")
    if np.isinf(now["centre"]).any() or np.isinf(now["rows"]).any():
        raise ValueError("Arrays 'centre' and 'rows' must not be infinite.")
    sd = np.sqrt(np.maximum(now["covariance"].diagonal(), 1))
    if np.linalg.eigvalsh((now["covariance"] + now["covariance"].T) / np.outer(sd, sd))[0] < -1e-6:
        raise ValueError("Array 'covariance' must be positive semi-definite.")
    return state
