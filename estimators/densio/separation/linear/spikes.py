"""Tell faults from the peaks of spiky sources, once the signals are roughly separated.

A sample is suspect if it is far out for the outputs' own tails. Either of two things clears it:

- It lies along one output while the others stay ordinary, as independent sources peak one by one.
- It is reached and left gradually, like a heartbeat, which may move several outputs at once.

Neither clears it if a fault in a single channel would explain it as well.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.numerics.jit import jit
from densio.separation.preprocess.whitening import channel_residuals
from densio.separation.signals import Signals

INNER_TAIL = 0.1
"""An output's tail is gauged by two quantiles. This fraction lies beyond the inner one."""

OUTER_TAIL = 0.02
"""The fraction beyond the outer quantile."""

FENCE_FACTOR = 4.0
"""A fence lies beyond the outer quantile by this multiple of the distance between the two."""

MIN_FENCE_MARGIN = 0.2
"""The least distance from the outer quantile to its fence, in standard deviations."""

GAUSSIAN_FENCE = 5.1
"""Where the fence of a standard normal distribution lies."""

FAR_MARGIN = 3.5
"""A sample is suspect past a fence, or this far outside the usual radius, √outputs."""

INLIER_MARGIN = 2.0
"""Once its peak is taken away, a true sample lies within this margin of the usual radius."""

MILD_RADII = 2.5
"""A suspect is mild if it is within this multiple of the radius that makes a sample suspect."""

CHANCE_FRACTION = 0.002
"""Mild suspects are put down to chance if at most this fraction of the samples would be faults."""

MAX_PEAK = 1e6
"""A higher peak is always a fault: beside it, single precision would lose the other sources."""

MAX_UNEXPLAINED = 0.2
"""A channel explains a suspect if it leaves an inlier with under this fraction of its square."""

GRADUAL_APPROACH = 0.25
"""A run of suspects is gradual if the samples beside it have come this fraction of the way."""

MIN_GRADUAL_FRACTION = 0.25
"""Unless this fraction of all runs are gradual, none is cleared for being so."""

ABRUPT_APPROACH = 0.08
"""Where gradual runs are common, every run is cleared whose approach is above this."""

MIN_PEAKS = 3
"""This many peaks along one line make a source, however high they are."""

MAX_LINE_ANGLE = 0.2
"""The line of a source's peaks must lie within this angle of an output, in radians."""

MAJORITY = 0.6
"""The fraction of an output's suspects that must lie on the line of its peaks."""

MANY_OUTPUTS = 4
"""From this many outputs on, few faults fall on a line by chance, and half of MAJORITY will do."""

MIN_LINE_GAIN = 8.0
"""The line must leave a sum of squares that is smaller by this than single channels leave."""


class Suspects(NamedTuple):
    """Far samples, and how well a fault in one channel explains each of them."""

    points: Floats
    """A column for each suspect. Heavy-tailed outputs are scaled down to a Gaussian's fences."""
    off_channel: Floats
    """The squared length that is left when the best single channel is taken away."""
    in_channel: Bools
    """Whether that channel explains it."""
    is_mild: Bools

    def only(self, which: Bools | Ints) -> "Suspects":
        return Suspects._make(field[..., which] for field in self)


def find_spikes(outputs: Signals, ordinary: Signals, unmixing: Floats) -> Ints:
    """The samples that the sources do not explain. `ordinary` has no gross outliers."""
    low, high = _fences(ordinary)
    scale = np.maximum(np.maximum(high, -low) / GAUSSIAN_FENCE, 1.0)
    far = len(outputs) ** 0.5 + FAR_MARGIN
    indices = _is_suspect(outputs, low, high, scale, far).nonzero()[0]
    if len(indices) == 0:
        return indices
    points = outputs[:, indices] / scale[:, None]
    squares = np.vecdot(points.T, points.T)
    is_mild, by_chance = squares < (MILD_RADII * far) ** 2, CHANCE_FRACTION * outputs.shape[1] + 1
    if len(indices) <= by_chance and is_mild.all():
        return indices[:0]

    along_channel = np.abs(channel_residuals(unmixing / scale[:, None], points)).max(axis=0)
    off_channel = squares - along_channel**2
    in_channel = off_channel < np.minimum(
        max_inlier_square(len(outputs)), MAX_UNEXPLAINED * squares
    )
    suspects = Suspects(points, off_channel, in_channel, is_mild)

    is_gradual = _is_gradual(outputs, scale, indices)
    is_fault = ~is_gradual
    # A heartbeat may cross a channel's axis, but only a fault stays on it.
    if in_channel[is_gradual].sum() > MAJORITY * is_gradual.sum():
        is_fault |= in_channel
    is_fault[is_fault] = ~_is_peak(suspects.only(is_fault))
    is_fault |= squares > MAX_PEAK**2
    if is_fault.sum() <= by_chance:
        is_fault &= ~is_mild
    return indices[is_fault]


