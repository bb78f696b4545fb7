"""Jobs on disk: a folder each, since inputs and results can be a gigabyte.

A job exists once its job.json does. That file is replaced whole, and only after all that it
promises has been written.
"""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

logger = logging.getLogger(__name__)

Kind = Literal["fit", "transition", "separation"]
Status = Literal["queued", "running", "done", "failed", "cancelled"]

RECORD, RESULT, MODEL = "job.json", "result.json", "model.json"
VALUES, WEIGHTS, TIMES, SOURCES = "values.npy", "weights.npy", "times.npy", "sources.npy"
OUR_FOLDER = re.compile(r"[0-9a-f]{32}|densio-upload-\w+")


class Job(msgspec.Struct):
    """Users' data depends on this layout: add only fields with defaults."""

    id: str
    kind: Kind
    options: dict[str, Any]
    created: float
    rate: int | None = None
    status: Status = "queued"
    progress: float = 0.0
    attempts: int = 0
    finished: float | None = None
    error: str | None = None
    bad_input: bool = False


class JobStore:
    """Methods that write raise OSError when they cannot."""

    def __init__(self, data_dir: Path, *, fsync: bool) -> None:
        self._root, self._fsync = data_dir.absolute() / "jobs", fsync

    def folder(self, job: Job) -> Path:
        return self._root / job.id

    def load(self) -> list[Job]:
        """All jobs, oldest first. Clears away what a kill left half-made."""
        self._root.mkdir(exist_ok=True)
        jobs = []
        for folder in self._root.iterdir():
            if not OUR_FOLDER.fullmatch(folder.name):
                continue  # The data folder may have had a `jobs` before.
            try:
                jobs.append(msgspec.json.decode((folder / RECORD).read_bytes(), type=Job))
            except (FileNotFoundError, NotADirectoryError):
                shutil.rmtree(folder, ignore_errors=True)
            except msgspec.DecodeError as error:
                logger.error("%s is damaged, and is left alone: %s", folder / RECORD, error)
        return sorted(jobs, key=lambda job: job.created)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """A place for an upload, on the data's own disk."""
        return tempfile.TemporaryDirectory(
            prefix="densio-upload-", dir=self._root, ignore_cleanup_errors=True
        )

    def create(self, job: Job, inputs: Mapping[str, NDArray[Any]]) -> None:
        self.folder(job).mkdir()
        try:
            for name, array in inputs.items():
                np.save(self.folder(job) / name, array)
            self.save(job)
            self._flush(self._root)
        except OSError:
            self.remove(job)
            raise

    def save(self, job: Job) -> None:
        folder = self.folder(job)
        if job.finished and job.status != "done":
            self._drop_inputs(job)  # First, to make room on a full disk.
        draft = folder / f"{RECORD}.new"
        draft.write_bytes(msgspec.json.encode(job))
        self._flush(*folder.iterdir())
        draft.replace(folder / RECORD)
        self._flush(folder)
        if job.finished:
            self._drop_inputs(job)

    def _drop_inputs(self, job: Job) -> None:
        for name in VALUES, WEIGHTS:
            (self.folder(job) / name).unlink(missing_ok=True)

    def remove(self, job: Job) -> None:
        (self.folder(job) / RECORD).unlink(missing_ok=True)
        shutil.rmtree(self.folder(job), ignore_errors=True)

    def _flush(self, *paths: Path) -> None:
        for path in paths if self._fsync else ():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
