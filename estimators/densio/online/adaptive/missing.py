"""Imputes a missing reading, and widens the next forecast for the uncertainty that it adds."""

import math

from densio.numerics.jit import jit_inline
from densio.online.adaptive import regressors
from densio.online.adaptive.numeric import Record, clamp, clip
from densio.online.model import WARM_UP

MIN_RAMP_SLOPE = 0.5
"""A stream is a ramp if its slope is this share of its mean move. A ramp goes on through a gap."""

MAX_EXTRAPOLATED = 64
"""Missing readings through which a stream with no ramp or cycle is taken to keep moving.

It is also how many steps of an outage are imputed. The others are leapt over.
"""

OVERSHOOT = 0.125
"""How far an imputed reading may lie beyond the stream's range, as a share of that range."""

RANGE_IN_SCALES = 8.0
"""The range of independent readings, in error scales. No gap widens a forecast beyond it."""


@jit_inline
def is_ramp(net: Record) -> bool:
    recent = net.regressors
    return bool(net.count >= WARM_UP and abs(recent.slope) >= MIN_RAMP_SLOPE * recent.mean_move)


@jit_inline
def impute(net: Record) -> float:
    """The regression's forecast, restrained: forecasts that feed on forecasts can run away."""
    forecast, last, past = net.residual.centre, net.regressors.last, net.history
    if is_ramp(net):
        return float(last + clip(forecast - last, 2 * net.regressors.mean_move))
    if net.gap_length > MAX_EXTRAPOLATED and not net.cycle.period:
        return float(last)
    margin = OVERSHOOT * (past.highest - past.lowest)
    return clamp(forecast, min(past.lowest - margin, last), max(past.highest + margin, last))


@jit_inline
def widening(net: Record, steps: int) -> float:
    """The factor on the errors' scales after missing steps: √(widening² + steps · persistence²).

    The persistence is the share of a reading's error that carries into the next forecast.
    """
    coefficients = net.regression.coefficients
    to_profile = coefficients[regressors.FEATURES]
    persistence = min(abs(1 - regressors.mean_reversion(coefficients, 0) - to_profile), 1.0)
    widest = (net.history.highest - net.history.lowest) / RANGE_IN_SCALES / net.residual.scale
    return float(max(min(math.sqrt(net.widening**2 + steps * persistence**2), widest), 1.0))
