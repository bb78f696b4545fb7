"""Brings the stored arrays of older versions up to date, one version at a time.

Whenever a model or the monitor stores other arrays, or gives other answers to the same readings,
append a migration to its list at the end of this file. That raises its version. If only the
answers change, the migration is `dict`.

A migration describes the past. So it imports nothing from the models, and never changes once it is
released. Its arrays may come from a user's file: it raises ValueError for those it cannot read.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densio.online.layout import Arrays, require_layout

Migration = Callable[[Arrays], Arrays]


_NO_CLOCK: Arrays = {
    **{
        f"clock_{name}": np.zeros(1, np.int64)
        for name in ("timed", "seen", "unstamped", "untimed_run")
    },
    **{f"clock_{name}": np.zeros(1) for name in ("newest", "previous", "scheduled", "cadence")},
    "clock_intervals": np.zeros((1, 32), np.float32),
}
"""Version 1 of the models took no times."""


def _compact_markov(arrays: Arrays) -> Arrays:
    """Version 1 had a square table of counts, and its labels in an array of texts."""
    counts = arrays.get("counts", np.zeros(0))
    size = min(np.size(arrays.get("exits", ())), 256)
    require_layout(arrays, like={"exits": np.zeros(size), "counts": np.empty((size, size))})
    counted = counts != 0
    compact = {"transitions": np.argwhere(counted).astype(np.uint8), "counts": counts[counted]}
    if (labels := arrays.get("labels")) is not None:
        if labels.dtype.kind != "U" or labels.shape != (size,):
            raise ValueError(f"Array 'labels' must list {size} texts.")
        encoded = [label.encode(errors="surrogatepass") + b"\xff" for label in labels.tolist()]
        compact["labels"] = np.frombuffer(b"".join(encoded), np.uint8)
    return {**arrays, **compact, **_NO_CLOCK, "stays": np.zeros((0, 5), np.float32)}


_MONITOR_1 = {
    "int64": """index seen incident_start incident_until cooldown_until relearning_until
        lagging_until labels_known labels_changes labels_wait_until:2
        readings_histogram_length errors_histogram_length""",
    "float64": """false_events surprise newest lowest last_move lattice_step
        records_readings_lowest records_readings_highest records_readings_lower_limit
        records_readings_upper_limit records_readings_earlier_width
        records_levels_lowest records_levels_highest records_levels_lower_limit
        records_levels_upper_limit records_levels_earlier_width
        records_level records_mean_error records_largest_error records_extra_margin
        post_outlier_time post_outlier_expected post_outlier_slope
        readings_lower_fence readings_upper_fence readings_histogram_origin readings_histogram_unit
        readings_histogram_recent:16 readings_cusum_onset_times:9
        errors_lower_fence errors_upper_fence errors_histogram_origin errors_histogram_unit
        errors_histogram_recent:16 errors_cusum_onset_times:9""",
    "int32": """post_outlier_length post_outlier_outliers post_outlier_since_outlier
        readings_histogram_total readings_histogram_untabulated readings_cusum_run_lengths:9
        errors_histogram_total errors_histogram_untabulated errors_cusum_run_lengths:9""",
    "float32": """readings_histogram_sum readings_histogram_squares readings_cusum_sums:9
        readings_cusum_peaks:9 readings_moments_last readings_moments_ewma
        readings_moments_size_ewma readings_moments_weight readings_moments_squares
        readings_moments_sizes readings_moments_differences readings_moments_ewma_squares
        readings_moments_size_ewma_squares readings_lag1_time readings_long_time readings_inflation
        readings_level_inflation readings_log_arl readings_min_threshold
        errors_histogram_sum errors_histogram_squares errors_cusum_sums:9
        errors_cusum_peaks:9 errors_moments_last errors_moments_ewma
        errors_moments_size_ewma errors_moments_weight errors_moments_squares
        errors_moments_sizes errors_moments_differences errors_moments_ewma_squares
        errors_moments_size_ewma_squares errors_lag1_time errors_long_time errors_inflation
        errors_level_inflation errors_log_arl errors_min_threshold
        repeats repeat_sum nonstationarity shift_count tallest_peak""",
    "uint16": "readings_histogram_counts:47 errors_histogram_counts:47",
    "uint8": """post_outlier_novel readings_histogram_edge_ranks:48 errors_histogram_edge_ranks:48
        missing novel autocorrelated nonstationary""",
}
"""The monitor's version 1 had one array for each dtype, which held these fields in this order.
A colon gives the length of a field that is not a single number."""

_MONITOR_2 = {
    "int64": """seen codes rule_onset:12 rule_index rule_kinds averages_count averages_moves
        averages_was_wild window_onset runs_repeats runs_moves runs_recurs_until""",
    "float64": """codes_time gap clock cadence false_events lowest resettled recent:16
        rule_centre:12 rule_spread:12 rule_ceiling:12 rule_limit:12 rule_peak:12 rule_total:12
        rule_distances:12 rule_onset_time:12 rule_time rule_worst rule_lift rule_surprise
        averages_previous averages_level averages_slow averages_bias averages_carried
        averages_distance averages_usual_error averages_recent_error averages_usual_move
        averages_least_move averages_forecast averages_tied window_onset_time window_before
        window_jump window_slope window_usual_error ranks_lower_fence ranks_upper_fence
        runs_onset_time profile_origin profile_hour profile_total profile_count profile_residual
        profile_last profile_pooled profile_mean profile_gain profile_miss calm_levels:2
        jobs_start:4 jobs_last:4 jobs_size:4""",
    "float32": """rule_excess:20 rule_seen:12 ranks_cusum_sums:9 ranks_inflation ranks_shifts
        ranks_log_arl runs_mean:2 runs_count:2 runs_longest:2 runs_limit profile_means:48
        profile_misses:48""",
    "int16": "rule_count:12 rule_alarms:12 rule_unlearned rule_calm rule_cause rule_settled",
    "uint8": """window_length window_displaced window_opposed window_lasts ranks_independent
        ranks_kind ranks_shifted runs_resting profile_days:48 profile_slot jobs_days:4""",
}
"""The fields of version 2 that are not copied from version 1."""


def _packed_record(dtype: str, fields: str) -> np.dtype[np.void]:
    parts = [field.partition(":") for field in fields.split()]
    return np.dtype([(name, dtype, (int(length),) if length else ()) for name, _, length in parts])


def _unpack(fields: dict[str, str], arrays: Arrays | None = None) -> dict[str, NDArray[Any]]:
    """An array for each field: from those of the dtypes, or else of zeros."""
    named: dict[str, NDArray[Any]] = {}
    for dtype, names in fields.items():
        packed = np.zeros(1, _packed_record(dtype, names))
        if arrays is not None:
            require_layout(arrays, like={dtype: packed.view(dtype)})
            packed.view(dtype)[:] = arrays[dtype]
        named |= {name: packed[name] for name in packed.dtype.names or ()}
    return named


@np.errstate(all="ignore")  # What is not finite is refused by name when it is restored.
def _give_monitor_ceilings(arrays: Arrays) -> Arrays:
    """The baseline and the labels stay, and the covered ranges become ceilings.

    The scores that version 1 lacked start young, with wide margins.
    """
    old, new = _unpack(_MONITOR_1, arrays), _unpack(_MONITOR_2)
    new = {name.replace("readings_", "ranks_"): array for name, array in old.items()} | new
    now = {name: array[0] for name, array in old.items()}
    seen, newest, error = now["seen"], now["newest"], now["records_mean_error"]
    repeats = 2 * now["repeat_sum"] / max(now["readings_moments_weight"], 1)
    settings = {
        **dict.fromkeys(("clock", "rule_time", "rule_onset_time", "runs_onset_time"), np.nan),
        **{name: now[name] for name in ("seen", "lowest")},
        "recent": newest,
        "rule_index": now["index"] - 1,
        "rule_onset": now["index"],
        "rule_surprise": now["surprise"],
        "rule_limit": 1e306,
        "rule_peak": -1e306,
        "rule_unlearned": 128,
        "ranks_lower_fence": 1e306,
        "averages_least_move": now["lattice_step"],
        "runs_mean": repeats,
        "runs_count": 4,
    }
    if seen >= 192:
        settings |= {
            **dict.fromkeys(("averages_count", "averages_moves"), 64),
            **dict.fromkeys(("averages_level", "averages_slow"), now["records_level"]),
            **{f"averages_{name}": error for name in ("usual_error", "recent_error")},
            **dict.fromkeys(("averages_previous", "profile_origin"), newest),
            "averages_usual_move": max(error, now["lattice_step"]),
            "averages_tied": repeats / (repeats + 2),
        }
        ends = [
            sign * now[f"records_{kind}_{end}"]
            for kind in ("readings", "levels", "levels")
            for sign, end in ((1, "highest"), (-1, "lowest"))
        ]
        middle, spread = ends[2] / 2 - ends[3] / 2, ends[2] / 4 + ends[3] / 4
        new["rule_ceiling"][0, :6], new["rule_centre"][0, :6] = ends, [middle, -middle] * 3
        new["rule_spread"][0, :6] = [spread + error] * 2 + [spread] * 4
        new["rule_seen"][0, :6] = seen
        new["rule_ceiling"][0, 8], new["rule_seen"][0, 8] = now["records_largest_error"], 32
    for name, value in settings.items():
        new[name][:] = value
    return new


_ADAPTIVE_1_NAMES = {
    "unlearned": "gap_length",
    "untabulated": "since_tabulation",
    "unreviewed": "since_review",
    "patience": "review_interval",
    "stray_run": "uncovered_run",
    "tie_memory": "repeat_countdown",
    "wild_memory": "outliers_countdown",
    "wild_distance": "outliers_distance",
    "path_stride": "regressors_mean_move",
    "path_typical": "regressors_median",
    **{
        f"path_{field}": f"regressors_{field}"
        for field in ("length", "moves", "last", "line", "slope", "excess", "lags", "means")
    },
    "residual_seen": "residual_age",
    "residual_quiet_evidence": "residual_quiet_cusum",
    "residual_loud_run": "residual_outlier_run",
    "step_seen": "walk_age",
    "step_quiet_evidence": "walk_quiet_cusum",
    "step_loud_run": "walk_outlier_run",
    **{f"step_{field}": f"walk_{field}" for field in ("centre", "scale", "means", "blend")},
    **{f"step_{field}": f"walk_{field}" for field in ("quiet_run", "quiet_sum", "counts", "cdf")},
    "calibration_debts": "calibration_excess_hits",
    "regression_usual": "regression_mean_norm",
    "levels_strays": "levels_uncovered",
    "levels_neighbour_loan": "levels_neighbour_weight",
    "levels_marginal_loan": "levels_marginal_weight",
    "season_behind": "season_previous",
    "period_heard": "period_weight",
    "period_blocks": "period_block_means",
    "period_products": "period_autocovariance",
    "period_wiggles": "period_residuals",
}
"""The arrays that Adaptive's version 2 renamed. Their contents stayed the same."""


