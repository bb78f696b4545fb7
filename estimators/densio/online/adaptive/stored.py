"""A model's state as named arrays, and the checks that arrays from outside must pass."""

import sys

from densio.numerics.jit import jit, jit_inline
from densio.online.adaptive import errors, levels, network, period, profile, regressors
from densio.online.adaptive.numeric import LARGEST, SMALLEST, Numbers, Record
from densio.online.adaptive.state import NETWORK
from densio.online.layout import Arrays, Layout, State

_COUNT_LIMIT = 2.0**62
_READING = (-LARGEST, LARGEST)
_SIZE = (0, 1e307)
_FINITE = (-1e307, 1e307)
_ANY = (-sys.float_info.max, sys.float_info.max)
_TIME = (0, 1e38)
_GRIDS = ("hours", "period_blocks")

_ERROR_BOUNDS = {
    "centre": _READING,
    "scale": _SIZE,
    "means": _SIZE,
    "quiet_sum": _SIZE,
    "blend": (errors.MIN_BLEND / 10, 1),
}

_BOUNDS = {
    "since_tabulation": (0, network.MAX_TABULATION_INTERVAL),
    "review_interval": (0, network.MAX_REVIEW_INTERVAL),
    "newest": _READING,
    "widening": (1, _COUNT_LIMIT),
    "outliers_distance": _SIZE,
    **{f"sensor_{name}": _ANY for name in ("codes", "previous", "suspect", "resting")},
    "sensor_distances": _SIZE,
    "sensor_heading": _FINITE,
    "regressors_mean_move": _SIZE,
    **{f"regressors_{name}": _READING for name in ("last", "lags")},
    **{f"regressors_{name}": _FINITE for name in ("median", "means", "excess", "line", "slope")},
    **{f"residual_{name}": bounds for name, bounds in _ERROR_BOUNDS.items()},
    **{f"walk_{name}": bounds for name, bounds in _ERROR_BOUNDS.items()},
    "calibration_excess_hits": _FINITE,
    **{f"regression_{name}": _FINITE for name in ("features", "coefficients", "cross", "gram")},
    "levels_size": (0, levels.MAX_STATES),
    "levels_state": (levels.UNKNOWN, levels.MAX_STATES),
    "levels_neighbour_weight": levels.NEIGHBOUR_WEIGHT_RANGE,
    "levels_marginal_weight": levels.MARGINAL_WEIGHT_RANGE,
    "levels_lows": _FINITE,
    "levels_highs": _FINITE,
    "wall": _FINITE,
    "int16": _FINITE,
    "cycle_period": (0, period.MAX_PERIOD),
    **{f"cycle_{name}": _FINITE for name in ("previous", "means")},
    **{f"{name}_packing_origin": _READING for name in ("cycle", *_GRIDS)},
    **{f"{name}_packing_reach": _SIZE for name in ("cycle", *_GRIDS)},
    **{f"{name}_{field}": _FINITE for name in _GRIDS for field in ("newest", "open", "mean")},
    "period_residuals": _FINITE,
    "history_step": _SIZE,
    **{f"history_{name}": _TIME for name in ("cadence", "idle", "archive_intervals")},
    "history_intervals": (-_TIME[1], _TIME[1]),
    **{f"history_{name}": _READING for name in ("values", "archive", "lowest", "highest")},
}
"""The least and the most that an array may hold. Those not named here are counts."""

_LAYOUT = Layout(NETWORK, _BOUNDS)


def to_arrays(state: State) -> Arrays:
    return _LAYOUT.to_arrays(state)


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    state = _LAYOUT.from_arrays(arrays)
    for rule, holds in _invariants(state):
        if not holds:
            raise ValueError(f"The arrays contradict each other: {rule}.")
    return state


@jit
def _invariants(state: State) -> tuple[tuple[str, bool], ...]:
    """What holds between the fields of every real model."""
    net = state[0]
    table, cycle, started, is_constant = (
        net.levels,
        net.cycle,
        net.count > 0,
        net.regressors.mean_move == 0,
    )
    features = regressors.FEATURES + profile.FEATURES * (cycle.period > 0)
    scale = min(net.residual.scale, net.walk.scale)
    return (
        ("a model with readings stores some", started <= net.history.stored <= net.count),
        ("it has states", (table.size > 0) == started and table.state < max(table.size, 1)),
        ("they are in order", _are_in_order(table)),
        ("they were visited", not started or _were_visited(table)),
        ("the phase is within the period", cycle.phase < max(cycle.period, 1)),
        ("a cycle has a reach", cycle.period == 0 or cycle.packing.reach > 0),
        ("the regression has the cycle's features", net.regression.size == features),
        ("the calibration is a cdf", _is_cdf(net.calibration.cdf[:])),
        (
            "errors have a cdf",
            is_constant or (_is_cdf(net.residual.cdf[:]) and _is_cdf(net.walk.cdf[:])),
        ),
        ("errors have a scale", is_constant or scale >= SMALLEST),
        ("the switch's belief adds up to 1", _adds_up(net.switch.belief)),
        ("so do its weights", _adds_up(net.switch.weights)),
    )


@jit_inline
def _are_in_order(table: Record) -> bool:
    ordered = True
    for k in range(table.size):
        ordered &= k == 0 or table.highs[k - 1] <= table.lows[k]
        ordered &= table.lows[k] <= table.highs[k]
    return ordered


@jit_inline
def _were_visited(table: Record) -> bool:
    visited = table.gain >= 1 and table.visits[0] == 0 and table.visits[table.size] > 0
    for k in range(table.size):
        visited &= _rises(table.transitions[k, : table.size + 1])
    return bool(visited and _rises(table.visits[: table.size + 1]))


@jit_inline
def _is_cdf(values: Numbers) -> bool:
    return bool(values[0] == 0 and values[-1] == 1 and _rises(values))


@jit_inline
def _adds_up(shares: Numbers) -> bool:
    return bool(abs(shares[0] + shares[1] + shares[2] + shares[3] - 1) < 1e-6)


@jit_inline
def _rises(values: Numbers) -> bool:
    falls = 0
    for k in range(len(values) - 1):
        falls += values[k + 1] < values[k]
    return falls == 0
