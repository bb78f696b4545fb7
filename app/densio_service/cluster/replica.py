"""Puts a replica together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from densio_service.cluster.broker import connect
from densio_service.cluster.jobs.store import cluster_jobs
from densio_service.cluster.peers import Peers
from densio_service.cluster.router import RoutedStreams
from densio_service.cluster.storage import NatsStorage
from densio_service.core.shards import Shard
from densio_service.jobs.scheduler import Scheduler
from densio_service.runtime.committer import Engine
from densio_service.runtime.streams import LocalStreams
from densio_service.settings import Settings
from densio_service.subscriptions import Hub

SECONDS_A_PARCEL_LASTS = 300


@asynccontextmanager
async def replica(hub: Hub, settings: Settings) -> AsyncIterator[tuple[LocalStreams, Scheduler]]:
    """The cluster's streams and jobs, yet to be run. Raises StartupError if NATS cannot serve."""
    async with connect(settings) as broker:
        shard = Shard(*settings.shard_pair)
        storage = await NatsStorage.open(broker, shard)
        parcels = await broker.ensure_objects("parcels", ttl=SECONDS_A_PARCEL_LASTS)
        peers = Peers(broker, parcels, shard, storage.replica)
        streams = RoutedStreams(Engine(storage, hub, settings), storage, peers)
        yield streams, await cluster_jobs(broker, hub, settings)
