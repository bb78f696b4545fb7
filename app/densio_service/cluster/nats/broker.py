"""What a replica asks of NATS: a connection, and streams that are sure to exist."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from nats.js.api import ConsumerConfig, DiscardPolicy, Header, StreamConfig, StreamInfo
from nats.js.errors import APIError, BadRequestError, NotFoundError, ServiceUnavailableError

from densio_service.cluster.nats.connection import Connection
from densio_service.cluster.nats.objects import Objects
from densio_service.cluster.nats.retries import REQUEST_SECONDS, UNAVAILABLE, cause_of, retry
from densio_service.errors import StartupError
from densio_service.settings import Settings

T = TypeVar("T")

OLDEST_SERVER = (2, 11)
"""The first whose new leader applies its whole log before it judges a conditional append."""

STARTUP_SECONDS = 60
"""How long a starting replica waits for JetStream, which may be electing its leaders."""

MAX_PAYLOAD = 2**20
"""What NATS takes in one message by default. Densio needs no more, and no less."""

MAX_INLINE_BYTES = MAX_PAYLOAD - 2**12
"""Larger data is stored as an object. The rest of a message is room for its envelope."""

MIN_BYTES_PER_SECOND = 2e6
"""If NATS takes data more slowly, it counts as failing."""

CLUSTER_REPLICAS = 3

BULK_FRACTION = 0.1
"""Where streams must have a size, each of the six large ones gets this part of the account."""

INDEX_FRACTION = 0.01
"""The same for the three streams that hold only names and records."""

UNLIMITED_ACCOUNT_BYTES = 10 * 2**30
"""Stands for the storage of an account that demands sizes but has no limit of its own."""

# JetStream's error codes
OFF_FOR_ACCOUNT = 10039
WRONG_LAST_SEQUENCE = 10071
NOT_CLUSTERED = 10074
MAX_BYTES_REQUIRED = 10113
OVER_A_LIMIT = {
    10002,  # the account's storage
    10026,  # its number of consumers
    10027,  # its number of streams
    10047,  # the server's storage
    10120,  # no tier for this number of replicas
}


class Broker:
    def __init__(self, client: Connection, prefix: str) -> None:
        self.client, self.prefix = client, prefix
        self.js = client.jetstream(timeout=REQUEST_SECONDS)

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

    async def ensure_stream(self, config: StreamConfig, fraction: float = INDEX_FRACTION) -> None:
        """Create it unless it exists, and wait until it has a leader."""

        async def ensure() -> None:
            try:
                info = await self.js.stream_info(str(config.name))
            except NotFoundError:
                info = await self._create(config.evolve(num_replicas=CLUSTER_REPLICAS), fraction)
            if info.cluster and not info.cluster.leader:
                raise TimeoutError("no leader")

        await _at_startup(f"provide the stream {config.name}", ensure)

    async def ensure_consumer(self, stream: str, config: ConsumerConfig) -> None:
        task = f"provide a consumer of {stream}"
        await _at_startup(task, lambda: self.js.add_consumer(stream, config))

    async def ensure_objects(self, part: str, ttl: float | None = None) -> Objects:
        """A store of objects in a stream of its own. `ttl` is their lifetime in seconds."""
        stream, subject = self.names(part)
        config = StreamConfig(stream, subjects=[f"{subject}.>"], max_msgs_per_subject=1)
        await self.ensure_stream(config.evolve(max_age=ttl), BULK_FRACTION)
        return Objects(self.js, stream, subject)

    async def _create(self, config: StreamConfig, fraction: float) -> StreamInfo:
        """Only JetStream's answer shows what it takes: a lone leaf node names a cluster too."""
        try:
            # A full stream must refuse new messages. By default it drops its oldest.
            return await self.js.add_stream(config, discard=DiscardPolicy.NEW)
        except APIError as error:
            if error.err_code == NOT_CLUSTERED and config.num_replicas != 1:
                return await self._create(config.evolve(num_replicas=1, max_bytes=None), fraction)
            if error.err_code == MAX_BYTES_REQUIRED and not config.max_bytes:
                size = await self._stream_size(config.num_replicas or 1, fraction)
                return await self._create(config.evolve(max_bytes=size), fraction)
            raise

    async def _stream_size(self, replicas: int, fraction: float) -> int:
        account = await self.js.account_info()
        tier = (account.tiers or {}).get(f"R{replicas}")
        limits = (tier or account).limits
        storage = UNLIMITED_ACCOUNT_BYTES
        if limits.max_storage > 0:  # A tier's limit counts a byte once, an account's once a copy.
            storage = limits.max_storage if tier else limits.max_storage // replicas
        size = int(fraction * storage)
        return min(size, most) if (most := limits.storage_max_stream_bytes) > 0 else size


def seconds_to_send(data: bytes) -> float:
    return len(data) / MIN_BYTES_PER_SECOND


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Broker]:
    """Raises StartupError unless this is a NATS that Densio can trust its data to."""
    async with Connection(settings).opened() as client:
        broker = Broker(client, settings.nats_prefix)
        _check_server(client)
        await _at_startup("answer", lambda: _check_jetstream(broker))
        yield broker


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
    try:
        await broker.js.account_info()
    except ServiceUnavailableError as error:
        if error.err_code in (OFF_FOR_ACCOUNT, None):  # None: nothing listens for its requests.
            raise StartupError(
                "JetStream is off in NATS. Turn it on, for the server and for this account."
            ) from None
        raise


async def _at_startup(task: str, request: Callable[[], Awaitable[T]]) -> T:
    """Wait out an election, but not a limit, which only the operator can lift."""

    async def attempt() -> T:
        try:
            return await request()
        except APIError as error:
            if error.err_code in OVER_A_LIMIT:
                raise StartupError(
                    f"JetStream refuses to {task} ({cause_of(error)}). Raise that limit, of the"
                    " account or of the server."
                ) from None
            raise

    try:
        return await retry(attempt, STARTUP_SECONDS)
    except UNAVAILABLE as error:
        raise StartupError(
            f"JetStream did not {task} within {STARTUP_SECONDS} s ({cause_of(error)}). A cluster"
            " needs three nodes with room on their disks at first, and two of them from then on."
        ) from None
