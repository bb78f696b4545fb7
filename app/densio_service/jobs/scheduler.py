"""The life of a job: queued → running → done, failed or cancelled → expired."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from numpy.typing import NDArray

from densio_service import limits
from densio_service.errors import Problem
from densio_service.hub import Hub
from densio_service.jobs.pool import Pool
from densio_service.jobs.store import Job, JobStore, Kind, Status
from densio_service.jobs.worker import Order, Report
from densio_service.settings import Settings

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_SWEEPS = 60


def topic(job_id: str) -> tuple[str, str]:
    return "job", job_id


class Scheduler:
    def __init__(self, store: JobStore, hub: Hub, settings: Settings) -> None:
        self.store, self._hub, self._settings = store, hub, settings
        self.jobs: dict[str, Job] = {}  # oldest first
        self._pool = Pool(settings.workers)
        self._unfinished: dict[str, asyncio.Task[None]] = {}
        self._cancelling: set[str] = set()
        self._being_stored = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Take up the stored jobs. At the end, unfinished ones are left for the next start."""
        self._stopping: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        async with self._pool.running():
            for job in self.store.load():
                self._adopt(job)
            sweeper = asyncio.create_task(self._keep_sweeping())
            try:
                yield
            finally:
                tasks = [sweeper, *self._unfinished.values()]
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    def find(self, job_id: str) -> Job:
        if job_id not in self.jobs:
            raise Problem(404, f"There is no job {job_id[:50]!r}. It may have expired.")
        return self.jobs[job_id]

    def expiry(self, job: Job) -> float | None:
        return job.finished and job.finished + self._settings.job_expiry_seconds

    def require_room(self) -> None:
        limit = self._settings.max_queued_jobs
        if len(self._unfinished) + self._being_stored >= self._settings.workers + limit:
            raise Problem(429, f"The queue is full, at {limit} jobs (--max-queued-jobs).")

    async def submit(
        self,
        kind: Kind,
        options: dict[str, Any],
        inputs: Mapping[str, NDArray[Any]],
        rate: int | None,
    ) -> Job:
        """Returns once the job would survive a crash. Raises OSError if it cannot be stored."""
        self.require_room()
        job = Job(uuid.uuid4().hex, kind, options, time.time(), rate)
        self._being_stored += 1
        try:
            await asyncio.to_thread(self.store.create, job, inputs)
        finally:
            self._being_stored -= 1
        self._adopt(job)
        return job

    async def wait(self, job: Job, seconds: float) -> None:
        """Until the job has finished, but no longer than this."""
        if seconds and (task := self._unfinished.get(job.id)):
            await asyncio.wait(
                [task, self._stopping], timeout=seconds, return_when="FIRST_COMPLETED"
            )

    def stop_waiting(self) -> None:
        """Let all who wait for a job have its present status, since the server is stopping."""
        self._stopping.cancel()

    async def cancel(self, job: Job) -> None:
        task = self._unfinished[job.id]
        if job.id not in self._cancelling:
            self._cancelling.add(job.id)
            task.cancel()
        await asyncio.wait([task])

    async def remove(self, job: Job) -> None:
        if self.jobs.pop(job.id, None):
            self._hub.notify([topic(job.id)])
            await asyncio.to_thread(self.store.remove, job)

    def _adopt(self, job: Job) -> None:
        self.jobs[job.id] = job
        if job.finished:
            return
        if job.attempts >= limits.JOB_ATTEMPTS:
            job.error = f"The server died during each of {job.attempts} attempts at this job."
            self._finish(job, "failed")
            return
        job.status, job.progress = "queued", 0.0
        task = self._unfinished[job.id] = asyncio.create_task(self._run(job))
        task.add_done_callback(lambda _: self._release(job))

    def _release(self, job: Job) -> None:
        del self._unfinished[job.id]
        if job.id in self._cancelling and not job.finished:
            self._finish(job, "cancelled")
        self._cancelling.discard(job.id)

    async def _run(self, job: Job) -> None:
        order = Order(job.kind, str(self.store.folder(job)), job.options)
        async with self._pool.borrow() as worker:
            job.status, job.attempts = "running", job.attempts + 1
            self._record(job)
            try:
                progress = partial(self._advance, job)
                report = await worker.run(order, self._settings.job_seconds, progress)
            except asyncio.CancelledError:
                job.attempts -= 1  # An orderly stop is not the job's fault.
                self._record(job)
                raise
        self._conclude(job, report)

    def _advance(self, job: Job, progress: float) -> None:
        job.progress = progress
        self._hub.notify([topic(job.id)])

    def _conclude(self, job: Job, report: Report) -> None:
        job.progress = max(job.progress, report.progress)
        job.error, job.bad_input = report.error, report.bad_input
        self._finish(job, "done" if report.error is None else "failed")

    def _finish(self, job: Job, status: Status) -> None:
        job.status, job.finished = status, time.time()
        self._record(job)

    def _record(self, job: Job) -> None:
        try:
            self.store.save(job)
        except OSError as error:
            logger.error("Cannot record job %s, so a restart will rerun it: %s", job.id, error)
        self._hub.notify([topic(job.id)])

    async def _keep_sweeping(self) -> None:
        while True:
            finished = [job for job in self.jobs.values() if job.finished]
            surplus = len(finished) - limits.FINISHED_JOBS
            for place, job in enumerate(finished):
                if place < surplus or (self.expiry(job) or 0) < time.time():
                    await self.remove(job)
            await asyncio.sleep(min(SECONDS_BETWEEN_SWEEPS, self._settings.job_expiry_seconds / 2))
