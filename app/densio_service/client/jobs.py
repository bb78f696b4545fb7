"""Fits and separations on the server."""

import io
import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast
from urllib.parse import quote

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from densio.options import FitOptions, Method, SeparationOptions, TransitionOptions
from densio.tables import names_of, read_rows
from densio_service import limits
from densio_service.client.calls import Api, Call, File, Progress, Steps, to_json
from densio_service.client.errors import DensioError
from densio_service.client.inputs import Moment, span_query, to_numbers
from densio_service.formats.signals import MEDIA_TYPES, Format
from densio_service.schema.jobs import FitMethod, Job, JobPage, Status, load_model

if TYPE_CHECKING:  # They load numba, which a client that only writes has no use for.
    from densio import Fit, JointFit, Separation, TransitionFit

    Model = Fit | TransitionFit | JointFit | Separation

Data = ArrayLike | os.PathLike[str] | str
"""Numbers, or the path of a file."""

PROGRESS_POLL_SECONDS = 0.25
MAY_HAVE_STARTED = (
    "The job may have started all the same, so it was not sent again: look in jobs()."
)


class SourceArguments(TypedDict, total=False):
    table: Mapping[str, Any]
    """The table reader's options, for a file."""
    start: Moment
    end: Moment
    """The span, for streams."""


class FitArguments(FitOptions, SourceArguments, total=False):
    stream: str
    weights: ArrayLike | None


class JointArguments(SourceArguments, total=False):
    streams: Sequence[str]
    columns: Sequence[str]


class StartArguments(FitArguments, JointArguments, total=False):
    pass


class TransitionArguments(TransitionOptions, SourceArguments, total=False):
    stream: str


class SeparationArguments(SeparationOptions, SourceArguments, total=False):
    streams: Sequence[str]
    channels: Sequence[str]


def fit(
    api: Api,
    x: Data | None = None,
    method: Method = "auto",
    *,
    progress: Progress | None = None,
    **options: Unpack[FitArguments],
) -> "Steps[Fit]":
    """`densio.fit` on the server, of numbers, a file or `stream=`.

    With several columns it is `fit_joint`.
    """
    started = yield from start_fit(api, x, method, **options)
    return cast("Fit", (yield from _model(api, started.id, progress)))


def fit_transition(
    api: Api,
    x: Data | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[TransitionArguments],
) -> "Steps[TransitionFit]":
    """`densio.fit_transition` on the server, of numbers, a file or `stream=`."""
    started = yield from start_fit(api, x, "transition", **options)
    return cast("TransitionFit", (yield from _model(api, started.id, progress)))


def fit_joint(
    api: Api,
    X: Data | Mapping[str, ArrayLike] | None = None,
    method: Method = "auto",
    *,
    progress: Progress | None = None,
    **options: Unpack[JointArguments],
) -> "Steps[JointFit]":
    """`densio.fit_joint` on the server, of rows of numbers, a DataFrame, a file or `streams=`."""
    started = yield from start_fit(api, X, method, **options)
    if started.kind != "joint":
        yield from delete_job(api, started.id)
        raise ValueError("A joint fit needs several columns. Of a file, name them in table=.")
    return cast("JointFit", (yield from _model(api, started.id, progress)))


def separate(
    api: Api,
    X: Data | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[SeparationArguments],
) -> "Steps[Separation]":
    """`densio.separate` on the server, of rows of numbers, a file or `streams=`."""
    started = yield from start_separation(api, X, **options)
    return cast("Separation", (yield from _model(api, started.id, progress)))


def start_fit(
    api: Api,
    x: Data | Mapping[str, ArrayLike] | None = None,
    method: FitMethod = "auto",
    **options: Unpack[StartArguments],
) -> Steps[Job]:
    """Queue a fit, which is joint if it has several columns, and return at once."""
    given: dict[str, Any] = {"method": method, **options}
    names = given.pop("columns", None)
    if len(labels := names_of(x) or ()) > 1:
        x, names = read_rows(x), names or labels
    given["column_names"] = names and list(map(str, names))
    return (yield from _start(api, "/v1/fits", cast(Data, x), given))


def start_separation(
    api: Api, X: Data | None = None, **options: Unpack[SeparationArguments]
) -> Steps[Job]:
    """Queue a separation, and return at once."""
    given: dict[str, Any] = {**options}
    names, labels = given.pop("channels", None), names_of(X) or []
    if labels != list(range(len(labels))):  # Columns that are merely numbered have no names.
        names = names or labels
    given["column_names"] = names and list(map(str, names))
    return (yield from _start(api, "/v1/separations", X, given))


