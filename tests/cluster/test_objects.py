"""The broker's streams and objects, on three nodes that fail."""

import asyncio
import random
from functools import partial

import pytest
from nats.js.api import DiscardPolicy
from nats.js.errors import APIError

from densio_service.cluster.nats.broker import connect
from densio_service.cluster.nats.objects import CHUNK_BYTES, MissingObjectError
from densio_service.cluster.nats.retries import retry
from densio_service.settings import Settings


def run(nats, scenario):
    async def main():
        async with connect(Settings(nats=nats.url, nats_prefix=scenario.__name__)) as broker:
            # As when replicas start together.
            stores = await asyncio.gather(*(broker.ensure_objects("blobs") for _ in range(3)))
            await scenario(broker, stores[0])

    asyncio.run(main())


def test_a_small_object_is_one_message(nats):
    async def small(broker, objects):
        await objects.put("a", b"two\nlines")
        assert await objects.get("a") == b"two\nlines"
        assert await objects.names() == ["a"]
        assert (await broker.js.stream_info(objects.stream)).state.last_seq == 1
        await objects.delete("a")
        assert await objects.names() == []

    run(nats, small)


def test_objects_are_replaced_and_deleted_without_a_trace(nats, tmp_path):
    async def plain(broker, objects):
        for size in 0, 1, 9 * CHUNK_BYTES + 1, CHUNK_BYTES:
            data = random.Random(size).randbytes(size)
            (tmp_path / "data").write_bytes(data)
            await objects.put_file("a", tmp_path / "data")
            assert await objects.get("a") == data
        info = await broker.js.stream_info(objects.stream)
        assert (info.state.messages, info.config.num_replicas) == (3, 3)
        assert await objects.names() == ["a"]
        await objects.delete("a")
        with pytest.raises(MissingObjectError):
            await objects.get("a")
        assert (await broker.js.stream_info(objects.stream)).state.messages == 0

    run(nats, plain)


def test_transfers_outlast_a_paused_node_and_a_dead_leader(nats, tmp_path):
    data = random.Random(0).randbytes(100 * CHUNK_BYTES)
    (tmp_path / "data").write_bytes(data)

    async def faults(broker, objects):
        own = next(node for node in nats.nodes if node.port == broker.client.connected_url.port)
        upload = asyncio.create_task(objects.put_file("a", tmp_path / "data"))
        while not await objects.names():
            pass
        own.pause()
        for _ in range(100):  # More than the socket's buffers hold.
            await broker.client.publish("nowhere", data[:CHUNK_BYTES])
        await upload
        own.resume()
        await asyncio.to_thread(nats.start)

        chunks = objects.chunks("a")
        first = await anext(chunks)
        nats.leader(objects.stream).kill()
        assert b"".join([first] + [chunk async for chunk in chunks]) == data

    run(nats, faults)


def test_an_upload_that_does_not_fit_can_be_deleted_whole(nats, monkeypatch):
    monkeypatch.setattr("densio_service.cluster.nats.objects.retry", partial(retry, seconds=0.5))

    async def full(broker, objects):
        config = (await broker.js.stream_info(objects.stream)).config
        await broker.js.update_stream(config, max_bytes=3 * CHUNK_BYTES, discard=DiscardPolicy.NEW)
        with pytest.raises(APIError):
            await objects.put("a", bytes(20 * CHUNK_BYTES))
        assert await objects.names() == ["a"]
        await objects.delete("a")
        await asyncio.sleep(0.5)
        assert (await broker.js.stream_info(objects.stream)).state.messages == 0

    run(nats, full)