def _fences(ordinary: Signals) -> tuple[Floats, Floats]:
    """Limits that each output rarely passes: near if it is bounded, far if its tail is heavy."""
    count = ordinary.shape[1]
    outer, inner = int(OUTER_TAIL * count), int(INNER_TAIL * count)
    quantiles = np.sort(ordinary, axis=1).take([outer, inner, -1 - inner, -1 - outer], axis=1)
    lowest, low, high, highest = quantiles.T.astype(np.float64)
    return (
        lowest - np.maximum(FENCE_FACTOR * (low - lowest), MIN_FENCE_MARGIN),
        highest + np.maximum(FENCE_FACTOR * (highest - high), MIN_FENCE_MARGIN),
    )


@jit
def _is_suspect(outputs: Signals, low: Floats, high: Floats, scale: Floats, far: float) -> Bools:
    """Whether each sample is past a fence, or beyond the `far` radius once scaled."""
    squares = np.zeros(outputs.shape[1], np.float32)
    for i in range(len(outputs)):
        lowest, highest, gain = np.float32(low[i]), np.float32(high[i]), np.float32(1 / scale[i])
        for t in range(outputs.shape[1]):
            y = outputs[i, t]
            outside = (y < lowest) | (y > highest)
            squares[t] += np.float32(np.inf) if outside else (gain * y) * (gain * y)
    return squares > far * far


def max_inlier_square(outputs: int) -> float:
    """The largest squared length of an ordinary sample with one direction taken away."""
    return float(np.sqrt(outputs - 1) + INLIER_MARGIN) ** 2


def _is_gradual(outputs: Signals, scale: Floats, suspects: Ints) -> Bools:
    """Whether each suspect's run of consecutive suspects is approached from both sides."""
    starts = np.diff(suspects, prepend=-2) > 1
    firsts, lasts = suspects[starts], suspects[np.roll(starts, -1)]
    approach = np.zeros(len(firsts))  # The fraction of the way that its neighbours have come.
    for edge, beside in (firsts, firsts - 1), (lasts, lasts + 1):
        inner = outputs[:, edge].T / scale
        outer = outputs.take(beside, axis=1, mode="wrap").T / scale
        approach += np.vecdot(inner, outer) / np.vecdot(inner, inner) / 2
    if (approach > GRADUAL_APPROACH).sum() < max(MIN_PEAKS, MIN_GRADUAL_FRACTION * len(approach)):
        return np.zeros(len(suspects), bool)
    gradual: Bools = (approach > ABRUPT_APPROACH)[np.cumsum(starts) - 1]
    return gradual


def _is_peak(suspects: Suspects) -> Bools:
    """Which suspects are the peaks of a source. Each is judged by its largest output."""
    largest = np.abs(suspects.points).argmax(axis=0)
    is_peak = np.zeros(len(largest), bool)
    for output in np.unique(largest):
        members = np.flatnonzero(largest == output)
        is_peak[members] = _is_peak_of(output, suspects.only(members))
    return is_peak


def _is_peak_of(output: int, group: Suspects) -> Bools:
    """Which of an output's suspects lie on a line that enough of them vote for."""
    count, heights = len(group.points), group.points[output]
    # Faults in single channels must not outvote a source's peaks, so they abstain if they can.
    voters = ~group.in_channel | ((~group.in_channel).sum() < 2 * MIN_PEAKS)
    lines = [(np.eye(1, count, output)[0], MIN_LINE_GAIN)]
    # While the separation is rough, high peaks miss the output's axis, but they share a line.
    if voters.sum() >= MIN_PEAKS:
        shared = _shared_line((group.points / heights)[:, voters], heights[voters])
        if shared @ shared < 1 + MAX_LINE_ANGLE**2:
            # A fitted line gains a χ² by chance, with a degree of freedom for each output.
            lines.append((shared, count + 4 * count**0.5))

    majority = MAJORITY if count < MANY_OUTPUTS else MAJORITY / 2
    is_peak = np.zeros(len(heights), bool)
    for line, min_gain in lines:
        off_line = np.square(group.points - np.outer(line, heights)).sum(axis=0)
        on_line = off_line < max_inlier_square(count)
        if on_line.sum() < MIN_PEAKS:
            on_line &= group.is_mild
        on_line &= ~group.in_channel | (off_line < group.off_channel + MIN_LINE_GAIN)
        gain = (group.off_channel - off_line)[on_line].sum()
        if on_line[voters].mean() >= majority and gain > min_gain:
            is_peak |= on_line
    return is_peak


def _shared_line(slopes: Floats, heights: Floats) -> Floats:
    """The median of each row of slopes, weighted by height."""
    order = np.argsort(slopes, axis=1)
    below = np.cumsum(np.abs(heights)[order], axis=1)
    middle = (below < below[:, -1:] / 2).sum(axis=1)
    outputs = np.arange(len(slopes))
    line: Floats = slopes[outputs, order[outputs, middle]]
    return line