_NO_SENSOR: Arrays = {
    **{f"sensor_{name}": np.zeros((1, 8)) for name in ("codes", "distances")},
    **{f"sensor_{name}": np.zeros(1, np.int64) for name in ("run", "repeats", "floored")},
    **{f"sensor_{name}": np.zeros(1) for name in ("previous", "suspect", "resting", "heading")},
}


_ADAPTIVE_1_CONVERTED: Arrays = {
    "history_skipped": np.zeros((1, 1024), np.uint8),
    "regression_gram": np.zeros((1, 24, 24)),
    "period_block_means": np.zeros((1, 224)),
    "season_previous": np.zeros((1, 2)),
    "season_means": np.zeros((1, 3)),
    "season_profile": np.zeros((1, 1472), np.float32),
    **dict.fromkeys(("season_origin", "season_unit"), np.zeros(1)),
    **dict.fromkeys(("season_period", "season_phase", "season_age"), np.zeros(1, np.int64)),
    **dict.fromkeys(("gap_length", "period_clock"), np.zeros(1, np.int64)),
}


def _packed(name: str, values: NDArray[Any], origin: float) -> tuple[Arrays, NDArray[np.int16]]:
    """The arrays of a packing around `origin`, and the values in it. NaN is an empty cell."""
    distances = np.abs(np.nan_to_num(values - origin))
    reach = 8 * max(distances.max(), 1e-303)
    cells = np.copysign(np.rint(32767 * (distances / reach) ** 0.25), values - origin)
    packing = {
        f"{name}_packing_origin": np.array([origin]),
        f"{name}_packing_reach": np.array([reach]),
    }
    return packing, np.where(np.isnan(values), -32768, np.nan_to_num(cells)).astype(np.int16)


