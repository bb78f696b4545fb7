"""The readings that the model remembers, their range, and the lattice that they lie on."""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline
from densio.numerics.lattice import PRINTING_ERROR, lattice_step, least_move, misfit
from densio.numerics.search import unsigned
from densio.online.adaptive.numeric import GOLDEN_FRACTION, Numbers, Record, clip, extremes, record
from densio.online.clock.cadence import LOCK_RATE

RECENT = 1024
"""The number of newest readings that are all kept."""

ARCHIVED = 256
"""The number of older readings that are kept. In all, the history spans two days of minutes."""

THINNING = 8
"""The archive keeps one reading from each group of this size."""

MOVES_FOR_LATTICE = 4
"""The moves that must fit a lattice before it is believed, if no two readings are tied."""

MAX_SKIPPED = 2.0**50
"""Steps without a reading are cut to this, so that they fit an integer."""

HISTORY = record(
    ("stored", np.int64),  # readings ever appended
    ("step", np.float64),  # of the lattice; 0 if there is none
    ("lowest", np.float64),
    ("highest", np.float64),
    ("cadence", np.float64),  # the newest known, in seconds; until there is one, a step is 1
    ("idle", np.float64),  # the time from the newest stored reading to the newest of any kind
    ("waited", np.int64),  # readings of any kind in that time
    ("values", np.float64, RECENT),
    # The time to each from the stored reading before it; negative if a missing reading came in it.
    ("intervals", np.float32, RECENT),
    ("archive", np.float64, ARCHIVED),
    ("archive_intervals", np.float32, ARCHIVED),  # the time from each group to the next
)


@jit_inline
def wait(history: Record, elapsed: float, cadence: float) -> None:
    """Move on to the time of the next reading, which may be missing. A cadence of 0 is unknown."""
    if cadence and not history.cadence:  # Earlier readings are taken to have come at this cadence.
        history.idle *= cadence
        for slot in range(RECENT):
            history.intervals[slot] *= cadence
        for group in range(ARCHIVED):
            history.archive_intervals[group] *= cadence
    history.cadence = cadence or history.cadence
    history.idle += elapsed if cadence else history.cadence or 1.0
    history.waited += 1
    if history.idle < 0:  # The newest stored reading had a stray time.
        history.idle = history.intervals[(history.stored - 1) % RECENT] = history.cadence


@jit_inline
def append(history: Record, value: float) -> None:
    slot, evicted = history.stored % RECENT, history.stored - RECENT
    if evicted >= 0:
        group = evicted // THINNING
        place, gap = evicted % THINNING, abs(history.intervals[(slot + 1) % RECENT])
        earlier = history.archive_intervals[group % ARCHIVED] if place else 0.0
        total = earlier + gap
        for ahead in range(2, THINNING - place + 1):
            total += abs(history.intervals[unsigned(slot + ahead) % unsigned(RECENT)])
        # The reading that stood at one instant of the group's time is kept. A fixed instant would
        # see only one phase of a short cycle.
        if earlier <= (group * GOLDEN_FRACTION - np.floor(group * GOLDEN_FRACTION)) * total:
            history.archive[group % ARCHIVED] = history.values[slot]
        history.archive_intervals[group % ARCHIVED] = earlier + gap
    history.intervals[slot] = -history.idle if history.waited > 1 else history.idle
    history.values[slot], history.idle, history.waited = value, 0.0, 0
    history.lowest = min(history.lowest, value) if history.stored else value
    history.highest = max(history.highest, value) if history.stored else value
    history.stored += 1


@jit
def in_order(ring: Numbers, written: int) -> Numbers:
    """The contents of a ring buffer after `written` writes, oldest first."""
    ordered = np.empty(min(written, len(ring)), ring.dtype)
    oldest = written % len(ring) if written > len(ring) else 0
    older, newer = ring[oldest : len(ordered)], ordered[len(ordered) - oldest :]
    for i in range(len(older)):
        ordered[i] = older[i]
    for i in range(oldest):
        newer[i] = ring[i]
    return ordered


@jit
def recall(history: Record, with_archive: bool) -> tuple[Floats, Floats, Floats]:
    """The readings, oldest first; how many have come since each; and the time to the next.

    That time is negative if a missing reading came in it.
    """
    recent = min(history.stored, RECENT)
    groups = (history.stored - recent + THINNING - 1) // THINNING
    older = min(groups, ARCHIVED) * with_archive
    size = older + recent
    values, ages, gaps = np.empty(size), np.empty(size), np.empty(size)
    for t in range(older):
        group = unsigned((groups - older + t) % ARCHIVED)
        values[t], gaps[t] = history.archive[group], history.archive_intervals[group]
        ages[t] = RECENT + THINNING * (older - 1 - t)
    for t in range(recent):
        slot = unsigned((history.stored - recent + t) % RECENT)
        following = unsigned((history.stored - recent + t + 1) % RECENT)
        values[older + t], ages[older + t] = history.values[slot], recent - 1 - t
        gaps[older + t] = history.intervals[following]
    if recent:
        gaps[-1] = 0.0
    return values, ages, gaps


@jit_inline
def skipped(history: Record, count: int) -> Ints:
    """For each of the newest readings, the steps without one just before it."""
    steps, lateness, rate = np.empty(count, np.int64), 0.0, 1 / (history.cadence or 1.0)
    for t in range(count):
        late = rate * abs(history.intervals[unsigned((history.stored - count + t) % RECENT)]) - 1
        steps[t] = 0
        if abs(late) > 1e-6:  # Most readings are on time, and are spared the sums.
            steps[t] = max(int(min(lateness + late, MAX_SKIPPED) + 0.5), 0)
            lateness = clip((1 - LOCK_RATE) * (lateness + late - steps[t]), 1.0)
    return steps


@jit
def refresh(history: Record, values: Floats) -> None:
    """Take the range and the lattice from these readings. If they are stuck, keep the lattice."""
    history.lowest, history.highest = extremes(values)
    if history.highest > history.lowest:
        history.step = _step_of(values)


@jit_inline
def breaks_lattice(history: Record, move: float) -> bool:
    step = history.step
    return bool(step > 0 and misfit(move, step) > 2 * PRINTING_ERROR * step)


@jit_inline
def _step_of(values: Floats) -> float:
    """The step of the lattice that all these readings lie on, or 0."""
    _, _, moves = least_move(values)
    is_tied = moves < len(values) - 1
    if not is_tied and moves < MOVES_FOR_LATTICE:
        return 0.0
    # With no tie to vouch for rounding, the fit must be exact: a noisy ramp is no lattice.
    return lattice_step(values, PRINTING_ERROR if is_tied else 0.0, 0.0)
