"""Streams' readings as the input of a job."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.runtime.past import Past


class Sample(NamedTuple):
    """Numbers of a stream's history, in time order."""

    times: Floats
    values: Floats
    has_own_times: bool
    """False if several came in one batch without times."""
    position: int
    """How many readings have entered the stream, missing ones included."""


def sample_of(name: str, past: Past) -> Sample:
    times, values, about = past
    if about.labels is not None or not len(values):
        raise Problem(422, f"Stream {name!r} has no numbers to work on.")
    return Sample(times, values, about.untimed_batch < times[0], about.position)


def side_by_side(samples: list[Sample]) -> Signals:
    """A column for each stream: by time or, for batches that came without times, by position."""
    if all(sample.has_own_times for sample in samples):
        return aligned([(sample.times, sample.values) for sample in samples])
    if len({sample.position for sample in samples}) > 1:
        raise Problem(
            422,
            "Batches without times can only be paired by position, but these streams have had"
            " different numbers of readings. Send times with the readings.",
        )
    rows = min(len(sample.values) for sample in samples)
    return Signals(np.column_stack([sample.values[-rows:] for sample in samples]))


def aligned(series: list[tuple[Floats, Floats]]) -> Signals:
    """One column for each series, at those times of the slowest at which all have a reading.

    A reading counts if it is the nearest, and within half of the slowest series' usual step.
    Readings that share a time are matched in their order.
    """
    clock = max((times for times, _ in series), key=_usual_step)
    reach, rank = _usual_step(clock) / 2, np.arange(len(clock)) - np.searchsorted(clock, clock)
    columns, complete = [], np.ones(len(clock), dtype=bool)
    for times, values in series:
        moments, starts, sizes = np.unique(times, return_index=True, return_counts=True)
        nearest = np.searchsorted((moments[1:] + moments[:-1]) / 2, clock)
        complete &= (np.abs(moments[nearest] - clock) <= reach) & (rank < sizes[nearest])
        columns.append(values[np.minimum(starts[nearest] + rank, len(values) - 1)])
    if not complete.any():
        raise Problem(422, "The streams' readings have no times in common.")
    return Signals(np.column_stack(columns)[complete], times=clock[complete])


def _usual_step(times: Floats) -> float:
    steps = np.diff(np.unique(times))
    return float(np.median(steps)) if len(steps) else 0.0
