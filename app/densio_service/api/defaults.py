"""Declarations for all streams under a prefix."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from densio_service import limits
from densio_service.api.parameters import Prefix
from densio_service.api.replies import json_response, returns
from densio_service.api.service import TheService
from densio_service.core.declaration import Declaration
from densio_service.errors import Problem
from densio_service.schema.streams import Default, Defaults

router = APIRouter(prefix="/v1/defaults", tags=["streams"])

Under = Annotated[Prefix, Query(description="Of streams' names. Empty for all.")]


@router.get("", summary="List the defaults", responses=returns(Defaults))
async def list_defaults(service: TheService) -> Response:
    defaults = await service.streams.read_defaults()
    return json_response(Defaults([Default(*item) for item in sorted(defaults.items())]))


@router.put("", summary="Declare all streams under a prefix", responses=returns(Default))
async def put_default(
    service: TheService, declaration: Declaration, prefix: Under = ""
) -> Response:
    """It adds to what the prefix has. The longest prefix wins, field by field, and a stream's own
    declaration wins over all. A stream that has readings keeps its model until it is reset."""
    defaults = await service.streams.read_defaults()
    if prefix not in defaults and len(defaults) >= limits.DEFAULTS:
        raise Problem(409, f"The limit is {limits.DEFAULTS:,} prefixes. Delete some.")
    defaults = await service.streams.set_default(prefix, declaration.given())
    return json_response(Default(prefix, defaults.get(prefix, {})))


@router.delete("", summary="Remove a prefix's declaration", status_code=204)
async def delete_default(service: TheService, prefix: Under = "") -> None:
    if prefix not in await service.streams.read_defaults():
        raise Problem(404, f"There is no default for the prefix {prefix!r}.")
    await service.streams.set_default(prefix, None)
