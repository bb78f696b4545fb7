"""Gives what the model remembers to `densio.online.paths`, for forecasts of many steps."""

import math
from functools import partial

import numpy as np

from densio.arrays import Floats, Ints, clipped
from densio.distributions import Distribution, Support
from densio.numerics.jit import jit
from densio.online.adaptive import (
    discretise,
    grid,
    history,
    holds,
    one_step,
    profile,
    regimes,
    sample,
)
from densio.online.adaptive.numeric import LARGEST
from densio.online.clock import Clock
from densio.online.clock.zone import DAY, HOUR, from_wall, to_wall
from densio.online.layout import State
from densio.online.paths.forecaster import Forecaster
from densio.online.paths.futures import Futures
from densio.online.paths.lead import LEVELS
from densio.online.paths.series import Memory

MAX_AGE_STEPS = 8192.0
KEPT_AGE, MAX_AGE = 56 * DAY, 400 * DAY
"""Older readings are left out, to bound the tables of profiles; but none within KEPT_AGE."""

OUTDATED_RANGE = 100.0
"""Readings from before a break are left out if they make the range this many times wider."""

REWOUND_CYCLES = 8
"""The most cycles that are taken out of the profile again: each multiplies its rounding error."""

SUBSTEP, MAX_SUBSTEPS = 300.0, 16
"""Readings that hold are sampled so many seconds apart, but at most so often in a cadence."""

ROUNDING = 0.01
"""The steps by which a sum of intervals, which are float32, may miss a reading's time."""

SAMPLE = (np.arange(500) + 0.5) / 500
"""The levels of the quantiles from which a distribution is smoothed."""


def forecast(
    state: State, clock: Clock, steps: int, discrete: bool | None, hold: bool | None
) -> Distribution:
    held = _recall_held(state, clock, hold)
    if steps == 1 and held is None:
        return one_step.forecast(state, discrete)
    row = _forecaster(state, clock, held).quantiles(np.array([steps]))[0]
    values = _on_lattice(state, discrete, np.interp(SAMPLE, LEVELS, row))
    step = state["history"]["step"].item()
    return sample.distribution(values, values.argsort(), np.ones(len(values)), 1.0, step, discrete)


def path(
    state: State,
    clock: Clock,
    steps: Ints,
    times: Floats | None,
    discrete: bool | None,
    support: Support,
    hold: bool | None,
) -> Futures:
    """It holds a copy of the state, since it works out its answers only when asked."""
    state = np.frombuffer(state.view(np.uint8).copy(), state.dtype)
    snap = partial(_on_lattice, state, discrete)
    forecaster = _forecaster(state, clock, _recall_held(state, clock, hold))
    return Futures(steps, times, forecaster, snap, support)


def _forecaster(state: State, clock: Clock, held: Memory | None) -> Forecaster:
    memory = held or recall(state, clock)
    return Forecaster(memory, lambda: one_step.forecast(state, None).ppf(LEVELS))


def substeps(state: State, clock: Clock, hold: bool | None) -> int:
    """A reading that holds may change at any time, so a slow stream's cadence is too coarse."""
    parts = _parts(clock.cadence or 1.0)
    return parts if parts > 1 and _recall_held(state, clock, hold) else 1


def _parts(cadence: float) -> int:
    return min(math.ceil(cadence / SUBSTEP), MAX_SUBSTEPS)


def _recall_held(state: State, clock: Clock, hold: bool | None) -> Memory | None:
    """If readings hold, the one that stood at each recent substep, and each hour before those."""
    if hold is False or not (cadence := clock.cadence):
        return None
    values, gaps, idle = _read_all(state)
    stays = holds.durations(values, gaps, max(len(values) - history.RECENT, 0), hold)
    if stays is None:
        return None
    step = cadence / _parts(cadence)
    starts = -(np.abs(gaps[::-1]).cumsum()[::-1] + idle) / step
    ends = starts + np.append(stays[:-1] / step, 1)
    recent = np.arange(1.0 - history.RECENT, 1)
    hours = np.arange(-KEPT_AGE, 0, HOUR) / step + recent[0] if step <= HOUR else np.empty(0)
    times = np.append(hours, recent)
    standing = starts.searchsorted(times + ROUNDING) - 1
    is_known = (standing >= 0) & (times < ends[standing])
    is_known &= -times < max(MAX_AGE / step, history.RECENT / 4)
    if not is_known.any():
        return None
    coarse = int(np.count_nonzero(is_known[: len(hours)]))
    memory = _memory(clock, step, times[is_known], values[standing[is_known]], coarse)
    return memory._replace(is_held=True)


@jit
def _read_all(state: State) -> tuple[Floats, Floats, float]:
    values, _, gaps = history.recall(state[0].history, True)
    return values, gaps, state[0].history.idle


