"""Turn channels into uncorrelated signals of unit variance, whatever their units and spikes."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit, jit_simd
from densio.separation.rounding import rounding_deviations
from densio.separation.signals import Signals

NULL_VARIANCE = 1e-13
"""A direction with less than this share of the strongest one's variance is floating-point error."""

CONSTANT_SPREAD, LEAST_SPREAD = 1e-14, 1e-300
"""A channel is constant if its spread is below this share of its mean, or too small to invert."""

WEAK, ROUNDING_SHARE = 1e-3, 0.4
"""A direction with less than WEAK of the strongest one's variance is dropped, if the rounding of
the channels explains ROUNDING_SHARE of it."""

CLEAR_DROP = 4.0
"""A fall in variance by this factor parts the sources from the sensors' noise."""

FAR, NEAR = 6.0, 3.5
"""A row beyond FAR standard deviations is pulled in to NEAR."""

TOLERATED_EXCESS = 0.1
"""Far rows are left where they are if together they add less than this to the variance."""

OUTER, CROWD = 3.0, 0.025
"""If more than CROWD of the rows lie beyond OUTER deviations, wild rows may have swollen the
deviations so much that none of them looks far."""

GROSS, GROSS_ROWS = 20.0, 199
"""The first pass therefore also pulls rows to within GROSS spreads of each channel's median. That
spread is the distance that 90% of about GROSS_ROWS rows stay within."""

PASSES = 3
"""Pulling in rows shrinks the deviations, which may show more far rows to the next pass."""


class Whitening(NamedTuple):
    """signals = matrix @ (rows − centre)ᵀ, except that the `pulled` rows are nearer the centre."""

    centre: Floats
    matrix: Floats
    inverse: Floats
    """From signals back to channels."""
    variances: Floats
    """Of the standardised channels' principal components, largest first, sensor noise included."""
    signals: Signals
    pulled: Bools


def whiten(rows: Floats, sources: int | None = None, passes: int = PASSES) -> Whitening:
    """Whiten the rows, after pulling far ones towards the centre.

    A far row may be a fault or the peak of a spiky source, and only the separation can tell which.
    Pulled in, it keeps its direction: a fault does little harm, and a source is still found.
    Given a number of `sources`, weaker directions are dropped if they stand clearly apart.
    """
    channels = np.array(rows.T, order="C")
    white = _principal_components(channels, np.zeros(len(rows), bool))
    for attempt in range(passes):
        distance = _distances(white.signals, channel_surprises(white.matrix, white.signals))
        shrink = _shrinkage(channels, distance, is_first=attempt == 0)
        if shrink is None:
            break
        _pull_in(channels, shrink)
        white.pulled[shrink < 1] = True
        white = _principal_components(channels, white.pulled)
    white = _without_rounding(white, rows)
    return white if sources is None else _without_noise(white, sources)


def channel_surprises(matrix: Floats, signals: Signals | Floats) -> Signals:
    """How far each channel is from what the others predict, in standard deviations.

    A fault in channel c moves white signals along column c of the matrix that made them.
    """
    axes = matrix / np.maximum(np.hypot.reduce(matrix, axis=0), 1e-308)
    surprises: Signals = axes.T.astype(signals.dtype) @ signals
    return surprises


def _principal_components(channels: Floats, pulled: Bools) -> Whitening:
    """Whiten by the eigenvectors of the channels' correlations, without the null directions."""
    centre, spread, standard = _standardise(channels)
    variances, axes = np.linalg.eigh(standard @ standard.T)
    if variances[-1] == 0:
        raise ValueError("Every channel is constant, so there is nothing to separate.")
    null = variances.searchsorted(NULL_VARIANCE * variances[-1])
    variances, axes = variances[null:][::-1] / len(pulled), axes[:, null:][:, ::-1]
    deviations = np.sqrt(variances)
    matrix = (axes / deviations).T
    return Whitening(
        centre=centre,
        matrix=matrix / np.where(spread, spread, np.inf),
        inverse=spread[:, None] * axes * deviations,
        variances=variances,
        signals=(matrix @ standard).astype(np.float32),
        pulled=pulled,
    )


