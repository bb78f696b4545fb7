"""Separate the recent rows of a stream, whose mixing may drift.

A short window is noisy and a long one is out of date. Both errors show as the disagreement of a
window's answer with that of a window twice as long. So the window of least disagreement is chosen,
which is the quasi-optimality principle, and each source is then averaged over all the windows with
weights of 1 / disagreement².
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from densio.arrays import Floats
from densio.separation.phrases import renumbered
from densio.separation.pipeline import rescale, separate
from densio.separation.preprocess.recording import as_table, channel_names
from densio.separation.result import Separation

MAX_WINDOW = 16_000
"""In rows."""

MIN_WINDOW, MIN_ROWS_PER_CHANNEL = 125, 15

OCTAVE = 2
"""The number of windows in which their length doubles."""

OUT_OF_DATE = 3.0
"""No longer window is tried once the disagreement is this multiple of the least so far."""

CLEAR_DISAGREEMENT = 0.03
"""It must also be above this, since the least may be a lucky one."""

MIN_LEAK = 1e-9


def separate_recent(
    rows: ArrayLike, previous: Separation | None = None, *, channels: Sequence[str] | None = None
) -> Separation:
    """The sources as they are mixed now, from a window of the newest rows that it chooses.

    The result's `sources` are those of the window.

    Args:
        rows: A row for each sample, oldest first. Only the last `MAX_WINDOW` are looked at.
        previous: The last result. Each of its sources keeps its place and sign, and new ones come
            last. It is ignored if its channels are others.
        channels: Their names. By default, a DataFrame's.

    >>> X = np.random.default_rng(0).random((3000, 2)) @ [[2, 1], [-1, 1]]
    >>> before = separate_recent(X[:2500])
    >>> (separate_recent(X, before).unmixing @ before.mixing).round(1) + 0
    array([[1., 0.],
           [0., 1.]])
    """
    table = as_table(rows)[-MAX_WINDOW:]
    names = channel_names(rows, channels, table.shape[1])
    found = _combined(_separate_windows(table, names))
    if previous is not None and (previous.channels, len(previous.mean)) == (names, table.shape[1]):
        # A new source leaks into the old outputs, so the gains must be high both ways.
        gains = previous.unmixing @ found.mixing * np.abs(found.unmixing @ previous.mixing).T
        _remix(found, matching := _matching(gains))
        found.notes = [renumbered(note, np.abs(matching).argmax(axis=0)) for note in found.notes]
    return found


def _separate_windows(table: Floats, names: list[str] | None) -> list[Separation]:
    """Separations of ever longer windows, all with as many sources as the longest."""
    shortest = max(MIN_WINDOW, MIN_ROWS_PER_CHANNEL * table.shape[1])
    count = round(OCTAVE * math.log2(max(len(table) / shortest, 1)))
    lengths = [*(round(shortest * 2 ** (k / OCTAVE)) for k in range(count)), len(table)]
    windows: list[Separation] = []
    least = np.inf
    for length in lengths:
        try:
            found = separate(table[len(table) - length :], channels=names)
        except ValueError:  # A short window may be all gaps, or stand still.
            if length == len(table) and not windows:
                raise
            continue
        if windows and len(windows[-1].unmixing) != len(found.unmixing):
            windows, least = [], np.inf
        windows.append(found)
        if len(windows) > OCTAVE:
            least = min(least, disagreement := _disagreement(windows[-1 - OCTAVE], found))
            if disagreement > max(OUT_OF_DATE * least, CLEAR_DISAGREEMENT):
                break
    return windows


def _combined(windows: list[Separation]) -> Separation:
    """The best window's separation, with each source averaged over the windows."""
    if len(windows) <= OCTAVE:
        return windows[-1]
    best = int(np.argmin(list(map(_disagreement, windows, windows[OCTAVE:]))))
    is_steady = best + OCTAVE == len(windows) - 1  # Nothing speaks against the longest, then.
    found = windows[-1 if is_steady else best]
    gains = np.array([_gains(window, found) for window in windows])
    weights = (np.abs(gains[OCTAVE:] - gains[:-OCTAVE]).mean(2, keepdims=True) + MIN_LEAK) ** -2
    weights = np.concatenate([weights, is_steady * weights[[-1] * OCTAVE]])
    _remix(found, (weights * gains).sum(axis=0) / weights.sum(axis=0))
    rescale(found)
    return found


def _disagreement(shorter: Separation, longer: Separation) -> float:
    return float(np.abs(_gains(shorter, longer) - np.eye(len(longer.unmixing))).mean() + MIN_LEAK)


def _gains(found: Separation, reference: Separation) -> Floats:
    """How much of each of the reference's sources is in each output, put in its order and scale."""
    gains = found.unmixing @ reference.mixing
    gains = _matching(gains.T) @ gains
    scaled: Floats = gains / np.maximum(gains.diagonal(), MIN_LEAK)[:, None]
    return scaled


def _matching(gains: Floats) -> Floats:
    """The signed permutation that puts each column at the row it matches, and the rest last."""
    shares = np.abs(gains) / np.maximum(np.linalg.norm(gains, axis=1, keepdims=True), MIN_LEAK)
    rows, columns = linear_sum_assignment(shares, maximize=True)
    others = np.setdiff1d(np.arange(gains.shape[1]), columns)
    permutation: Floats = np.eye(gains.shape[1])[np.concatenate([columns, others])]
    permutation[: len(rows)] *= np.where(gains[rows, columns] < 0, -1, 1)[:, None]
    return permutation


def _remix(found: Separation, matrix: Floats) -> None:
    """Replace the sources by these mixtures of them."""
    found.unmixing = matrix @ found.unmixing
    found.mixing = found.mixing @ np.linalg.pinv(matrix)
    found.sources = found.sources @ matrix.T
