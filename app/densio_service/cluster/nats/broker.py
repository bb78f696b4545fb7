"""What a replica asks of NATS: a connection, and streams that are sure to exist."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nats.js.api import ConsumerConfig, Header, StreamConfig
from nats.js.errors import BadRequestError, NotFoundError, ServiceUnavailableError

from densio_service.cluster.nats.connection import Connection
from densio_service.cluster.nats.objects import Objects
from densio_service.cluster.nats.retries import SECONDS_PER_REQUEST, UNAVAILABLE, cause_of, retry
from densio_service.errors import StartupError
from densio_service.settings import Settings

OLDEST_SERVER = (2, 11)
"""The first whose new leader applies its whole log before it judges a conditional append."""

SECONDS_TO_ELECT = 60
"""How long a starting replica waits for JetStream, which may be starting too."""

MAX_PAYLOAD = 2**20
"""What NATS takes in one message by default. Densio needs no more, and no less."""

LARGEST_MESSAGE = MAX_PAYLOAD - 2**12
"""Of data that is sent whole. The rest is room for what wraps it."""

BYTES_A_SECOND = 2e6
"""The slowest that NATS may take data before it counts as failing."""

OFF_FOR_ACCOUNT, WRONG_LAST_SEQUENCE = 10039, 10071
"""JetStream's error codes."""


class Broker:
    def __init__(self, client: Connection, prefix: str) -> None:
        self.client, self.prefix = client, prefix
        self.js = client.jetstream(timeout=SECONDS_PER_REQUEST)
        self.copies = 3 if client.clustered else 1

    def names(self, part: str) -> tuple[str, str]:
        """The name of the stream that holds this part of the data, and its subject."""
        return f"{self.prefix}_{part}", f"{self.prefix}.{part}"

    async def append_after(self, subject: str, sequence: int, data: bytes) -> bool:
        """Compare and set: append only if that is the subject's last message, or 0 for none."""
        condition = {Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(sequence)}
        try:
            await self.js.publish(subject, data, headers=condition)
        except BadRequestError as error:
            if error.err_code != WRONG_LAST_SEQUENCE:
                raise
            return False
        return True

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
            await retry(ensure, SECONDS_TO_ELECT)
        except UNAVAILABLE as error:
            raise _not_ready(f"provide the stream {config.name}", error) from None

    async def ensure_consumer(self, stream: str, config: ConsumerConfig) -> None:
        try:
            await retry(lambda: self.js.add_consumer(stream, config), SECONDS_TO_ELECT)
        except UNAVAILABLE as error:
            raise _not_ready(f"provide a consumer of {stream}", error) from None

    async def ensure_objects(self, part: str, ttl: float | None = None) -> Objects:
        """A store of objects in a stream of its own. With `ttl`, they last so many seconds."""
        stream, subject = self.names(part)
        await self.ensure_stream(
            StreamConfig(stream, subjects=[f"{subject}.>"], max_msgs_per_subject=1, max_age=ttl)
        )
        return Objects(self.js, stream, subject)


def seconds_to_send(data: bytes) -> float:
    return len(data) / BYTES_A_SECOND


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
    if client.max_payload < MAX_PAYLOAD:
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
        await retry(check, SECONDS_TO_ELECT)
    except UNAVAILABLE as error:
        raise _not_ready("answer", error) from None


def _not_ready(task: str, error: Exception) -> StartupError:
    return StartupError(
        f"JetStream did not {task} within {SECONDS_TO_ELECT} s ({cause_of(error)}). A cluster"
        " needs three nodes with room on their disks at first, and two of them from then on."
    )
