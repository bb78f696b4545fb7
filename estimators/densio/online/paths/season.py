"""All that repeats in a series, as one function of time: a day, a week and a cycle of its own.

Each has several profiles (table.py), which differ in the cycles that they trust. A regression finds
the mix that fits.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, clipped
from densio.online.clock.zone import DAY, HOUR
from densio.online.paths import clock_change
from densio.online.paths.series import USUAL_RANGE, Memory, Series
from densio.online.paths.smoothing import (
    TINY,
    centred_means,
    mean_size,
    nonnegative_fit,
    quantiles,
    running_means,
)
from densio.online.paths.table import Table

HALF_LIFE = 10.0
"""Cycles of distance in which one loses half its weight."""

WEEK_HALF_LIFE = 42.0
"""The same, in days, for the same day of other weeks."""

QUICK_DECAY = 0.6
"""The weight of a cycle relative to the next, in a profile that follows changes quickly."""

MAX_CYCLES = 64
"""A cycle that is in memory more often is taken several at a time, to keep the tables small."""

MAX_DETAIL = 1024
"""The most steps in a day for which the recent readings show more than the hours do."""

MAX_OWN_PERIOD = 340
"""The longest cycle that the recent readings hold three times."""

MAX_OWN_SPAN = 2**14
"""The steps back that its table reaches. A fast sensor's outage can last billions."""

MIN_OWN_CORRELATION = 0.15
"""The least autocorrelation of the moves that shows a cycle."""

MIN_PEAK_SHARE = 0.8
"""The period is the first lag whose autocorrelation is this share of the highest."""

PERIOD_ERROR = 0.05
MIN_AMPLITUDE_GAIN = 1.02
MIN_PEAK_VARIANCE = 0.25
"""A period within PERIOD_ERROR of the model's replaces it if its sinusoid is this much larger, and
explains this share of the variance."""

MIX_HALF_LIFE = 1000.0
"""Points of age in which one loses half its say in how the profiles are mixed."""

RIDGE = 0.003
"""The penalty on a profile's share, relative to its own sum of squares."""

PRIOR_MISSES = 0.05
"""Before any is counted, one expected spike is taken to have come, and this many not."""

Curve = Callable[[Floats], Floats]


class Detail(NamedTuple):
    """What a cycle adds to the usual values, in one or more versions, and to the spikes."""

    curves: list[Curve]
    spikes: Curve


