"""A job's record and files, and what is asked of the place that keeps them."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import msgspec
from numpy.typing import NDArray

from densio_service.schema.jobs import Kind, Status

Arrays = Mapping[str, NDArray[Any]]

VALUES = "values.npy"
WEIGHTS = "weights.npy"
TIMES = "times.npy"
RESULT = "result.json"
MODEL = "model.json"
SOURCES = "sources.npy"

INPUTS = VALUES, WEIGHTS
"""These are kept until the job finishes. TIMES stays longer, to go with the SOURCES."""
OUTPUTS = RESULT, MODEL, SOURCES


class Origin(msgspec.Struct, frozen=True):
    """Where a job's input came from. It is stored, so add only fields with defaults."""

    file: str | None = None
    columns: list[str] = []
    notes: list[str] = []


class JobRecord(msgspec.Struct, frozen=True):
    """A job as it is stored. Users' data depends on this layout: add only fields with defaults."""

    id: str
    kind: Kind
    options: dict[str, Any]
    created: float
    rate: int | None = None
    """Samples a second, if the input was a WAV file."""
    status: Status = "queued"
    progress: float = 0.0
    attempts: int = 0
    finished: float | None = None
    error: str | None = None
    bad_input: bool = False
    """Whether the error is the user's to put right."""
    run: str = ""
    """Names the latest attempt, which alone may finish the job."""
    origin: Origin = Origin()


Change = Callable[[JobRecord], JobRecord]


class JobStore(Protocol):
    """Keeps jobs, their files and their queue: in a folder, or for a cluster in NATS.

    What cannot be done now raises Problem(503), or OSError if a local disk is at fault.
    """

    @property
    def jobs(self) -> Mapping[str, JobRecord]:
        """By id. It may lag behind other replicas, except just after `refresh`."""

    def opened(self, on_change: Callable[[str], None]) -> AbstractAsyncContextManager[None]:
        """`on_change` is given the id of each job that appears, changes or goes in `jobs`."""

    async def refresh(self) -> None:
        """Bring `jobs` up to date with what other replicas have done."""

    async def create(self, job: JobRecord, inputs: Arrays) -> None:
        """Store a new job with its inputs, and queue it."""

    async def update(self, job_id: str, change: Change) -> None:
        """Apply a change to the newest record, if there is one, as a single step."""

    async def remove(self, job: JobRecord) -> None: ...

    def take(self) -> AbstractAsyncContextManager[str]:
        """Wait for the id at the head of the queue. Left unfinished, that job is offered again."""

    def workspace(self, job: JobRecord) -> AbstractAsyncContextManager[Path]:
        """A local folder for the job's files."""

    async def fetch(self, job: JobRecord, folder: Path, names: tuple[str, ...]) -> None:
        """Bring into a workspace those of the named files that the job has."""

    async def keep(self, job: JobRecord, folder: Path) -> None:
        """Store the OUTPUTS that this run left in a workspace."""

    async def discard(self, job: JobRecord) -> None:
        """Drop what `keep` stored of a run that came to nothing."""

    def scratch(self) -> TemporaryDirectory[str]:
        """A temporary folder for an upload."""

    async def tidy(self) -> None:
        """Repair what another replica left half-done when it died."""
