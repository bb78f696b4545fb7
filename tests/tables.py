"""A table's readings, in a form that is easy to compare."""

from collections import defaultdict


def read_streams(table):
    """Each stream's readings, as (time, value) or without times as values. Missing is None."""
    streams = defaultdict(list)
    for name, batch, *_ in (part for chunk in table.chunks() for part in chunk):
        values = [batch.labels.get(n, x) for n, x in enumerate(batch.values.tolist())]
        values = [None if value != value else value for value in values]
        timed = batch.times is not None
        streams[name] += zip(batch.times.tolist(), values, strict=True) if timed else values
    return dict(streams)
