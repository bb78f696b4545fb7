"""Managing streams: list, summarise, declare, reset, delete, export and import."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from densio_service import limits
from densio_service.api.parameters import StreamName
from densio_service.api.replies import json_response, returns
from densio_service.api.service import TheService
from densio_service.core.commands import Declare, Delete, Reset
from densio_service.core.declaration import Declaration
from densio_service.core.exports import read_export
from densio_service.core.saving import portable
from densio_service.core.snapshot import Snapshot
from densio_service.errors import Problem
from densio_service.formats.json import check_items
from densio_service.readings import checked_name
from densio_service.runtime import queries, transfer
from densio_service.runtime.past import Export
from densio_service.runtime.queries import Selection
from densio_service.scheduling import in_slices
from densio_service.schema.streams import Deletion, StreamPage, StreamStatus, Summary

router = APIRouter(prefix="/v1/streams", tags=["streams"])

AN_OBJECT = {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}

NewName = Annotated[str, Query(description="The new name.", examples=["boiler-2"])]
Prefix = Annotated[
    str, Query(max_length=limits.NAME_LENGTH, description="Of the names.", examples=["old/"])
]
Confirmation = Annotated[int | None, Query(ge=0, description="The number that match.")]

DELETES_PER_SLICE = 100


@router.get("", summary="List streams", responses=returns(StreamPage))
async def list_streams(service: TheService, selection: Annotated[Selection, Query()]) -> Response:
    shards = await service.streams.read_all(queries.Select(selection))
    page = list(islice(heapq.merge(*(shard.first for shard in shards)), selection.limit))
    following = None
    if page and sum(shard.remaining for shard in shards) > len(page):
        query = selection.model_dump(exclude_defaults=True)
        following = f"{router.prefix}?" + urlencode(
            query | {"rank": page[-1][0], "after": page[-1][1]}
        )
    summaries: list[Any] = [msgspec.Raw(summary) for _, _, summary in page]
    total = sum(shard.total for shard in shards)
    statuses = sum((Counter(shard.statuses) for shard in shards), Counter[StreamStatus]())
    tally = dict(statuses) if selection.tally else None
    return json_response(StreamPage(summaries, total, following, tally))


@router.delete("", summary="Delete all streams under a prefix", responses=returns(Deletion))
async def delete_streams(
    service: TheService, prefix: Prefix, confirm: Confirmation = None
) -> Response:
    """Without `confirm` it only counts them. If another number match than that, it answers 409."""
    names = list(chain.from_iterable(await service.streams.read_all(queries.ListNames(prefix))))
    matched = len(names)
    path = f"{router.prefix}?{urlencode({'prefix': prefix, 'confirm': matched})}"
    if confirm is None:
        return json_response(Deletion(prefix, matched, 0, path))
    if confirm != matched:
        detail = f"confirm: {matched:,} streams match, not {confirm:,}. Nothing was deleted."
        raise Problem(409, detail, matched=matched, confirm=path)
    deleted = 0
    async for some in in_slices(names, DELETES_PER_SLICE):
        try:
            results = await service.streams.submit([Delete(name) for name in some])
            for result in results:
                if not isinstance(result, Problem):
                    deleted += 1
                elif result.status != 404:  # Somebody else may have deleted it.
                    raise result
        except Problem as problem:
            detail = f"{deleted:,} streams were deleted. Of the rest: {problem.detail}"
            raise Problem(problem.status, detail, deleted=deleted) from None
    return json_response(Deletion(prefix, matched, deleted, None))


@router.get("/{name}", summary="Summarise a stream", responses=returns(Summary))
async def get_stream(service: TheService, name: StreamName) -> Response:
    return json_response(await service.streams.read(queries.Summarise(name)))


@router.put(
    "/{name}",
    summary="Declare a stream, or change how it is kept and watched",
    responses=returns(Summary) | returns(Summary, 201, "Created"),
)
async def declare_stream(
    service: TheService, name: StreamName, declaration: Declaration
) -> Response:
    """A model that contradicts the stream's gets 409."""
    changed = await service.streams.execute(Declare(name, declaration.given()))
    return json_response(changed.summary, 201 if changed.is_new else 200)


@router.delete("/{name}", summary="Delete a stream", status_code=204)
async def delete_stream(service: TheService, name: StreamName) -> None:
    await service.streams.execute(Delete(name))


@router.post(
    "/{name}/reset",
    summary="Forget all readings, and keep the declaration",
    responses=returns(Summary),
)
async def reset_stream(service: TheService, name: StreamName) -> Response:
    return json_response((await service.streams.execute(Reset(name))).summary)


@router.get("/{name}/export", summary="Export all that a stream holds")
async def export_stream(service: TheService, name: StreamName) -> Response:
    snapshot, _ = await service.streams.read(Export(name))
    return StreamingResponse(_in_pieces(snapshot), media_type="application/json")


def _in_pieces(snapshot: Snapshot) -> Iterator[bytes]:
    """The export's JSON. It is iterated in a thread, which holds the GIL for a chunk at a time."""
    head = msgspec.json.encode(portable(msgspec.structs.replace(snapshot, chunks=[])))
    yield head.removesuffix(b"}") + b',"chunks":['
    for index, chunk in enumerate(snapshot.chunks):
        yield (b"," if index else b"") + msgspec.json.encode(chunk)
    yield b"]}"


@router.post(
    "/{name}/import",
    summary="Create a stream from an export",
    status_code=201,
    responses=returns(Summary, 201, "Created"),
    openapi_extra={"requestBody": AN_OBJECT},
)
async def import_stream(
    service: TheService, name: StreamName, request: Request, replace: bool = False
) -> Response:
    await asyncio.to_thread(check_items, body := await request.body())
    export = await asyncio.to_thread(read_export, body)
    imported = await transfer.import_stream(service.streams, name, export, replace)
    return json_response(imported.summary, 201)


@router.post("/{name}/rename", summary="Give a stream another name", responses=returns(Summary))
async def rename_stream(service: TheService, name: StreamName, to: NewName) -> Response:
    return json_response((await transfer.rename(service.streams, name, checked_name(to))).summary)
