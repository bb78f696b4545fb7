"""Takes jobs from the queue, and runs each in a worker."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from densio_service.background import ends_within, in_background
from densio_service.errors import Problem
from densio_service.jobs import lifecycle
from densio_service.jobs.pool import Pool
from densio_service.jobs.store import INPUTS, Change, JobRecord, JobStore
from densio_service.jobs.worker import Report, Task
from densio_service.settings import Settings

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
"""How often a running job's progress is recorded, and its cancellation checked for."""


@dataclass
class Attempt:
    """One run of a job on this server."""

    run: str = field(default_factory=lambda: secrets.token_hex(6))
    progress: float = 0.0
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Runner:
    def __init__(self, store: JobStore, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._pool = Pool(settings.workers)
        self.attempts: dict[str, Attempt] = {}  # by the id of their job

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At the end, unfinished jobs go back to the queue."""
        loops = (self._keep_working() for _ in range(self._settings.workers))
        async with self._pool.running(), in_background(*loops):
            yield

    async def _keep_working(self) -> None:
        while True:
            try:
                async with self._store.take() as job_id:
                    if job_id not in self.attempts:  # After an outage, it can be offered twice.
                        await self._run_attempt(job_id)
            except Exception:
                logger.exception("An attempt at a job broke off.")
                await asyncio.sleep(1)

    async def _run_attempt(self, job_id: str) -> None:
        attempt = self.attempts[job_id] = Attempt()
        job = None
        try:
            await self._record(job_id, partial(lifecycle.start, attempt.run))
            job = self._if_current(job_id, attempt)
            if job and (report := await self._supervise(job, attempt)):
                await self._record(job_id, partial(lifecycle.finish, attempt.run, report))
        finally:
            del self.attempts[job_id]
            attempt.ended.set()
            if job:
                await self._clean_up(job)

    async def _record(self, job_id: str, step: Change) -> None:
        await _with_retries(partial(self._store.update, job_id, step))

    async def _clean_up(self, job: JobRecord) -> None:
        """Give the job back if it is unfinished, and drop outputs that are not its result."""
        with suppress(Problem):
            if (latest := self._store.jobs.get(job.id)) and not latest.finished:
                await self._store.update(job.id, partial(lifecycle.release, job.run))
            latest = self._store.jobs.get(job.id)
            if not (latest and latest.run == job.run and latest.status == "done"):
                await self._store.discard(job)

    async def _supervise(self, job: JobRecord, attempt: Attempt) -> Report | None:
        """The worker's last report; None if the job was cancelled, or taken over meanwhile."""
        async with in_background(self._compute(job, attempt)) as (work,):
            while not await ends_within(work, POLL_SECONDS):
                if not (latest := self._if_current(job.id, attempt)):
                    return None
                if latest.progress != attempt.progress:
                    with suppress(Problem):
                        step = partial(lifecycle.advance, attempt.run, attempt.progress)
                        await self._store.update(job.id, step)
            return work.result()

    async def _compute(self, job: JobRecord, attempt: Attempt) -> Report:
        def note(progress: float) -> None:
            attempt.progress = progress

        try:
            async with self._store.workspace(job) as folder, self._pool.borrow() as worker:
                await _with_retries(partial(self._store.fetch, job, folder, INPUTS))
                task = Task(job.kind, str(folder), job.options)
                report = await worker.run(task, self._settings.job_seconds, note)
                if report.error is None:
                    await _with_retries(partial(self._store.keep, job, folder))
                return report
        except Exception as error:  # Such as a full disk, on which a rerun would fail again.
            logger.exception("Job %s cannot be run.", job.id)
            return Report(finished=True, error=f"The server could not run the job: {error}")

    def _if_current(self, job_id: str, attempt: Attempt) -> JobRecord | None:
        """The job's record, unless it was cancelled or another attempt has taken over."""
        job = self._store.jobs.get(job_id)
        return job if job and lifecycle.is_current(attempt.run, job) else None


async def _with_retries(step: Callable[[], Awaitable[None]]) -> None:
    """Wait out an outage of the store, rather than throw the work away."""
    while True:
        try:
            return await step()
        except Problem as problem:
            logger.warning("A job is held up. %s", problem.detail)
            await asyncio.sleep(1)
