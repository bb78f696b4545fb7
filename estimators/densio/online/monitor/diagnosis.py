"""Says what changed, since when and by how much, from the state at the moment of an event."""

import math
from typing import Any, Literal

import numpy as np

from densio.arrays import Floats
from densio.online.monitor.baseline import RECENT, Record
from densio.online.monitor.cusum import DOWN, KINDS, NARROWER, UP, WIDER
from densio.online.monitor.findings import (
    ERRORS_CUSUM,
    JUMP,
    LEVEL_RECORD,
    READINGS_CUSUM,
    RECORD,
    SCATTER,
)
from densio.online.monitor.model_warm_up import RELEARNING_WEIGHT
from densio.online.monitor.series import UNBOUNDED

Change = Literal["level", "spread", "shape"]
Description = tuple[Change, float | None, float | None]
"""The change, and the level or spread before and after it."""

MIN_STUCK_READINGS = 6
"""Fewer readings than this say nothing of their spread."""

MOVE_TO_WIDENING = {UP: 0.8, DOWN: 0.8, WIDER: 1.1}
"""For each alarming sum: a move needs this share of a widening's log-likelihood ratio."""

PLAIN_MOVE = 1.5
"""In sds. A move this large is a shift in level, whichever sum raised the alarm."""

STUCK_MOVE = 3.0
"""In sds. A move this large is a shift in level even if the sensor is stuck."""


def expected_range(state: Record, finding: int) -> tuple[float, float]:
    """The range in which the newest reading was expected: from 0, if none was ever negative."""
    least = -UNBOUNDED if state["lowest"] < 0 else 0.0
    low, high = _limits(state, finding)
    return max(_finite(low), least), max(_finite(high), least)


def _limits(state: Record, finding: int) -> tuple[float, float]:
    if finding == RECORD:
        covered = state["records"]["readings"]
        return covered["lower_limit"], covered["upper_limit"]
    if not state["autocorrelated"]:
        return state["readings"]["lower_fence"], state["readings"]["upper_fence"]
    errors = state["errors"]
    forecast = state["newest"] - _recent(errors, 1)[0]
    factor = 1 / RELEARNING_WEIGHT if state["seen"] <= state["relearning_until"] else 1
    return forecast + factor * errors["lower_fence"], forecast + factor * errors["upper_fence"]


def shift(state: Record, finding: int, labelled: bool) -> dict[str, Any]:
    """The fields of a shift's Event."""
    if finding in (JUMP, SCATTER):
        run, time = RECENT, state["post_outlier"]["time"]
        description = _jump(state) if finding == JUMP else _scatter(state)
    else:
        in_errors = finding >= ERRORS_CUSUM
        series, kind = state["errors" if in_errors else "readings"], _kind(state, finding)
        run = max(min(int(series["cusum"]["run_lengths"][kind]), int(state["index"])), 1)
        time = series["cusum"]["onset_times"][kind]
        recent = _recent(series, min(run, RECENT))
        if finding == LEVEL_RECORD:
            description = "level", _usual(series)[0], _mean_and_sd(recent)[0]
        else:
            description = _cusum_alarm(state, series, kind, recent, in_errors)
    change, before, after = ("shape", None, None) if labelled else description
    return {
        "change": change,
        "since": max(int(state["index"]) - run, 0),
        "since_time": as_time(time),
        "before": None if before is None else _finite(before),
        "after": None if after is None else _finite(after),
    }


def as_time(time: float) -> float | None:
    return float(time) if math.isfinite(time) else None


def _kind(state: Record, finding: int) -> int:
    """The kind of change whose sum dates this finding."""
    if finding == LEVEL_RECORD:
        return UP if state["newest"] > _usual(state["readings"])[0] else DOWN
    return (finding - READINGS_CUSUM) % KINDS


