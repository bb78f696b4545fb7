"""What the reader tells the sender: what it left out, and what it assumed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

LINES_NAMED = 5
NAMES_QUOTED = 10
CHARACTERS_QUOTED = 50


@dataclass
class _Lines:
    """The lines that one message is about. The first few are named, and the rest counted."""

    first: list[int] = field(default_factory=list)
    others: int = 0

    def add(self, line: int) -> None:
        if len(self.first) < LINES_NAMED:
            self.first.append(line)
        else:
            self.others += 1

    def __str__(self) -> str:
        more = f" and {self.others:,} more" if self.others else ""
        return f"Line{'s' if len(self.first) > 1 else ''} {', '.join(map(str, self.first))}{more}"


class Messages:
    """A message is kept once, however often it applies."""

    def __init__(self) -> None:
        self._general: dict[str, None] = {}
        self._about_rows = defaultdict[str, _Lines](_Lines)

    def add(self, message: str) -> None:
        self._general[message] = None

    def add_column(self, name: str, message: str) -> None:
        self.add(f"Column {quote(name)}: {message}.")

    def add_row(self, line: int, message: str) -> None:
        self._about_rows[message].add(line)

    def all(self) -> list[str]:
        about_rows = (f"{lines}: {message}." for message, lines in self._about_rows.items())
        return [*self._general, *about_rows]


@dataclass
class Diagnostics:
    skipped: Messages = field(default_factory=Messages)
    notes: Messages = field(default_factory=Messages)

    def report(self) -> dict[str, list[str]]:
        return {"skipped": self.skipped.all(), "notes": self.notes.all()}


def quote(cell: str) -> str:
    return repr(cell.strip()[:CHARACTERS_QUOTED])


def quote_some(names: Sequence[str]) -> str:
    more = ", …" if len(names) > NAMES_QUOTED else ""
    return ", ".join(map(quote, names[:NAMES_QUOTED])) + more
