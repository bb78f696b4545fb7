"""A model's state as named arrays, and the checks that arrays from outside must pass."""

from densio.numerics.jit import jit, jit_leaf
from densio.online.adaptive import errors, levels, network, path, period, season
from densio.online.adaptive.numeric import LARGEST, SMALLEST, Numbers, Record
from densio.online.adaptive.state import NETWORK, State
from densio.online.layout import Arrays, Layout

_MANY = 2.0**62
_READING, _SIZE, _DERIVED = (-LARGEST, LARGEST), (0, 1e307), (-1e307, 1e307)
_RANGES = {
    "untabulated": (0, network.TABULATE_EVERY),
    "patience": (0, network.REVIEW_EVERY),
    "widening": (1, _MANY),
    "levels_size": (0, levels.MAX_STATES),
    "levels_state": (levels.UNKNOWN, levels.MAX_STATES),
    "levels_neighbour_loan": levels.NEIGHBOUR_LOANS,
    "levels_marginal_loan": levels.MARGINAL_LOANS,
    "season_period": (0, period.LONGEST),
    "residual_blend": (errors.LEAST_BLEND / 10, 1),
    "step_blend": (errors.LEAST_BLEND / 10, 1),
    **dict.fromkeys(["newest", "residual_centre", "step_centre", "season_origin"], _READING),
    **dict.fromkeys(["path_last", "path_lags", "history_values", "history_archive"], _READING),
    **dict.fromkeys(["history_lowest", "history_highest"], _READING),
    **dict.fromkeys(["wild_distance", "path_stride", "season_unit", "history_step"], _SIZE),
    **dict.fromkeys(["residual_scale", "residual_means", "residual_quiet_sum"], _SIZE),
    **dict.fromkeys(["step_scale", "step_means", "step_quiet_sum"], _SIZE),
    **dict.fromkeys(["levels_lows", "levels_highs"], _DERIVED),
    **dict.fromkeys(["path_typical", "path_means", "path_excess"], _DERIVED),
    **dict.fromkeys(["path_line", "path_slope", "calibration_debts"], _DERIVED),
    **dict.fromkeys(["regression_features", "regression_coefficients"], _DERIVED),
    **dict.fromkeys(["regression_cross", "regression_gram"], _DERIVED),
    **dict.fromkeys(["period_blocks", "period_products", "period_wiggles"], _DERIVED),
    **dict.fromkeys(["season_behind", "season_means", "season_profile"], (-_MANY, _MANY)),
}
"""The least and the most that an array may hold. Those not named here are counts."""


_LAYOUT = Layout(NETWORK, _RANGES)


def to_arrays(state: State) -> Arrays:
    return _LAYOUT.to_arrays(state)


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    state = _LAYOUT.from_arrays(arrays)
    for rule, holds in _rules(state):
        if not holds:
            raise ValueError(f"The arrays contradict each other: {rule}.")
    return state


@jit
def _rules(state: State) -> tuple[tuple[str, bool], ...]:
    """What holds between the fields of every real model."""
    net = state[0]
    table, cycle, started, still = net.levels, net.season, net.count > 0, net.path.stride == 0
    features = path.FEATURES + season.FEATURES * (cycle.period > 0)
    scale = min(net.residual.scale, net.step.scale)
    return (
        ("a model with readings stores some", started <= net.history.stored <= net.count),
        ("it has states", (table.size > 0) == started and table.state < max(table.size, 1)),
        ("they are in order", _are_in_order(table)),
        ("they were visited", not started or _were_visited(table)),
        ("the phase is within the period", cycle.phase < max(cycle.period, 1)),
        ("a cycle has a unit", cycle.period == 0 or cycle.unit > 0),
        ("the regression has the cycle's features", net.regression.size == features),
        ("the calibration is a cdf", _is_cdf(net.calibration.cdf[:])),
        ("errors have a cdf", still or (_is_cdf(net.residual.cdf[:]) and _is_cdf(net.step.cdf[:]))),
        ("errors have a scale", still or scale >= SMALLEST),
        ("the switch's belief adds up to 1", _adds_up(net.switch.belief)),
        ("so do its weights", _adds_up(net.switch.weights)),
    )


@jit_leaf
def _are_in_order(table: Record) -> bool:
    ordered = True
    for k in range(table.size):
        ordered &= k == 0 or table.highs[k - 1] <= table.lows[k]
        ordered &= table.lows[k] <= table.highs[k]
    return ordered


@jit_leaf
def _were_visited(table: Record) -> bool:
    visited = table.gain >= 1 and table.visits[0] == 0 and table.visits[table.size] > 0
    for k in range(table.size):
        visited &= _rises(table.transitions[k, : table.size + 1])
    return bool(visited and _rises(table.visits[: table.size + 1]))


@jit_leaf
def _is_cdf(values: Numbers) -> bool:
    return bool(values[0] == 0 and values[-1] == 1 and _rises(values))


@jit_leaf
def _adds_up(shares: Numbers) -> bool:
    return bool(abs(shares[0] + shares[1] + shares[2] + shares[3] - 1) < 1e-6)


@jit_leaf
def _rises(values: Numbers) -> bool:
    falls = 0
    for k in range(len(values) - 1):
        falls += values[k + 1] < values[k]
    return falls == 0
