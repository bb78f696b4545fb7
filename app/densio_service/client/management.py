"""Declaring, renaming, moving and removing streams."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

from numpy.typing import ArrayLike

from densio_service.client.calls import Api, Call, Steps, stream_name, stream_path, to_json
from densio_service.schema import Json
from densio_service.schema.streams import Default, Defaults, Deletion, Summary

Model = Literal["adaptive", "markov"]


class Declaration(TypedDict, total=False):
    states: ArrayLike | Sequence[float | str] | None
    edges: ArrayLike | None
    half_life: float | None
    discrete: bool | None
    timezone: str | None
    bounds: Sequence[float | None] | None
    missing: ArrayLike | None
    wraps: float | None
    hold: bool | None
    keep: int | None
    frozen: bool | None
    false_events: float | None
    limits: Sequence[float | None] | None
    unit: str | None


def declare(
    api: Api, stream: str, model: Model | None = None, **fields: Unpack[Declaration]
) -> Steps[Summary]:
    """Create a stream with a model of your choice, or change how it is kept and watched."""
    call = Call("PUT", stream_path(stream), body=_declaration(model, fields))
    return (yield from api.json(call, Summary))


def set_defaults(
    api: Api, prefix: str, model: Model | None = None, **fields: Unpack[Declaration]
) -> Steps[Json]:
    """Declare all streams under a prefix, present and future. Returns all that it declares now."""
    call = Call("PUT", "/v1/defaults", {"prefix": prefix}, _declaration(model, fields))
    return (yield from api.json(call, Default)).declaration


def defaults(api: Api) -> Steps[dict[str, Json]]:
    """Each prefix's declaration."""
    found = yield from api.json(Call("GET", "/v1/defaults"), Defaults)
    return {default.prefix: default.declaration for default in found.defaults}


def delete_defaults(api: Api, prefix: str) -> Steps[None]:
    """Remove a prefix's declaration."""
    yield from api.send(Call("DELETE", "/v1/defaults", {"prefix": prefix}))


def reset(api: Api, stream: str) -> Steps[Summary]:
    """Forget all readings, and keep the declaration."""
    return (yield from api.json(Call("POST", stream_path(stream, "reset")), Summary))


def rename(api: Api, stream: str, to: str) -> Steps[Summary]:
    """Give a stream, with all that it holds, a name that no other has."""
    advice = "The stream may have been renamed: ask for its summary."
    call = Call(
        "POST", stream_path(stream, "rename"), {"to": stream_name(to)}, if_unanswered=advice
    )
    return (yield from api.json(call, Summary))


def delete(api: Api, stream: str) -> Steps[None]:
    """Remove a stream."""
    yield from api.send(Call("DELETE", stream_path(stream)))


def delete_prefix(api: Api, prefix: str, *, confirm: int | None = None) -> Steps[int]:
    """Count the streams under a prefix. Given that number as `confirm`, remove them.

    Raises:
        DensioError: Another number match by now, so none was removed; the status is 409.
    """
    advice = None if confirm is None else "The streams may have been deleted: count them again."
    query = {"prefix": prefix, "confirm": confirm}
    reply = yield from api.json(
        Call("DELETE", "/v1/streams", query, if_unanswered=advice), Deletion
    )
    return reply.matched if confirm is None else reply.deleted


def export_stream(api: Api, stream: str) -> Steps[bytes]:
    """All that a stream holds, for `import_stream`."""
    return (yield from api.send(Call("GET", stream_path(stream, "export")))).content


def import_stream(api: Api, stream: str, export: bytes, *, replace: bool = False) -> Steps[Summary]:
    """Create a stream from an export or, with `replace`, overwrite one."""
    advice = None if replace else "The stream may have been imported: ask for its summary."
    call = Call(
        "POST", stream_path(stream, "import"), {"replace": replace}, export, if_unanswered=advice
    )
    return (yield from api.json(call, Summary))


def _declaration(model: Model | None, fields: Declaration) -> bytes:
    return to_json({name: x for name, x in {"model": model, **fields}.items() if x is not None})
