"""Whiten rows among which some are far out, before it is known which of those are faults.

A glitch is a row that is ordinary but for one channel. It takes no separation to tell, and is left
out. Any other far row may be a source's peak, so it is winsorised: moved towards the centre. It
keeps its direction, so that a fault does little harm and a source is still found.
"""

import numpy as np

from densio.arrays import Bools, Floats
from densio.separation.preprocess.whitening import Whitening, principal_components
from densio.separation.signals import Signals

PASSES = 3
"""Far rows inflate the standard deviations, so each pass may show more of them to the next."""

BULK = 0.6
"""A signal's spread is the distance from its median that this fraction of it stays within."""

SPREAD_ROWS = 199
"""About this many rows are used to measure the median and the spread."""

GROSS_SPREADS = 30.0
"""First of all, rows are winsorised to within this many spreads in each channel."""

FAR_DEVIATIONS = 6.0
"""A row beyond this many standard deviations is winsorised."""

WINSORISED_DEVIATIONS = 4.5

TOLERATED_EXCESS = 0.1
"""Far rows are left where they are if together they add less than this to the variance."""

GLITCH_DEVIATIONS = 3.3
"""In a glitch, a channel is this many standard deviations from what the others predict."""

GLITCH_SPREADS = 7.0
"""Or this many spreads, since common glitches set the standard deviation themselves."""

CHANCE_FRACTION = 0.002
"""This fraction of the rows of sound sources may look like faults."""

TIDY_FRACTION = 0.004
"""If fewer of the values may be glitches, they cannot mislead a search, and none is sought."""

MIN_TIDY_CHANNELS = 7
"""Fewer channels are allowed as many far values as these, since they mix away less of a tail."""

OTHERS_RATIO = 2.5
"""In a channel's glitches, the others' median square is within this multiple of the usual."""

STATE_FRACTION = 0.02
"""Glitches in more of the rows, and mostly in runs, are a state of the machine, and are kept."""

IN_RUNS = 0.7
"""The fraction of a state's rows that follow another."""

INLIER_MARGIN = 2.0
"""Without its peak, a row of white signals lies within this margin of the usual radius."""


def whiten(rows: Floats, within: Whitening | None = None) -> Whitening:
    """Whiten the rows, less their glitches, and with the far ones winsorised.

    Given a whitening to stay `within`, the signals are as many as its own, and mixtures of them.
    """
    channels, gross = np.array(rows.T, order="C"), np.zeros(len(rows), bool)
    white = principal_components(channels, gross, within)
    if _is_tidy(white):
        return white
    median, spread = _median_and_spread(channels)
    spreads_out = (np.abs(channels - median) / spread).max(axis=0)
    if spreads_out.max() > GROSS_SPREADS:
        _winsorise(channels, gross, GROSS_SPREADS / np.maximum(spreads_out, GROSS_SPREADS))
        white = principal_components(channels, gross, within)
    white = _with_far_rows_winsorised(channels, white, within)
    for _ in range(PASSES):
        glitches = _glitches(white.matrix, channels - white.centre[:, None], gross)
        if np.count_nonzero(glitches) <= CHANCE_FRACTION * len(glitches):
            break
        channels, gross = channels.compress(~glitches, axis=1), gross[~glitches]
        # Glitches stay if they are all that happens in a direction: they may be a sparse source.
        if (white.inverse.any(axis=1) & (np.ptp(channels, axis=1) == 0)).any():
            break
        without = principal_components(channels, gross, within)
        if len(without.matrix) < len(white.matrix):
            break
        white = _with_far_rows_winsorised(channels, without, within)
    return white


def channel_residuals(matrix: Floats, signals: Signals | Floats) -> Signals:
    """How far each channel is from what the others predict, in standard deviations.

    A fault in channel c moves white signals along column c of the matrix that made them.
    """
    axes = matrix / np.maximum(np.hypot.reduce(matrix, axis=0), 1e-308)
    residuals: Signals = axes.T.astype(signals.dtype) @ signals
    return residuals


def max_inlier_square(signals: int) -> float:
    """The largest squared length of an ordinary row with one direction taken away."""
    return float(np.sqrt(signals - 1) + INLIER_MARGIN) ** 2


