"""Events: asked for, or followed on a socket."""

import msgspec

from densio_service.client.calls import Api, Call, Steps, logger, stream_name, stream_path
from densio_service.client.inputs import Moment, span_query
from densio_service.client.subscriptions import Subscription
from densio_service.schema import Json
from densio_service.schema.events import Event, EventKind, FleetEvent, FleetEvents, StreamEvents


def events(api: Api, stream: str, start: Moment = None, end: Moment = None) -> Steps[list[Event]]:
    """A stream's events in a span, or else its latest, oldest first. Not only the live ones."""
    call = Call("GET", stream_path(stream, "events"), span_query(start, end))
    return (yield from api.json(call, StreamEvents)).events


def fleet_events(
    api: Api,
    *,
    stream: str | None = None,
    prefix: str = "",
    kind: EventKind | None = None,
    after: int | None = None,
    limit: int | None = None,
    start: Moment = None,
    end: Moment = None,
) -> Steps[FleetEvents]:
    """A page of the fleet's live events: the newest, or those that follow the id `after`."""
    query = {"stream": stream, "prefix": prefix, "kind": kind, "after": after, "limit": limit}
    call = Call("GET", "/v1/events", {**query, **span_query(start, end)})
    return (yield from api.json(call, FleetEvents))


def subscribe_events(
    api: Api, stream: str | None = None, *, prefix: str = "", after: int | None = None
) -> Subscription[FleetEvent]:
    """Each live event once: of one stream, of those whose names start with `prefix`, or of all.

    It begins after the id `after`, or else when the first event is asked for. A lost connection is
    made anew, and what was raised meanwhile is fetched.
    """
    name = None if stream is None else stream_name(stream)
    request: Json = {"view": "events", "stream": name, "prefix": prefix, "after": after}

    def parse(message: Json) -> list[FleetEvent]:
        if message["type"] == "subscribed":
            if request["after"] is None:
                request["after"] = message["last"]
            return []
        page = msgspec.convert(message, FleetEvents)
        if page.missed:
            logger.warning("The server no longer has all events after %d.", request["after"])
        request["after"] = page.last
        return page.events

    return Subscription(api, [request], parse)
