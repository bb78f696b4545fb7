"""Faults that an engineer would see at a glance, to plant in real timed series.

Each changes the values `x` in place around position `at`. It returns the first and the last
position at which an event counts, or None if it would not be plain to see in this series.
"""

import numpy as np
import pandas as pd

HOUR, DAY = 3600, 86_400


def spread(x):
    return np.subtract(*np.quantile(x, [0.95, 0.05]))


def above(x, ranges):
    return x.max() + ranges * np.ptp(x)


def spike(times, x, at):
    x[at] = above(x[:at], 0.5)
    return at, at


def young(times, x, at):
    at = 50 + at % 100
    x[at] = above(x[:at], 20)
    return at, at


def escalation(times, x, at):
    x[at - 6], x[at] = above(x[: at - 6], 0.5), above(x[: at - 6], 5)
    return at, at


def stuck(times, x, at):
    runs = np.diff(np.flatnonzero(np.diff(x[:at], prepend=np.nan, append=np.nan) != 0))
    if np.quantile(runs, 0.99) > 4 or np.sum(runs > 12) > 8:
        return None
    x[at : at + 60] = x[at]
    return at, at + 59


def trip(times, x, at):
    if np.quantile(x[:at], 0.01) < spread(x[:at]) / 2 or x[:at].min() <= 0:
        return None
    x[at : at + 12] = 0
    return at, at + 3


def second_trip(times, x, at):
    window = trip(times, x, at)
    x[at - 1000 : at - 970] = 0
    return window


def after_sentinels(times, x, at):
    x[at], sentinel = above(x[:at], 0.5), x.min() - 100 * np.ptp(x)
    x[np.random.default_rng(at).integers(100, at - 150, at // 200)] = sentinel
    return at, at


def peak_outage(times, x, at):
    """In the four busiest hours of a midweek day, it reads what it does in the quietest."""
    hour, cadence = (times // HOUR % 24).astype(int), pd.Series(np.diff(times)).mode().max()
    past = slice(max(at - int(14 * DAY / cadence), 0), at)
    by_hour = pd.Series(x[past]).groupby(hour[past])
    typical, spans = by_hour.median(), (np.arange(24)[:, None] + np.arange(4)) % 24
    busiest = np.argmax([typical[span].min() for span in spans])
    is_plain = by_hour.quantile(0.1)[spans[busiest]].min() - typical.min() >= spread(x[past]) / 4
    is_midweek = np.isin((times[at:] // DAY + 3) % 7, (1, 2, 3))
    starts = times[at:][(hour[at:] == busiest) & (hour[at - 1 : -1] != busiest) & is_midweek]
    if not (is_plain and len(starts)):
        return None
    during = np.flatnonzero((times >= starts[0]) & (times < starts[0] + 4 * HOUR))
    x[during] = typical.min() + (x[during] - x[during].mean()) / 4
    return during[0], during[-1]


def step(times, x, at):
    x[at:] += 1.5 * spread(x[:at])
    return at, at + 48


def drift(times, x, at):
    x[at:] -= 3 * spread(x[:at]) * np.minimum(np.arange(len(x) - at) / 300, 1)
    return at, at + 300


def noise(times, x, at):
    x[at : at + 100] += np.random.default_rng(at).normal(0, 6 * np.abs(np.diff(x[:at])).mean(), 100)
    return at, at + 99


FAULTS = [spike, young, escalation, stuck, trip, second_trip, after_sentinels]
FAULTS += [peak_outage, step, drift, noise]

TRIALS = 3


def planted(times, values):
    """Each fault's name, the series up to the end of its window, and where that window starts."""
    for at in np.random.default_rng(0).integers(int(0.6 * len(values)), len(values) - 400, TRIALS):
        for fault in FAULTS:
            changed = values.copy()
            if window := fault(times, changed, at):
                first, last = window
                yield fault.__name__, times[: last + 1], changed[: last + 1], first