class Season:
    """Call it with times to come. `past` has its value at each point of the series."""

    def __init__(self, series: Series, memory: Memory) -> None:
        self._series, self._memory = series, memory
        self._curves: list[tuple[float, Curve]] = []
        self.spikes: list[tuple[float, Curve, float]] = []
        """The spikes in the season: their share and curve, and the chance that one stays away."""
        self.past, self.period = np.zeros(len(series.times)), 0.0
        self.has_calendar = 0 < memory.cadence <= 1.1 * DAY
        self._clock_change = 0.0, 0.0
        self.walls = memory.wall(series.times)
        if self.has_calendar:
            self._add_calendar()
        self._add_details()

    def __call__(self, times: Floats) -> Floats:
        return sum((share * curve(times) for share, curve in self._curves), np.zeros(len(times)))

    def wall(self, times: Floats) -> Floats:
        """The wall-clock times by which the pattern goes now."""
        walls, (when, move) = self._memory.wall(times), self._clock_change
        return walls + move * (walls < when)

    def _add_calendar(self) -> None:
        """The day and the week, by the hour."""
        series, cadence = self._series, self._memory.cadence
        day, points = DAY / cadence, (series.times, series.widths, series.damped)
        daily = centred_means(*points, day)
        if cadence <= HOUR:
            self._clock_change = clock_change.find(self.walls, series.widths, series.damped)
            self.walls = self.wall(series.times) if self._clock_change[1] else self.walls
        table = Table(self.walls, series.widths * cadence, DAY, min(max(round(day), 1), 24))
        swings = table.sums(series.damped - daily)
        levels = table.sums(daily - centred_means(*points, 7 * day))
        is_weekend = (table.first + table.cycles + 3) % 7 >= 5  # 1970 began on a Thursday.
        any_day = table.others(HALF_LIFE)
        like_day = any_day * (is_weekend[:, None] == is_weekend)
        same_day = table.others(WEEK_HALF_LIFE) * (table.lags % 7 == 0)
        usual = table.profile(swings, any_day)
        alike = table.profile(swings, like_day, usual)
        profiles = [
            usual,
            alike,
            table.profile(swings, same_day, alike),
            table.profile(swings, table.earlier(QUICK_DECAY), usual),
            table.profile(levels, same_day, table.profile(levels, like_day, 0.0)),
        ]
        past = np.array([table.read(profile, self.walls) for profile in profiles])
        shares = self._mix(past, slice(None), day / 4)
        mixed = np.tensordot(shares, profiles, 1)
        self.past += shares @ past
        self._days = table, mixed
        self._curves.append((1.0, lambda times: table.read(mixed, self.wall(times))))

    def _add_details(self) -> None:
        """What the recent readings show beside the hours."""
        series, memory = self._series, self._memory
        times, rest = series.times[series.recent], (series.damped - self.past)[series.recent]
        spikes, details = (series.values - series.damped)[series.recent], []
        day = DAY / memory.cadence if self.has_calendar else np.inf
        is_calendar = min(abs(memory.period / day - days) for days in range(1, 8)) < 0.01
        self.period = _own_period(times, rest, min(MAX_OWN_PERIOD, day - 2))
        followed = 0 if is_calendar else _refined(memory.period, times, rest)
        for period in sorted({self.period, followed}):
            if 0 < period <= MAX_OWN_PERIOD:
                details.append(self._own(rest, spikes, period))
        if 36 < day <= MAX_DETAIL and times[-1] - times[0] > day:
            details.append(self._within_hours(rest, spikes, round(day)))
        if memory.period > MAX_OWN_PERIOD / 2 and not (is_calendar and day <= MAX_DETAIL):
            details.append(self._followed(is_calendar))
        if not details:
            return
        curves = [curve for detail in details for curve in detail.curves]
        past = np.array([curve(times) for curve in curves])
        shares = self._mix(past, series.recent, max(0 if is_calendar else memory.period / 4, 24))
        self.past[series.recent] += shares @ past
        self._curves += zip(shares, curves, strict=True)
        for detail in details:  # Spikes are expected as far as they have come when they were.
            expected = detail.spikes(times)
            share = min(max((expected @ spikes + 1) / (expected @ expected + 1), 0.0), 1.0)
            is_due = np.abs(expected) > 1
            hits = np.count_nonzero(spikes[is_due] / expected[is_due] > 0.5)
            miss = 1 - (hits + 1) / (np.count_nonzero(is_due) + 1 + PRIOR_MISSES)
            self.spikes.append((share, detail.spikes, miss))
            spikes = spikes - share * expected
            self.past[series.recent] += share * expected
            series.damped[series.recent] += share * expected
            self._curves.append((share, detail.spikes))

    def _own(self, rest: Floats, spikes: Floats, period: float) -> Detail:
        times, ones = self._series.times[self._series.recent], np.ones(len(rest))
        places = np.maximum(times, times[-1] - MAX_OWN_SPAN)
        length = period * int((places[-1] - places[0]) / period / MAX_CYCLES + 1)
        table = Table(places, ones * (places == times), length, round(length))
        swings, trust = rest - centred_means(times, ones, rest, period), table.others(HALF_LIFE)
        usual, peaks = (table.profile(table.sums(part), trust) for part in (swings, spikes))
        quick = table.profile(table.sums(swings), table.earlier(QUICK_DECAY), usual)
        return Detail(
            [partial(table.read, usual), partial(table.read, quick)], partial(table.read, peaks)
        )

    def _within_hours(self, rest: Floats, spikes: Floats, phases: int) -> Detail:
        """The day's detail, from the days whose hours are alike."""
        series, wall, (days, hours) = self._series, self.wall, self._days
        times, ones = series.times[series.recent], np.ones(len(rest))
        table = Table(self.walls[series.recent], ones * self._memory.cadence, DAY, phases)
        rest = rest - centred_means(times, ones, rest, phases / 4)
        shapes = hours[days.cycle_of((table.first + table.cycles + 0.5) * DAY)]
        distances = np.abs(shapes[:, None] - shapes).mean(axis=2) / mean_size(rest)
        likeness, sums = 1 / (1 + distances**4), table.sums(rest)
        trust = table.others(HALF_LIFE) * likeness
        usual = table.profile(sums, trust, 0.0)
        newest = table.profile(sums, table.earlier(0.1) * likeness, usual)

        def curve(profile: Floats) -> Curve:
            return lambda ahead: table.read(profile, wall(ahead))

        peaks = table.profile(table.sums(spikes), trust, 0.0)
        return Detail([curve(usual), curve(newest)], curve(peaks))

    def _followed(self, is_day: bool) -> Detail:
        """The model's own profile, which remembers a long cycle for longer than the readings do."""
        series, memory, period = self._series, self._memory, self._memory.period

        def whole(times: Floats) -> Floats:
            return clipped((memory.expected(times) - series.origin) / series.unit, -1e6, 1e6)

        ahead = np.arange(1.0, period + 1)
        cycle = whole(ahead)
        # The profile may reach where the recent readings have not been, but for its spikes.
        low, _, high = quantiles(cycle, USUAL_RANGE)
        low, high = min(low, series.usual_range[0]), max(high, series.usual_range[1])
        cycle = clipped(cycle, low, high)
        known = np.full(period, cycle.mean())
        if is_day:  # Its hours are in the calendar, which tells a Saturday from a Friday.
            walls = memory.wall(ahead) % DAY
            table = Table(walls, np.full(period, memory.cadence), DAY, 24)
            hours = table.sums(cycle)[0] / (table.sums(1.0)[0] + TINY)
            known = table.read(np.tile(hours, 3), walls + DAY)

        def usual(times: Floats) -> Floats:
            phases = (np.rint(times).astype(int) - 1) % period
            detail: Floats = clipped(whole(times), low, high) - known[phases]
            return detail

        return Detail([usual], lambda times: (values := whole(times)) - clipped(values, low, high))

    def _mix(self, profiles: Floats, points: slice, span: float) -> Floats:
        """The shares of the profiles that best explain what is left, but for its slow changes."""
        series = self._series
        rows = np.vstack(((series.damped - self.past)[points], profiles))
        times, widths = series.times[points], series.widths[points]
        rows -= running_means(times, widths, rows, np.array([span]))[0]
        weights = 0.5 ** (np.arange(len(times))[::-1] / MIX_HALF_LIFE)
        shares = nonnegative_fit(rows[1:], rows[0], weights, RIDGE)
        errors = rows[0] - shares @ rows[1:]
        weights /= 1 + np.abs(errors) / mean_size(errors)
        return nonnegative_fit(rows[1:], rows[0], weights, RIDGE)


