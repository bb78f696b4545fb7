"""Three times when forecast errors come from the model catching up, not from a changed stream.

After a gap, the forecast is out of date. After the model changes its period, it has to relearn.
And after the stream leaps, as a switch does, the model lags behind for a while.
"""

from densio.numerics.jit import jit_inline
from densio.online.monitor import cusum
from densio.online.monitor.baseline import Record

MAX_GAP = 2
"""The error after more missing readings than this is passed over."""

RELEARNING_READINGS = 192
"""How long errors stay out of the CUSUMs after a change of period."""

RELEARNING_WEIGHT = 0.6
"""Meanwhile errors are scaled by this before they meet the fences."""

LEAP = 5.0
"""The least error that is a leap, in mean errors."""

EARLIER_LEAP = 7.0
"""A leap is excused only if an earlier error was as large as this, which noise never is."""

LAGGING_READINGS = 48
"""How long errors raise no shift after an excused leap."""


@jit_inline
def note_missing(state: Record) -> None:
    state.missing = min(state.missing, MAX_GAP) + 1


@jit_inline
def follows_gap(state: Record) -> bool:
    return bool(state.missing > MAX_GAP)


@jit_inline
def begin_relearning(state: Record) -> None:
    state.relearning_until = state.seen + RELEARNING_READINGS
    cusum.clear(state.errors.cusum)


@jit_inline
def is_relearning(state: Record) -> bool:
    return bool(state.seen <= state.relearning_until)


@jit_inline
def note_leap(state: Record, error: float) -> None:
    """Excuse the next errors, if this one is a leap of a kind that the stream has made before."""
    past = state.records
    if abs(error) > LEAP * past.mean_error and past.largest_error > EARLIER_LEAP * past.mean_error:
        state.lagging_until = state.seen + LAGGING_READINGS


@jit_inline
def is_lagging(state: Record) -> bool:
    return bool(state.seen <= state.lagging_until)
