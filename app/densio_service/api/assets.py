"""Assets: declare, list, show, delete, export and import."""

import asyncio
import time
import zlib
from itertools import chain
from operator import attrgetter
from typing import Annotated, Self

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import ConfigDict, Field, model_validator

from densio_service import limits
from densio_service.api.parameters import NAME_DESCRIPTION, Prefix, decode_name
from densio_service.api.replies import json_response, returns
from densio_service.api.service import Service, TheService
from densio_service.api.streams import AN_OBJECT
from densio_service.asset_names import address_of
from densio_service.core.assets import Asset, no_such_asset, portable
from densio_service.core.commands import AssetDeclaration, ImportAsset
from densio_service.core.snapshot import AssetSnapshot
from densio_service.core.timeline import EARLIEST_TIME
from densio_service.distributions import GridOptions
from densio_service.errors import Problem
from densio_service.formats.json import check_items
from densio_service.options import Options
from densio_service.readings import checked_name
from densio_service.runtime.assets import queries
from densio_service.runtime.assets.members import ReadMembers, Wanted
from densio_service.runtime.assets.separator import SOURCE_ROWS
from densio_service.schema import Json
from densio_service.schema.assets import AssetList, AssetView, SourcesView
from densio_service.schema.events import StreamEvents
from densio_service.schema.views import EvaluatedDistribution

router = APIRouter(prefix="/v1/assets", tags=["assets"])

Names = Annotated[list[str], Field(min_length=2, max_length=limits.ASSET_MEMBERS)]


class NewAsset(Options):
    """The sensors of one machine, by one of the first two."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"prefix": "pump-1/"}]})

    prefix: Prefix | None = Field(None, description="All streams of numbers under it.")
    streams: Names | None = Field(None, description="These. They need not exist yet.")
    false_events: float | None = Field(
        None, ge=0, le=limits.FALSE_EVENTS, description="Per 100,000 rows, instead of the server's."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.prefix is None) == (self.streams is None):
            raise ValueError("Give either `prefix` or `streams`")
        if self.streams and len(set(map(checked_name, self.streams))) < len(self.streams):
            raise ValueError("Name each of the `streams` once")
        return self


class AssetExport(msgspec.Struct):
    """Users' data depends on this layout."""

    declaration: Json
    state: AssetSnapshot
    checksum: int
    """Of the network's arrays, in which damage can pass for what it has learned."""


class MemberOptions(GridOptions):
    stream: str = Field(description="One of the asset's members.", examples=["pump-1/flow"])


async def _address(
    name: Annotated[str, Path(description=NAME_DESCRIPTION, examples=["pump-1"])],
) -> str:
    return address_of(decode_name(name))


Address = Annotated[str, Depends(_address)]


@router.get("", summary="List assets", responses=returns(AssetList))
async def list_assets(service: TheService) -> Response:
    found = chain.from_iterable(await service.streams.read_all(queries.ListAssets()))
    return json_response(AssetList(sorted(found, key=attrgetter("name"))))


@router.put(
    "/{name}",
    summary="Declare the sensors of one machine",
    responses=returns(AssetView) | returns(AssetView, 201, "Created"),
)
async def declare_asset(service: TheService, address: Address, given: NewAsset) -> Response:
    """It learns from its members' history before it answers."""
    is_new = await _declare(service, address, given)
    return await _show(service, address, 201 if is_new else 200)


async def _declare(service: Service, address: str, given: NewAsset) -> bool:
    """Says whether it is new."""
    known = await service.streams.read_assets()
    if (is_new := address not in known) and len(known) >= limits.ASSETS:
        raise Problem(409, f"The limit is {limits.ASSETS:,} assets. Delete some.")
    declaration = AssetDeclaration(given.prefix, given.streams, given.false_events)
    wanted = Wanted(address, declaration, [], time.time(), most=0)
    parts = [part for (part,) in await service.streams.read_all(ReadMembers([wanted]))]
    members = [member for part in parts for member in part.members]
    if (matching := len(members) + sum(part.unread for part in parts)) > limits.ASSET_MEMBERS:
        raise Problem(
            422,
            f"prefix: It matches {matching:,} streams of numbers, and an asset has at most"
            f" {limits.ASSET_MEMBERS}. Give a longer one, or list `streams`.",
        )
    declaration.history_until = max((member.newest for member in members), default=EARLIEST_TIME)
    await service.streams.set_asset(address, declaration)
    return is_new


