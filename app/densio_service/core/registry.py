"""Streams by name, and what each command does to one."""

import logging
from collections.abc import KeysView
from contextlib import suppress

from densio_service.core.commands import (
    Alert,
    AnyCommand,
    Context,
    Declare,
    Delete,
    Import,
    Point,
    Refuse,
    Reset,
    Silence,
    Write,
)
from densio_service.core.declaration import Declaration
from densio_service.core.outcomes import Changed, Result
from densio_service.core.reports import summarise
from densio_service.core.snapshot import decode_snapshot
from densio_service.core.stream import Stream
from densio_service.core.unloaded import UnloadedStream
from densio_service.errors import Problem, internal_error

logger = logging.getLogger(__name__)

BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""Failures that follow from the log, and so would recur in every replay. Any other, such as a
MemoryError, comes from outside it, and leaves a state that must be neither served nor saved."""

UNDECLARED = Declaration()


class Registry:
    def __init__(self) -> None:
        self._streams: dict[str, Stream | UnloadedStream] = {}
        self.orphans: set[Alert] = set()  # unpublished events of deleted or replaced streams

    @property
    def names(self) -> KeysView[str]:
        return self._streams.keys()

    def __getitem__(self, name: str) -> Stream:
        if stream := self.get(name):
            return stream
        raise no_such_stream(name)

    def get(self, name: str) -> Stream | None:
        """It loads the stream if need be, and raises a Problem if its snapshot is damaged."""
        stream = self._streams.get(name)
        return self._load(name, stream) if isinstance(stream, UnloadedStream) else stream

    def get_if_loaded(self, name: str) -> Stream | None:
        stream = self._streams.get(name)
        return stream if isinstance(stream, Stream) else None

    def restore(self, name: str, sequence: int, snapshot: bytes) -> None:
        self._streams[name] = UnloadedStream(sequence, snapshot)

    def apply(self, command: AnyCommand, context: Context) -> Result:
        """A refusal or a bug is the command's result, so that it does not stop every replay."""
        name = command.stream
        try:
            if not isinstance(command, Point | Write):
                return self._manage(command, context)
            stream = self.get(name) or self._put(name, Stream(UNDECLARED, context.arrival))
            stream.sequence = context.sequence
            if isinstance(command, Point):
                return stream.write_point(command, context)
            return stream.write(command, context)
        except Problem as refusal:
            return refusal
        except BUGS:
            logger.exception("A command to stream %r failed.", name)
            return internal_error()
        except Exception as error:
            error.add_note(f"while applying log entry {context.sequence} to stream {name!r}")
            raise

    def replay(self, command: AnyCommand, context: Context) -> None:
        """Like `apply`, when nobody waits for the result. A write need not load its stream."""
        if isinstance(command, Point | Write):
            stream = self._streams.get(command.stream)
            if stream is None:
                stream = self._streams[command.stream] = UnloadedStream()
            if isinstance(stream, UnloadedStream) and stream.postpone(command, context):
                return
        self.apply(command, context)

    def mark_published(self, alert: Alert) -> None:
        self.orphans.discard(alert)
        stream = self._streams.get(alert.stream)
        if isinstance(stream, UnloadedStream):
            stream.published.append(alert.event)
        elif stream:
            stream.flush()  # In a replay, it may not have raised the event yet.
            stream.learner.mark_published(alert.event)

    def _load(self, name: str, unloaded: UnloadedStream) -> Stream | None:
        if unloaded.snapshot is None:
            del self._streams[name]
        else:
            try:
                stream = Stream.restored(decode_snapshot(unloaded.snapshot))
            except ValueError as error:  # It stays unloaded, so its snapshot is never replaced.
                detail = f"The stored stream {name!r} cannot be loaded: {error}"
                raise Problem(500, detail) from None
            self._streams[name], stream.sequence = stream, unloaded.sequence
        for command, context in unloaded.postponed():
            self.apply(command, context)
        for event in unloaded.published:
            self.mark_published(Alert(name, event))
        return self.get_if_loaded(name)

    def _manage(self, command: AnyCommand, context: Context) -> Changed:
        """Apply any command but a write. `self[name]` gives the 404 for a missing stream."""
        name, is_new = command.stream, command.stream not in self._streams
        with suppress(Problem):
            self[name].sequence = context.sequence  # Even a refused command is not to be replayed.
        match command:
            case Declare() if is_new:
                declaration = Declaration.model_validate(command.declaration)
                self._put(name, Stream(declaration, context.arrival))
            case Declare():
                self[name].declare(Declaration.model_validate(command.declaration))
            case Import() if is_new or command.replace:
                self._put(name, Stream.restored(command.snapshot))
            case Import():
                raise Problem(409, f"Stream {name!r} exists. To overwrite it, add ?replace=true.")
            case Reset():
                unfrozen = self[name].declaration.model_copy(update={"frozen": None})
                self._put(name, Stream(unfrozen, context.arrival))
            case Silence():
                self[name].fall_silent(command.last_seen, context)
                return Changed()
            case Delete() if not is_new:
                self._drop(name)
                return Changed()
            case Refuse():
                remedy = "Delete some, or raise --max-streams."
                raise Problem(409, f"The limit is {command.limit:,} streams. {remedy}")
        self[name].sequence = context.sequence
        return Changed(summarise(name, self[name]), is_new)

    def _put(self, name: str, stream: Stream) -> Stream:
        self._drop(name)
        self._streams[name] = stream
        return stream

    def _drop(self, name: str) -> None:
        stream = self._streams.pop(name, None)
        if isinstance(stream, Stream):  # One is still unloaded here only if it cannot be loaded.
            stream.flush()
            self.orphans.update(Alert(name, event) for event in stream.learner.outbox)


def no_such_stream(name: str) -> Problem:
    return Problem(404, f"There is no stream named {name!r}. Posting a reading creates it.")
