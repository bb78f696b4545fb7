"""Tell faults from the peaks of spiky sources, once the signals are roughly separated.

Independent sources peak one at a time, so a true peak lies along one output while the others stay
ordinary. A fault moves many outputs at once, or lies along a single channel.
"""

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.compiled import kernel
from densio.separation.signals import Signals
from densio.separation.whitening import channel_surprises

SHOULDER, TAIL = 0.1, 0.02  # The shares of samples beyond the two quantiles that gauge a tail.
REACH = 4.0  # A fence lies this many times their distance beyond the outer one.
GAUSSIAN_FENCE = 5.1  # Where that puts the fence of a standard normal law.
FAR_MARGIN = 3.5  # A row is suspect this far outside the usual radius √outputs,
ORDINARY_MARGIN = 2.0  # and the rest of a true peak stays within this margin.
QUORUM = 3  # So many peaks along one line make a source, however large they are.
MAJORITY = 0.6  # An output is spiky if this share of its suspects are true peaks.
MILD = 2.5  # Rows within this multiple of the far radius may be chance,
CHANCE = 0.002  # if they are no more than this share of the rows.


def find_spikes(outputs: Signals, ordinary: Signals, unmixing: Floats) -> Ints:
    """The samples that the sources do not explain. `ordinary` is a sample without wild rows."""
    low, high = _fences(ordinary)
    scale = np.maximum(np.maximum(high, -low) / GAUSSIAN_FENCE, 1.0)
    far = len(outputs) ** 0.5 + FAR_MARGIN
    suspects = np.flatnonzero(_is_suspect(outputs, low, high, scale, far))
    if len(suspects) == 0:
        return suspects
    points = outputs[:, suspects] / scale[:, None]
    mild = np.square(points).sum(axis=0) < (MILD * far) ** 2
    by_chance = CHANCE * outputs.shape[1] + 1
    if len(suspects) <= by_chance and mild.all():
        return suspects[:0]
    faults = ~_is_peak(points, mild, unmixing / scale[:, None])
    if faults.sum() <= by_chance:
        faults &= ~mild
    return suspects[faults]


def _fences(ordinary: Signals) -> tuple[Floats, Floats]:
    """Limits that each output rarely passes, near for a bounded law and far for a heavy tail."""
    count = ordinary.shape[1]
    tail, shoulder = int(TAIL * count), int(SHOULDER * count)
    quantiles = np.sort(ordinary, axis=1)[:, [tail, shoulder, -1 - shoulder, -1 - tail]]
    lowest, low, high, highest = quantiles.T.astype(np.float64)
    least = 0.05
    return (
        lowest - REACH * np.maximum(low - lowest, least),
        highest + REACH * np.maximum(highest - high, least),
    )


@kernel
def _is_suspect(outputs: Signals, low: Floats, high: Floats, scale: Floats, far: float) -> Bools:
    squares = np.zeros(outputs.shape[1], np.float32)
    for i in range(len(outputs)):
        lowest, highest, gain = np.float32(low[i]), np.float32(high[i]), np.float32(1 / scale[i])
        for t in range(outputs.shape[1]):
            y = outputs[i, t]
            outside = (y < lowest) | (y > highest)
            squares[t] += np.float32(np.inf) if outside else (gain * y) * (gain * y)
    return squares > far * far


def _is_peak(points: Floats, mild: Bools, unmixing: Floats) -> Bools:
    """Which of the suspect points are peaks of a source."""
    along_channel = np.square(channel_surprises(unmixing, points)).max(axis=0)
    off_channel = np.square(points).sum(axis=0) - along_channel
    leader = np.abs(points).argmax(axis=0)
    ordinary = ((len(points) - 1) ** 0.5 + ORDINARY_MARGIN) ** 2
    is_peak = np.zeros(len(leader), bool)
    for output in np.unique(leader):
        members = np.flatnonzero(leader == output)
        group, heights = points[:, members], points[output, members]
        # The separation is still rough, so high peaks miss the axis; but they share a line.
        line = _shared_line(group / heights, heights)
        off_line = np.square(group - np.outer(line, heights)).sum(axis=0)
        fits = off_line < ordinary
        if fits.sum() < QUORUM:
            fits &= mild[members]
        if fits.mean() >= MAJORITY and off_line[fits].sum() < off_channel[members][fits].sum():
            is_peak[members] = fits
    return is_peak


def _shared_line(slopes: Floats, heights: Floats) -> Floats:
    """The median slopes, weighted by height."""
    order = np.argsort(slopes, axis=1)
    below = np.cumsum(np.abs(heights)[order], axis=1)
    middle = (below < below[:, -1:] / 2).sum(axis=1)
    outputs = np.arange(len(slopes))
    line: Floats = slopes[outputs, order[outputs, middle]]
    if len(heights) < QUORUM or np.square(line).sum() > 1.1:
        return (line == 1).astype(float)
    return line
