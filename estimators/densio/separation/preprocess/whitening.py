"""Turn channels into uncorrelated signals of unit variance, whatever their units."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit_simd
from densio.separation.preprocess.rounding import rounding_deviations
from densio.separation.signals import Signals, blocks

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

OFF_SPAN_DEVIATIONS = 1e-4
"""A row shows a direction that a whitening lacks if it is this many standard deviations of a
channel outside its span."""

OFF_SPAN_ROUNDINGS = 10.0
"""Such a row must also be outside by this multiple of the channel's rounding error."""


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


def principal_components(
    channels: Floats, winsorised: Bools, within: Whitening | None = None
) -> Whitening:
    """Whiten by the eigenvectors of the channels' correlations, without the null directions.

    Given a whitening to stay `within`, its signals take the channels' place.
    """
    if within is not None:
        inner = principal_components(within.matrix @ channels, winsorised)
        return inner._replace(
            centre=within.inverse @ inner.centre,
            matrix=inner.matrix @ within.matrix,
            inverse=within.inverse @ inner.inverse,
        )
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


def signal_subspace(white: Whitening, rows: Floats, sources: int | None) -> Whitening:
    """Drop rounding noise and, given a number of `sources`, directions that are clearly weaker."""
    white = _without_rounding(white, rows)
    return white if sources is None else _without_noise(white, sources)


def off_span(rows: Floats, white: Whitening) -> Bools:
    """Which rows the whitening's directions cannot make, if it has fewer than the channels."""
    outside = np.zeros(len(rows), bool)
    if len(white.matrix) == len(white.variances) < rows.shape[1]:
        allowed = OFF_SPAN_DEVIATIONS * np.hypot.reduce(white.inverse, axis=1)
        allowed = np.maximum(allowed, OFF_SPAN_ROUNDINGS * rounding_deviations(rows))
        for block in blocks(rows):
            centred = rows[block] - white.centre
            residual = centred - centred @ white.matrix.T @ white.inverse.T
            outside[block] = (np.abs(residual) > allowed).any(axis=1)
    return outside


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
