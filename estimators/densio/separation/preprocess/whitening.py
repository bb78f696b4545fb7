"""Turn channels into uncorrelated signals of unit variance, whatever their units and spikes."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit, jit_simd
from densio.separation.preprocess.rounding import rounding_deviations
from densio.separation.signals import Signals

NULL_VARIANCE = 1e-13
"""A direction with less than this fraction of the largest variance is floating-point error."""

CONSTANT_SPREAD = 1e-14
"""A channel is constant if its spread is below this fraction of its mean."""

MIN_SPREAD = 1e-300
"""A smaller spread cannot be inverted, so it counts as constant too."""

WEAK_VARIANCE = 1e-3
"""A direction with less than this fraction of the largest variance may be rounding error."""

ROUNDING_FRACTION = 0.4
"""A weak direction is dropped if the channels' rounding explains this fraction of it."""

NOISE_GAP = 4.0
"""A fall in variance by this factor separates the sources from the sensors' noise."""

FAR_DISTANCE = 6.0
"""A row beyond this many standard deviations is winsorised."""

WINSORISED_DISTANCE = 3.5
"""Where a winsorised row is put, in standard deviations."""

TOLERATED_EXCESS = 0.1
"""Far rows are left where they are if together they add less than this to the variance."""

OUTER_DISTANCE = 3.0
"""The standard deviations beyond which a row counts toward MASKING_FRACTION."""

MASKING_FRACTION = 0.025
"""With more outer rows, gross outliers may have inflated the variance until none looks far."""

GROSS_SPREADS = 20.0
"""The first pass also winsorises rows to within this many spreads of each channel's median. A
spread is the distance that 90% of the rows stay within."""

SPREAD_ROWS = 199
"""About this many rows are used to measure the median and the spread."""

PASSES = 3
"""Winsorising shrinks the standard deviations, which may show more far rows to the next pass."""


class Whitening(NamedTuple):
    """signals = matrix @ (rows − centre)ᵀ, but `winsorised` rows are nearer the centre."""

    centre: Floats
    matrix: Floats
    inverse: Floats
    """From signals back to channels."""
    variances: Floats
    """Of the standardised channels' principal components, largest first, sensor noise included."""
    signals: Signals
    winsorised: Bools


def whiten(rows: Floats, sources: int | None = None, passes: int = PASSES) -> Whitening:
    """Whiten the rows, after winsorising the far ones: moving them towards the centre.

    A far row may be a fault or the peak of a spiky source, and only the separation can tell which.
    Winsorised, it keeps its direction: a fault does little harm, and a source is still found.
    Given a number of `sources`, weaker directions are dropped if they stand clearly apart.
    """
    channels = np.array(rows.T, order="C")
    white = _principal_components(channels, np.zeros(len(rows), bool))
    for attempt in range(passes):
        distance = _distances(white.signals, channel_residuals(white.matrix, white.signals))
        shrink = _shrinkage(channels, distance, is_first=attempt == 0)
        if shrink is None:
            break
        _winsorise(channels, shrink)
        white.winsorised[shrink < 1] = True
        white = _principal_components(channels, white.winsorised)
    white = _without_rounding(white, rows)
    return white if sources is None else _without_noise(white, sources)


def channel_residuals(matrix: Floats, signals: Signals | Floats) -> Signals:
    """How far each channel is from what the others predict, in standard deviations.

    A fault in channel c moves white signals along column c of the matrix that made them.
    """
    axes = matrix / np.maximum(np.hypot.reduce(matrix, axis=0), 1e-308)
    residuals: Signals = axes.T.astype(signals.dtype) @ signals
    return residuals


