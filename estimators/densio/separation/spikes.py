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
from densio.separation.signals import Signals
from densio.separation.whitening import channel_surprises

SHOULDER, TAIL = 0.1, 0.02
"""An output's tail is gauged by the two quantiles with these shares of the samples beyond them."""

REACH, LEAST_REACH = 4.0, 0.2
"""A fence lies beyond the outer quantile, by REACH times the distance between the two, and by at
least LEAST_REACH standard deviations. A sample past a fence is suspect."""

GAUSSIAN_FENCE = 5.1
"""Where that rule puts the fence of a standard normal law."""

FAR_MARGIN = 3.5
"""A sample is also suspect if it lies this far outside the usual radius, √outputs."""

ORDINARY_MARGIN = 2.0
"""Once its peak is taken away, a true sample lies within this margin of the usual radius."""

MILD, CHANCE = 2.5, 0.002
"""A suspect is mild if it is within MILD times the far radius. Mild ones are put down to chance if
at most CHANCE of the samples would be faults."""

HIGHEST = 1e6
"""A higher peak is always a fault: beside it, single precision would lose the other sources."""

UNEXPLAINED = 0.2
"""A channel explains a suspect if it leaves an ordinary sample, under this share of its square."""

GRADUAL, COMMON, ABRUPT = 0.25, 0.25, 0.08
"""A run of suspects is gradual if the samples beside it have come GRADUAL of the way. That counts
only if COMMON of all runs are so, and then it clears all runs but those below ABRUPT."""

QUORUM = 3
"""This many peaks along one line make a source, however high they are."""

WIDEST_SLANT = 0.2
"""That line must lie within this angle of an output, in radians."""

MAJORITY, MANY_OUTPUTS = 0.6, 4
"""The share of an output's suspects that must lie on the line. Half of that will do from
MANY_OUTPUTS up, where few faults fall on a line by chance."""

CLEAR_GAIN = 8.0
"""The line must also leave a sum of squares this much smaller than single channels do."""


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
    """The samples that the sources do not explain. `ordinary` is a sample without wild rows."""
    low, high = _fences(ordinary)
    scale = np.maximum(np.maximum(high, -low) / GAUSSIAN_FENCE, 1.0)
    far = len(outputs) ** 0.5 + FAR_MARGIN
    indices = _is_suspect(outputs, low, high, scale, far).nonzero()[0]
    if len(indices) == 0:
        return indices
    points = outputs[:, indices] / scale[:, None]
    squares = np.vecdot(points.T, points.T)
    is_mild, by_chance = squares < (MILD * far) ** 2, CHANCE * outputs.shape[1] + 1
    if len(indices) <= by_chance and is_mild.all():
        return indices[:0]

    along_channel = np.abs(channel_surprises(unmixing / scale[:, None], points)).max(axis=0)
    off_channel = squares - along_channel**2
    in_channel = off_channel < np.minimum(ordinary_square(len(outputs)), UNEXPLAINED * squares)
    suspects = Suspects(points, off_channel, in_channel, is_mild)

    is_gradual = _is_gradual(outputs, scale, indices)
    is_fault = ~is_gradual
    # A heartbeat may cross a channel's axis, but only a fault stays on it.
    if in_channel[is_gradual].sum() > MAJORITY * is_gradual.sum():
        is_fault |= in_channel
    is_fault[is_fault] = ~_is_peak(suspects.only(is_fault))
    is_fault |= squares > HIGHEST**2
    if is_fault.sum() <= by_chance:
        is_fault &= ~is_mild
    return indices[is_fault]


def _fences(ordinary: Signals) -> tuple[Floats, Floats]:
    """Limits that each output rarely passes: near for a bounded law, and far for a heavy tail."""
    count = ordinary.shape[1]
    tail, shoulder = int(TAIL * count), int(SHOULDER * count)
    quantiles = np.sort(ordinary, axis=1).take([tail, shoulder, -1 - shoulder, -1 - tail], axis=1)
    lowest, low, high, highest = quantiles.T.astype(np.float64)
    return (
        lowest - np.maximum(REACH * (low - lowest), LEAST_REACH),
        highest + np.maximum(REACH * (highest - high), LEAST_REACH),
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


def ordinary_square(outputs: int) -> float:
    """The largest squared length of an ordinary sample with one direction taken away."""
    return float(np.sqrt(outputs - 1) + ORDINARY_MARGIN) ** 2


def _is_gradual(outputs: Signals, scale: Floats, suspects: Ints) -> Bools:
    """Whether each suspect's run of consecutive suspects is approached from both sides."""
    starts = np.diff(suspects, prepend=-2) > 1
    firsts, lasts = suspects[starts], suspects[np.roll(starts, -1)]
    approach = np.zeros(len(firsts))  # The share of the way that a run's two neighbours have come.
    for edge, beside in (firsts, firsts - 1), (lasts, lasts + 1):
        inner = outputs[:, edge].T / scale
        outer = outputs.take(beside, axis=1, mode="wrap").T / scale
        approach += np.vecdot(inner, outer) / np.vecdot(inner, inner) / 2
    if (approach > GRADUAL).sum() < max(QUORUM, COMMON * len(approach)):
        return np.zeros(len(suspects), bool)
    gradual: Bools = (approach > ABRUPT)[np.cumsum(starts) - 1]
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
    voters = ~group.in_channel | ((~group.in_channel).sum() < 2 * QUORUM)
    lines = [(np.eye(1, count, output)[0], CLEAR_GAIN)]
    # While the separation is rough, high peaks miss the output's axis, but they share a line.
    if voters.sum() >= QUORUM:
        shared = _shared_line((group.points / heights)[:, voters], heights[voters])
        if shared @ shared < 1 + WIDEST_SLANT**2:
            # A fitted line gains a χ² by chance, with a degree of freedom for each output.
            lines.append((shared, count + 4 * count**0.5))

    majority = MAJORITY if count < MANY_OUTPUTS else MAJORITY / 2
    is_peak = np.zeros(len(heights), bool)
    for line, least_gain in lines:
        off_line = np.square(group.points - np.outer(line, heights)).sum(axis=0)
        on_line = off_line < ordinary_square(count)
        if on_line.sum() < QUORUM:
            on_line &= group.is_mild
        on_line &= ~group.in_channel | (off_line < group.off_channel + CLEAR_GAIN)
        gain = (group.off_channel - off_line)[on_line].sum()
        if on_line[voters].mean() >= majority and gain > least_gain:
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