def _jump(state: Record) -> Description:
    window = state["post_outlier"]
    levels = _recent(state["readings"], RECENT) - window["slope"] * np.arange(RECENT)
    # An autocorrelated stream wanders off after the jump, so only its first readings tell.
    return "level", window["expected"], np.median(levels[:3] if state["autocorrelated"] else levels)


def _scatter(state: Record) -> Description:
    series = state["errors" if state["autocorrelated"] else "readings"]
    return "spread", _usual(series)[1], _mean_and_sd(_recent(series, RECENT))[1]


def _cusum_alarm(
    state: Record, series: Record, kind: int, recent: Floats, in_errors: bool
) -> Description:
    """The sum that raised it names the change, unless the `recent` readings plainly show another.

    A jump also raises the sum for a widening, and a stuck sensor nearly any sum.
    """
    run = len(recent)
    (usual_mean, usual_sd), (mean, sd) = _usual(series), _mean_and_sd(recent)
    moved = abs(np.median(recent) - usual_mean)
    stuck = run >= MIN_STUCK_READINGS and (recent[run // 3 :] == recent[-1]).all()
    if stuck and moved < STUCK_MOVE * usual_sd:
        return "spread", usual_sd, 0.0
    if kind in MOVE_TO_WIDENING and usual_sd > 0:
        moved_for = _moved_for((recent - usual_mean) / usual_sd, MOVE_TO_WIDENING[kind])
        if moved_for <= (run // 3 if kind == WIDER else 0):
            return "spread", usual_sd, sd
        if run < RECENT:  # Part of a short run may be chance, from before the change.
            run, mean = moved_for, _mean_and_sd(recent[-moved_for:])[0]
    elif moved <= PLAIN_MOVE * max(sd, usual_sd):
        return ("spread", usual_sd, sd) if kind == NARROWER else ("shape", None, None)
    if not in_errors:
        return "level", usual_mean, mean
    # The errors tell the size of the move, and the readings where it ended.
    after = _mean_and_sd(_recent(state["readings"], run))[0]
    return "level", after - (mean - usual_mean), after


def _moved_for(z: Floats, needed: float) -> int:
    """For how many of these standardised readings the level has moved, or 0 if they widened.

    Each is taken from its best onset. For the last n normal readings, twice the log-likelihood
    ratio of a move is n mean², and that of a widening is n (square - 1 - log square).
    """
    sizes = np.arange(1, len(z) + 1)
    mean, square = np.cumsum(z[::-1]) / sizes, np.cumsum(z[::-1] ** 2) / sizes
    moved, widened = sizes * mean**2, sizes * (square - 1 - np.log(square)) * (square > 1)
    return 0 if moved.max() < needed * widened.max() else int(sizes[moved.argmax()])


def _recent(series: Record, count: int) -> Floats:
    """The newest values of a series, oldest first."""
    histogram = series["histogram"]
    newest: Floats = histogram["recent"][(histogram["length"] + np.arange(-count, 0)) % RECENT]
    return newest


def _usual(series: Record) -> tuple[float, float]:
    """The mean and the sd of a series since the last shift."""
    histogram = series["histogram"]
    origin, unit, total = float(histogram["origin"]), float(histogram["unit"]), histogram["total"]
    mean, square = (float(histogram[name]) / max(int(total), 1) for name in ("sum", "squares"))
    return origin + unit * mean, unit * math.sqrt(max(square - mean * mean, 0.0))


def _mean_and_sd(values: Floats) -> tuple[float, float]:
    """They do not overflow at any scale, and are exact for a constant."""
    first = float(values[0])
    offsets = [value - first for value in values.tolist()]
    mean = sum(offset / len(offsets) for offset in offsets)
    sd = math.hypot(*(offset - mean for offset in offsets)) / math.sqrt(max(len(offsets) - 1, 1))
    return first + mean, sd


def _finite(number: float) -> float:
    return float(np.clip(np.nan_to_num(number), -UNBOUNDED, UNBOUNDED))