def recall(state: State, clock: Clock) -> Memory:
    values, gaps, hours, cycle, (idle, unit, newest_hour, newest, followed) = _read(state)
    times = (gaps.cumsum() - gaps.sum() - idle) / unit
    if idle and newest != values[-1]:  # A frozen model has followed the stream, and stored none.
        times, values = np.append(times, 0.0), np.append(values, followed)
    # Readings that share a time must still have an order.
    times += 1e-3 * np.arange(1 - len(times), 1) / len(times)
    cadence, now, zone = clock.cadence or 0.0, clock.now, clock.zone
    oldest = MAX_AGE_STEPS
    if cadence:
        oldest = min(max(oldest, KEPT_AGE / cadence), max(MAX_AGE / cadence, history.RECENT / 4))
    first = int(times.searchsorted(times[-1] - oldest))
    times, values, recent = times[first:], values[first:], len(times) - first
    expected = partial(_expected, state, cycle, times, values)

    if 0 < cadence <= HOUR:
        start = to_wall(np.array([now + times[0] * cadence]), zone).item()
        numbers = newest_hour + np.arange(1 - len(hours), 1)
        is_older = (numbers < start // HOUR) & (numbers > (start // HOUR - 2 * len(hours)))
        is_older &= ~np.isnan(hours)
        middles = numbers[is_older] * HOUR + (HOUR - cadence) / 2 + start % cadence
        older = np.minimum((from_wall(middles, zone) - now) / cadence, times[0] - 0.5)
        times, values = np.append(older, times), np.append(hours[is_older], values)
    memory = _memory(clock, cadence, times, values, len(times) - recent)
    return memory._replace(period=len(cycle), expected=expected)


def _memory(clock: Clock, cadence: float, times: Floats, values: Floats, coarse: int) -> Memory:
    """These points, as far as no break has outdated them."""
    now, zone, first = clock.now, clock.zone, regimes.start(values)
    if first and not 0 < np.ptp(values[first:]) < np.ptp(values) / OUTDATED_RANGE:
        # The stream has a new level, but its cycles and its noise go on, unless it is stuck.
        before, after = values[:first][-regimes.MIN_LENGTH :], values[first:][: regimes.MIN_LENGTH]
        values[:first] += (np.median(after) - np.median(before)) * (np.ptp(values[first:]) > 0)
        first = 0
    return Memory(
        times[first:],
        values[first:],
        max(coarse - first, 0),
        cadence,
        lambda ahead: to_wall(now + ahead * cadence, zone),
    )


@jit
def _read(state: State) -> tuple[Floats, Floats, Floats, Floats, tuple[float, ...]]:
    """The recent readings, the time to each, the hours, the profile, and scalars."""
    net, past = state[0], state[0].history
    values, _, gaps = history.recall(past, False)
    for t in range(len(gaps) - 1, -1, -1):
        gaps[t] = abs(gaps[t - 1]) if t else 0.0
    cycle = grid.unpacked(net.cycle.packing, net.cycle.profile[: net.cycle.period])
    scalars = past.idle, past.cadence or 1.0, net.hours.newest, net.newest, net.regressors.last
    return values, gaps, grid.means(net.hours, net.hour_means), cycle, scalars


def _expected(state: State, cycle: Floats, times: Floats, values: Floats, asked: Floats) -> Floats:
    """The profile at the times asked. For those of readings, as it was before it took each in."""
    period, cycle = len(cycle), np.roll(cycle, -state["cycle"]["phase"].item())
    if asked[0] > 0:
        return np.asarray(cycle[(np.rint(asked).astype(int) - 1) % period])
    steps, age = np.rint(times).astype(int), state["cycle"]["age"].item()
    before, phases, end = np.empty(len(steps)), (steps - 1) % period, len(steps)
    for _ in range(REWOUND_CYCLES):
        start = int(steps.searchsorted(steps[end - 1] - period, "right")) if end else 0
        ages = np.maximum(age - len(steps) + np.arange(start, end), 0)
        rates = np.maximum(profile.RATE, 1 / (1 + ages // period))
        earlier = (cycle[phases[start:end]] - rates * values[start:end]) / np.maximum(
            1 - rates, 0.5
        )
        earlier = np.where(rates < 1, earlier, cycle.mean())
        before[start:end] = cycle[phases[start:end]] = clipped(earlier, -LARGEST, LARGEST)
        end = start
    before[:end] = cycle[phases[:end]]
    return before[len(steps) - len(asked) :]


def _on_lattice(state: State, discrete: bool | None, values: Floats) -> Floats:
    """Move values of any shape to those that the stream can take."""
    past = state["history"][0]
    seen, values = (
        history.in_order(past["values"], past["stored"]),
        clipped(values, -LARGEST, LARGEST),
    )
    if past["step"]:
        values = np.ascontiguousarray(values)
        discretise.snap(values.reshape(-1), seen, seen[-1], past["step"])
    elif discrete:
        points = np.unique(seen)
        values = points[np.searchsorted(points[:-1] / 2 + points[1:] / 2, values)]
    return clipped(values, *discretise.bounds(seen[regimes.start(seen) :]))
