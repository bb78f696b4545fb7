"""The robust loop: whiten a sample, search it, find the spikes among all the rows, and go round
again without them."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats
from densio.separation.linear import newton
from densio.separation.linear.fixed_point import search
from densio.separation.linear.spikes import find_spikes
from densio.separation.preprocess.outliers import whiten
from densio.separation.preprocess.whitening import Whitening, off_span, signal_subspace
from densio.separation.signals import (
    Signals,
    combine,
    project,
    spread_indices,
)

# The search looks at a sample of the rows, of the largest size that these three give.
MIN_SAMPLE_ROWS = 3000
SAMPLE_PER_CHANNEL = 200
SAMPLE_PER_PAIR = 3

RARE_FRACTION = 0.02
"""Rare rows that the sample has missed are added to it, up to this fraction of its size."""

MAX_ROUNDS = 3
"""Large faults hide smaller ones, so the search is repeated without those that it has found."""


class Trial(NamedTuple):
    """The outputs that one unmixing gives for all the rows, and the spikes among them."""

    unmixing: Floats
    outputs: Signals
    is_spike: Bools


def sample_size(channels: int) -> int:
    return max(MIN_SAMPLE_ROWS, SAMPLE_PER_CHANNEL * channels, SAMPLE_PER_PAIR * channels**2)


def search_in_rounds(
    rows: Floats, sources: int | None = None, within: Whitening | None = None
) -> tuple[Whitening, Trial, int]:
    """The last round's whitening and trial, and the steps taken."""
    size, steps = sample_size(rows.shape[1]), 0
    picked = np.arange(len(rows)) if len(rows) <= 1.5 * size else spread_indices(len(rows), size)
    if len(picked) < len(rows) and not np.ptp(rows[picked], axis=0).any():
        picked = np.arange(len(rows))  # The sample has missed all that happens.
    for attempt in range(MAX_ROUNDS):
        sample = rows.take(picked, axis=0)
        white = whiten(sample, within)
        white = white if within else signal_subspace(white, sample, sources)
        rotation, more = search(white.signals, white.winsorised)
        unmixing, outputs, is_spike = try_directions(rows, white, rotation)
        if is_spike.any():  # Before any row is given up, see whether better directions explain it.
            rotation = newton.refine(white.signals, rotation)
            unmixing, outputs, is_spike = try_directions(rows, white, rotation)
        steps += more
        again = picked[~is_spike[picked]]
        if attempt == 0 and len(picked) < len(rows):
            # A source that peaks only a few times may be missing from the sample.
            rare = np.flatnonzero(is_spike if within else is_spike | off_span(rows, white))
            if 0 < len(rare) < RARE_FRACTION * len(rows):
                wanted = min(len(rare), int(RARE_FRACTION * size))
                again = np.union1d(again, rare[spread_indices(len(rare), wanted)])
        if np.array_equal(again, picked):
            break
        if len(again) < len(picked) / 2 or not np.ptp(rows[again], axis=0).any():
            is_spike[:] = False  # They are most of what happens, so they are the sources.
            break
        picked = again
    return white, Trial(unmixing, outputs, is_spike), steps


def try_directions(rows: Floats, white: Whitening, directions: Floats) -> Trial:
    """Apply these directions among the white signals to all the rows."""
    unmixing = directions @ white.matrix
    outputs = project(rows, white.centre, unmixing)
    ordinary = combine(directions, white.signals)
    if white.winsorised.any():
        ordinary = ordinary.compress(~white.winsorised, axis=1)
    return Trial(unmixing, outputs, find_spikes(outputs, ordinary, unmixing))
