"""The record that holds a model, and its form as named arrays."""

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.online.adaptive import (
    calibration,
    errors,
    history,
    levels,
    network,
    path,
    period,
    regression,
    season,
    switch,
    wild,
)
from densio.online.adaptive.numeric import LARGEST, SMALLEST, Record, record
from densio.online.model import Arrays, require_layout

State = NDArray[np.void]
"""An array of one NETWORK record."""

NETWORK = record(
    ("count", np.int64),
    ("unlearned", np.int64),  # readings missed, set aside or frozen out since the last learned
    ("untabulated", np.int64),
    ("unreviewed", np.int64),
    ("patience", np.int64),  # readings between reviews
    ("stray_run", np.int64),  # readings in a row that no state covered
    ("tie_memory", np.int64),
    ("newest", np.float64),  # the last reading that was followed
    ("widening", np.float64),  # of the errors' scales, after missing readings
    ("wild", wild.WILD),
    ("switch", switch.SWITCH),
    ("path", path.PATH),
    ("residual", errors.ERRORS),
    ("step", errors.ERRORS),
    ("calibration", calibration.CALIBRATION),
    ("regression", regression.REGRESSION),
    ("levels", levels.LEVELS),
    ("season", season.SEASON),
    ("period", period.PERIOD),
    ("history", history.HISTORY),
)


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
"""What an array may hold. The others are counts, from 0 to _MANY."""


def _fields(part: State, prefix: str = "") -> Arrays:
    """Views of the record's fields, named like "levels_size"."""
    found: dict[str, NDArray[np.generic]] = {}
    for name in part.dtype.names or ():
        field = part[name]
        found |= _fields(field, f"{prefix}{name}_") if field.dtype.names else {prefix + name: field}
    return found


def _blank_bytes() -> NDArray[np.uint8]:
    state = np.zeros(1, NETWORK)
    state["widening"] = 1
    for name in "belief", "weights", "usage":
        state["switch"][name] = 1 / switch.EXPERTS
    state["levels"]["neighbour_loan"], state["levels"]["marginal_loan"] = levels.FIRST_LOANS
    state["residual"]["blend"] = state["step"]["blend"] = 1 / len(errors.RATES)
    state["calibration"]["cdf"] = calibration.EDGES
    state["regression"]["size"] = path.FEATURES
    return state.view(np.uint8)


_BLANK = _blank_bytes()


def blank() -> State:
    """The state before any reading."""
    state = np.empty(1, NETWORK)
    state.view(np.uint8)[:] = _BLANK
    return state


def to_arrays(state: State) -> Arrays:
    return {name: field.copy() for name, field in _fields(state).items()}


def from_arrays(arrays: Arrays) -> State:
    """Raises ValueError unless compiled code, which checks no index, can safely take them."""
    state = blank()
    fields = _fields(state)
    require_layout(arrays, like=fields)
    for name, field in fields.items():
        field[...] = arrays[name]
        low, high = _RANGES.get(name, (0, _MANY))
        least, most = (field.min(), field.max()) if field.size > 1 else (field.item(),) * 2
        if not low <= float(least) <= float(most) <= high:  # False for NaN, too.
            raise ValueError(f"Array {name!r} must be finite, from {low} to {high}.")
    for rule, holds in _rules(state[0]).items():
        if not holds:
            raise ValueError(f"The arrays contradict each other: {rule}.")
    return state


def _rules(net: Record) -> dict[str, bool]:
    """What holds between the fields of every real model."""
    past, table, cycle = net["history"], net["levels"], net["season"]
    size, started, moving = table["size"], net["count"] > 0, net["path"]["stride"] > 0
    bounds = np.column_stack((table["lows"], table["highs"]))[:size].ravel()
    sums = np.vstack((table["transitions"][:size], table["visits"]))[:, : size + 1]
    visited = _rises(sums) and sums[-1, -1] > 0 and table["gain"] > 0
    features = path.FEATURES + season.FEATURES * (cycle["period"] > 0)
    experts = (net["residual"], net["step"]) if moving else ()
    cdfs = [law["cdf"] for law in (net["calibration"], *experts)]
    totals = [net["switch"][name].sum() for name in ("belief", "weights")]
    return {
        "a model with readings stores some": started <= past["stored"] <= net["count"],
        "it has states": (size > 0) == started and table["state"] < max(size, 1),
        "they are in order": _rises(bounds),
        "they were visited": visited or not started,
        "the phase is within the period": cycle["phase"] < max(cycle["period"], 1),
        "a cycle has a unit": cycle["period"] == 0 or cycle["unit"] > 0,
        "the regression has the cycle's features": net["regression"]["size"] == features,
        "each cdf rises": all(_rises(cdf) for cdf in cdfs),
        "it goes from 0 to 1": all((cdf[0], cdf[-1]) == (0, 1) for cdf in cdfs),
        "errors have a scale": all(expert["scale"] >= SMALLEST for expert in experts),
        "the switch's weights add up to 1": all(abs(total - 1) < 1e-6 for total in totals),
    }


def _rises(values: Floats) -> bool:
    return bool((values[..., 1:] >= values[..., :-1]).all())
