"""Runs each compiled function that streams use, so that no request waits for the compiler."""

import math

import numpy as np

import densio
from densio_service.core.codec import encode
from densio_service.core.commands import Context, Point, Write
from densio_service.core.declaration import Declaration
from densio_service.core.idempotency import digest_of
from densio_service.core.saving import restored, snapshot_of
from densio_service.core.snapshot import decode_snapshot
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, describe
from densio_service.readings import Batch, batch_of


def warm_up() -> None:
    noise = np.random.default_rng(0).normal(size=2000)
    times = np.arange(-600.0 * len(noise), 0, 600, dtype=float)
    cycle = np.where(times % 60_000, noise + 9 * np.sin(times / 5000), -999)
    context = Context(sequence=1, arrival=0.0, false_events=1.0)
    for declaration, batch in [
        (Declaration(), Batch(cycle, times)),
        (Declaration(), Batch(noise.round())),
        (Declaration(bounds=[-1, 1]), Batch(noise, np.abs(noise).cumsum() - 1e4)),
        (Declaration(edges=[0.0]), Batch(noise)),
        (Declaration(), batch_of([f"{x:.1f} label" for x in noise], None)),
    ]:
        stream = Stream(declaration.given(), {}, context)
        stream.write(Write("", batch), context)
        stream.write_point(Point("", 0.0, math.nan, digest_of("key", None)), context)
        model = restored(decode_snapshot(encode(snapshot_of(stream)))).model
        for distribution in model.current(), model.forecast(), model.forecast(2):
            describe(distribution, GridOptions())
        model.chain()
        if not model.labelled:
            model.path(2).crossing(above=0)
    describe(densio.Empirical(cycle, times=times, hold=True), GridOptions())
