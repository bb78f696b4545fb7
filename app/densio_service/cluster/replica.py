"""Puts a replica together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from densio_service.cluster.jobs.store import cluster_jobs
from densio_service.cluster.nats.broker import connect
from densio_service.cluster.routing.peers import Peers
from densio_service.cluster.routing.router import RoutedStreams
from densio_service.cluster.storage.store import NatsStorage
from densio_service.core.shards import Shard
from densio_service.jobs.scheduler import Scheduler
from densio_service.runtime.streams import Streams
from densio_service.settings import Settings
from densio_service.subscriptions import Hub

LARGE_MESSAGE_TTL_SECONDS = 300


@asynccontextmanager
async def replica(hub: Hub, settings: Settings) -> AsyncIterator[tuple[Streams, Scheduler]]:
    """The cluster's streams and jobs, yet to be run. Raises StartupError if NATS cannot serve."""
    async with connect(settings) as broker:
        shard = Shard(*settings.shard_pair)
        storage = await NatsStorage.open(broker, shard)
        large_messages = await broker.ensure_objects("parcels", ttl=LARGE_MESSAGE_TTL_SECONDS)
        peers = Peers(broker, large_messages, shard, storage.replica)
        streams = RoutedStreams(storage, peers, hub, settings)
        yield streams, await cluster_jobs(broker, hub, settings)
