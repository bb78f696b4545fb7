"""The solvers' layout of data: one signal a row, in single precision."""

import functools

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints

Signals = NDArray[np.float32]

BLOCK_VALUES = 2**16
"""Long tables are worked on in blocks of this many values, which stay in the processor's cache."""

RUN_LENGTH = 250
"""Thinning that keeps the order in time takes runs of this many samples."""

MAX_SIGNAL = 1e15
"""Signals are clipped to this size, so that their squares fit single precision."""


def combine(matrix: Floats, signals: Signals, out: Signals | None = None) -> Signals:
    """matrix @ signals, without promoting the signals to double precision."""
    product: Signals = np.matmul(matrix.astype(np.float32), signals, out=out)
    return product


def mean_products(left: Signals, right: Signals) -> Floats:
    """E[leftᵢ rightⱼ] for all i and j."""
    means: Floats = np.divide(left @ right.T, left.shape[1], dtype=np.float64)
    return means


def project(rows: Floats, centre: Floats, matrix: Floats) -> Signals:
    """matrix @ (rows − centre)ᵀ, worked out in double precision a block at a time."""
    signals = np.empty((len(matrix), len(rows)), np.float32)
    for block in blocks(rows):
        exact = matrix @ (rows[block] - centre).T
        exact.clip(-MAX_SIGNAL, MAX_SIGNAL, out=signals[:, block])
    return signals


def blocks(rows: Floats) -> list[slice]:
    """Runs of rows that together cover the table."""
    size = max(BLOCK_VALUES // rows.shape[1], 1024)
    return [slice(start, start + size) for start in range(0, len(rows), size)]


def thin(signals: Signals, limit: int, in_runs: bool = False) -> Signals:
    """At most `limit` samples, from all over the recording: single ones, or runs of RUN_LENGTH."""
    count, run = signals.shape[1], RUN_LENGTH if in_runs else 1
    if count <= limit:
        return signals
    starts = run * spread_indices(count // run, limit // run)
    return signals.take((starts[:, None] + np.arange(run)).ravel(), axis=1)


@functools.lru_cache(maxsize=8)
def spread_indices(count: int, wanted: int) -> Ints:
    """One index from each of `wanted` equal stretches; always the same ones.

    A fixed stride would lock on to a periodic source and see only a few of its values.
    """
    bounds = np.arange(wanted + 1) * count // wanted
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