@jit_simd
def _standardise(channels: Floats) -> tuple[Floats, Floats, Floats]:
    """Each channel's mean, standard deviation and z-scores. A constant one gets zeros."""
    count, samples = channels.shape
    centre, spread, standard = np.empty(count), np.zeros(count), np.zeros((count, samples))
    for c in range(count):
        x, offset, size = channels[c], 0.0, 0.0
        for t in range(samples):
            offset += x[t] - x[0]
            size += abs(x[t] - x[0])
        centre[c] = mean = x[0] + offset / samples
        if size / samples > max(CONSTANT_SPREAD * abs(mean), LEAST_SPREAD):
            squares, gain = 0.0, samples / size  # Squares of the raw values could overflow.
            for t in range(samples):
                standard[c, t] = (x[t] - mean) * gain
            for t in range(samples):
                squares += standard[c, t] ** 2
            deviation = np.sqrt(squares / samples)
            spread[c] = deviation / gain
            for t in range(samples):
                standard[c, t] *= 1 / deviation
    return centre, spread, standard


@jit
def _distances(signals: Signals, surprises: Signals) -> Signals:
    """How far out each sample is, in standard deviations.

    That is its largest surprise, or its radius less √count − 1 if that is more.
    """
    count, samples = signals.shape
    distance = np.zeros(samples, np.float32)
    for i in range(count):
        for t in range(samples):
            distance[t] += signals[i, t] * signals[i, t]
    for t in range(samples):
        distance[t] = np.sqrt(distance[t]) - np.float32(np.sqrt(count) - 1)
    for c in range(len(surprises)):
        for t in range(samples):
            distance[t] = max(distance[t], abs(surprises[c, t]))
    return distance


def _shrinkage(channels: Floats, distance: Signals, is_first: bool) -> Floats | None:
    """By what factor to pull in each row, or None if there is no need."""
    outer = distance[distance > OUTER]
    far, samples = outer[outer > FAR], len(distance)
    is_excessive = far @ far > TOLERATED_EXCESS * samples
    is_crowded = is_first and len(outer) > CROWD * samples
    if not is_excessive and not is_crowded:
        return None
    shrink = np.where(is_excessive & (distance > FAR), NEAR / np.maximum(distance, FAR), 1.0)
    if is_first:
        shrink = np.minimum(shrink, _gross_shrinkage(channels))
    return shrink if shrink.min() < 1 else None


def _pull_in(channels: Floats, shrink: Floats) -> None:
    """Scale each row about the centre by its factor s, in place.

    That also quietens the sources that did not peak, so √(1 − s²) of an ordinary row is added,
    which gives them their variance back.
    """
    moved, ordinary = np.flatnonzero(shrink < 1), np.flatnonzero(shrink == shrink.max())
    centre = channels.take(ordinary, axis=1).mean(axis=1, keepdims=True)
    donors = ordinary[np.arange(len(moved)) * len(ordinary) // len(moved)]
    filling = (channels[:, donors] - centre) * np.sqrt(1 - shrink[moved] ** 2)
    channels[:, moved] = centre + filling + (channels[:, moved] - centre) * shrink[moved]


def _gross_shrinkage(channels: Floats) -> Floats:
    """Shrinkage enough for rows so wild that they set the variance themselves."""
    few = channels[:, :: max(channels.shape[1] // GROSS_ROWS, 1)]
    median = np.sort(few, axis=1)[:, few.shape[1] // 2, None]
    spread = np.sort(np.abs(few - median), axis=1)[:, few.shape[1] * 9 // 10, None]
    distance = (np.abs(channels - median) / np.where(spread, spread, np.inf)).max(axis=0)
    shrink: Floats = GROSS / np.maximum(distance, GROSS)
    return shrink


def _without_rounding(white: Whitening, rows: Floats) -> Whitening:
    """Drop the weak directions that are mostly the channels' rounding error."""
    if white.variances[-1] > WEAK * white.variances[0]:
        return white
    rounding = np.square(white.matrix * rounding_deviations(rows)).sum(axis=1)
    real = (rounding < ROUNDING_SHARE) | (white.variances > WEAK * white.variances[0])
    return _only(white, real)._replace(variances=white.variances[real])


def _without_noise(white: Whitening, sources: int) -> Whitening:
    """Keep at least `sources` directions, and stop at the first clear drop in variance."""
    for keep in range(sources, len(white.variances)):
        if white.variances[keep - 1] > CLEAR_DROP * white.variances[keep]:
            return _only(white, np.arange(len(white.variances)) < keep)
    return white


def _only(white: Whitening, kept: Bools) -> Whitening:
    return white._replace(
        matrix=white.matrix[kept], inverse=white.inverse[:, kept], signals=white.signals[kept]
    )
