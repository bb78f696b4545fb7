"""The store of a cluster's jobs.

A new job's files are written first, then its record, and then its place in the queue. It exists
once it has a record. If its replica dies between the steps, `tidy` completes or undoes them.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nats.js.errors import APIError

from densio_service.cluster.jobs.private_folder import private_folder
from densio_service.cluster.jobs.queue import WorkQueue
from densio_service.cluster.jobs.records import Records
from densio_service.cluster.nats.broker import Broker
from densio_service.cluster.nats.objects import MissingObjectError, Objects
from densio_service.cluster.nats.retries import UNAVAILABLE, cause_of
from densio_service.errors import Problem
from densio_service.jobs.scheduler import Scheduler
from densio_service.jobs.store import INPUTS, OUTPUTS, TIMES, Arrays, Change, JobRecord
from densio_service.settings import Settings
from densio_service.subscriptions import Hub

ORPHAN_AGE_SECONDS = 3600
"""Younger files without a record may belong to a job that is still being stored."""


async def cluster_jobs(broker: Broker, hub: Hub, settings: Settings) -> Scheduler:
    """Raises StartupError if NATS cannot hold jobs."""
    records = Records(broker)
    queue = WorkQueue(broker, records.jobs)
    await records.ensure()
    await queue.ensure()
    files = await broker.ensure_objects("job_files")
    return Scheduler(NatsStore(records, queue, files), hub, settings)


class NatsStore:
    """A `JobStore`."""

    def __init__(self, records: Records, queue: WorkQueue, files: Objects) -> None:
        self._records, self._queue, self._files = records, queue, files
        self.jobs = records.jobs

    @asynccontextmanager
    async def opened(self, on_change: Callable[[str], None]) -> AsyncIterator[None]:
        with private_folder() as self._folder:
            async with self._records.following(on_change):
                yield

    async def refresh(self) -> None:
        with _or_503():
            await self._records.refresh()

    async def create(self, job: JobRecord, inputs: Arrays) -> None:
        async with self.workspace(job) as folder:
            for name, array in inputs.items():
                await asyncio.to_thread(np.save, folder / name, array)
            with _or_503():
                try:
                    await self._put(job, folder, inputs)
                except APIError:  # NATS is there, but most likely full.
                    await self._delete(_objects(job, inputs))
                    raise
                await self._records.create(job)
        with suppress(*UNAVAILABLE):  # The job exists now, and `tidy` would queue it.
            await self._queue.put(job.id)

    async def update(self, job_id: str, change: Change) -> None:
        with _or_503():
            await self._records.update(job_id, change)
        if (job := self.jobs.get(job_id)) and job.finished:
            await self._delete(_objects(job) - _needed(job))

    async def remove(self, job: JobRecord) -> None:
        with _or_503():
            await self._records.remove(job.id)
        await self._delete(_needed(job))

    def take(self) -> AbstractAsyncContextManager[str]:
        return self._queue.take()

    @asynccontextmanager
    async def workspace(self, job: JobRecord) -> AsyncIterator[Path]:
        folder = self.scratch()
        try:
            yield Path(folder.name)
        finally:
            await asyncio.to_thread(folder.cleanup)

    def scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)

    async def fetch(self, job: JobRecord, folder: Path, names: tuple[str, ...]) -> None:
        for name in names:
            with _or_503():
                try:
                    await self._files.get_file(_object(job, name), folder / name)
                except MissingObjectError:  # Such as the weights of a fit that has none.
                    (folder / name).unlink()

    async def keep(self, job: JobRecord, folder: Path) -> None:
        with _or_503():
            await self._put(job, folder, [name for name in OUTPUTS if (folder / name).exists()])

    async def discard(self, job: JobRecord) -> None:
        await self._delete(_objects(job, OUTPUTS))

    async def tidy(self) -> None:
        with _or_503():
            names = await self._files.names()
            await self._records.refresh()
            await self._queue.restore_missing()
        for name in filter(self._is_orphan, names):
            await self._delete([name])

    def _is_orphan(self, name: str) -> bool:
        """Whether no job needs this object, nor will."""
        job_id, created, *_ = name.split("-")
        if job := self.jobs.get(job_id):
            return bool(job.finished) and name not in _needed(job)
        return int(created) < time.time() - ORPHAN_AGE_SECONDS

    async def _put(self, job: JobRecord, folder: Path, names: Iterable[str]) -> None:
        for name in names:
            await self._files.put_file(_object(job, name), folder / name)

    async def _delete(self, objects: Iterable[str]) -> None:
        with suppress(*UNAVAILABLE):  # They are then left to `tidy`.
            await asyncio.gather(*map(self._files.delete, objects))


def _object(job: JobRecord, name: str) -> str:
    """The object that holds a job's file: ID-CREATED-RUN-FILE.

    Each run has outputs of its own, since one that was taken for dead may still be writing.
    """
    run = job.run if name in OUTPUTS else "given"
    return f"{job.id}-{job.created:.0f}-{run}-{Path(name).stem}"


def _objects(job: JobRecord, names: Iterable[str] = (*INPUTS, TIMES, *OUTPUTS)) -> set[str]:
    return {_object(job, name) for name in names}


def _needed(finished: JobRecord) -> set[str]:
    """The objects that a finished job keeps."""
    return _objects(finished, (TIMES, *OUTPUTS)) if finished.status == "done" else set()


@contextmanager
def _or_503() -> Iterator[None]:
    try:
        yield
    except UNAVAILABLE as error:
        raise Problem(503, f"NATS cannot serve jobs now ({cause_of(error)}). Try again.") from None
