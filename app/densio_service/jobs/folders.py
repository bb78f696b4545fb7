"""One server's jobs, on its disk: a folder each, since inputs and results can be a gigabyte.

A job exists once its job.json does. That file is replaced whole, and only after all that it
promises has been written.
"""

import asyncio
import logging
import re
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from msgspec.structs import replace

from densio_service.jobs.scheduler import Scheduler
from densio_service.jobs.store import INPUTS, Arrays, Change, JobRecord
from densio_service.settings import Settings
from densio_service.storage.flush import flush
from densio_service.subscriptions import Hub

logger = logging.getLogger(__name__)

RECORD = "job.json"
OUR_FOLDER = re.compile(r"[0-9a-f]{32}|densio-upload-\w+")


def embedded_jobs(hub: Hub, settings: Settings) -> Scheduler:
    return Scheduler(FolderStore(settings.data_dir, fsync=settings.fsync), hub, settings)


class FolderStore:
    """A `JobStore`."""

    def __init__(self, data_dir: Path, *, fsync: bool) -> None:
        self._root, self._fsync = data_dir.absolute() / "jobs", fsync
        self.jobs: dict[str, JobRecord] = {}
        self._queue = asyncio.Queue[str]()
        self._locks = WeakValueDictionary[str, asyncio.Lock]()  # of the jobs being changed

    @asynccontextmanager
    async def opened(self, on_change: Callable[[str], None]) -> AsyncIterator[None]:
        self._on_change = on_change
        for job in self._load():
            self._add(job if job.finished else replace(job, status="queued", progress=0.0))
        yield

    async def create(self, job: JobRecord, inputs: Arrays) -> None:
        await asyncio.to_thread(self._create, job, inputs)
        self._add(job)

    async def update(self, job_id: str, change: Change) -> None:
        """A change shows once it is saved. It is completed even if its caller is cancelled."""
        await asyncio.shield(self._update(job_id, change))

    async def _update(self, job_id: str, change: Change) -> None:
        async with self._locks.setdefault(job_id, asyncio.Lock()):
            if (before := self.jobs.get(job_id)) is None:
                return
            job = change(before)
            if replace(before, progress=job.progress) != job:  # Progress is not worth saving.
                try:
                    await asyncio.to_thread(self._save, job)
                except OSError as error:
                    logger.error("Cannot record job %s; a restart will rerun it: %s", job.id, error)
            self.jobs[job_id] = job
            self._on_change(job_id)

    async def remove(self, job: JobRecord) -> None:
        async with self._locks.setdefault(job.id, asyncio.Lock()):
            if self.jobs.pop(job.id, None):
                self._on_change(job.id)
                await asyncio.to_thread(self._remove, job)

    @asynccontextmanager
    async def take(self) -> AsyncIterator[str]:
        yield await self._queue.get()

    @asynccontextmanager
    async def workspace(self, job: JobRecord) -> AsyncIterator[Path]:
        yield self._folder(job)

    def scratch(self) -> TemporaryDirectory[str]:
        """It is on the data's own disk, since the system's temporary folder may be small."""
        return TemporaryDirectory(
            prefix="densio-upload-", dir=self._root, ignore_cleanup_errors=True
        )

    async def fetch(self, job: JobRecord, folder: Path, names: tuple[str, ...]) -> None:
        """Nothing to do: the workspace is the job's own folder."""

    async def keep(self, job: JobRecord, folder: Path) -> None:
        """Nothing to do, for the same reason."""

    async def discard(self, job: JobRecord) -> None:
        """Nothing to do: the next run overwrites the outputs, or they go with the folder."""

    async def refresh(self) -> None:
        """Nothing to do: no other server changes these jobs."""

    async def tidy(self) -> None:
        """Nothing to do: `opened` has cleared away what a crash left."""

    def _add(self, job: JobRecord) -> None:
        self.jobs[job.id] = job
        if not job.finished:
            self._queue.put_nowait(job.id)

    def _folder(self, job: JobRecord) -> Path:
        return self._root / job.id

    def _load(self) -> list[JobRecord]:
        """All jobs, oldest first. Clears away what a kill left half-made."""
        self._root.mkdir(exist_ok=True)
        self._flush(self._root.parent)
        jobs = []
        for folder in self._root.iterdir():
            if not OUR_FOLDER.fullmatch(folder.name):
                continue  # It is the user's: the data folder had a `jobs` of its own.
            try:
                jobs.append(msgspec.json.decode((folder / RECORD).read_bytes(), type=JobRecord))
            except (FileNotFoundError, NotADirectoryError):
                shutil.rmtree(folder, ignore_errors=True)
            except msgspec.DecodeError as error:
                logger.error("%s is damaged, and is left alone: %s", folder / RECORD, error)
        return sorted(jobs, key=lambda job: job.created)

    def _create(self, job: JobRecord, inputs: Arrays) -> None:
        self._folder(job).mkdir()
        try:
            for name, array in inputs.items():
                np.save(self._folder(job) / name, array)
            self._flush(*self._folder(job).iterdir(), self._folder(job))
            self._save(job)
            self._flush(self._root)
        except OSError:
            self._remove(job)
            raise

    def _save(self, job: JobRecord) -> None:
        folder = self._folder(job)
        if job.status == "done":
            self._flush(*folder.iterdir(), folder)
        elif job.finished:
            self._drop_inputs(job)  # First, to make room on a full disk.
        draft = folder / f"{RECORD}.new"
        draft.write_bytes(msgspec.json.encode(job))
        self._flush(draft)
        draft.replace(folder / RECORD)
        self._flush(folder)
        if job.finished:
            self._drop_inputs(job)

    def _drop_inputs(self, job: JobRecord) -> None:
        for name in INPUTS:
            (self._folder(job) / name).unlink(missing_ok=True)

    def _remove(self, job: JobRecord) -> None:
        (self._folder(job) / RECORD).unlink(missing_ok=True)
        shutil.rmtree(self._folder(job), ignore_errors=True)
        self._flush(self._root)

    def _flush(self, *paths: Path) -> None:
        if self._fsync:
            flush(*paths)
