"""A job's status and result."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Struct, UnsetType

import densio
from densio.options import Method
from densio_service.schema import Json, Row, doc
from densio_service.schema.writes import TableReport

Kind = Literal["fit", "transition", "joint", "separation"]
"""`jobs.kinds` defines each. Stored jobs hold these names, so none may change."""

MODELS: dict[Kind, str] = {
    "fit": "Fit",
    "transition": "TransitionFit",
    "joint": "JointFit",
    "separation": "Separation",
}
"""The name of the library's class for each kind's model. The class itself would load numba."""

FitMethod = Literal[Method, "transition"]
Status = Literal["queued", "running", "done", "failed", "cancelled"]


class Job(Struct, Row):
    """A fit or a separation, as it stood when asked."""

    id: str
    kind: Kind
    status: Status
    progress: Annotated[float, doc("From 0 to 1.")]
    options: Annotated[Json, doc("Those that were given.")]
    created: Annotated[float, doc("Unix seconds.")]
    finished: Annotated[float | None, doc("Unix seconds.")]
    expires: Annotated[float | None, doc("When it will be removed, in Unix seconds.")]
    error: str | None
    file: Annotated[str | None, doc("The `file_name` that it was started with.")]
    columns: Annotated[list[str], doc("The names of the columns or streams that it was given.")]
    notes: Annotated[list[str], doc("What was assumed and skipped in reading its table.")]


class JobReport(Job):
    """A fit or a separation, with its result."""

    result: Annotated[Json, doc("Present once the job is done.")] | UnsetType = UNSET
    table: Annotated[TableReport, doc("In the reply to a table's upload.")] | UnsetType = UNSET


class JobMessage(JobReport, tag_field="type", tag="job"):
    """What a WebSocket pushes."""


class JobPage(Struct):
    jobs: Annotated[list[Job], doc("Newest first.")]
    next: Annotated[str | None, doc("The path and query of the next page.")]


class JointDraws(Struct):
    """From a joint fit, when several columns are left."""

    columns: list[str]
    values: Annotated[list[list[float]], doc("A row for each draw.")]


class RowDensities(Struct):
    """A joint fit at each row."""

    columns: list[str]
    pdf: list[float]
    logpdf: Annotated[list[float | None], doc("Null where the density is 0.")]


def load_model(kind: Kind, saved: bytes) -> Any:
    """The library's object for a job's saved model."""
    return getattr(densio, MODELS[kind]).from_json(saved.decode())