@router.get(
    "/{name}",
    summary="An asset's sensors against what was expected, and their dependences",
    responses=returns(AssetView),
)
async def get_asset(service: TheService, address: Address) -> Response:
    return await _show(service, address)


async def _show(service: Service, address: str, status: int = 200) -> Response:
    await service.streams.read(queries.Feed(address))
    text = await service.streams.peek(queries.ShowAsset(address))
    return Response(text, status, media_type="application/json")


@router.delete("/{name}", summary="Delete an asset, but not its members", status_code=204)
async def delete_asset(service: TheService, address: Address) -> None:
    if address not in await service.streams.read_assets():
        raise no_such_asset(address)
    await service.streams.set_asset(address, None)


@router.get(
    "/{name}/expected",
    summary="The distribution of one member, given the others",
    responses=returns(EvaluatedDistribution),
)
async def get_expected(
    service: TheService, address: Address, options: Annotated[MemberOptions, Query()]
) -> Response:
    grid = GridOptions.model_construct(x=options.x, points=options.points, q=options.q)
    await service.streams.read(queries.Feed(address))
    return json_response(await service.streams.peek(queries.Expect(address, options.stream, grid)))


@router.get("/{name}/events", summary="An asset's last events", responses=returns(StreamEvents))
async def get_asset_events(service: TheService, address: Address) -> Response:
    await service.streams.read(queries.Feed(address))
    return json_response(await service.streams.peek(queries.ReadAssetEvents(address)))


@router.get(
    "/{name}/sources", summary="An asset's independent sources", responses=returns(SourcesView)
)
async def get_sources(
    service: TheService,
    address: Address,
    limit: Annotated[
        int, Query(ge=0, le=limits.SOURCE_ROWS, description="The newest rows.")
    ] = SOURCE_ROWS,
) -> Response:
    await service.streams.read(queries.Feed(address))
    return json_response(await service.separator.view(address, limit))


@router.get("/{name}/export", summary="Export an asset, without its members")
async def export_asset(service: TheService, address: Address) -> Response:
    if (declaration := (await service.streams.read_assets()).get(address)) is None:
        raise no_such_asset(address)
    state = await service.streams.peek(queries.ExportAsset(address))
    return json_response(AssetExport(declaration.given(), state, checksum(state)))


@router.post(
    "/{name}/import",
    summary="Create an asset from an export",
    status_code=201,
    responses=returns(AssetView, 201, "Created"),
    openapi_extra={"requestBody": AN_OBJECT},
)
async def import_asset(
    service: TheService, address: Address, request: Request, replace: bool = False
) -> Response:
    """Import its members first. If they are not as it knew them, it relearns."""
    given, state = await asyncio.to_thread(read_export, await request.body())
    if not replace and address in await service.streams.read_assets():
        raise Problem(409, "The asset exists. To overwrite it, add ?replace=true.", exists=True)
    await _declare(service, address, given)
    (result,) = await service.streams.submit([ImportAsset(address, state)])
    if isinstance(result, Problem):
        raise result
    return await _show(service, address, 201)


def checksum(state: AssetSnapshot) -> int:
    return zlib.crc32(b"".join(state.arrays[name].data for name in sorted(state.arrays)))


def read_export(body: bytes) -> tuple[NewAsset, AssetSnapshot]:
    check_items(body)
    try:
        export = msgspec.json.decode(body, type=AssetExport)
        if export.checksum != checksum(export.state):
            raise ValueError("Its arrays are damaged.")
        state = portable(Asset.restored(export.state).snapshot())
        return NewAsset.model_validate(export.declaration), state
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise Problem(422, f"The export cannot be loaded: {error}") from None
