"""The shared storage by itself, on a real NATS."""

import asyncio
import uuid
from contextlib import asynccontextmanager

import msgspec
import pytest

from densio_service.cluster.nats.broker import connect
from densio_service.cluster.storage.log import Kind, Message, decode_message
from densio_service.cluster.storage.snapshots import Manifest
from densio_service.cluster.storage.store import NatsStorage
from densio_service.core.shards import Shard
from densio_service.errors import StartupError
from densio_service.settings import Settings
from densio_service.storage.protocol import FORMAT
from tests.folds import Recording, checkpoint_of


@pytest.fixture
def run(shared_nats):
    """Runs a scenario with a broker of a new prefix, whose streams exist."""

    async def main(scenario):
        async with connect(Settings(nats=shared_nats.url, nats_prefix=uuid.uuid4().hex)) as broker:
            await NatsStorage.open(broker, Shard(0, 1))
            async with asyncio.timeout(60):
                await scenario(broker)

    return lambda scenario: asyncio.run(main(scenario))


@asynccontextmanager
async def opened(broker, fold):
    storage = await NatsStorage.open(broker, Shard(0, 1))
    async with storage.feeding(fold):
        yield storage


async def log_entry(broker, version, body):
    message = msgspec.msgpack.encode(Message(version, "another", 0, Kind.ENTRY, body))
    await broker.js.publish(broker.names("log")[1], message)


async def last_sequences(broker):
    streams = (broker.names(part)[0] for part in ("log", "manifest", "snapshots"))
    return [(await broker.js.stream_info(stream)).state.last_seq for stream in streams]


@pytest.mark.parametrize("version", [2, FORMAT + 1])
@pytest.mark.parametrize("part", ["log", "manifest"])
def test_an_unknown_format_is_refused_untouched(run, version, part):
    async def scenario(broker):
        await log_entry(broker, 3, b"known")
        if part == "log":
            await log_entry(broker, version, b"unknown")
        else:
            await broker.js.publish(broker.names(part)[1], msgspec.json.encode(Manifest(version)))
        before = await last_sequences(broker)
        with pytest.raises(StartupError, match=f"has format {version}, "):
            async with opened(broker, Recording()):
                pass
        assert await last_sequences(broker) == before

    run(scenario)


def test_opening_a_released_log_marks_it_and_later_released_entries_count_nowhere(run):
    async def scenario(broker):
        await log_entry(broker, 3, b"before")
        async with opened(broker, fold := Recording()) as storage:
            last = await broker.js.get_last_msg(*broker.names("log"))
            assert decode_message(last.data).format == FORMAT
            await log_entry(broker, 3, b"was in flight")
            await storage.append(b"", int)
            assert fold.entries == [b"before"]
            await storage.save(checkpoint_of(storage.position, {}))
            await log_entry(broker, 3, b"is the first after the snapshots")
        async with opened(broker, cold := Recording()):
            assert cold.entries == []

    run(scenario)


@pytest.mark.parametrize("ask", [lambda s: s.get_blobs(["gone"]), lambda s: s.list_blobs()])
def test_a_lagging_replica_catches_up_before_it_says_which_blobs_there_are(run, ask):
    async def scenario(broker):
        async with opened(broker, fold := Recording()) as storage:
            take = storage._take

            async def take_slowly(*arguments):
                await asyncio.sleep(0.1)
                await take(*arguments)

            storage._take = take_slowly
            await log_entry(broker, FORMAT, b"lets it go")
            assert not any(await ask(storage))
            assert fold.entries == [b"lets it go"]

    run(scenario)
