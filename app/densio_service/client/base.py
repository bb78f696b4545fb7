"""The methods of both clients, each made from an operation that is written once."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, overload

import httpx

from densio_service.client import (
    assets,
    events,
    history,
    incidents,
    jobs,
    management,
    streams,
    subscriptions,
    writes,
)
from densio_service.client.calls import RETRY_SECONDS, TIMEOUT_SECONDS, Api, Call, Steps, T
from densio_service.client.subscriptions import Subscription

if TYPE_CHECKING:
    from densio_service.client.asynchronous import AsyncClient
    from densio_service.client.blocking import Client

P = ParamSpec("P")

StepResult = httpx.Response | httpx.RequestError | None
"""What came of a call. It is None at the start, and after a pause."""


@dataclass
class Done(Generic[T]):
    """An operation has ended."""

    result: T


def advance(steps: Steps[T], last: StepResult) -> Call | float | Done[T]:
    """Tell an operation how its last step went, and get its next."""
    try:
        if isinstance(last, httpx.RequestError):
            return steps.throw(last)
        return next(steps) if last is None else steps.send(last)
    except StopIteration as stop:
        return Done(stop.value)


class Method(Generic[P, T]):
    """An operation as a method, which blocks on a `Client` and is awaited on an `AsyncClient`."""

    def __init__(self, operation: Callable[Concatenate[Api, P], Steps[T]]) -> None:
        self._operation = operation

    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: object, owner: Any) -> Any:
        return owner._as_method(self._operation).__get__(client, owner)


class IteratorMethod(Generic[P, T]):
    """A subscription as a method, which gives a generator or an asynchronous one."""

    def __init__(self, subscribe: Callable[Concatenate[Api, P], Subscription[T]]) -> None:
        @wraps(subscribe)
        def method(client: "BaseClient", /, *args: P.args, **kwargs: P.kwargs) -> object:
            return client._follow(subscribe(client._api, *args, **kwargs))

        self._method: Any = method

    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    @overload
    def __get__(self, client: "Client", owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._method.__get__(client, owner)


class BaseClient(ABC):
    write = Method(writes.write)
    write_many = Method(writes.write_many)
    upload = Method(writes.upload)

    subscribe = IteratorMethod(subscriptions.subscribe)
    messages = IteratorMethod(subscriptions.messages)
    subscribe_events = IteratorMethod(events.subscribe_events)
    fleet_events = Method(events.fleet_events)
    events = Method(events.events)

    add_maintenance = Method(incidents.add_maintenance)
    maintenance = Method(incidents.maintenance)
    delete_maintenance = Method(incidents.delete_maintenance)
    incidents = Method(incidents.incidents)

    pdf = Method(streams.pdf)
    forecast = Method(streams.forecast)
    path = Method(streams.path)
    evaluate = Method(streams.evaluate)
    chain = Method(streams.chain)
    summary = Method(streams.summary)
    get = Method(streams.get)
    streams = Method(streams.streams)

    readings = Method(history.readings)
    recent = Method(history.recent)
    chart = Method(history.chart)
    export_csv = Method(history.export_csv)

    declare = Method(management.declare)
    set_defaults = Method(management.set_defaults)
    defaults = Method(management.defaults)
    delete_defaults = Method(management.delete_defaults)
    reset = Method(management.reset)
    rename = Method(management.rename)
    delete = Method(management.delete)
    delete_prefix = Method(management.delete_prefix)
    export_stream = Method(management.export_stream)
    import_stream = Method(management.import_stream)

    declare_asset = Method(assets.declare_asset)
    asset = Method(assets.asset)
    asset_events = Method(assets.asset_events)
    asset_sources = Method(assets.asset_sources)
    subscribe_assets = IteratorMethod(assets.subscribe_assets)
    delete_asset = Method(assets.delete_asset)
    export_asset = Method(assets.export_asset)
    import_asset = Method(assets.import_asset)
    assets = Method(assets.assets)

    fit = Method(jobs.fit)
    fit_transition = Method(jobs.fit_transition)
    fit_joint = Method(jobs.fit_joint)
    separate = Method(jobs.separate)
    start_fit = Method(jobs.start_fit)
    start_separation = Method(jobs.start_separation)
    job = Method(jobs.job)
    wait = Method(jobs.wait)
    result = Method(jobs.result)
    export_sources = Method(jobs.export_sources)
    cancel_job = Method(jobs.cancel_job)
    delete_job = Method(jobs.delete_job)
    jobs = Method(jobs.jobs)

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float = RETRY_SECONDS,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        """Nothing is sent until the first call.

        Args:
            url: By default DENSIO_URL, or else where `densio serve` listens.
            token: By default DENSIO_TOKEN.
            retry_seconds: How long to keep trying while the server is away or busy; 0 for no retry.
            timeout: How long one attempt may wait for the server.
        """
        self._api = Api(url, token, retry_seconds, timeout)
        self._open()

    @abstractmethod
    def _open(self) -> None:
        """Set up the pool of connections."""

    @staticmethod
    @abstractmethod
    def _as_method(operation: Callable[..., Steps[Any]]) -> Callable[..., Any]:
        """A function of the client and the operation's arguments, which carries out its steps."""

    @staticmethod
    @abstractmethod
    def _follow(subscription: Subscription[Any]) -> object:
        """A generator of what is pushed, which reconnects when the socket is lost."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._api.address!r})"
