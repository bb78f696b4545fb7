"""Streams by name, and what each command does to one."""

import logging
from bisect import bisect_left, insort
from collections.abc import KeysView

from densio_service import limits
from densio_service.asset_names import is_asset
from densio_service.core import housekeeping
from densio_service.core.assets import Assets
from densio_service.core.commands import (
    Alert,
    AnyCommand,
    Archive,
    Context,
    Declare,
    Delete,
    Import,
    Inherit,
    Point,
    Refuse,
    Relearn,
    Reset,
    Silence,
    Write,
)
from densio_service.core.defaults import Fields, inherited_by
from densio_service.core.migrations import format_3
from densio_service.core.outcomes import Changed, Result
from densio_service.core.prefixes import under
from densio_service.core.reports import summarise
from densio_service.core.snapshot import decode_snapshot
from densio_service.core.stream import Stream
from densio_service.core.unloaded import UnloadedStream
from densio_service.errors import Problem, internal_error
from densio_service.storage.protocol import FORMAT

logger = logging.getLogger(__name__)

BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""Failures that follow from the log, and so would recur in every replay. Any other, such as a
MemoryError, comes from outside it, and leaves a state that must be neither served nor saved."""

WRITES = Point, Write
POSTPONABLE = Point, Write, Archive, Relearn, Inherit, Silence


class Registry:
    def __init__(self, defaults: dict[str, Fields], timezone: str, assets: Assets) -> None:
        self._streams: dict[str, Stream | UnloadedStream] = {}
        self._ordered: list[str] = []  # their names
        self._assets = assets
        self.defaults = defaults  # by prefix
        self.timezone = timezone  # the server's
        self.orphans: dict[Alert, None] = {}  # unpublished, of deleted or replaced streams
        self.garbage: set[tuple[str, int]] = set()  # chunks to delete, by stream and id
        self.unarchived: set[str] = set()  # streams that may have something to archive

    @property
    def names(self) -> KeysView[str]:
        return self._streams.keys()

    def names_under(self, prefix: str) -> list[str]:
        return under(prefix, self._ordered)

    def inherited_by(self, name: str) -> Fields:
        return inherited_by(name, self.defaults, self.timezone)

    def __getitem__(self, name: str) -> Stream:
        if stream := self.get(name):
            return stream
        raise no_such_stream(name)

    def get(self, name: str, in_format: int = FORMAT) -> Stream | None:
        """It loads the stream if need be, and raises a Problem if its snapshot is damaged."""
        stream = self._streams.get(name)
        if type(stream) is Stream or stream is None:
            return stream
        if isinstance(stream, UnloadedStream):
            self._load(name, stream)
            return self.get(name, in_format)
        if in_format == FORMAT:
            stream = self._streams[name] = format_3.current(stream)
            self.unarchived.add(name)
        return stream

    def get_if_loaded(self, name: str) -> Stream | None:
        stream = self._streams.get(name)
        return stream if type(stream) is Stream else None

    def restore(self, name: str, sequence: int, snapshot: bytes) -> None:
        self._set(name, UnloadedStream(sequence, snapshot))

    def apply(self, command: AnyCommand, context: Context) -> Result:
        """A refusal or a bug is the command's result, so that it does not stop every replay."""
        name = command.stream
        try:
            if not isinstance(command, WRITES):
                if not is_asset(name):
                    return self._manage(command, context)
                self._assets.apply(command, context)
                return Changed()
            stream = self.get(name, context.format) or self._create(name, {}, context)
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
        """Like `apply`, when nobody waits for the result. The stream need not be loaded for it."""
        name = command.stream
        stream = self._streams.get(name)
        if stream is None and isinstance(command, WRITES):
            self._set(name, stream := UnloadedStream(inherited=self.inherited_by(name)))
        can_wait = isinstance(stream, UnloadedStream) and isinstance(command, POSTPONABLE)
        if not (can_wait and stream.postpone(command, context)):  # type: ignore[union-attr]
            self.apply(command, context)

    def mark_published(self, alert: Alert) -> None:
        self.orphans.pop(alert, None)
        stream = self._streams.get(alert.stream)
        if isinstance(stream, UnloadedStream):
            stream.published.append(alert.event)
        elif stream:
            stream.drain_buffer()
            if format_3.is_old(alert.event):
                format_3.adopt(stream, alert.event)
            stream.learner.mark_published(alert.event)

    def _load(self, name: str, unloaded: UnloadedStream) -> None:
        if unloaded.snapshot is None:
            _, first = next(unloaded.postponed())
            self._streams[name] = _new_stream({}, unloaded.inherited, first)
        else:
            try:
                stream = format_3.load(decode_snapshot(unloaded.snapshot))
            except ValueError as error:  # It stays unloaded, so its snapshot is never replaced.
                detail = f"The stored stream {name!r} cannot be loaded: {error}"
                raise Problem(500, detail) from None
            self._streams[name], stream.sequence = stream, unloaded.sequence
        self.unarchived.add(name)
        for command, context in unloaded.postponed():
            self.apply(command, context)
        for event in unloaded.published:
            self.mark_published(Alert(name, event))

    def _manage(self, command: AnyCommand, context: Context) -> Changed:
        """Apply any command but a write."""
        name, stream, sequence = command.stream, None, 0
        is_new = name not in self._streams
        try:
            stream = self.get(name, context.format)
        except Problem:  # One that cannot be loaded can still be deleted or replaced.
            if not isinstance(command, Delete | Import):
                raise
        if stream:  # Even a refused command is not to be replayed.
            sequence, stream.sequence = stream.sequence, context.sequence
        match command:
            case Refuse():
                remedy = "Delete some, or raise --max-streams."
                raise Problem(409, f"The limit is {command.limit:,} streams. {remedy}")
            case Archive():
                self._discard(name, housekeeping.archive(stream, command, context))
            case Declare() if is_new:
                stream = self._create(name, command.declaration, context)
            case Import():
                stream = self._import(command, context)
            case Delete() if not is_new:
                if command.unless_changed_since not in (None, sequence):
                    raise Problem(409, f"Stream {name!r} has changed meanwhile.")
                self._drop(name)
            case _ if stream is None:
                raise no_such_stream(name)
            case _:
                stream = self._change(stream, command, context)
        if stream and isinstance(command, Declare | Import | Reset):
            return Changed(summarise(name, stream, context), is_new, context.sequence)
        return Changed()

    def _change(self, stream: Stream, command: AnyCommand, context: Context) -> Stream:
        match command:
            case Declare():
                stream.declare(command.declaration)
            case Inherit():
                stream.inherit(command.declaration)
            case Silence():
                housekeeping.fall_silent(stream, command, context)
            case Relearn():
                housekeeping.relearn(stream, command, context)
            case Reset():
                unfrozen = {name: value for name, value in stream.own.items() if name != "frozen"}
                return self._create(command.stream, unfrozen, context)
        return stream

    def _create(self, name: str, own: Fields, context: Context) -> Stream:
        return self._put(name, _new_stream(own, self.inherited_by(name), context))

    def _import(self, command: Import, context: Context) -> Stream:
        name, stream = command.stream, format_3.load(command.snapshot)
        history, stream.sequence = stream.history, context.sequence
        if command.chunks:
            manifest = history.manifest.copy()
            manifest["id"] = command.chunks[: len(manifest)]
            history.set_manifest(manifest)
            history.events_chunk = command.chunks[-1] if history.events_chunk else 0
        if name in self._streams and not command.replace:
            self._discard(name, history.chunk_ids())
            detail = f"Stream {name!r} exists. To overwrite it, add ?replace=true."
            raise Problem(409, detail, exists=True)
        history.version = history.began = context.sequence
        history.archived_through = context.sequence if command.chunks else 0
        inherited = self.inherited_by(name)
        if len(history) > limits.KEEP and "keep" not in inherited:  # A move must trim nothing.
            stream.own = {"keep": history.keep} | stream.own
        stream.inherit(inherited)
        return self._put(name, stream)

    def _put(self, name: str, stream: Stream) -> Stream:
        self._drop(name)
        self._set(name, stream)
        return stream

    def _set(self, name: str, stream: Stream | UnloadedStream) -> None:
        if name not in self._streams:
            insort(self._ordered, name)
        self._streams[name] = stream

    def _drop(self, name: str) -> None:
        if (stream := self._streams.pop(name, None)) is not None:
            del self._ordered[bisect_left(self._ordered, name)]
        if isinstance(stream, Stream):  # One is still unloaded here only if it cannot be loaded.
            stream.flush()
            self.orphans |= dict.fromkeys(Alert(name, event) for event in stream.learner.outbox)
            self._discard(name, stream.history.chunk_ids())

    def _discard(self, name: str, chunk_ids: set[int]) -> None:
        self.garbage.update((name, chunk_id) for chunk_id in chunk_ids)


def _new_stream(own: Fields, inherited: Fields, context: Context) -> Stream:
    return (format_3.Format3Stream if context.format == 3 else Stream)(own, inherited, context)


def no_such_stream(name: str) -> Problem:
    return Problem(404, f"There is no stream named {name!r}. Posting a reading creates it.")
