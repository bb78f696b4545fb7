"""Tell faults from the peaks of spiky sources, once the signals are roughly separated.

A sample is suspect if it is far out for the outputs' own tails. Either of two things clears it:

- It lies along one output while the others stay ordinary, as independent sources peak one by one.
- It is reached and left gradually, like a heartbeat, which may move several outputs at once.

Whatever a fault in a single channel explains as well is a fault.
"""

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.compiled import kernel
from densio.separation.signals import Signals
from densio.separation.whitening import channel_surprises

SHOULDER, TAIL = 0.1, 0.02  # The shares of samples beyond the two quantiles that gauge a tail.
REACH = 4.0  # A fence lies this many times their distance beyond the outer one,
LEAST_REACH = 0.2  # and at least this many standard deviations.
GAUSSIAN_FENCE = 5.1  # Where that puts the fence of a standard normal law.
FAR_MARGIN = 3.5  # A sample is also suspect this far outside the usual radius, √outputs.
ORDINARY_MARGIN = 2.0  # Less its peak, a true sample is within this margin.
QUORUM = 3  # So many peaks along one line make a source, however high they are,
WIDEST_SLANT = 0.2  # if that line is within this angle of an output.
MAJORITY = 0.6  # An output is spiky only if this share of its suspects are true peaks;
# half of it will do from four outputs up, where few faults fall on a line by chance.
CLEAR_GAIN = 8.0  # The peaks must also leave a sum of squares this much below any channel's.
GRADUAL = 0.25  # The samples beside a gradual run have come this share of the way.
COMMON, ABRUPT = (
    0.25,
    0.08,
)  # If this share of the runs are gradual, only those below ABRUPT are not.
UNEXPLAINED = 0.2  # A channel explains a sample if it leaves less than this share of its square.
HIGHEST = 1e6  # Beside a higher peak, single precision would lose the other sources.
MILD = 2.5  # Suspects within this multiple of the far radius may be chance,
CHANCE = 0.002  # if they are no more than this share of the samples.


def find_spikes(outputs: Signals, ordinary: Signals, unmixing: Floats) -> Ints:
    """The samples that the sources do not explain. `ordinary` is a sample without wild rows."""
    low, high = _fences(ordinary)
    scale = np.maximum(np.maximum(high, -low) / GAUSSIAN_FENCE, 1.0)
    far = len(outputs) ** 0.5 + FAR_MARGIN
    suspects = _is_suspect(outputs, low, high, scale, far).nonzero()[0]
    if len(suspects) == 0:
        return suspects
    points = outputs[:, suspects] / scale[:, None]
    squares = np.vecdot(points.T, points.T)
    mild, by_chance = squares < (MILD * far) ** 2, CHANCE * outputs.shape[1] + 1
    if len(suspects) <= by_chance and mild.all():
        return suspects[:0]

    along_channel = np.abs(channel_surprises(unmixing / scale[:, None], points)).max(axis=0)
    off_channel = squares - along_channel**2
    gradual = _is_gradual(outputs, scale, suspects)
    in_channel = off_channel < np.minimum(_ordinary_square(len(outputs)), UNEXPLAINED * squares)
    faults = ~gradual
    if in_channel[gradual].sum() > MAJORITY * gradual.sum():  # They do more than pass by its axis.
        faults |= in_channel
    faults[faults] = ~_is_peak(
        points[:, faults], off_channel[faults], in_channel[faults], mild[faults]
    )
    faults |= squares > HIGHEST**2
    if faults.sum() <= by_chance:
        faults &= ~mild
    return suspects[faults]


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


def _ordinary_square(outputs: int) -> float:
    return float(np.sqrt(outputs - 1) + ORDINARY_MARGIN) ** 2


def _is_gradual(outputs: Signals, scale: Floats, suspects: Ints) -> Bools:
    """Whether each suspect's run of consecutive suspects is approached from both sides."""
    starts = np.diff(suspects, prepend=-2) > 1
    firsts, lasts = suspects[starts], suspects[np.roll(starts, -1)]
    come = np.zeros(len(firsts))
    for edge, beside in (firsts, firsts - 1), (lasts, lasts + 1):
        inner = outputs[:, edge].T / scale
        outer = outputs.take(beside, axis=1, mode="wrap").T / scale
        come += np.vecdot(inner, outer) / np.vecdot(inner, inner) / 2
    if (come > GRADUAL).sum() < max(QUORUM, COMMON * len(come)):  # Such neighbours are chance.
        return np.zeros(len(suspects), bool)
    gradual: Bools = (come > ABRUPT)[np.cumsum(starts) - 1]
    return gradual


def _is_peak(points: Floats, off_channel: Floats, in_channel: Bools, mild: Bools) -> Bools:
    """Which points are peaks of one source. `off_channel` is what no channel explains, squared."""
    count = len(points)
    leader = np.abs(points).argmax(axis=0)
    is_peak = np.zeros(len(leader), bool)
    for output in np.unique(leader):
        members = np.flatnonzero(leader == output)
        group, heights = points[:, members], points[output, members]
        # Faults in single channels must not outvote a source's peaks.
        voters = ~in_channel[members] | ((~in_channel[members]).sum() < 2 * QUORUM)
        lines = [(np.eye(1, count, output)[0], CLEAR_GAIN)]
        # While the separation is rough, high peaks miss the axis; but they share a line. Being
        # fitted, that line gains a χ² by chance, with a degree of freedom for each output.
        if voters.sum() >= QUORUM:
            shared = _shared_line((group / heights)[:, voters], heights[voters])
            if shared @ shared < 1 + WIDEST_SLANT**2:
                lines.append((shared, count + 4 * count**0.5))
        for line, needed in lines:
            off_line = np.square(group - np.outer(line, heights)).sum(axis=0)
            fits = off_line < _ordinary_square(count)
            if fits.sum() < QUORUM:
                fits &= mild[members]
            fits &= ~in_channel[members] | (off_line < off_channel[members] + CLEAR_GAIN)
            gain = (off_channel[members] - off_line)[fits].sum()
            if fits[voters].mean() >= (MAJORITY if count < 4 else MAJORITY / 2) and gain > needed:
                is_peak[members] |= fits
    return is_peak


def _shared_line(slopes: Floats, heights: Floats) -> Floats:
    """The median of each row of slopes, weighted by height."""
    order = np.argsort(slopes, axis=1)
    below = np.cumsum(np.abs(heights)[order], axis=1)
    middle = (below < below[:, -1:] / 2).sum(axis=1)
    outputs = np.arange(len(slopes))
    line: Floats = slopes[outputs, order[outputs, middle]]
    return line
