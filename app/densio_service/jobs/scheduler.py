"""What the routes do with jobs, whichever store keeps them."""

import asyncio
import logging
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from densio_service import limits
from densio_service.background import in_background
from densio_service.errors import Problem
from densio_service.jobs import lifecycle
from densio_service.jobs.runner import Runner
from densio_service.jobs.store import Arrays, JobRecord, JobStore, Origin
from densio_service.schema.jobs import Kind, Status
from densio_service.settings import Settings
from densio_service.subscriptions import Hub

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 60


def topic(job_id: str) -> tuple[str, str]:
    """The hub's topic for a job's changes."""
    return "job", job_id


class Scheduler:
    def __init__(self, store: JobStore, hub: Hub, settings: Settings) -> None:
        self._store, self._hub, self._settings = store, hub, settings
        self._runner = Runner(store, settings)
        self._waiters: dict[str, asyncio.Event] = {}  # of the jobs that requests wait for
        self._being_stored = 0  # jobs that have a place in the queue, but no record yet
        self._stopping = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with (
            self._store.opened(self._on_change),
            self._runner.running(),
            in_background(self._keep_sweeping()),
        ):
            yield

    def stop_waiting(self) -> None:
        """End every `wait`, now and from now on, since the server is stopping."""
        self._stopping = True
        for waiter in self._waiters.values():
            waiter.set()

    def scratch(self) -> TemporaryDirectory[str]:
        return self._store.scratch()

    def counts(self) -> dict[Status, int]:
        """In a cluster, every replica counts all jobs."""
        counts = Counter(job.status for job in self._store.jobs.values())
        return {status: counts[status] for status in get_args(Status)}

    async def oldest_first(self) -> list[JobRecord]:
        await self._store.refresh()
        return sorted(self._store.jobs.values(), key=lambda job: job.created)

    async def find(self, job_id: str) -> JobRecord:
        """The job, with every change that any replica has acknowledged."""
        await self._store.refresh()
        return self.last_seen(job_id)

    def last_seen(self, job_id: str) -> JobRecord:
        """The job as this replica last saw it, which takes no request to the store."""
        if job_id not in self._store.jobs:
            raise _no_such(job_id)
        return self._store.jobs[job_id]

    def expiry(self, job: JobRecord) -> float | None:
        return job.finished and job.finished + self._settings.job_expiry_seconds

    async def require_room(self) -> None:
        """Raise a 429 if a new job would find this server's workers busy and the queue full."""
        await self._store.refresh()
        limit = self._settings.max_queued_jobs
        ahead = sum(
            job.status == "queued" or (job.status == "running" and job.id in self._runner.attempts)
            for job in self._store.jobs.values()
        )
        if ahead + self._being_stored >= self._settings.workers + limit:
            raise Problem(429, f"The queue is full, at {limit} jobs (--max-queued-jobs).")

    async def submit(
        self,
        kind: Kind,
        options: dict[str, Any],
        inputs: Arrays,
        origin: Origin,
        rate: int | None = None,
    ) -> JobRecord:
        """Returns once the job would survive a crash. Raises OSError if it cannot be stored."""
        await self.require_room()
        job = JobRecord(uuid.uuid4().hex, kind, options, time.time(), rate, origin=origin)
        self._being_stored += 1
        try:
            await self._store.create(job, inputs)
        finally:
            self._being_stored -= 1
        return job

    async def wait(self, job: JobRecord, seconds: float) -> JobRecord:
        """The job once it has finished, or as it is after `seconds`."""
        if seconds and not self.last_seen(job.id).finished and not self._stopping:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._waiters.setdefault(job.id, asyncio.Event()).wait()
        return self.last_seen(job.id)

    async def cancel(self, job_id: str) -> JobRecord:
        """If the job runs on this server, its worker has been stopped when this returns."""
        await self._store.update(job_id, lifecycle.cancel)
        job = self.last_seen(job_id)
        if attempt := self._runner.attempts.get(job_id):
            await attempt.ended.wait()
        return job

    async def remove(self, job: JobRecord) -> None:
        await self._store.remove(job)

    @asynccontextmanager
    async def files(self, job: JobRecord, *names: str) -> AsyncIterator[Path]:
        """A folder that has, until the block ends, those of these files that the job has."""
        try:
            async with self._store.workspace(job) as folder:
                await self._store.fetch(job, folder, names)
                yield folder
        except FileNotFoundError:
            raise _no_such(job.id) from None
        except OSError as error:
            raise Problem(503, f"The server cannot read the result: {error.strerror}.") from None

    async def read(self, job: JobRecord, name: str) -> bytes:
        async with self.files(job, name) as folder:
            return await asyncio.to_thread((folder / name).read_bytes)

    def _on_change(self, job_id: str) -> None:
        self._hub.notify([topic(job_id)])
        job = self._store.jobs.get(job_id)
        if (job is None or job.finished) and job_id in self._waiters:
            self._waiters.pop(job_id).set()

    async def _keep_sweeping(self) -> None:
        while True:
            try:
                await self._sweep()
            except Problem as problem:
                logger.warning("Expired jobs are kept for now. %s", problem.detail)
            except OSError as error:
                logger.error("Cannot remove an expired job: %s", error)
            await asyncio.sleep(min(SWEEP_SECONDS, self._settings.job_expiry_seconds / 2))

    async def _sweep(self) -> None:
        """Remove the jobs that have expired, and the oldest if too many have finished."""
        finished = [job for job in await self.oldest_first() if job.finished]
        surplus = len(finished) - limits.FINISHED_JOBS
        for place, job in enumerate(finished):
            is_due = place < surplus or (self.expiry(job) or 0) < time.time()
            if is_due and job.id in self._store.jobs:
                await self.remove(job)
        await self._store.tidy()


def _no_such(job_id: str) -> Problem:
    return Problem(404, f"There is no job {job_id[:50]!r}. It may have expired.")
