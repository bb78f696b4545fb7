"""Assets: the sensors of one machine, watched together."""

from collections.abc import Sequence
from urllib.parse import quote

import msgspec

from densio_service.client.calls import Api, Call, Steps, stream_name, to_json
from densio_service.client.subscriptions import Subscription, require_rate
from densio_service.schema import Json
from densio_service.schema.assets import AssetList, AssetSummary, AssetView, SourcesView
from densio_service.schema.events import Event, StreamEvents


def declare_asset(
    api: Api,
    asset: str,
    streams: Sequence[str] | None = None,
    *,
    prefix: str | None = None,
    false_events: float | None = None,
) -> Steps[AssetView]:
    """Watch these `streams` together, or all under a `prefix`. It learns their history at once."""
    body = to_json({"streams": streams, "prefix": prefix, "false_events": false_events})
    return (yield from api.json(Call("PUT", _path(asset), body=body), AssetView))


def assets(api: Api) -> Steps[list[AssetSummary]]:
    """All of them, by name."""
    return (yield from api.json(Call("GET", "/v1/assets"), AssetList)).assets


def asset(api: Api, asset: str) -> Steps[AssetView]:
    """Its summary, each of its `sensors` against what was expected, and their `dependences`."""
    return (yield from api.json(Call("GET", _path(asset)), AssetView))


def asset_events(api: Api, asset: str) -> Steps[list[Event]]:
    """Its last events, live or not, each with its `suspects`."""
    return (yield from api.json(Call("GET", _path(asset, "/events")), StreamEvents)).events


def asset_sources(api: Api, asset: str, limit: int = 500) -> Steps[SourcesView]:
    """Its independent sources in the newest `limit` rows, and how they are mixed."""
    call = Call("GET", _path(asset, "/sources"), {"limit": limit})
    return (yield from api.json(call, SourcesView))


def subscribe_assets(api: Api, *assets: str, rate: float = 1) -> Subscription[AssetView]:
    """What `asset` gives, now and when it changes, at most `rate` times a second."""
    require_rate(rate)
    if not assets:
        raise ValueError("Name at least one asset to subscribe to.")

    def parse(message: Json) -> list[AssetView]:
        return [msgspec.convert(message, AssetView)] if message["type"] == "asset" else []

    requests = [{"asset": stream_name(name), "rate": rate} for name in assets]
    return Subscription(api, requests, parse, newest_by="name")


def delete_asset(api: Api, asset: str) -> Steps[None]:
    """Remove it. Its members stay."""
    yield from api.send(Call("DELETE", _path(asset)))


def export_asset(api: Api, asset: str) -> Steps[bytes]:
    """Its declaration and all that it has learned, for `import_asset`."""
    return (yield from api.send(Call("GET", _path(asset, "/export")))).content


def import_asset(api: Api, asset: str, export: bytes, *, replace: bool = False) -> Steps[AssetView]:
    """Create an asset from an export or, with `replace`, overwrite one."""
    advice = None if replace else "The asset may have been imported: ask for it."
    call = Call("POST", _path(asset, "/import"), {"replace": replace}, export, if_unanswered=advice)
    return (yield from api.json(call, AssetView))


def _path(asset: str, resource: str = "") -> str:
    return f"/v1/assets/{quote(stream_name(asset), safe='')}{resource}"
