"""Says what changed, since when and by how much, from the state at the moment of an event."""

import math
from typing import Any, Literal

import numpy as np

from densio.arrays import Floats
from densio.online.monitor import lapses
from densio.online.monitor.evidence import DOWN, KINDS, NARROWER, UP, WIDER
from densio.online.monitor.findings import (
    IN_ERRORS,
    IN_READINGS,
    JUMP,
    LEVEL_RECORD,
    RECORD,
    SCATTER,
)
from densio.online.monitor.ranks import RECENT, Record
from densio.online.monitor.series import UNBOUNDED

Change = Literal["level", "spread", "shape"]
Description = tuple[Change, float | None, float | None]
"""The change, and the level or spread before and after it."""

FEWEST = 6
"""Fewer readings than this say nothing of their spread."""

NEEDED = {UP: 0.8, DOWN: 0.8, WIDER: 1.1}
"""For the sum that ran over: the share of a widening's log-likelihood that a move must have."""

PLAINLY_MOVED, STUCK_FAR = 1.5, 3.0
"""In sds. A move this large names a shift in level, whichever sum ran over; the second, even if the
sensor is stuck."""


def expected_range(watch: Record, finding: int) -> tuple[float, float]:
    """The range in which the newest reading was expected: from 0, if none was ever negative."""
    least = -UNBOUNDED if watch["lowest"] < 0 else 0.0
    low, high = _limits(watch, finding)
    return max(_finite(low), least), max(_finite(high), least)


def _limits(watch: Record, finding: int) -> tuple[float, float]:
    if finding == RECORD:
        limits = watch["records"]["readings"]
    elif not watch["dependent"]:
        limits = watch["readings"]
    else:
        limits = watch["errors"]
        forecast = watch["newest"] - _recent(limits, 1)[0]
        room = 1 / lapses.RELEARNING_WEIGHT if watch["seen"] <= watch["relearning_until"] else 1
        return forecast + room * limits["low"], forecast + room * limits["high"]
    return limits["low"], limits["high"]


def shift(watch: Record, finding: int, labelled: bool) -> dict[str, Any]:
    """The fields of a shift's Event."""
    if finding in (JUMP, SCATTER):
        run, time = RECENT, watch["aftermath"]["time"]
        description = _jump(watch) if finding == JUMP else _scatter(watch)
    else:
        watched = watch["errors" if finding >= IN_ERRORS else "readings"]
        kind = _kind(watch, finding)
        run = max(min(int(watched["evidence"]["runs"][kind]), int(watch["index"])), 1)
        time = watched["evidence"]["onset_times"][kind]
        recent = _recent(watched, min(run, RECENT))
        if finding == LEVEL_RECORD:
            description = "level", _usual(watched)[0], _moments(recent)[0]
        else:
            description = _weighed(watch, watched, kind, recent, in_errors=finding >= IN_ERRORS)
    change, before, after = ("shape", None, None) if labelled else description
    return {
        "change": change,
        "since": max(int(watch["index"]) - run, 0),
        "since_time": as_time(time),
        "before": None if before is None else _finite(before),
        "after": None if after is None else _finite(after),
    }


def as_time(time: float) -> float | None:
    return float(time) if math.isfinite(time) else None


def _kind(watch: Record, finding: int) -> int:
    """The kind of change whose sum dates this finding."""
    if finding == LEVEL_RECORD:
        return UP if watch["newest"] > _usual(watch["readings"])[0] else DOWN
    return (finding - IN_READINGS) % KINDS


def _jump(watch: Record) -> Description:
    base, drift = watch["aftermath"]["base"], watch["aftermath"]["drift"]
    levels = _recent(watch["readings"], RECENT) - drift * np.arange(RECENT)
    # A dependent stream goes its own way after the jump, so only its first readings tell.
    return "level", base, np.median(levels[:3] if watch["dependent"] else levels)


def _scatter(watch: Record) -> Description:
    watched = watch["errors" if watch["dependent"] else "readings"]
    return "spread", _usual(watched)[1], _moments(_recent(watched, RECENT))[1]


def _weighed(
    watch: Record, watched: Record, kind: int, recent: Floats, in_errors: bool
) -> Description:
    """The sum that ran over names the change, unless the `recent` readings plainly show another.

    A jump is also evidence of widening, and a stuck sensor of nearly anything.
    """
    run = len(recent)
    (usual_mean, usual_sd), (mean, sd) = _usual(watched), _moments(recent)
    moved = abs(np.median(recent) - usual_mean)
    stuck = run >= FEWEST and (recent[run // 3 :] == recent[-1]).all()
    if stuck and moved < STUCK_FAR * usual_sd:
        return "spread", usual_sd, 0.0
    if kind in NEEDED and usual_sd > 0:
        moved_for = _moved_for((recent - usual_mean) / usual_sd, NEEDED[kind])
        if moved_for <= (run // 3 if kind == WIDER else 0):
            return "spread", usual_sd, sd
        if run < RECENT:  # So quick a sum may have been running by chance before the change.
            run, mean = moved_for, _moments(recent[-moved_for:])[0]
    elif moved <= PLAINLY_MOVED * max(sd, usual_sd):
        return ("spread", usual_sd, sd) if kind == NARROWER else ("shape", None, None)
    if not in_errors:
        return "level", usual_mean, mean
    # The errors tell the size of the move, and the readings where it ended.
    after = _moments(_recent(watch["readings"], run))[0]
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


def _recent(watched: Record, count: int) -> Floats:
    """The newest values of a series, oldest first."""
    histogram = watched["histogram"]
    newest: Floats = histogram["recent"][(histogram["length"] + np.arange(-count, 0)) % RECENT]
    return newest


def _usual(watched: Record) -> tuple[float, float]:
    """The mean and the sd of a series since the last shift."""
    histogram = watched["histogram"]
    origin, unit, total = float(histogram["origin"]), float(histogram["unit"]), histogram["total"]
    mean, square = (float(histogram[name]) / max(int(total), 1) for name in ("sum", "squares"))
    return origin + unit * mean, unit * math.sqrt(max(square - mean * mean, 0.0))


def _moments(values: Floats) -> tuple[float, float]:
    """The mean and the sd, at any scale, and exact for a constant."""
    first = float(values[0])
    moves = [value - first for value in values.tolist()]
    move = sum(move / len(moves) for move in moves)
    sd = math.hypot(*(other - move for other in moves)) / math.sqrt(max(len(moves) - 1, 1))
    return first + move, sd


def _finite(number: float) -> float:
    return float(np.clip(np.nan_to_num(number), -UNBOUNDED, UNBOUNDED))
