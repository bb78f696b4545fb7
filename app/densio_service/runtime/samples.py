"""Streams' readings as the input of a job."""

import asyncio
import math

import numpy as np

from densio.arrays import Floats
from densio.online.adaptive import holds
from densio_service import limits
from densio_service.errors import Problem
from densio_service.formats.signals import Signals
from densio_service.runtime.past import CountWithin, Past, ReadHistory
from densio_service.runtime.reader import Span
from densio_service.runtime.streams import Streams


async def read_sample(streams: Streams, name: str, span: Span) -> Past:
    past = await streams.read(ReadHistory(name, span, masks_codes=True))
    if past.about.labels is not None or not len(past.values):
        where = "" if span == Span() else " in that span"
        raise Problem(422, f"Stream {name!r} has no numbers to work on{where}.")
    return past._replace(values=past.numbers)


def time_shares(sample: Past) -> Floats | None:
    """The share of the time for which each reading stood, if the stream's readings hold."""
    times, is_known = sample.given_times, ~np.isnan(sample.values)
    if np.isnan(times).any() or not is_known.any():
        return None
    numbers, gaps = sample.values[is_known], np.diff(times, append=times[-1])[is_known]
    held = holds.durations(numbers, gaps, 0, sample.about.declared.get("hold"))
    if held is None or not held.any():
        return None
    shares = np.zeros(len(times))
    shares[is_known] = held / held.sum()
    return shares


async def read_signals(streams: Streams, names: list[str], span: Span) -> Signals:
    """A column for each stream: by time or, for batches that came without times, by position."""
    samples = await _read_samples(streams, names, span)
    if all(await asyncio.to_thread(lambda: list(map(_has_own_times, samples)))):
        return await asyncio.to_thread(by_time, samples)
    if span.end < math.inf:  # Positions are known only from the newest reading back.
        samples = await _read_samples(streams, names, Span(span.start))
    return await asyncio.to_thread(by_position, samples, span.end)


async def _read_samples(streams: Streams, names: list[str], span: Span) -> list[Past]:
    if sum(await streams.read_all(CountWithin(names, span))) > limits.JOB_READINGS:
        raise Problem(
            413,
            f"A job takes at most {limits.JOB_READINGS:,} readings from streams. Name fewer"
            " streams, or a shorter span with `from` and `to`.",
        )
    return await asyncio.gather(*(read_sample(streams, name, span) for name in names))


def _has_own_times(sample: Past) -> bool:
    """A batch without times shares one."""
    arrivals = sample.times[np.isnan(sample.given_times)]
    return bool((arrivals[1:] > arrivals[:-1]).all())


def by_position(samples: list[Past], end: float) -> Signals:
    """The positions that all have up to `end`. Each sample must reach its stream's newest."""
    if len({sample.about.position for sample in samples}) > 1:
        raise Problem(
            422,
            "Batches without times can only be paired by position, but these streams have had"
            " different numbers of readings. Send times, and give a `from` after those batches.",
        )
    rows = min(len(sample.values) for sample in samples)
    kept = min(int(sample.times[-rows:].searchsorted(end, "right")) for sample in samples)
    if not kept:
        raise Problem(422, "The streams' readings have no positions in common in that span.")
    return Signals(np.column_stack([sample.values[-rows:][:kept] for sample in samples]))


def by_time(samples: list[Past]) -> Signals:
    """Trimming may have split the readings of a history's first time, which would shift them."""
    series = [(sample.times, sample.values) for sample in samples]
    has_ties = any((times[1:] == times[:-1]).any() for times, _ in series)
    for index, (times, values, about, _) in enumerate(samples):
        if about.is_trimmed and has_ties and times[0] < times[-1]:
            start = times.searchsorted(times[0], "right")
            series[index] = times[start:], values[start:]
    return aligned(series)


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