def _principal_components(channels: Floats, winsorised: Bools) -> Whitening:
    """Whiten by the eigenvectors of the channels' correlations, without the null directions."""
    centre, spread, standard = _standardise(channels)
    variances, axes = np.linalg.eigh(standard @ standard.T)
    if variances[-1] == 0:
        raise ValueError("Every channel is constant, so there is nothing to separate.")
    null = variances.searchsorted(NULL_VARIANCE * variances[-1])
    variances, axes = variances[null:][::-1] / len(winsorised), axes[:, null:][:, ::-1]
    deviations = np.sqrt(variances)
    matrix = (axes / deviations).T
    return Whitening(
        centre=centre,
        matrix=matrix / np.where(spread, spread, np.inf),
        inverse=spread[:, None] * axes * deviations,
        variances=variances,
        signals=(matrix @ standard).astype(np.float32),
        winsorised=winsorised,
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
        if size / samples > max(CONSTANT_SPREAD * abs(mean), MIN_SPREAD):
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
def _distances(signals: Signals, residuals: Signals) -> Signals:
    """How far out each sample is, in standard deviations.

    That is its largest residual, or its radius less √count − 1 if that is more.
    """
    count, samples = signals.shape
    distance = np.zeros(samples, np.float32)
    for i in range(count):
        for t in range(samples):
            distance[t] += signals[i, t] * signals[i, t]
    for t in range(samples):
        distance[t] = np.sqrt(distance[t]) - np.float32(np.sqrt(count) - 1)
    for c in range(len(residuals)):
        for t in range(samples):
            distance[t] = max(distance[t], abs(residuals[c, t]))
    return distance


def _shrinkage(channels: Floats, distance: Signals, is_first: bool) -> Floats | None:
    """By what factor to scale each row, or None if there is no need."""
    outer = distance[distance > OUTER_DISTANCE]
    far, samples = outer[outer > FAR_DISTANCE], len(distance)
    is_excessive = far @ far > TOLERATED_EXCESS * samples
    is_masked = is_first and len(outer) > MASKING_FRACTION * samples
    if not is_excessive and not is_masked:
        return None
    shrink = np.where(
        is_excessive & (distance > FAR_DISTANCE),
        WINSORISED_DISTANCE / np.maximum(distance, FAR_DISTANCE),
        1.0,
    )
    if is_first:
        shrink = np.minimum(shrink, _gross_shrinkage(channels))
    return shrink if shrink.min() < 1 else None


def _winsorise(channels: Floats, shrink: Floats) -> None:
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
    """Shrinkage enough for gross outliers, which set the variance themselves."""
    few = channels[:, :: max(channels.shape[1] // SPREAD_ROWS, 1)]
    median = np.sort(few, axis=1)[:, few.shape[1] // 2, None]
    spread = np.sort(np.abs(few - median), axis=1)[:, few.shape[1] * 9 // 10, None]
    distance = (np.abs(channels - median) / np.where(spread, spread, np.inf)).max(axis=0)
    shrink: Floats = GROSS_SPREADS / np.maximum(distance, GROSS_SPREADS)
    return shrink


def _without_rounding(white: Whitening, rows: Floats) -> Whitening:
    """Drop the weak directions that are mostly the channels' rounding error."""
    if white.variances[-1] > WEAK_VARIANCE * white.variances[0]:
        return white
    rounding = np.square(white.matrix * rounding_deviations(rows)).sum(axis=1)
    real = (rounding < ROUNDING_FRACTION) | (white.variances > WEAK_VARIANCE * white.variances[0])
    return _only(white, real)._replace(variances=white.variances[real])


def _without_noise(white: Whitening, sources: int) -> Whitening:
    """Keep at least `sources` directions, and stop at the first clear drop in variance."""
    for keep in range(sources, len(white.variances)):
        if white.variances[keep - 1] > NOISE_GAP * white.variances[keep]:
            return _only(white, np.arange(len(white.variances)) < keep)
    return white


def _only(white: Whitening, kept: Bools) -> Whitening:
    return white._replace(
        matrix=white.matrix[kept], inverse=white.inverse[:, kept], signals=white.signals[kept]
    )
