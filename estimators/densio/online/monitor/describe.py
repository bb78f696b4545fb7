"""Describes an event from the state at the reading that raised it."""

import math
from typing import Any

import numpy as np

from densio.arrays import Floats
from densio.online.monitor import clock, cusum, limits, rule
from densio.online.monitor import state as causes
from densio.online.monitor.baseline import RECENT
from densio.online.monitor.event import Severity
from densio.online.monitor.rule import UNBOUNDED, Record

Fields = dict[str, Any]
"""Of an `Event`."""

SD_PER_SPREAD = math.sqrt(math.pi / 2)
"""A normal sd, in mean distances from the mean."""

SMALL_SHIFT = 1.5
"""A shift is for information if the level moves fewer sds, or the spread grows by less."""

LARGE_SHIFT = 20.0
"""From this many, or this factor, a shift is critical."""

MOVE_TO_WIDENING = {cusum.UP: 0.8, cusum.DOWN: 0.8, cusum.WIDER: 1.1}
"""For each alarming sum: a move needs this share of a widening's log-likelihood ratio."""

PLAIN_MOVE = 1.5
"""In sds. A move this large is a shift in level, whichever sum raised the alarm."""


@np.errstate(all="ignore")  # Near the largest numbers, a level or a spread may overflow.
def event(state: Record, labelled: bool, forecasts: Floats) -> Fields:
    """The fields that depend on its cause, but for an outlier's tail and the declared limits.

    `forecasts` has the reading's row of the `Trace`, if there is one.
    """
    scored = state["rule"]
    cause, index = int(scored["cause"]), int(scored["index"])
    if cause == causes.LIMIT:
        return {"kind": "limit", "severity": "critical"}
    if cause == causes.LABEL:
        return {"kind": "outlier"}
    if cause == causes.CODE:
        return {"kind": "code", **_onset(index + 1 - state["codes"], state["codes_time"])}
    if cause == causes.STUCK:
        runs = state["runs"]
        return {"kind": "stuck", **_onset(index - runs["repeats"], runs["onset_time"])}
    if cause in (causes.HIGH, causes.LOW, causes.JUMP, causes.RESIDUAL):
        return _outlier(state, cause, forecasts)
    if cause == causes.CUSUM:
        return _cusum_alarm(state, labelled)
    return _after_window(state, cause) if cause >= causes.SCORES else _slow_shift(state, cause)


def has_settled(state: Record) -> bool:
    """Whether the incident that has just closed left the stream in a new state."""
    cause, window, level = state["rule"]["cause"], state["window"], state["averages"]["level"]
    if cause == causes.CUSUM:
        return True
    if cause in (causes.STEP_UP, causes.STEP_DOWN):
        return bool(np.sign(window["jump"]) * (level - window["before"]) > abs(window["jump"]) / 2)
    is_elsewhere = not state["calm_levels"][0] <= level <= state["calm_levels"][1]
    is_spread = cause in (causes.ROUGH, causes.SMOOTH, causes.SCATTER)
    return bool(state["rule"]["settled"] and (is_spread or is_elsewhere))


def moved(fields: Fields, offset: float) -> Fields:
    """The fields with this offset added to their levels."""
    if not abs(offset) > 0:
        return fields
    levels = ("before", "after") if fields.get("change") == "level" else ()
    fields = fields | {name: fields[name] + offset for name in levels}
    if "expected" in fields:
        fields["expected"] = tuple(end + offset for end in fields["expected"])
    return fields


def as_time(time: float) -> float | None:
    return float(time) if math.isfinite(time) else None


def _outlier(state: Record, cause: int, forecasts: Floats) -> Fields:
    """Its expected range starts from 0, unless a reading has been negative."""
    scored, forecast = state["rule"], state["averages"]["forecast"]
    low, high = -scored["limit"][causes.LOW], scored["limit"][causes.HIGH]
    if cause in (causes.JUMP, causes.RESIDUAL):
        forecast, unit = (forecast, 1.0) if cause == causes.JUMP else forecasts[0]
        reach = unit * scored["limit"][cause]
        low, high = max(low, forecast - reach), min(high, forecast + reach)
    least = -UNBOUNDED if state["lowest"] < 0 else 0.0
    severity: Severity = "critical" if scored["excess"][cause] >= rule.CRITICAL else "warning"
    return {
        "kind": "outlier",
        "expected": (max(_finite(min(low, high)), least), max(_finite(high), least)),
        "severity": "info" if _is_one_step(state, forecast, _recent(state, 1)[0]) else severity,
    }


def _after_window(state: Record, cause: int) -> Fields:
    window, recent = state["window"], _recent(state, RECENT)
    onset = _onset(window["onset"], window["onset_time"])
    if cause == causes.SCATTER:
        before = SD_PER_SPREAD * window["usual_error"]
        return _shift(state, "spread", before, _mean_and_sd(recent)[1]) | onset
    after = np.median(recent - window["slope"] * np.arange(RECENT))
    sd = SD_PER_SPREAD * window["usual_error"]
    return _shift(state, "level", window["before"], after, sd) | onset