def _grid(
    name: str, cells: str, means: NDArray[Any], written: int, mean: float, readings: int
) -> Arrays:
    packing, packed = _packed(
        name, means, float(np.nan_to_num(means[0, (written - 1) % means.size]))
    )
    numbers = {"newest": written - 1, "open": written, "readings": readings, "mean": mean}
    fields = {f"{name}_{field}": np.array([number], float) for field, number in numbers.items()}
    return {**packing, **fields, cells: packed, f"{name}_written": np.array([written], np.int64)}


@np.errstate(all="ignore")  # What is not finite is refused once it is migrated.
def _give_adaptive_times(arrays: Arrays) -> Arrays:
    """Version 1 counted readings, and had no hours. Version 2 packs more into the same memory."""
    old = {_ADAPTIVE_1_NAMES.get(name, name): array for name, array in arrays.items()}
    require_layout(old, like=_ADAPTIVE_1_CONVERTED)
    origin, unit, skipped = old["season_origin"], old["season_unit"], old["history_skipped"]
    profile = old["season_profile"].astype(float) * (np.arange(1472) < old["season_period"])
    packing, profile = _packed("cycle", origin + unit * profile, origin.item())
    block, place = divmod(old["period_clock"].item(), 16)
    means, square = old["period_block_means"].copy(), old["regression_gram"]
    gram = np.hstack((square[:, :8], np.dstack((square[:, 8:16, 8:], square[:, 16:, 16:]))))
    mean = means[0, block % 224] * 16 / max(place, 1)
    means[0, block % 224], means[0, max(block, 0) :] = means[0, (block + 1) % 224], np.nan
    return {
        **old,
        **_NO_CLOCK,
        **_NO_SENSOR,
        **packing,
        **_grid("hours", "hour_means", np.full((1, 1344), np.nan), 0, 0.0, 0),
        **_grid("period_blocks", "period_block_means", means, block, mean, place),
        **{f"cycle_{name}": old[f"season_{name}"] for name in ("period", "phase", "age")},
        **{
            f"cycle_{name}": origin + unit * old[f"season_{name}"] for name in ("previous", "means")
        },
        "cycle_profile": profile,
        "wall": np.zeros(1),
        "regression_gram": gram,
        "history_cadence": np.zeros(1),
        "history_idle": old["gap_length"].astype(float),
        "history_waited": old["gap_length"],
        "history_intervals": np.where(skipped, -1.0 - skipped, 1).astype(np.float32),
        "history_archive_intervals": np.full((1, 256), 8, np.float32),
    }


ADAPTIVE: list[Migration] = [_give_adaptive_times]
MARKOV: list[Migration] = [_compact_markov]
MONITOR: list[Migration] = [_give_monitor_ceilings]
