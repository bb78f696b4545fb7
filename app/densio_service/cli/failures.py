"""How a command ends: its exit code, and one line on what went wrong."""

import enum
import re

from cyclopts import CycloptsError, UnknownOptionError, UnusedCliTokensError

from densio_service.errors import Problem, StartupError, name_faults

OPTION_IN_TEXT = re.compile(r"`(\w+)(?:=([^`]*))?`|(?<= )\?(\w+)=(\w+)")
"""A table's option as the server spells it: `value`, `dayfirst=true` or ?precision=ms."""


class Exit(enum.IntEnum):
    OK = 0
    BAD_INPUT = 1
    USAGE = 2
    NO_SERVER = 3
    NO_ACCESS = 4
    SOME_REJECTED = 5
    INTERRUPTED = 130


class CommandError(Exception):
    def __init__(self, message: str, code: Exit = Exit.BAD_INPUT) -> None:
        super().__init__(message)
        self.code = code


def explain(error: Exception, command: str) -> CommandError | None:
    """The failure that an exception means to the user, or None if it is a fault of Densio's.

    No message quotes a setting or a stray argument, since either may be a token.
    """
    from pydantic import ValidationError  # Slow, and most runs end well.

    match error:
        case CycloptsError(__cause__=ValidationError() as cause):
            return explain(cause, command)
        case CycloptsError():
            return CommandError(f"{_usage_fault(error)} See `densio {command} --help`.", Exit.USAGE)
        case ValidationError():
            errors = [
                {**e, "loc": [flag(str(name)) for name in e["loc"][:1]]} for e in error.errors()
            ]
            cannot_start = command in ("serve", "demo")
            return CommandError(name_faults(errors), Exit.BAD_INPUT if cannot_start else Exit.USAGE)
        case Problem():
            return CommandError(with_flags(error.detail))
        case OSError() if error.strerror:
            place = f"{error.filename}: " if error.filename else ""
            return CommandError(f"{place}{error.strerror}.")
        case ValueError() | StartupError():
            return CommandError(str(error))
        case MemoryError():
            return CommandError("There is not enough memory for this input.")
    return None


def _usage_fault(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError):
        return "Too many arguments."
    if isinstance(error, UnknownOptionError):
        given = error.token.keyword or error.token.value
        return str(error).replace(given, given.partition("=")[0])
    return str(error)


def flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def with_flags(text: str) -> str:
    """A message about a table, with its options spelled as on the command line."""
    from densio_service.formats.tables import TableOptions

    def as_flag(match: re.Match[str]) -> str:
        name, given = match[1] or match[3], match[2] or match[4]
        if name not in TableOptions.model_fields:
            return match[0]
        if given in ("true", "false", None):
            return f"`{flag(f'no_{name}' if given == 'false' else name)}`"
        return f"`{flag(name)} {given}`"

    return OPTION_IN_TEXT.sub(as_flag, text)


def printable(text: str) -> str:
    """One line in which nothing from a file or a server can command the terminal."""
    return text if text.isprintable() else "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else ascii(character)[1:-1]
