"""Estimate how much noise a channel got from being written with few digits or bits."""

import numpy as np

from densio.arrays import Floats
from densio.numerics.lattice import least_move

SAMPLE_ROWS = 2000
"""About this many rows are looked at."""

MIN_LEVELS = 32
"""A channel with fewer different values is discrete, not rounded."""

DIGITS = np.arange(3, 9)
"""The numbers of significant digits that are tried. With more, the noise is too faint to matter."""


def rounding_deviations(rows: Floats) -> Floats:
    """Each channel's rounding error, as a standard deviation: its step over √12."""
    rows = rows[:: max(len(rows) // SAMPLE_ROWS, 1)]
    return np.array([_step(np.unique(x)) / 12**0.5 for x in rows.T])


def _step(levels: Floats) -> float:
    """The rounding step of these rising values, for fixed decimals or significant digits."""
    if len(levels) < MIN_LEVELS:
        return 0.0
    step, _, moves = least_move(levels)
    return max(step if moves else 0.0, _last_significant_place(levels))


def _last_significant_place(levels: Floats) -> float:
    """The root mean square of the last digit's place value, or 0 if there are too many digits."""
    sizes = np.abs(levels[np.abs(levels) > 1e-290])
    last_places = 10.0 ** (np.floor(np.log10(sizes)) + 1 - DIGITS[:, None])
    multiples = sizes / last_places
    is_enough = (np.abs(multiples - multiples.round()) < 1e-6).all(axis=1)
    if not is_enough.any() or len(sizes) == 0:
        return 0.0
    places = np.sort(last_places[is_enough.argmax()])
    places = places[: len(places) - len(places) // 50]  # The largest 2% may be spikes.
    return float(np.hypot.reduce(places) / len(places) ** 0.5)