def _is_tidy(white: Whitening) -> bool:
    """Whether no more rows are far out than heavy-tailed sources give. This saves time."""
    far = _are_far(channel_residuals(white.matrix, white.signals))
    allowed = TIDY_FRACTION * far.shape[1] * max(len(far), MIN_TIDY_CHANNELS)
    return np.count_nonzero(far) <= allowed and not _are_excessive(_radii(white.signals))


def _radii(signals: Signals) -> Signals:
    """Each sample's distance from the centre, on the scale of a single signal."""
    radii: Signals = np.sqrt(np.square(signals).sum(axis=0)) - (len(signals) ** 0.5 - 1)
    return radii


def _are_far(residuals: Signals) -> Bools:
    median, spread = _median_and_spread(residuals)
    return np.abs(residuals - median) > np.minimum(GLITCH_SPREADS * spread, GLITCH_DEVIATIONS)


def _are_excessive(distances: Signals) -> bool:
    far = distances[distances > FAR_DEVIATIONS]
    return bool(far @ far > TOLERATED_EXCESS * len(distances))


def _with_far_rows_winsorised(
    channels: Floats, white: Whitening, within: Whitening | None
) -> Whitening:
    """The whitening of a copy of the channels, given that of the channels as they are."""
    channels, winsorised = channels.copy(), white.winsorised.copy()
    for _ in range(PASSES):
        residual = np.abs(channel_residuals(white.matrix, white.signals)).max(axis=0)
        if not _are_excessive(distance := np.maximum(_radii(white.signals), residual)):
            break
        shrink = np.where(distance > FAR_DEVIATIONS, WINSORISED_DEVIATIONS / distance.clip(1), 1)
        _winsorise(channels, winsorised, shrink)
        white = principal_components(channels, winsorised, within)
    return white


def _glitches(matrix: Floats, centred: Floats, gross: Bools) -> Bools:
    """Which samples of the centred channels are glitches, given the matrix that whitens them."""
    signals = matrix @ centred
    residuals = channel_residuals(matrix, signals)
    others = np.square(signals).sum(axis=0) - residuals**2
    found = _are_far(residuals) & (others < max_inlier_square(len(matrix)))
    counts, in_runs = found.sum(axis=1), (found[:, 1:] & found[:, :-1]).sum(axis=1)
    found[(counts > STATE_FRACTION * len(gross)) & (in_runs > IN_RUNS * counts)] &= gross
    # A source's peaks move the other channels too, if only a little.
    usual = others <= OTHERS_RATIO * _median_and_spread(others)[0] + 1e-9
    is_faulty = 2 * (found & usual).sum(axis=1) >= found.sum(axis=1)
    glitches: Bools = found[is_faulty].any(axis=0)
    return glitches


def _median_and_spread(signals: Floats | Signals) -> tuple[Floats, Floats]:
    """Of each signal, as columns. A spread of 0 measures nothing, and is given as infinite."""
    few: Floats = np.sort(
        signals[:, :: max(signals.shape[1] // SPREAD_ROWS, 1)].astype(float), axis=1
    )
    median = few[:, few.shape[1] // 2, None]
    spread = np.sort(np.abs(few - median), axis=1)[:, int(BULK * few.shape[1]), None]
    return median, np.where(spread, spread, np.inf)


def _winsorise(channels: Floats, winsorised: Bools, shrink: Floats) -> None:
    """Scale each row whose factor s is below 1 about the centre, and mark it, in place.

    That also quietens the sources that did not peak, so √(1 − s²) of an ordinary row is added,
    which gives them their variance back.
    """
    moved, ordinary = np.flatnonzero(shrink < 1), np.flatnonzero(shrink == shrink.max())
    centre = channels.take(ordinary, axis=1).mean(axis=1, keepdims=True)
    donors = ordinary[np.arange(len(moved)) * len(ordinary) // len(moved)]
    filling = (channels[:, donors] - centre) * np.sqrt(1 - shrink[moved] ** 2)
    channels[:, moved] = centre + filling + (channels[:, moved] - centre) * shrink[moved]
    winsorised[moved] = True
