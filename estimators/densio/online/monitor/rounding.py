"""Removes differences that ranks would notice, but that say nothing about the stream.

Ranks have no scale. They would find a change in the last bits of an exact ramp, or in the wobble of
the forecast for a thermometer that keeps showing 20.1.
"""

import numpy as np

from densio.numerics.jit import jit_inline
from densio.numerics.lattice import running_step
from densio.online.monitor import autocorrelation, baseline
from densio.online.monitor.baseline import RECENT, Record

PRECISION = 2.0**-49
"""A difference below this share of the reading is an accident of floating-point arithmetic."""

NEGLIGIBLE_ERROR = 1e-4
"""An error below this share of the stream's recent movement is taken for 0."""

MAX_ROUNDED_STEPS = 16
"""If the sensor rounds to a step, an error of fewer steps than this is rounded to whole ones."""


@jit_inline
def clean(state: Record, value: float, error: float) -> tuple[float, float]:
    """Return the reading and its error without such differences. Note repeats and the step."""
    tolerance = PRECISION * abs(value)
    if abs(value - state.newest) <= tolerance:
        autocorrelation.note_repeat(state)
        return state.newest, 0.0
    state.repeats = 0
    if state.seen:
        move = abs(value - state.newest)
        state.lattice_step = running_step(state.lattice_step, move, state.last_move, tolerance)
        state.last_move = move
    if abs(error) < MAX_ROUNDED_STEPS * state.lattice_step:
        error = state.lattice_step * np.rint(error / state.lattice_step)
    movement = abs(value - baseline.lagged(state.readings.histogram, RECENT - 1))
    if abs(error) <= max(tolerance, NEGLIGIBLE_ERROR * movement):
        return value, 0.0
    previous = baseline.lagged(state.errors.histogram, 0)
    return value, previous if abs(error - previous) <= tolerance else error
