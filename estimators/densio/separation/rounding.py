"""Estimate how much noise a channel got from being written with few digits or bits."""

import numpy as np

from densio.arrays import Floats

ROWS = 2000  # So many are looked at.
FEWEST_LEVELS = 32  # A channel with fewer different values is discrete, not rounded.
DIGITS = np.arange(3, 9)  # With more significant digits, the noise is too faint to matter.


def rounding_deviations(rows: Floats) -> Floats:
    """For each channel, the root mean square of step / √12."""
    rows = rows[:: max(len(rows) // ROWS, 1)]
    return np.array([_step(np.unique(x)) / 12**0.5 for x in rows.T])


def _step(levels: Floats) -> float:
    if len(levels) < FEWEST_LEVELS:
        return 0.0
    sizes = np.abs(levels[np.abs(levels) > 1e-290])
    last_places = 10.0 ** (np.floor(np.log10(sizes)) + 1 - DIGITS[:, None])
    multiples = sizes / last_places
    fits = (np.abs(multiples - multiples.round()) < 1e-6).all(axis=1)
    fixed = float(np.diff(levels).min())
    if not fits.any() or len(sizes) == 0:
        return fixed
    places = last_places[fits.argmax()]
    places = np.sort(places)[: len(places) - len(places) // 50]  # Spikes must not count.
    return max(fixed, float(np.hypot.reduce(places)) / len(places) ** 0.5)
