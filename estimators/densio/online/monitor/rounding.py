"""Removes differences that ranks would notice, but that say nothing about the stream.

Ranks have no scale. They would find a change in the last bits of an exact ramp, or in the wobble of
the forecast for a thermometer that keeps showing 20.1.
"""

import numpy as np

from densio.numerics.jit import jit_leaf
from densio.numerics.lattice import running_step
from densio.online.monitor import dependence, ranks
from densio.online.monitor.ranks import RECENT, Record

PRECISION = 2.0**-49
"""A difference below this share of the reading is an accident of floating-point arithmetic."""

FORESEEN = 1e-4
"""An error below this share of the stream's recent movement is taken for 0."""

COARSE = 16
"""If the sensor rounds to a step, an error of fewer steps than this is rounded to whole ones."""


@jit_leaf
def clean(watch: Record, value: float, error: float) -> tuple[float, float]:
    """Return the reading and its error without such differences. Note repeats and the step."""
    tolerance = PRECISION * abs(value)
    if abs(value - watch.newest) <= tolerance:
        dependence.note_repeat(watch)
        return watch.newest, 0.0
    watch.repeats = 0
    if watch.seen:
        move = abs(value - watch.newest)
        watch.step, watch.move = running_step(watch.step, move, watch.move, tolerance), move
    if abs(error) < COARSE * watch.step:
        error = watch.step * np.rint(error / watch.step)
    movement = abs(value - ranks.before(watch.readings.histogram, RECENT - 1))
    if abs(error) <= max(tolerance, FORESEEN * movement):
        return value, 0.0
    previous = ranks.before(watch.errors.histogram, 0)
    return value, previous if abs(error - previous) <= tolerance else error