def _slow_shift(state: Record, cause: int) -> Fields:
    scored, averages, profile = state["rule"], state["averages"], state["profile"]
    since = min(scored["onset"][cause], scored["index"])
    onset = _onset(since, scored["onset_time"][cause])
    if cause in (causes.ROUGH, causes.SMOOTH):
        before, after = (SD_PER_SPREAD * averages[f"{age}_error"] for age in ("usual", "recent"))
        return _shift(state, "spread", before, after) | onset
    recent = _recent(state, min(scored["index"] - since + 1, RECENT))
    if cause not in (causes.CLOCK_HIGH, causes.CLOCK_LOW):
        before, sd = scored["centre"][causes.HIGH], SD_PER_SPREAD * averages["usual_error"]
        return _shift(state, "level", before, _mean_and_sd(recent)[0], sd) | onset
    before, miss = clock.usual(profile)
    expected = _finite(before - 3 * miss), _finite(before + 3 * miss)
    return _shift(state, "level", before, recent[-1], miss) | onset | {"expected": expected}


def _cusum_alarm(state: Record, labelled: bool) -> Fields:
    """The sum that raised it names the change, unless the newest readings plainly show another."""
    ranks = state["ranks"]
    kind, histogram = int(ranks["kind"]), ranks["histogram"]
    run = max(int(ranks["cusum"]["run_lengths"][kind]), 1)
    onset = _onset(state["rule"]["index"] + 1 - run, ranks["cusum"]["onset_times"][kind])
    if labelled:
        return {"kind": "shift", "change": "shape", **onset}
    z, square = (float(histogram[name]) / max(histogram["total"], 1) for name in ("sum", "squares"))
    usual_mean = histogram["origin"] + histogram["unit"] * z
    usual_sd = histogram["unit"] * math.sqrt(max(square - z * z, 0.0))
    recent = _recent(state, min(run, RECENT))
    mean, sd = _mean_and_sd(recent)
    if kind in MOVE_TO_WIDENING and usual_sd > 0:
        moved_for = _moved_for((recent - usual_mean) / usual_sd, MOVE_TO_WIDENING[kind])
        if moved_for <= (len(recent) // 3 if kind == cusum.WIDER else 0):
            return _shift(state, "spread", usual_sd, sd) | onset
        if run < RECENT:  # Part of a short run may be chance, from before the change.
            mean = _mean_and_sd(recent[-moved_for:])[0]
    elif abs(np.median(recent) - usual_mean) <= PLAIN_MOVE * max(sd, usual_sd):
        if kind == cusum.NARROWER:
            return _shift(state, "spread", usual_sd, sd) | onset
        return {"kind": "shift", "change": "shape", "severity": "info", **onset}
    return _shift(state, "level", usual_mean, mean, usual_sd) | onset


def _moved_for(z: Floats, needed: float) -> int:
    """For how many of these standardised readings the level has moved, or 0 if they widened.

    Each is taken from its best onset. For the last n normal readings, twice the log-likelihood
    ratio of a move is n mean², and that of a widening is n (square - 1 - log square).
    """
    sizes = np.arange(1, len(z) + 1)
    mean, square = np.cumsum(z[::-1]) / sizes, np.cumsum(z[::-1] ** 2) / sizes
    moved, widened = sizes * mean**2, sizes * (square - 1 - np.log(square)) * (square > 1)
    return 0 if moved.max() < needed * widened.max() else int(sizes[moved.argmax()])


def _shift(state: Record, change: str, before: float, after: float, sd: float = 0.0) -> Fields:
    """`sd` is the noise against which a change of level is judged."""
    size = np.divide(abs(after - before), sd) if change == "level" else np.divide(after, before)
    severity: Severity = "critical" if size >= LARGE_SHIFT else "warning"
    if size < SMALL_SHIFT or (change == "level" and _is_one_step(state, before, after)):
        severity = "info"
    numbers = {"before": _finite(before), "after": _finite(after)}
    return {"kind": "shift", "change": change, "severity": severity, **numbers}


def _is_one_step(state: Record, before: float, after: float) -> bool:
    """Whether a change is as small as the sensor can show, and small beside the reading."""
    most = min(1.5 * state["averages"]["least_move"], limits.FINE_STEP * abs(before))
    return bool(abs(after - before) <= most)


def _onset(index: int, time: float) -> Fields:
    return {"since": max(int(index), 0), "since_time": as_time(time)}


def _recent(state: Record, count: int) -> Floats:
    """The newest readings, oldest first."""
    newest: Floats = state["recent"][(state["seen"] + np.arange(-count, 0)) % RECENT]
    return newest


def _mean_and_sd(values: Floats) -> tuple[float, float]:
    """They do not overflow at any scale, and are exact for a constant."""
    first = float(values[0])
    offsets = [value - first for value in values.tolist()]
    mean = sum(offset / len(offsets) for offset in offsets)
    sd = math.hypot(*(offset - mean for offset in offsets)) / math.sqrt(max(len(offsets) - 1, 1))
    return first + mean, sd


def _finite(number: float) -> float:
    return float(np.clip(np.nan_to_num(number), -UNBOUNDED, UNBOUNDED))
