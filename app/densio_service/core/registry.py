"""Streams by name, and what each command does to one. No I/O, no clock."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from itertools import chain

import msgspec

from densio_service.core.commands import (
    Alert,
    AnyCommand,
    Declare,
    Delete,
    Import,
    Point,
    Refuse,
    Reset,
    Silence,
    Write,
    decode_snapshot,
    encode,
)
from densio_service.core.declaration import Declaration
from densio_service.core.outcomes import Changed, Result
from densio_service.core.reports import summarise
from densio_service.core.stream import Stream
from densio_service.core.unloaded import MOST_BYTES, Sleeper
from densio_service.errors import Problem, internal_error
from densio_service.scheduling import in_turns, make_way, one_by_one

logger = logging.getLogger(__name__)

UNDECLARED = Declaration()
WRITES = Point, Write
STREAMS_A_TURN = 250


class Fleet:
    """A command depends on no stream but its own. Getting a stream that is asleep wakes it."""

    def __init__(self) -> None:
        self.awake: dict[str, Stream] = {}
        self.asleep: dict[str, Sleeper] = {}
        self.orphans: set[Alert] = set()  # untold events of deleted or replaced streams
        self._learning = asyncio.Lock()  # One lot is learned at a time, over all streams.

    def __len__(self) -> int:
        return len(self.awake) + len(self.asleep)

    def __contains__(self, name: str) -> bool:
        return name in self.awake or name in self.asleep

    def __iter__(self) -> Iterator[str]:
        return chain(self.awake, self.asleep)

    def __getitem__(self, name: str) -> Stream:
        if stream := self.get(name):
            return stream
        raise Problem(404, f"There is no stream named {name!r}. Posting a reading creates it.")

    def get(self, name: str) -> Stream | None:
        if name in self.asleep:
            self._wake(name)
        return self.awake.get(name)

    async def settled(self, name: str) -> Stream | None:
        """Like `get`, but first learn any lots, with other requests served after each one."""
        while (stream := self.get(name)) and stream.has_lots:
            async with self._learning:
                stream.learn_a_lot()
                await make_way()
        return stream

    async def wake_all(self) -> None:
        async for name in one_by_one(self.asleep):
            with suppress(Problem):
                await self.settled(name)

    async def awake_in_turns(self) -> AsyncIterator[list[tuple[str, Stream]]]:
        """Names with their streams, a few at a time. A list of all would set off a full GC."""
        async for names in in_turns(self.awake, STREAMS_A_TURN):
            yield [(name, self.awake[name]) for name in names if name in self.awake]

    def postpone(
        self, commands: list[AnyCommand], sequence: int, arrival: float, false_events: float
    ) -> None:
        """Like `apply`, when nobody waits for the results. A write need not wake its stream."""
        asleep = self.asleep
        for command in commands:
            sleeper, is_write = asleep.get(command.stream), type(command) in WRITES
            if sleeper is None and is_write and command.stream not in self.awake:
                sleeper = asleep[command.stream] = Sleeper()
            if sleeper and is_write and len(sleeper.encoded) < MOST_BYTES:
                sleeper.encoded += encode((command, sequence, arrival, false_events))
                sleeper.count += 1
            else:
                self.apply(command, sequence, arrival, false_events)

    def mark_told(self, alert: Alert) -> None:
        self.orphans.discard(alert)
        if sleeper := self.asleep.get(alert.stream):
            sleeper.told.append(alert.event)
        elif stream := self.awake.get(alert.stream):
            stream.incidents.mark_told(alert.event)

    def clear(self) -> None:
        for part in self.awake, self.asleep, self.orphans:
            part.clear()

    def _wake(self, name: str) -> None:
        sleeper = self.asleep[name]
        if sleeper.snapshot is not None:
            try:
                self.awake[name] = Stream.restored(decode_snapshot(sleeper.snapshot))
            except ValueError as error:  # It stays asleep, so its snapshot is never replaced.
                raise Problem(
                    500, f"The stored stream {name!r} cannot be loaded: {error}"
                ) from None
            self.awake[name].sequence = sleeper.sequence
        del self.asleep[name]
        for logged in sleeper.commands():
            self.apply(*logged)
        for event in sleeper.told:
            self.mark_told(Alert(name, event))

    def apply(
        self, command: AnyCommand, sequence: int, arrival: float, false_events: float
    ) -> Result:
        """Never raises: the command is in the log, and must not stop every later replay."""
        name = command.stream
        try:
            if not isinstance(command, WRITES):
                return self._change(command, sequence, arrival)
            stream = (
                self.awake.get(name)
                or self.get(name)
                or self._put(name, Stream(UNDECLARED, arrival))
            )
            stream.sequence = sequence
            if stream.default_false_events != false_events:
                stream.use_default(false_events)
            if not isinstance(command, Point):
                return stream.write(command, arrival)
            if stream.defer(command, arrival):
                return stream.count
            return stream.write(command.as_write(), arrival)
        except Problem as refusal:
            return refusal
        except Exception:
            logger.exception("A command to stream %r failed.", name)
            return internal_error()

    def _change(self, command: AnyCommand, sequence: int, arrival: float) -> Changed:
        """Apply any command but a write. `self[name]` gives the 404 for a missing stream."""
        name, is_new = command.stream, command.stream not in self
        with suppress(Problem):
            self[name].sequence = sequence  # Even a refused command must not be replayed.
        match command:
            case Declare() if is_new:
                self._put(name, Stream(Declaration.model_validate(command.declaration), arrival))
            case Declare():
                self[name].declare(Declaration.model_validate(command.declaration))
            case Import() if is_new or command.replace:
                self._put(name, Stream.restored(command.snapshot))
            case Import():
                raise Problem(409, f"Stream {name!r} exists. To overwrite it, add ?replace=true.")
            case Reset():
                thawed = self[name].declaration.model_copy(update={"frozen": None})
                self._put(name, Stream(thawed, arrival))
            case Silence():
                self[name].incidents.fall_silent(command.heard, arrival)
                return Changed()
            case Delete() if not is_new:
                self._drop(name)
                return Changed()
            case Refuse():
                remedy = "Delete some, or raise --max-streams."
                raise Problem(409, f"The limit is {command.limit:,} streams. {remedy}")
        self[name].sequence = sequence
        return Changed(msgspec.json.encode(summarise(name, self[name])), is_new)

    def _put(self, name: str, stream: Stream) -> Stream:
        self._drop(name)
        self.awake[name] = stream
        return stream

    def _drop(self, name: str) -> None:
        self.asleep.pop(name, None)  # One is still asleep here only if it cannot be loaded.
        if stream := self.awake.pop(name, None):
            self.orphans.update(Alert(name, event) for event in stream.incidents.untold)
