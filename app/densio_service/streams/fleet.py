"""All streams, as a fold of the log. No I/O, no clock."""

import logging

from densio_service.errors import Problem, internal_error
from densio_service.streams.declaration import Declaration
from densio_service.streams.outcomes import Receipt
from densio_service.streams.records import AnyCommand, Declare, Delete, Import, Point, Reset, Write
from densio_service.streams.stream import Stream

logger = logging.getLogger(__name__)

Result = int | Receipt | Stream | Problem
"""The stream's count after a point that was simply accepted, any other write's receipt, the stream
that another command made or changed, or a refusal."""

UNDECLARED = Declaration()


class Fleet(dict[str, Stream]):
    """Streams by name. A command depends on no stream but its own."""

    def __missing__(self, name: str) -> Stream:
        raise Problem(404, f"There is no stream named {name!r}. Posting a reading creates it.")

    def apply(self, command: AnyCommand, sequence: int, arrival: float) -> Result:
        """Never raises: the command is in the log, and must not stop every later replay."""
        try:
            stream = self.get(command.stream)
            if stream and type(command) is Point and stream.defer(command, arrival):
                stream.sequence = sequence
                return stream.count
            result = self._apply(command, arrival)
        except Problem as refusal:
            return refusal
        except Exception:
            logger.exception("A command to stream %r failed.", command.stream)
            return internal_error()
        if stream := self.get(command.stream):
            stream.sequence = sequence
        return result

    def _apply(self, command: AnyCommand, arrival: float) -> Receipt | Stream:
        name = command.stream
        match command:
            case Point():
                return self._apply(command.as_write(), arrival)
            case Write():
                if name not in self:
                    self[name] = Stream(UNDECLARED, arrival)
                return self[name].write(command, arrival)
            case Declare() if name in self:
                self[name].declare(Declaration.model_validate(command.declaration))
            case Declare():
                self[name] = Stream(Declaration.model_validate(command.declaration), arrival)
            case Import() if name in self and not command.replace:
                raise Problem(409, f"Stream {name!r} exists. To overwrite it, add ?replace=true.")
            case Import():
                self[name] = Stream.restored(command.snapshot)
            case Reset():
                thawed = self[name].declaration.model_copy(update={"frozen": None})
                self[name] = Stream(thawed, arrival)
            case Delete():
                removed = self[name]
                del self[name]
                return removed
        return self[name]
