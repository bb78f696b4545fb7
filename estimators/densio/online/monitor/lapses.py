"""Three times when forecast errors show a lapse of the model, and not a change in the stream.

After a gap, the forecast is out of date. After the model changes its period, it has to relearn.
And after the stream leaps, as a switch does, the model lags behind for a while.
"""

from densio.numerics.jit import jit_leaf
from densio.online.monitor import evidence
from densio.online.monitor.ranks import Record

LONGEST_GAP = 2
"""The error after more missing readings than this is passed over."""

RELEARNING, RELEARNING_WEIGHT = 192, 0.6
"""So many errors after a change of period are no evidence, and meet the fences at this weight."""

LEAP, USUAL_LEAP = 5.0, 7.0
"""In mean errors. A leap is excused if the stream has made a USUAL_LEAP, which noise does not."""

LAG = 48
"""So many errors after an excused leap raise no shift."""


@jit_leaf
def note_missing(watch: Record) -> None:
    watch.missing = min(watch.missing, LONGEST_GAP) + 1


@jit_leaf
def follows_gap(watch: Record) -> bool:
    return bool(watch.missing > LONGEST_GAP)


@jit_leaf
def begin_relearning(watch: Record) -> None:
    watch.relearning_until = watch.seen + RELEARNING
    evidence.clear(watch.errors.evidence)


@jit_leaf
def is_relearning(watch: Record) -> bool:
    return bool(watch.seen <= watch.relearning_until)


@jit_leaf
def note_leap(watch: Record, error: float) -> None:
    """Excuse the next errors, if this one is a leap of a kind that the stream has made before."""
    past = watch.records
    if abs(error) > LEAP * past.mean_error and past.largest_error > USUAL_LEAP * past.mean_error:
        watch.lagging_until = watch.seen + LAG


@jit_leaf
def is_lagging(watch: Record) -> bool:
    return bool(watch.seen <= watch.lagging_until)
