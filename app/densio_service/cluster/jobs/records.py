"""Every job's record, in a JetStream stream with a subject for each, and this replica's copy.

The copy is read from the stream's leader, never from a follower. A replica that changes a record
notifies the others; they also poll, since a notification can be lost.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from nats.aio.msg import Msg
from nats.js.api import StreamConfig
from nats.js.errors import NotFoundError

from densio_service.background import in_background
from densio_service.cluster.nats.broker import Broker
from densio_service.cluster.nats.retries import REQUEST_SECONDS, UNAVAILABLE, retry
from densio_service.jobs.store import Change, JobRecord

POLL_SECONDS = 2

BARRIER = "mark"
"""The one subject that is not a job's. `refresh` writes an empty message to it."""


class Records:
    """Methods raise one of UNAVAILABLE when NATS fails them."""

    def __init__(self, broker: Broker) -> None:
        self._broker, self._js = broker, broker.js
        self._stream, self._subject = broker.names("jobs")
        self._notifications = f"{broker.prefix}.job-news"
        self.jobs: dict[str, JobRecord] = {}
        self._sequences: dict[str, int] = {}  # of the last message of each job, and of BARRIER
        self._position = 0  # of the last message read
        self._reading, self._stale = asyncio.Lock(), asyncio.Event()

    async def ensure(self) -> None:
        await self._broker.ensure_stream(
            StreamConfig(self._stream, subjects=[self._at("*")], max_msgs_per_subject=1)
        )

    @asynccontextmanager
    async def following(self, on_change: Callable[[str], None]) -> AsyncIterator[None]:
        async def on_notification(_: Msg) -> None:
            self._stale.set()

        self._on_change = on_change
        await self._broker.client.subscribe(self._notifications, cb=on_notification)
        async with in_background(self._keep_reading()):
            yield

    async def refresh(self) -> None:
        """Bring the copy up to date with every change that has been acknowledged."""

        async def attempt() -> None:
            # A leader that is cut off answers reads for some seconds more, but takes no write.
            await self._js.publish(self._at(BARRIER))
            await self._catch_up()

        await retry(attempt, REQUEST_SECONDS)

    async def create(self, job: JobRecord) -> None:
        await retry(lambda: self._write(job, after=0))
        await retry(self._catch_up)

    async def update(self, job_id: str, change: Change) -> None:
        """Apply the change to the newest record, again if another replica's came between."""

        async def attempt() -> None:
            await self._catch_up()
            while (job := self.jobs.get(job_id)) and (changed := change(job)) != job:
                written = await self._write(changed, after=self._sequences[job_id])
                await self._catch_up()
                if written:
                    return

        await retry(attempt)

    async def remove(self, job_id: str) -> None:
        await retry(lambda: self._js.purge_stream(self._stream, subject=self._at(job_id)))
        self._forget(job_id)
        await self._broker.client.publish(self._notifications)

    async def _write(self, job: JobRecord, after: int) -> bool:
        written = await self._broker.append_after(self._at(job.id), after, msgspec.json.encode(job))
        await self._broker.client.publish(self._notifications)
        return written

    async def _keep_reading(self) -> None:
        while True:
            with suppress(*UNAVAILABLE):
                await self._catch_up()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._stale.wait()
            self._stale.clear()

    async def _catch_up(self) -> None:
        async with self._reading:
            with suppress(NotFoundError):
                while True:
                    await self._read_next()
            # A removal leaves no message to read, and shows only in the stream's counts.
            state = (await self._js.stream_info(self._stream)).state
            if (state.last_seq, state.messages) != (self._position, len(self._sequences)):
                await self._forget_removed()

    async def _read_next(self) -> None:
        message = await self._js.get_msg(self._stream, self._position + 1, self._at("*"), next=True)
        assert message.subject
        assert message.seq
        key = message.subject.rpartition(".")[2]
        self._position = self._sequences[key] = message.seq
        if message.data:
            self.jobs[key] = msgspec.json.decode(message.data, type=JobRecord)
            self._on_change(key)

    async def _forget_removed(self) -> None:
        state = (await self._js.stream_info(self._stream, self._at("*"))).state
        if state.last_seq < self._position:
            raise TimeoutError("a former leader answered")
        for job_id in [key for key in self.jobs if self._at(key) not in (state.subjects or {})]:
            self._forget(job_id)

    def _forget(self, job_id: str) -> None:
        if self.jobs.pop(job_id, None):
            del self._sequences[job_id]
            self._on_change(job_id)

    def _at(self, key: str) -> str:
        return f"{self._subject}.{key}"
