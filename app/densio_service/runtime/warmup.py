"""Runs each kernel that streams use, so that no request waits for the compiler."""

import math

import numpy as np

from densio_service.core.commands import Point, Write, decode_snapshot, encode
from densio_service.core.declaration import Declaration
from densio_service.core.idempotency import seal
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, describe
from densio_service.readings import Batch


def rehearse() -> None:
    noise = np.random.default_rng(0).normal(size=2000)
    for declaration, values in [
        (Declaration(), noise + 9 * np.sin(np.arange(len(noise)) / 8)),
        (Declaration(), noise.round()),
        (Declaration(edges=[0.0]), noise),
    ]:
        stream = Stream(declaration, created=0.0)
        stream.use_default(1.0)
        stream.write(Write("", Batch(values)), arrival=0.0)
        stream.defer(Point("", values[-1], math.nan, seal("key", b"")), arrival=0.0)
        model = Stream.restored(decode_snapshot(encode(stream.snapshot()))).model
        for law in model.current(), model.forecast(), model.forecast(2):
            describe(law, GridOptions())
        model.chain()
