"""The ids of unfinished jobs, in a JetStream work queue that all replicas pull from.

A replica sends heartbeats for the id that it works on. When they stop, JetStream redelivers the id
to another.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, RetentionPolicy, StreamConfig

from densio_service.background import in_background
from densio_service.cluster.nats.broker import Broker
from densio_service.cluster.nats.retries import UNAVAILABLE, retry
from densio_service.jobs.store import JobRecord

ACK_WAIT_SECONDS = 15
"""A replica that sends no heartbeat for this long is taken for dead. NATS fails over sooner."""

HEARTBEAT_SECONDS = 2
PULL_SECONDS = 2
CONSUMER = "workers"


class WorkQueue:
    """Methods raise one of UNAVAILABLE when NATS fails them, but `take` waits."""

    def __init__(self, broker: Broker, jobs: Mapping[str, JobRecord]) -> None:
        self._broker, self._js, self._jobs = broker, broker.js, jobs
        self._stream, self._subject = broker.names("job_queue")
        self._pulling = asyncio.Lock()  # One pull at a time, so that replicas take turns.

    async def ensure(self) -> None:
        await self._broker.ensure_stream(
            StreamConfig(
                self._stream, subjects=[self._at("*")], retention=RetentionPolicy.WORK_QUEUE
            )
        )
        consumer = ConsumerConfig(
            durable_name=CONSUMER,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=ACK_WAIT_SECONDS,
            max_ack_pending=-1,
        )
        await self._broker.ensure_consumer(self._stream, consumer)
        self._pulls = await self._js.pull_subscribe_bind(CONSUMER, self._stream)

    async def put(self, job_id: str) -> None:
        """Queue a job, unless it is in the queue already."""
        await retry(lambda: self._broker.append_after(self._at(job_id), 0, job_id.encode()))

    async def restore_missing(self) -> None:
        """Queue the jobs whose replica died just after it had recorded them."""
        if unfinished := [job.id for job in self._jobs.values() if not job.finished]:
            info = await self._js.stream_info(self._stream, self._at("*"))
            for job_id in unfinished:
                if self._at(job_id) not in (info.state.subjects or {}):
                    await self.put(job_id)

    @asynccontextmanager
    async def take(self) -> AsyncIterator[str]:
        """Hold the next id until the block ends. It then leaves the queue if its job is over."""
        message = await self._pull()
        job_id = message.data.decode()
        try:
            async with in_background(self._send_heartbeats(message)):
                yield job_id
        finally:
            job = self._jobs.get(job_id)
            with suppress(*UNAVAILABLE):  # The id is then redelivered, which is harmless.
                if job is None or job.finished:
                    await message.ack()
                elif job.status == "queued":
                    await message.nak()

    async def _pull(self) -> Msg:
        async with self._pulling:
            while True:
                with suppress(*UNAVAILABLE):
                    return (await self._pulls.fetch(1, PULL_SECONDS))[0]
                await asyncio.sleep(0.02)  # In an outage, a pull can fail at once.

    async def _send_heartbeats(self, message: Msg) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(*UNAVAILABLE):
                await message.in_progress()

    def _at(self, job_id: str) -> str:
        return f"{self._subject}.{job_id}"
