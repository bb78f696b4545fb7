"""Tell faults from the peaks of spiky sources, once the signals are roughly separated.

A sample is suspect if it is far out for the outputs' own tails. Either of two things clears it:

- It lies along one output while the others stay ordinary, as independent sources peak one by one.
- It is reached and left gradually, like a heartbeat, which may move several outputs at once.

Neither clears it if a fault in a single channel would explain it better.
"""

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.numerics.jit import jit
from densio.separation.preprocess.outliers import (
    CHANCE_FRACTION,
    channel_residuals,
    max_inlier_square,
)
from densio.separation.signals import Signals

INNER_TAIL, OUTER_TAIL = 0.1, 0.02
"""An output's tail is gauged by the two quantiles that leave these fractions beyond them."""

FENCE_FACTOR = 4.0
"""A fence lies beyond the outer quantile by this multiple of the distance between the two."""

MIN_FENCE_MARGIN = 0.2
"""The least distance from the outer quantile to its fence, in standard deviations."""

GAUSSIAN_FENCE = 5.1
"""Where the fence of a standard normal distribution lies."""

FAR_MARGIN = 3.5
"""A sample is suspect past a fence, or this far outside the usual radius, √outputs."""

MILD_DEVIATIONS = 13.0
"""A few suspects that are less far out than this are put down to chance."""

MAX_PEAK = 1e6
"""A higher peak is always a fault: beside it, single precision would lose the other sources."""

MAX_ANGLE = 0.2
"""How far a source's peaks may miss its output while the separation is rough, in radians."""

MIN_PEAKS = 3
"""It takes this many peaks to show a source."""

MIN_GAIN = 8.0
"""One explanation is better than another if it leaves a sum of squares smaller by this."""

GRADUAL_APPROACH = 0.25
"""A run of suspects is gradual if the samples beside it have come this fraction of the way."""


def find_spikes(outputs: Signals, ordinary: Signals, unmixing: Floats) -> Bools:
    """Which samples the sources do not explain. `ordinary` has no gross outliers."""
    low, high = _fences(ordinary)
    # Heavy-tailed outputs are scaled down to a Gaussian's fences.
    scale = np.maximum(np.maximum(high, -low) / GAUSSIAN_FENCE, 1.0, dtype=np.float64)
    is_spike = _is_suspect(outputs, low[:, 0], high[:, 0], scale[:, 0])
    if len(suspects := np.flatnonzero(is_spike)) == 0:
        return is_spike
    points = outputs[:, suspects] / scale
    squares = np.square(points).sum(axis=0)
    is_mild, by_chance = squares < MILD_DEVIATIONS**2, CHANCE_FRACTION * outputs.shape[1] + 1
    if len(suspects) <= by_chance and is_mild.all():
        return np.zeros_like(is_spike)

    off_channel = squares - np.square(channel_residuals(unmixing / scale, points)).max(axis=0)
    is_glitch = off_channel < np.minimum(max_inlier_square(len(outputs)), MAX_ANGLE * squares)
    is_gradual = _is_gradual(outputs, scale, suspects)
    # A heartbeat may cross a channel's axis, but only a fault stays on it.
    if 2 * is_glitch[is_gradual].sum() > is_gradual.sum():
        is_gradual &= ~is_glitch
    is_fault = ~(is_gradual | _is_peak(points, off_channel, is_glitch)) | (squares > MAX_PEAK**2)
    is_spike[suspects] = is_fault & ~is_mild if is_fault.sum() <= by_chance else is_fault
    return is_spike


def _fences(ordinary: Signals) -> tuple[Signals, Signals]:
    """Limits that each output rarely passes: near if it is bounded, far if its tail is heavy."""
    count = ordinary.shape[1]
    outer, inner = int(OUTER_TAIL * count), int(INNER_TAIL * count)
    quantiles = np.sort(ordinary, axis=1).take([outer, inner, -1 - inner, -1 - outer], axis=1)
    lowest, low, high, highest = quantiles.T[:, :, None]
    return (
        lowest - np.maximum(FENCE_FACTOR * (low - lowest), MIN_FENCE_MARGIN),
        highest + np.maximum(FENCE_FACTOR * (highest - high), MIN_FENCE_MARGIN),
    )


@jit
def _is_suspect(outputs: Signals, low: Signals, high: Signals, scale: Floats) -> Bools:
    """Whether each sample is past a fence, or far from the centre once scaled."""
    squares = np.zeros(outputs.shape[1], np.float32)
    for i in range(len(outputs)):
        gain = np.float32(1 / scale[i])
        for t in range(outputs.shape[1]):
            y = outputs[i, t]
            outside = (y < low[i]) | (y > high[i])
            squares[t] += np.float32(np.inf) if outside else (gain * y) * (gain * y)
    is_suspect: Bools = squares > (len(outputs) ** 0.5 + FAR_MARGIN) ** 2
    return is_suspect


def _is_gradual(outputs: Signals, scale: Floats, suspects: Ints) -> Bools:
    """Whether each suspect's run of consecutive suspects is approached from both sides."""
    starts = np.diff(suspects, prepend=-2) > 1
    firsts, lasts = suspects[starts], suspects[np.roll(starts, -1)]
    approach = np.zeros(len(firsts))  # The fraction of the way that its neighbours have come.
    for edge, beside in (firsts, firsts - 1), (lasts, lasts + 1):
        inner, outer = outputs[:, edge] / scale, outputs.take(beside, axis=1, mode="wrap") / scale
        approach += (inner * outer).sum(axis=0) / np.square(inner).sum(axis=0) / 2
    # Some abrupt runs seem gradual by chance. Where many do, far less of an approach is believed.
    is_common = (approach > GRADUAL_APPROACH).sum() >= max(MIN_PEAKS, len(approach) / 4)
    gradual: Bools = (is_common & (approach > GRADUAL_APPROACH / 3))[np.cumsum(starts) - 1]
    return gradual


def _is_peak(points: Floats, off_channel: Floats, is_glitch: Bools) -> Bools:
    """Which suspects lie along their largest output, if ¾ of its suspects but glitches do."""
    count, output = len(points), np.abs(points).argmax(axis=0)
    heights = points[output, np.arange(len(output))]
    off_output = np.square(points).sum(axis=0) - heights**2
    is_along = off_output < max_inlier_square(count) + (MAX_ANGLE * heights) ** 2
    # While the separation is rough, an output's peaks miss its axis, but they share a line.
    weights = (output == np.arange(count)[:, None]) * is_along * heights
    lines = points @ weights.T / np.maximum(weights @ heights, 1e-300)
    off_line = np.square(points - lines[:, output] * heights).sum(axis=0)
    is_along &= ~is_glitch | (off_line < off_channel + MIN_GAIN)

    peaks, others = (np.bincount(output, x, count) for x in (is_along, ~is_along & ~is_glitch))
    gain = np.bincount(output, is_along * (off_channel - off_line - 1), count)
    # A fitted line gains a χ² by chance, with a degree of freedom for each output.
    is_source = (peaks >= np.maximum(MIN_PEAKS, 3 * others)) & (gain > MIN_GAIN + 2 * count)
    is_peak: Bools = is_along & is_source[output]
    return is_peak