def _refined(period: int, times: Floats, values: Floats) -> float:
    """The peak of the periodogram, if a clear one lies beside the model's period.

    That period is whole, and may be a step off, which would blur a profile of many cycles.
    """
    if not 0 < period <= MAX_OWN_PERIOD:
        return period
    size, ages = 2**14, np.rint(times[-1] - times)
    is_recent = ages < size // 8
    centred = (values - values[is_recent].mean())[is_recent]
    amplitudes = np.abs(np.fft.rfft(np.bincount(ages[is_recent].astype(int), centred), size))
    low, own, high = np.rint(size / period * (1 + PERIOD_ERROR * np.array([-1, 0, 1]))).astype(int)
    peak = int(low + amplitudes[low : high + 1].argmax())
    is_clear = 2 * amplitudes[peak] ** 2 / len(centred) > MIN_PEAK_VARIANCE * (centred @ centred)
    is_beside = amplitudes[peak] > MIN_AMPLITUDE_GAIN * amplitudes[own]
    return size / peak if is_clear and is_beside else period


def _own_period(times: Floats, values: Floats, longest: float) -> float:
    """The lag at which the newest moves are most alike, if they are alike enough; or else 0."""
    size, longest = 1024, int(min(longest, (times[-1] - times[0]) / 3))
    if longest < 2:
        return 0
    places, moves = np.rint(times[1:] - times[-1]).astype(int) + size - 1, np.diff(values)
    moves *= np.diff(times) < 1.5
    limit = np.sort(np.abs(moves))[-1 - len(moves) // 200]
    regular = np.bincount(places[places >= 0], clipped(moves, -limit, limit)[places >= 0], size)
    covariance = np.fft.irfft(np.abs(np.fft.rfft(regular, 1536)) ** 2)[: longest + 1]
    tallest = 2 + int(covariance[2:].argmax())
    if not covariance[tallest] > max(MIN_OWN_CORRELATION, 4.5 / len(moves) ** 0.5) * covariance[0]:
        return 0
    # A cycle need not be whole steps long, and then peaks highest at a multiple that nearly is.
    first = 2 + int((covariance[2:] >= MIN_PEAK_SHARE * covariance[tallest]).argmax())
    first += int(covariance[first : first + first // 2 + 1].argmax())
    cycles = round(tallest / first)
    return tallest / cycles if abs(tallest / cycles - first) < 0.6 else tallest