def job(api: Api, job_id: str) -> Steps[Job]:
    """How a job stands."""
    return (yield from api.json(Call("GET", _path(job_id)), Job))


def jobs(api: Api, status: Status | None = None) -> Steps[list[Job]]:
    """All jobs, or those with this status, newest first."""
    query = {"status": status, "limit": limits.PAGE}
    page = yield from api.json(Call("GET", "/v1/jobs", query), JobPage)
    found = page.jobs
    while page.next:
        page = yield from api.json(Call("GET", page.next), JobPage)
        found += page.jobs
    return found


def wait(
    api: Api, job_id: str, *, timeout: float | None = None, progress: Progress | None = None
) -> Steps[Job]:
    """Wait until a job is done, through any restart of the server.

    Raises:
        DensioError: The job failed or was cancelled; the status is 422.
        TimeoutError: `timeout` seconds have passed. The job goes on.
    """
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    longest = PROGRESS_POLL_SECONDS if progress else min(api.timeout / 2, limits.WAIT_SECONDS)
    while True:
        seconds = min(max(deadline - time.monotonic(), 0), longest)
        state = yield from api.json(Call("GET", _path(job_id), {"wait": seconds}), Job)
        if progress:
            progress(state.progress)
        if state.status == "done":
            return state
        if state.finished:
            detail = state.error or f"The job was {state.status}."
            raise DensioError(detail, 422, msgspec.structs.asdict(state))
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Job {job_id} is still {state.status} after {timeout} seconds.")


def result(api: Api, job_id: str, *, progress: Progress | None = None) -> "Steps[Model]":
    """Wait until a job is done, and return the library's own object for what it found."""
    return cast("Model", (yield from _model(api, job_id, progress)))


def export_sources(api: Api, job_id: str, form: Format = "csv") -> Steps[bytes]:
    """A finished separation's sources as a file. CSV and JSON have their times."""
    return (yield from api.send(Call("GET", f"{_path(job_id)}/sources", {"format": form}))).content


def cancel_job(api: Api, job_id: str) -> Steps[Job]:
    """Cancel a job that is queued or running. One that has finished stays as it is."""
    return (yield from api.json(Call("POST", f"{_path(job_id)}/cancel"), Job))


def delete_job(api: Api, job_id: str) -> Steps[None]:
    """Cancel a job that is queued or running, or remove one that has finished."""
    advice = "It was not sent again, since that would remove a job that is only to be cancelled."
    yield from api.send(Call("DELETE", _path(job_id), if_unanswered=advice))


def _start(api: Api, route: str, data: Data | None, options: Mapping[str, Any]) -> Steps[Job]:
    """Numbers go as a .npy file, unless an option needs a JSON body."""
    given = {name: value for name, value in options.items() if value is not None}
    table = given.pop("table", {})
    given |= span_query(given.pop("start", None), given.pop("end", None))
    if "bounds" in given:  # The library takes an infinity for no bound, and the server None.
        given["bounds"] = [None if x in (-math.inf, math.inf) else x for x in given["bounds"]]
    in_json = given.keys() & {"stream", "streams", "weights", "from", "to"}
    if isinstance(data, str | os.PathLike):
        if in_json:
            raise ValueError("A file cannot go with streams, a span or weights.")
        call = Call(
            "POST", route, given | table, File(data), "text/csv", if_unanswered=MAY_HAVE_STARTED
        )
    elif data is None or in_json:
        values = None if data is None else to_numbers(data)
        call = Call(
            "POST", route, body=to_json(given | {"values": values}), if_unanswered=MAY_HAVE_STARTED
        )
    else:
        np.save(file := io.BytesIO(), to_numbers(data))
        call = Call(
            "POST",
            route,
            given,
            file.getvalue(),
            MEDIA_TYPES["npy"],
            if_unanswered=MAY_HAVE_STARTED,
        )
    return (yield from api.json(call, Job))


def _model(api: Api, job_id: str, progress: Progress | None) -> Steps[Any]:
    kind = (yield from wait(api, job_id, progress=progress)).kind
    saved = yield from api.send(Call("GET", f"{_path(job_id)}/model"))
    model = load_model(kind, saved.content)
    if kind == "separation":  # A saved model is without its sources.
        model.sources = np.load(io.BytesIO((yield from export_sources(api, job_id, "npy"))))
    return model


def _path(job_id: str) -> str:
    if not isinstance(job_id, str) or not job_id.strip("."):
        raise ValueError(f"Expected a job's id, such as job.id, not {job_id!r}.")
    return f"/v1/jobs/{quote(job_id, safe='')}"
