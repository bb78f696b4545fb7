"""Streams by name, and what each command does to one. No I/O, no clock."""

import logging

import msgspec

from densio_service.errors import Problem, internal_error
from densio_service.streams.declaration import Declaration
from densio_service.streams.outcomes import Changed, Receipt, Result
from densio_service.streams.records import (
    AnyCommand,
    Declare,
    Delete,
    Entry,
    Import,
    Point,
    Refuse,
    Reset,
    Silence,
    Write,
)
from densio_service.streams.reports import summarise
from densio_service.streams.stream import Stream

logger = logging.getLogger(__name__)

UNDECLARED = Declaration()


class Fleet(dict[str, Stream]):
    """A command depends on no stream but its own."""

    def __missing__(self, name: str) -> Stream:
        raise Problem(404, f"There is no stream named {name!r}. Posting a reading creates it.")

    def apply(self, command: AnyCommand, entry: Entry, sequence: int) -> Result:
        """Never raises: the command is in the log, and must not stop every later replay."""
        try:
            stream = self.get(command.stream)
            if stream and stream.default_false_events != entry.false_events:
                stream.use_default(entry.false_events)
            if stream and type(command) is Point and stream.defer(command, entry.arrival):
                stream.sequence = sequence
                return stream.count
            if isinstance(command, Point | Write):
                result: Result = self._write(command, entry)
            else:
                result = self._change(command, entry.arrival)
        except Problem as refusal:
            return refusal
        except Exception:
            logger.exception("A command to stream %r failed.", command.stream)
            return internal_error()
        if stream := self.get(command.stream):
            stream.sequence = sequence
        return result

    def _write(self, command: Point | Write, entry: Entry) -> Receipt:
        if command.stream not in self:
            self[command.stream] = Stream(UNDECLARED, entry.arrival)
            self[command.stream].use_default(entry.false_events)
        write = command.as_write() if isinstance(command, Point) else command
        return self[command.stream].write(write, entry.arrival)

    def _change(self, command: AnyCommand, arrival: float) -> Changed:
        name, is_new = command.stream, command.stream not in self
        match command:
            case Declare() if is_new:
                self[name] = Stream(Declaration.model_validate(command.declaration), arrival)
            case Declare():
                self[name].declare(Declaration.model_validate(command.declaration))
            case Import() if is_new or command.replace:
                self[name] = Stream.restored(command.snapshot)
            case Import():
                raise Problem(409, f"Stream {name!r} exists. To overwrite it, add ?replace=true.")
            case Reset():
                thawed = self[name].declaration.model_copy(update={"frozen": None})
                self[name] = Stream(thawed, arrival)
            case Silence():
                self[name].incidents.fall_silent(command.heard, arrival)
                return Changed()
            case Delete():
                self.pop(name, None) or self.__missing__(name)
                return Changed()
            case Refuse():
                remedy = "Delete some, or raise --max-streams."
                raise Problem(409, f"The limit is {command.limit:,} streams. {remedy}")
        return Changed(msgspec.json.encode(summarise(name, self[name])), is_new)
