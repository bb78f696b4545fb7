"""What stands in for a missing reading, and how much less sure the next forecast is for it."""

import math

from densio.numerics.jit import jit_leaf
from densio.online.adaptive import path
from densio.online.adaptive.numeric import Record, clamp, clip
from densio.online.model import WARM_UP

RAMP = 0.5
"""A stream whose slope is this share of its stride is a ramp."""

COASTED, OVERSHOOT = 64, 0.125
"""Any other is taken to move for so many missing readings, and this share beyond its range."""

RANGE_IN_SCALES = 8.0
"""Independent readings span about so many scales, and no gap widens a forecast beyond that."""


@jit_leaf
def guess(net: Record) -> float:
    """The regression's forecast, restrained: forecasts that feed on forecasts can run away."""
    forecast, last, past = net.residual.centre, net.path.last, net.history
    if net.count >= WARM_UP and abs(net.path.slope) >= RAMP * net.path.stride:
        return float(last + clip(forecast - last, 2 * net.path.stride))
    if net.unlearned > COASTED and not net.season.period:
        return float(last)
    margin = OVERSHOOT * (past.highest - past.lowest)
    return clamp(forecast, min(past.lowest - margin, last), max(past.highest + margin, last))


@jit_leaf
def widening(net: Record) -> float:
    """The factor on the errors' scales after one more guess: √(widening² + persistence²).

    The persistence is the share of the guess's error that carries into the next forecast.
    """
    coefficients = net.regression.coefficients
    to_profile = coefficients[path.FEATURES]
    persistence = min(abs(1 - path.pull(coefficients, 0) - to_profile), 1.0)
    widest = (net.history.highest - net.history.lowest) / RANGE_IN_SCALES / net.residual.scale
    return float(max(min(math.sqrt(net.widening**2 + persistence**2), widest), 1.0))
