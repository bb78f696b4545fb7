"""Turn channels into uncorrelated signals of unit variance, whatever their units and spikes."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats
from densio.separation.signals import Signals

NULL_VARIANCE = 1e-13  # Directions this much weaker than the strongest are rounding error.
CONSTANT_SPREAD = 1e-14  # So is a spread this small, relative to the channel's level.
CLEAR_DROP = 4.0  # A fall in variance by this factor parts the sources from the sensors' noise.
FAR = 6.0  # A row is far if a channel is this many deviations from what the others predict.
TOLERATED_EXCESS = 0.1  # Far rows may add this share to the variance of one direction.
GROSS = 20.0  # Rows are first pulled to within this many robust spreads of each channel's median.
PASSES = 6


class Whitening(NamedTuple):
    """signals = matrix @ (rows − centre)ᵀ, except that the `pulled` rows are nearer the centre."""

    centre: Floats
    matrix: Floats
    signals: Signals
    pulled: Bools
    rank: int


def whiten(rows: Floats, sources: int | None = None) -> Whitening:
    """Whiten the rows, after pulling far ones towards the centre.

    A far row may be a fault or the peak of a spiky source, and only the separation can tell which.
    Pulled in, it keeps its direction: a fault does little harm, and a source is still found.
    Given a number of `sources`, weaker directions are dropped if they stand clearly apart.
    """
    channels = np.array(rows.T, order="C")
    pulled = np.zeros(len(rows), bool)
    for attempt in range(PASSES):
        centre, matrix, variances, signals = _principal_components(channels)
        distance = np.abs(channel_surprises(matrix, signals)).max(axis=0)
        far = distance > FAR
        excess = np.square(distance[far]).sum() / len(rows)
        if excess < TOLERATED_EXCESS or attempt == PASSES - 1:
            break
        shrink = np.where(far, FAR / 2 / np.maximum(distance, FAR), 1.0)
        if attempt == 0:
            centre, shrink = _gross_shrinkage(channels, shrink)
        moved = shrink < 1
        channels[:, moved] = centre[:, None] + (channels[:, moved] - centre[:, None]) * shrink[moved]
        pulled |= moved
    keep = _directions_to_keep(variances, sources)
    return Whitening(centre, matrix[:keep], signals[:keep], pulled, len(variances))


def channel_surprises(matrix: Floats, signals: Signals) -> Signals:
    """How far each channel is from what the others predict, in standard deviations.

    A fault in channel c moves white signals along column c of the matrix that made them.
    """
    axes = matrix / np.maximum(np.hypot.reduce(matrix, axis=0), np.finfo(float).tiny)
    surprises: Signals = axes.T.astype(signals.dtype) @ signals
    return surprises


def _principal_components(channels: Floats) -> tuple[Floats, Floats, Floats, Signals]:
    """The mean, whitening matrix, variances and white signals, from the channels' correlations."""
    count = channels.shape[1]
    centre = channels.sum(axis=1) / count
    centred = channels - centre[:, None]
    reach = np.abs(centred).max(axis=1)
    varies = reach > CONSTANT_SPREAD * np.abs(centre)
    if not varies.any():
        raise ValueError("Every channel is constant, so there is nothing to separate.")
    gain = varies / np.where(varies, reach, 1)  # Squares of the raw values could overflow.
    centred *= gain[:, None]
    covariance = centred @ centred.T / count
    standardise = varies / np.sqrt(covariance.diagonal() + ~varies)
    variances, axes = np.linalg.eigh(covariance * standardise * standardise[:, None])
    real = np.flatnonzero(variances > NULL_VARIANCE * variances[-1])[::-1]
    matrix = (axes[:, real] / np.sqrt(variances[real])).T * standardise
    return centre, matrix * gain, variances[real], (matrix @ centred).astype(np.float32)


def _gross_shrinkage(channels: Floats, shrink: Floats) -> tuple[Floats, Floats]:
    """The median, and shrinkage enough for rows so wild that they set the variance themselves."""
    count = channels.shape[1]
    median = np.sort(channels, axis=1)[:, count // 2]
    deviations = np.abs(channels - median[:, None])
    spread = np.sort(deviations, axis=1)[:, count * 9 // 10]
    distance = (deviations / np.where(spread > 0, spread, np.inf)[:, None]).max(axis=0)
    return median, np.minimum(shrink, GROSS / np.maximum(distance, GROSS))


def _directions_to_keep(variances: Floats, sources: int | None) -> int:
    if sources is not None:
        for keep in range(sources, len(variances)):
            if variances[keep - 1] > CLEAR_DROP * variances[keep]:
                return keep
    return len(variances)
