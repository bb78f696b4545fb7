"""The state that this process holds. The storage feeds it, and the rest of the runtime reads it."""

import asyncio
import os
import sys
import traceback
from collections import Counter
from time import perf_counter

from densio_service.core.commands import Entry, EntryHeader
from densio_service.core.outcomes import Result
from densio_service.core.registry import BUGS
from densio_service.core.shards import Shard
from densio_service.core.state import State
from densio_service.core.stream import Stream
from densio_service.errors import Problem
from densio_service.runtime.views import Views
from densio_service.scheduling import SLICE_SECONDS, yield_to_loop
from densio_service.subscriptions import EVENTS, Hub


class FailStop:
    """Ends the process if the fold fails for a reason outside the log, such as a lack of memory.

    The state then no longer follows from the log. Ending as a kill does saves and trims nothing,
    and needs no memory, and the next start replays all that was acknowledged.
    """

    __slots__ = ("_stream",)

    def __init__(self, stream: str | None = None) -> None:
        self._stream = stream

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, (Problem, *BUGS)):
            try:
                cause = " ".join("".join(traceback.format_exception_only(error)).split())
                if self._stream is not None and not hasattr(error, "__notes__"):
                    cause += f" in stream {self._stream!r}"
                advice = "Nothing acknowledged is lost. Remove the cause, and start it again."
                print(f"The server must stop: {cause}. {advice}", file=sys.stderr, flush=True)
            finally:
                os._exit(1)


class LocalShard:
    """A `Fold`. Whatever changes the state goes through it, and so under `FailStop`."""

    def __init__(self, shard: Shard, hub: Hub) -> None:
        self.state, self.views, self._hub = State(shard), Views(), hub
        self._learning = asyncio.Lock()  # One stream learns at a time, so that the pauses count.
        self._unanswered = Counter[str]()  # writes that wait for their stream to learn them

    def begin(self, sequence: int, global_state: bytes | None) -> None:
        with FailStop():
            self.state.begin(sequence, global_state)
        self._hub.notify_all()

    def restore(self, name: str, sequence: int, snapshot: bytes) -> None:
        with FailStop():
            self.state.restore(name, sequence, snapshot)
        self._hub.notify([name])

    def replay(self, sequence: int, data: bytes) -> None:
        with FailStop():
            entry = self.state.replay(sequence, data)
        self._notify(entry)

    def apply(self, entry: Entry, sequence: int) -> list[Result]:
        with FailStop():
            results = self.state.apply(entry, sequence)
        self._notify(entry)
        return results

    def _notify(self, entry: EntryHeader) -> None:
        if self._hub.subscriptions:
            self._hub.notify(entry.stream_names())
            self._hub.notify(address for address, _ in entry.assets)
            self._hub.notify([EVENTS] if entry.alerts else [])

    def load(self, name: str) -> Stream | None:
        """The stream, which may have readings yet to learn."""
        with FailStop(name):
            return self.state.streams.get(name)

    async def learn_write(self, name: str) -> None:
        """Flush the stream for a write whose answer waits for that."""
        self._unanswered[name] += 1
        try:
            await self.flushed(name)
        finally:
            self._unanswered[name] -= 1
            if not self._unanswered[name]:
                del self._unanswered[name]

    async def flushed(self, name: str, *, in_passing: bool = False) -> Stream | None:
        """The stream, once it has learned all that it accepted. Other requests go on meanwhile.

        Work on the whole fleet takes a stream `in_passing`: it waits for no unanswered write, so
        that one large batch holds up nobody else.
        """
        while (stream := self.load(name)) and stream.learner.is_behind:
            if in_passing and name in self._unanswered:
                return stream
            async with self._learning:
                deadline = perf_counter() + SLICE_SECONDS
                with FailStop(name):
                    while stream.learner.is_behind and perf_counter() < deadline:
                        stream.learner.learn_next_chunk()
                if stream.learner.is_behind:
                    await yield_to_loop()
        if stream:
            with FailStop(name):
                stream.flush()
        return stream
