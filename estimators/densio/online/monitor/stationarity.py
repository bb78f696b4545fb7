"""Decides whether a stream is non-stationary: whether changing is its normal state.

Its nonstationarity is a score of three signs, which decays while all CUSUMs are low:

    a sum rose high and fell back           adds the peak's excess over series.HIGH_SUM
    a shift came on slowly, as drifts do    adds up to DECISIVE
    shifts keep coming, as from a pump      raises the score to DECISIVE

A stream is non-stationary from when the score passes THRESHOLD until it is 0 again.
"""

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import series
from densio.online.monitor.baseline import Record

THRESHOLD = 10.0

DECISIVE = THRESHOLD + 1
"""A sign of this size marks the stream by itself."""

DECAY_PER_READING = 0.01

MAX_SCORE = 100.0
"""Caps the score and the count of shifts, so that a stream can become stationary again."""

SLOW_SHARE = 0.2
"""A CUSUM alarm is decisive if its run took this share of the time since the last shift. A quicker
one adds in proportion."""

BRIEF_BASELINE = 200
"""It is also decisive if the last shift was fewer readings ago than this."""

MANY_SHIFTS = 8.0
"""A count of shifts is decisive if it is this far above thrice the false ones allowed."""

SHIFT_MEMORY = 10_000.0
"""Of the count of shifts, in readings."""

SHIFT_SPACING = 600.0
"""A shift n < SHIFT_SPACING readings after the last counts as (SHIFT_SPACING / n)² shifts."""

MAX_SHIFT_WEIGHT = 4.0
"""The most that one shift counts as."""

PEAK_MULTIPLE = 4.0
"""A non-stationary stream's CUSUM alarm needs this multiple of its tallest recent peak."""

PEAK_MEMORY = 20_000.0
"""Of the tallest peak, in readings."""


@jit
def review(state: Record, elapsed: int, rate: float) -> None:
    """Bring the score up to date after `elapsed` readings. `rate` is false events per reading."""
    state.tallest_peak *= 1 - elapsed / PEAK_MEMORY
    state.shift_count *= 1 - elapsed / SHIFT_MEMORY
    decay = 0 if series.has_high_sum(state.readings) else DECAY_PER_READING * elapsed
    _note_spent_peaks(state, state.readings)
    if state.autocorrelated:
        _note_spent_peaks(state, state.errors)
    state.nonstationarity = min(max(state.nonstationarity - decay, 0), MAX_SCORE)
    if state.shift_count > MANY_SHIFTS + 3 * rate * SHIFT_MEMORY:
        state.nonstationarity = max(state.nonstationarity, DECISIVE)
    state.nonstationary = state.nonstationarity > (0 if state.nonstationary else THRESHOLD)


@jit_inline
def _note_spent_peaks(state: Record, tested: Record) -> None:
    excess, tallest = series.take_spent_peaks(tested)
    state.nonstationarity += excess
    state.tallest_peak = max(state.tallest_peak, tallest)


@jit_inline
def note_cusum_alarm(state: Record, run_share: float) -> None:
    """Its run took `run_share` of the time since the last shift. It leaves no spent peak."""
    is_brief = state.readings.histogram.length < BRIEF_BASELINE
    state.nonstationarity += DECISIVE * (1.0 if is_brief else min(run_share / SLOW_SHARE, 1.0))
    if state.nonstationary:
        highest = max(series.highest_sum(state.readings), series.highest_sum(state.errors))
        state.tallest_peak = max(state.tallest_peak, highest)


@jit_inline
def note_shift(state: Record) -> None:
    is_first = not state.cooldown_until
    weight = 1.0 if is_first else (SHIFT_SPACING / state.readings.histogram.length) ** 2
    state.shift_count = min(state.shift_count + min(max(weight, 1.0), MAX_SHIFT_WEIGHT), MAX_SCORE)


@jit_inline
def note_recurring_outlier(state: Record) -> None:
    state.shift_count = min(state.shift_count + MAX_SHIFT_WEIGHT, MAX_SCORE)


@jit_inline
def min_threshold(state: Record) -> float:
    """What any CUSUM alarm needs, in autocorrelation times."""
    return float(PEAK_MULTIPLE * state.tallest_peak * state.nonstationary)
