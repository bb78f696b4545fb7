"""What a socket can subscribe to: a view of a stream or an asset, the fleet's events, or a job."""

from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
from msgspec.structs import asdict
from pydantic import Field

from densio_service import limits
from densio_service.api.jobs import report
from densio_service.api.service import Service
from densio_service.api.views import ForecastOptions, PathOptions
from densio_service.api.websocket.outbox import MessageId, Render, error_message
from densio_service.api.websocket.session import Session
from densio_service.asset_names import address_of
from densio_service.core.event_feed import EventSelection
from densio_service.errors import Problem
from densio_service.jobs.scheduler import topic
from densio_service.readings import checked_name
from densio_service.runtime.assets.queries import ShowAsset
from densio_service.runtime.assets.separator import SOURCE_ROWS
from densio_service.runtime.queries import Show
from densio_service.runtime.views import Ahead
from densio_service.schema import Json
from densio_service.schema.jobs import JobMessage
from densio_service.schema.views import View
from densio_service.subscriptions import EVENTS

VIEW_OF_OPTION = {"at": "forecast", "until": "path", "above": "path", "below": "path"}


class SubscriptionOptions(ForecastOptions, PathOptions):
    view: View | Literal["events"] = "pdf"
    rate: float = Field(10, ge=0, le=limits.PUSH_RATE)  # pushes a second; 0 for none
    after: int | None = Field(None, ge=0)  # for events


class Subscribe(SubscriptionOptions):
    type: Literal["subscribe", "unsubscribe"]
    id: MessageId = None
    token: str = ""
    stream: str | None = None
    view: View | Literal["events", "sources"] = "pdf"  # type: ignore[assignment]
    asset: str | None = None
    job: str | None = None
    prefix: str = ""  # for events


async def subscribe(service: Service, session: Session, message: Subscribe) -> Json:
    rate = message.rate if message.type == "subscribe" else 0
    name = None if message.stream is None else checked_name(message.stream)
    reply = {"type": f"{message.type}d"}
    if message.asset is not None and name is None and message.job is None:
        view = _subscribe_to_asset(service, session, checked_name(message.asset), message, rate)
        return reply | {"asset": message.asset, "view": view}
    if message.asset is not None or message.view == "sources":
        raise Problem(422, 'Name an "asset" alone. Only that has the view "sources".')
    if message.job is not None and name is None:
        await subscribe_to_job(service, session, message.job, rate)
        return reply | {"job": message.job}
    if message.job is None and message.view == "events":
        selection = EventSelection(after=message.after, stream=name, prefix=message.prefix)
        last = await _subscribe_to_events(service, session, selection, rate)
        return reply | {"stream": name, "view": "events", "last": last}
    if message.job is None and name is not None and not message.prefix:
        await subscribe_to_stream(service, session, name, message, rate)
        return reply | {"stream": name, "view": message.view}
    raise Problem(422, 'Name a "stream", an "asset" or a "job", or ask for "view": "events".')


async def subscribe_to_stream(
    service: Service, session: Session, name: str, options: SubscriptionOptions, rate: float
) -> None:
    if options.view == "events":
        selection = EventSelection(after=options.after, stream=name)
        await _subscribe_to_events(service, session, selection, rate)
        return
    view = options.view
    for option, owner in VIEW_OF_OPTION.items():
        if getattr(options, option) is not None and view != owner:
            raise Problem(422, f'{option}: It is an option of "view": "{owner}".')
    ahead = {"forecast": options.forecast, "path": options.path}.get(view, Ahead)

    def render() -> Awaitable[bytes]:  # A relative time moves on with each push.
        return service.streams.peek(Show(name, view, options.grid, ahead()))

    session.subscribe((name, view), name, rate, _on_change(render, {"stream": name}))


def _subscribe_to_asset(
    service: Service, session: Session, name: str, message: Subscribe, rate: float
) -> str:
    """Returns the view."""
    address, view = address_of(name), "sources" if message.view == "sources" else "asset"
    if view == "asset" and "view" in message.model_fields_set:
        raise Problem(422, 'view: For an asset, leave it out or give "sources".')

    async def render() -> bytes:
        if view == "asset":
            return await service.streams.peek(ShowAsset(address))
        return msgspec.json.encode(await service.separator.view(address, SOURCE_ROWS))

    session.subscribe((address, view), address, rate, _on_change(render, {"asset": name}))
    return view


async def subscribe_to_job(service: Service, session: Session, job_id: str, rate: float) -> None:
    async def render() -> bytes:
        job = service.jobs.last_seen(job_id)
        return msgspec.json.encode(await report(service.jobs, job, JobMessage))

    if rate:
        await service.jobs.find(job_id)
    session.subscribe(topic(job_id), topic(job_id), rate, _on_change(render, {"job": job_id}))


async def _subscribe_to_events(
    service: Service, session: Session, selection: EventSelection, rate: float
) -> int:
    """Push each event once, none skipped. Returns the id after which the pushes begin."""
    await service.streams.read_barrier()  # `after` may come from a replica that is ahead.
    first = after = service.streams.feed.last if selection.after is None else selection.after

    async def render() -> bytes | None:
        nonlocal after
        service.streams.require_current()
        wanted = selection.model_copy(update={"after": after, "limit": limits.EVENT_PAGE})
        page = service.streams.feed.read(wanted)
        after = page.last
        if after < service.streams.feed.last:
            service.hub.notify([EVENTS])
        has_events = page.events or page.missed
        return msgspec.json.encode({"type": "events"} | asdict(page)) if has_events else None

    session.subscribe((EVENTS, selection.stream, selection.prefix), EVENTS, rate, render)
    return first


def _on_change(render: Callable[[], Awaitable[bytes]], subject: dict[str, str]) -> Render:
    """A function that gives the rendering if it has changed, or says once that it is gone."""
    last: int | None = None

    async def changed() -> bytes | None:
        nonlocal last
        try:
            text = await render()
        except Problem as problem:
            if problem.status == 503:
                raise
            if problem.status == 422:  # The stream has passed the time asked for, or has no times.
                news = error_message(problem)
            elif last is None:  # It has not been there yet.
                return None
            else:
                news = {"type": "deleted" if problem.status == 404 else "reset"}
            text = msgspec.json.encode(news | subject)
        before, last = last, hash(text)
        return None if last == before else text

    return changed
