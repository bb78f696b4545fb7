"""Runs each compiled function that streams use, so that no request waits for the compiler."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from subprocess import DEVNULL, Popen

import numpy as np

import densio
from densio_service.compiling import notice_of_compiling
from densio_service.core.codec import encode
from densio_service.core.commands import Context, Point, Write
from densio_service.core.declaration import Declaration
from densio_service.core.idempotency import digest_of
from densio_service.core.saving import restored, snapshot_of
from densio_service.core.snapshot import decode_snapshot
from densio_service.core.stream import Stream
from densio_service.distributions import GridOptions, describe
from densio_service.readings import Batch, batch_of

NOISE = np.random.default_rng(0).normal(size=2000)
TIMES = np.arange(-600.0 * len(NOISE), 0, 600, dtype=float)
CYCLE = np.where(TIMES % 60_000, NOISE + 9 * np.sin(TIMES / 5000), -999)


def warm_up(say: Callable[[str], None] = lambda _: None) -> None:
    """If the cache is cold, it says so, and a second process compiles all but `Adaptive`."""
    with ExitStack() as helpers:

        def share_the_work(notice: str) -> None:
            say(notice)
            command = sys.executable, "-P", "-m", __name__
            helpers.enter_context(Popen(command, stdout=DEVNULL, stderr=DEVNULL))

        with notice_of_compiling(share_the_work):
            model = densio.Adaptive()
            model.update(CYCLE, TIMES)
            _ask(model)
    _warm_up_all_but_adaptive()
    _feed(Declaration(), Batch(CYCLE, TIMES))
    _feed(Declaration(), Batch(NOISE.round()))
    _feed(Declaration(bounds=[-1, 1]), Batch(NOISE, np.abs(NOISE).cumsum() - 1e4))


def _warm_up_all_but_adaptive() -> None:
    _feed(Declaration(edges=[0.0]), Batch(NOISE))
    _feed(Declaration(), batch_of([f"{x:.1f} label" for x in NOISE], None))
    describe(densio.Empirical(CYCLE, times=TIMES, hold=True), GridOptions())


def _feed(declaration: Declaration, batch: Batch) -> None:
    context = Context(sequence=1, arrival=0.0, false_events=1.0)
    stream = Stream(declaration.given(), {}, context)
    stream.write(Write("", batch), context)
    stream.write_point(Point("", 0.0, math.nan, digest_of("key", None)), context)
    _ask(restored(decode_snapshot(encode(snapshot_of(stream)))).model)


def _ask(model: densio.OnlineModel) -> None:
    for distribution in model.current(), model.forecast(), model.forecast(2):
        describe(distribution, GridOptions())
    model.chain()
    if not model.labelled:
        model.path(2).crossing(above=0)


if __name__ == "__main__":
    _warm_up_all_but_adaptive()
