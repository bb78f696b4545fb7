"""The embedded storage alone: the CPU and the wait for a commit, and the cost of a checkpoint."""

import asyncio
import os
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import numpy as np
import uvloop

from densio_service.storage.sqlite import SqliteStorage
from tests.folds import Recording, checkpoint_of

SMALL_ENTRY = os.urandom(700)  # about 16 single readings
LARGE_ENTRY = os.urandom(128_000)  # 16 batches of 1,000
SNAPSHOT = os.urandom(60_000)
STREAMS = 2000


async def timed_append(storage, entry):
    start = time.perf_counter()
    await storage.append(entry, int)
    return time.perf_counter() - start


async def small_entries(storage):
    return [await timed_append(storage, SMALL_ENTRY) for _ in range(4000)]


async def large_entries(storage):
    return [await timed_append(storage, LARGE_ENTRY) for _ in range(1000)]


async def beside_a_checkpoint(storage):
    sequence, waits = await storage.append(b"", int), []
    snapshots = {f"s{n}": (sequence, SNAPSHOT) for n in range(STREAMS)}
    saving = asyncio.create_task(storage.save(checkpoint_of(sequence, snapshots)))
    while not saving.done():
        waits.append(await timed_append(storage, SMALL_ENTRY))
        await asyncio.sleep(0.005)
    await saving
    return waits


async def measure(folder, fsync):
    storage = SqliteStorage(folder, fsync=fsync)
    async with aclosing(storage), storage.feeding(Recording()):
        for case in small_entries, large_entries, beside_a_checkpoint:
            cpu, start = time.process_time(), time.perf_counter()
            waits = np.array(await case(storage)) * 1000
            cpu, elapsed = time.process_time() - cpu, time.perf_counter() - start
            figures = cpu, elapsed, *np.quantile(waits, [0.5, 0.99, 1])
            print(f"{case.__name__:20} {fsync!s:5}", *(f"{x:9.2f}" for x in figures))


def main():
    titles = "CPU, s", "all, s", "median ms", "99% ms", "most ms"
    print(f"{'':20} fsync", *(f"{title:>9}" for title in titles))
    for fsync in True, False:
        with tempfile.TemporaryDirectory() as folder:
            uvloop.run(measure(Path(folder), fsync))


if __name__ == "__main__":
    main()
