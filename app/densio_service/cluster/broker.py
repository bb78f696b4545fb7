"""What a replica asks of NATS: a connection, and streams that are sure to exist."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nats.js.api import ConsumerConfig, StreamConfig
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from densio_service.cluster.connection import Connection
from densio_service.cluster.objects import CHUNK_BYTES, Objects
from densio_service.cluster.retries import SECONDS_PER_REQUEST, UNAVAILABLE, insist
from densio_service.errors import StartupError
from densio_service.settings import Settings

__all__ = ["UNAVAILABLE", "Broker", "connect"]

OLDEST_SERVER = (2, 11)
"""The first whose new leader applies its whole log before it judges a conditional append."""

SECONDS_TO_ELECT = 60
"""How long a starting replica waits for JetStream, which may be starting too."""

OFF_FOR_ACCOUNT = 10039
"""One of JetStream's error codes."""


class Broker:
    def __init__(self, client: Connection, prefix: str) -> None:
        self.client, self.prefix = client, prefix
        self.js = client.jetstream(timeout=SECONDS_PER_REQUEST)
        self.copies = 3 if client.clustered else 1

    async def ensure_stream(self, config: StreamConfig) -> None:
        """Create it with `copies` replicas, unless it exists, and wait until it has a leader."""

        async def ensure() -> None:
            try:
                info = await self.js.stream_info(str(config.name))
            except NotFoundError:
                info = await self.js.add_stream(config, num_replicas=self.copies)
            if info.cluster and not info.cluster.leader:
                raise TimeoutError("no leader")

        try:
            await insist(ensure, SECONDS_TO_ELECT)
        except UNAVAILABLE as error:
            raise _not_ready(f"provide the stream {config.name}", error) from None

    async def ensure_consumer(self, stream: str, config: ConsumerConfig) -> None:
        try:
            await insist(lambda: self.js.add_consumer(stream, config), SECONDS_TO_ELECT)
        except UNAVAILABLE as error:
            raise _not_ready(f"provide a consumer of {stream}", error) from None

    async def ensure_objects(self, name: str, ttl: float | None = None) -> Objects:
        """The store in the stream PREFIX_NAME. With `ttl`, objects last so many seconds."""
        stream, subject = f"{self.prefix}_{name}", f"{self.prefix}.{name}"
        await self.ensure_stream(
            StreamConfig(stream, subjects=[f"{subject}.>"], max_msgs_per_subject=1, max_age=ttl)
        )
        return Objects(self.js, stream, subject)


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Broker]:
    """Raises StartupError unless this is a NATS that Densio can trust its data to."""
    client = Connection()
    try:
        await client.open(settings)
        broker = Broker(client, settings.nats_prefix)
        _check_server(client)
        await _check_jetstream(broker)
        yield broker
    finally:
        await client.shut()


def _check_server(client: Connection) -> None:
    version = client.connected_server_version
    if (version.major, version.minor) < OLDEST_SERVER:
        oldest = ".".join(map(str, OLDEST_SERVER))
        raise StartupError(
            f"nats-server {version.major}.{version.minor}.{version.patch} can lose or double a"
            f" write when its leader changes. Upgrade every node to {oldest} or later."
        )
    if client.max_payload < 4 * CHUNK_BYTES:
        raise StartupError("NATS takes only small messages. Set its max_payload to 1MB or more.")


async def _check_jetstream(broker: Broker) -> None:
    async def check() -> None:
        try:
            await broker.js.account_info()
        except ServiceUnavailableError as error:
            if error.err_code == OFF_FOR_ACCOUNT or not broker.client.has_jetstream:
                raise StartupError(
                    "JetStream is off in NATS. Turn it on, for the server and for this account."
                ) from None
            raise

    try:
        await insist(check, SECONDS_TO_ELECT)
    except UNAVAILABLE as error:
        raise _not_ready("answer", error) from None


def _not_ready(task: str, error: Exception) -> StartupError:
    cause = error.description if isinstance(error, APIError) else error
    return StartupError(
        f"JetStream did not {task} within {SECONDS_TO_ELECT} s ({cause or 'no answer'}). A cluster"
        " needs three nodes with room on their disks at first, and two of them from then on."
    )
