"""Keep faults that are too low to stand out from misleading the search.

Such faults still give their channel a heavy tail, so a search would take that channel for a source.
A glitch is a row that is ordinary but for one channel, which needs no separation to tell. Many
glitches are sound readings, so only the search does without them.
"""

import numpy as np

from densio.arrays import Floats
from densio.separation.linear.solution import decorrelate
from densio.separation.linear.spikes import MANY_OUTPUTS, max_inlier_square
from densio.separation.preprocess.whitening import Whitening, channel_residuals
from densio.separation.signals import combine, mean_products, project

GLITCH_DEVIATIONS = 3.0
"""In a glitch, one channel is more standard deviations than this from what the others predict."""

ALIGNED_COSINE = 0.93
"""An output follows a channel if their cosine is above this."""

MIN_VARIANCE_LEFT = 0.3
"""Glitches are kept if some direction would have less than this variance without them."""


def follows_a_channel(unmixing: Floats) -> bool:
    """Whether some output lies along a channel's axis, as it would if glitches had misled it."""
    if len(unmixing) < MANY_OUTPUTS:  # Among few, one nearly always does.
        return False
    cosines = channel_residuals(unmixing, np.eye(len(unmixing)))
    return bool(np.abs(cosines).max() > ALIGNED_COSINE)


def without_glitches(rows: Floats, white: Whitening) -> Whitening:
    """The whitening of these rows, less their glitches."""
    signals = project(rows, white.centre, white.matrix)  # With no row winsorised.
    residual = np.abs(channel_residuals(white.matrix, signals)).max(axis=0)
    off_channel = np.square(signals).sum(axis=0) - residual**2
    is_glitch = (residual > GLITCH_DEVIATIONS) & (off_channel < max_inlier_square(len(signals)))

    rest = white.signals.compress(~is_glitch, axis=1)
    mean = rest.mean(axis=1)
    rest -= mean[:, None]
    covariance = mean_products(rest, rest)
    if np.linalg.eigvalsh(covariance)[0] < MIN_VARIANCE_LEFT:
        return white
    correction = decorrelate(np.eye(len(rest)), covariance)
    return white._replace(
        centre=white.centre + white.inverse @ mean,
        matrix=correction @ white.matrix,
        inverse=white.inverse @ np.linalg.inv(correction),
        signals=combine(correction, rest),
        winsorised=white.winsorised[~is_glitch],
    )
