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

CALM, STRAINED, SKIPPED = range(3)
"""The status of a row that waits. It is strained if a sensor had left the others."""

_HUGE = (-1e100, 1e100)

_MAX_SCORE = 1e9

_BOUNDS: dict[str, Bounds | None] = {
    **dict.fromkeys(("centre", "rows", "jumps")),  # NaN is a missing reading.
    **dict.fromkeys(("mean", "covariance", "last", "doubt"), _HUGE),
    **dict.fromkeys(("means", "jump"), (-_MAX_SCORE, _MAX_SCORE)),
    "unit": (0, 1e308),
    "jump_variance": (0, 1e100),
    "cells": (0, CELLS),
    "status": (CALM, SKIPPED),
    "settled": (0, 1),
    "waiting": (1, WAITING - 1),
    "due": (1, MOST_BLOCK),
}

# The rule's record always has room for the most sensors, or it would be compiled for each number.
RULE_LAYOUT = Layout(
    np.dtype([("rule", rule.record(1 + MAX_SENSORS))]),
    rule.bounds("rule_")
    | dict.fromkeys(("rule_centre", "rule_ceiling", "rule_total"), _HUGE)
    | dict.fromkeys(("rule_spread", "rule_distances"), (0, _HUGE[1]))
    | {"rule_peak": (-rule.UNBOUNDED, _HUGE[1])},
)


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


def rule_from_arrays(arrays: Arrays) -> State:
    """Raises ValueError for arrays that no rule could hold."""
    state = RULE_LAYOUT.from_arrays(arrays)["rule"]
    now = state[0]
    if not ((now["centre"] <= now["ceiling"]) & (now["ceiling"] <= now["limit"])).all():
        raise ValueError("Arrays 'rule_centre', 'rule_ceiling' and 'rule_limit' must rise in turn.")
    if now["onset"].max() > now["index"] + 1:
        raise ValueError("Array 'rule_onset' must not be later than the next row.")
    return state


def from_arrays(arrays: Arrays, d: int) -> State:
    """Raises ValueError for arrays that no network could hold."""
    state = layout(d).from_arrays(arrays)
    now = state[0]
    if now["waiting"] + now["due"] > WAITING:
        raise ValueError(f"Arrays 'waiting' and 'due' must add up to at most {WAITING}.")
    if np.isinf(now["centre"]).any() or np.isinf(now["rows"]).any():
        raise ValueError("Arrays 'centre' and 'rows' must not be infinite.")
    if (np.abs(now["jumps"]) > _MAX_SCORE).any() or (now["means"][1:] < 0).any():
        raise ValueError("Arrays 'jumps' and 'means' must hold scores that a row could have.")
    is_unread = np.isnan(now["centre"])
    if now["unit"][is_unread].any() or is_unread.all() != (now["weight"] == 0):
        raise ValueError("Arrays 'centre', 'unit' and 'weight' must agree on what was learned.")
    for name in "covariance", "doubt":
        sd = np.sqrt(np.maximum(now[name].diagonal(), 1))
        scaled = now[name] / np.outer(sd, sd)
        if max(np.abs(scaled - scaled.T).max(), -np.linalg.eigvalsh(scaled)[0]) > 1e-6:
            raise ValueError(f"Array {name!r} must be symmetric and positive semi-definite.")
    return state
