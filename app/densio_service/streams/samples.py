"""Streams' recent readings as the input of a job."""

import numpy as np

from densio.arrays import Floats
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.streams.fleet import Fleet


def recent_numbers(streams: Fleet, name: str) -> tuple[Floats, Floats]:
    """The times and the values that a stream remembers, in time order."""
    times, values, _ = streams[name].recent()
    if isinstance(values, list) or not len(values):
        raise Problem(422, f"Stream {name!r} has no numbers to work on.")
    order = np.argsort(times, kind="stable")
    return times[order], values[order]


def side_by_side(streams: Fleet, names: list[str]) -> Signals:
    """A column for each stream: by time or, for batches that came without times, by position."""
    series = [recent_numbers(streams, name) for name in names]
    arrivals = (times[~timed] for times, _, timed in (streams[name].recent() for name in names))
    if all(len(np.unique(times)) == len(times) for times in arrivals):
        return aligned(series)
    if len({streams[name].totals.accepted + streams[name].totals.missing for name in names}) > 1:
        raise Problem(
            422,
            "Batches without times can only be paired by position, but these streams have had"
            " different numbers of readings. Send times with the readings.",
        )
    rows = min(len(values) for _, values in series)
    return Signals(np.column_stack([values[-rows:] for _, values in series]))


def aligned(series: list[tuple[Floats, Floats]]) -> Signals:
    """One column for each series, at those times of the slowest at which all have a reading.

    A reading counts if it is the nearest, and within half of the slowest series' usual step.
    Readings that share a time are matched in their order.
    """
    clock = max((times for times, _ in series), key=_usual_step)
    reach, turn = _usual_step(clock) / 2, np.arange(len(clock)) - np.searchsorted(clock, clock)
    columns, complete = [], np.ones(len(clock), dtype=bool)
    for times, values in series:
        moments, starts, sizes = np.unique(times, return_index=True, return_counts=True)
        nearest = np.searchsorted((moments[1:] + moments[:-1]) / 2, clock)
        complete &= (np.abs(moments[nearest] - clock) <= reach) & (turn < sizes[nearest])
        columns.append(values[np.minimum(starts[nearest] + turn, len(values) - 1)])
    if not complete.any():
        raise Problem(422, "The streams' recent readings have no times in common.")
    return Signals(np.column_stack(columns)[complete], times=clock[complete])


def _usual_step(times: Floats) -> float:
    steps = np.diff(np.unique(times))
    return float(np.median(steps)) if len(steps) else 0.0
