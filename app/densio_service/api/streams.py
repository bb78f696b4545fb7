"""Managing streams: list, summarise, declare, reset, delete, export and import."""

import heapq
from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from densio_service import limits
from densio_service.api.parameters import StreamName
from densio_service.api.service import TheService
from densio_service.api.writes import Totals
from densio_service.errors import Problem
from densio_service.options import Options
from densio_service.streams.declaration import Declaration
from densio_service.streams.records import SNAPSHOT_FORMAT, Declare, Delete, Import, Reset, Snapshot
from densio_service.streams.stream import Stream

router = APIRouter(prefix="/v1/streams", tags=["streams"])

Sort = Literal["name", "count", "updated"]
RANKS: dict[Sort, Callable[[Stream], float]] = {
    "name": lambda _: 0,
    "count": lambda stream: -stream.count,
    "updated": lambda stream: -stream.updated,
}


class Summary(Totals):
    """A stream, and what has become of all readings sent to it."""

    name: str
    model: str
    kind: Literal["numbers", "labels"]
    warming_up: bool
    frozen: bool
    keep: int
    declaration: dict[str, Any]
    created: float = Field(description="Unix seconds.")
    updated: float = Field(description="When the last write arrived, in Unix seconds.")


class Selection(Options):
    prefix: str = Field("", description="Only names that start with this.")
    search: str = Field("", description="Only names that contain this, in any letter case.")
    sort: Sort = Field("name", description="`count` and `updated` put the greatest first.")
    limit: int = Field(100, ge=1, le=limits.PAGE)
    after: str = Field("", description="Set by `next`.")
    rank: float = Field(0, description="Set by `next`.")


class Page(BaseModel):
    streams: list[Summary]
    total: int = Field(description="Streams that match, on all pages.")
    next: str | None = Field(description="The path and query of the next page.")


class RecentReadings(BaseModel):
    times: list[float]
    values: list[float | str | None]


class Versioned(msgspec.Struct):
    format: int


def summarise(name: str, stream: Stream) -> Summary:
    return Summary(
        name=name,
        model=stream.model_name,
        kind="labels" if stream.takes_labels else "numbers",
        count=stream.model.count,
        warming_up=stream.model.warming_up,
        frozen=stream.model.frozen,
        keep=stream.declaration.readings_kept,
        declaration=stream.declaration.given(),
        created=stream.created,
        updated=stream.updated,
        **stream.totals._asdict(),
    )


@router.get("", summary="List streams")
async def list_streams(service: TheService, selection: Annotated[Selection, Query()]) -> Page:
    streams, rank, search = service.engine.streams, RANKS[selection.sort], selection.search.lower()
    matches = [
        (rank(stream), name)
        for name, stream in streams.items()
        if name.startswith(selection.prefix) and search in name.lower()
    ]
    start = selection.rank, selection.after
    rest = [match for match in matches if match > start] if selection.after else matches
    page, following = heapq.nsmallest(selection.limit, rest), None
    if len(rest) > len(page):
        query = selection.model_dump(exclude_defaults=True)
        following = f"{router.prefix}?" + urlencode(
            query | {"rank": page[-1][0], "after": page[-1][1]}
        )
    summaries = [summarise(name, streams[name]) for _, name in page]
    return Page(streams=summaries, total=len(matches), next=following)


@router.get("/{name}", summary="Summarise a stream")
async def get_stream(service: TheService, name: StreamName) -> Summary:
    return summarise(name, service.engine.streams[name])


@router.put("/{name}", summary="Declare a stream, or change `keep` or `frozen`")
async def declare_stream(
    service: TheService, name: StreamName, declaration: Declaration, response: Response
) -> Summary:
    """Answers 201 for a new stream. A model that contradicts the stream's gets 409."""
    response.status_code = 200 if name in service.engine.streams else 201
    return summarise(name, await service.engine.execute(Declare(name, declaration.given())))


@router.delete("/{name}", summary="Delete a stream", status_code=204)
async def delete_stream(service: TheService, name: StreamName) -> None:
    await service.engine.execute(Delete(name))


@router.post("/{name}/reset", summary="Forget all readings, and keep the declaration")
async def reset_stream(service: TheService, name: StreamName) -> Summary:
    return summarise(name, await service.engine.execute(Reset(name)))


@router.get("/{name}/observations", summary="The readings that a stream remembers")
async def recent_readings(service: TheService, name: StreamName) -> RecentReadings:
    times, values, _ = service.engine.streams[name].recent()
    return RecentReadings(times=times.tolist(), values=list(values))


@router.get("/{name}/export", summary="Export all that a stream holds")
async def export_stream(service: TheService, name: StreamName) -> Response:
    snapshot = service.engine.streams[name].snapshot()
    return Response(msgspec.json.encode(snapshot), media_type="application/json")


@router.post(
    "/{name}/import",
    summary="Create a stream from an export",
    status_code=201,
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"type": "object"}}},
        }
    },
)
async def import_stream(
    service: TheService, name: StreamName, request: Request, replace: bool = False
) -> Summary:
    body = await request.body()
    try:
        if msgspec.json.decode(body, type=Versioned).format > SNAPSHOT_FORMAT:
            raise ValueError("It is from a newer Densio; upgrade this one.")
        # Loading it first keeps what cannot be loaded out of the log.
        snapshot = Stream.restored(msgspec.json.decode(body, type=Snapshot)).snapshot()
        if max(*snapshot.totals, snapshot.strays) > 2**53:
            raise ValueError("Its totals are past belief.")
    except (ValueError, TypeError, RecursionError) as error:
        raise Problem(422, f"The export cannot be loaded: {error}") from None
    return summarise(name, await service.engine.execute(Import(name, snapshot, replace)))
