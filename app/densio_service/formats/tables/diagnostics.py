"""What the reader tells the sender: what it left out, and what it assumed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

LINES_NAMED, NAMES_QUOTED, CHARACTERS_QUOTED = 5, 10, 50


class Messages:
    """A message is kept once. Of the lines that it is about, the first few are named."""

    def __init__(self) -> None:
        self._general: dict[str, None] = {}
        self._lines, self._counts = defaultdict[str, list[str]](list), Counter[str]()

    def add(self, *messages: str) -> None:
        self._general |= dict.fromkeys(messages)

    def add_row(self, line: int, message: str) -> None:
        self._counts[message] += 1
        if self._counts[message] <= LINES_NAMED:
            self._lines[message].append(str(line))

    def all(self) -> list[str]:
        found = list(self._general)
        for message, lines in self._lines.items():
            more = f" and {n:,} more" if (n := self._counts[message] - len(lines)) else ""
            found.append(f"Line{'s' * (len(lines) > 1)} {', '.join(lines)}{more}: {message}.")
        return found


class Diagnostics:
    def __init__(self) -> None:
        self.skipped, self.notes = Messages(), Messages()


def quote(cell: str) -> str:
    return repr(cell.strip()[:CHARACTERS_QUOTED])


def quote_some(names: Sequence[str]) -> str:
    more = ", …" if len(names) > NAMES_QUOTED else ""
    return ", ".join(map(quote, names[:NAMES_QUOTED])) + more
