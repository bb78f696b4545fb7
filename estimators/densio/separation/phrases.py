"""Lists and counts in English, for the notes of a separation."""

import re
from collections.abc import Iterable, Sequence

from densio.arrays import Ints

MAX_LISTED = 12
"""A longer list is cut short, and ends with how many more there are."""


def named(noun: str, indices: Iterable[int], labels: Sequence[str] | None = None) -> str:
    """The noun and its numbers, or their `labels` if there are any.

    >>> named("channel", [3]), named("source", [0, 1, 4])
    ('channel 3', 'sources 0, 1 and 4')
    >>> named("channel", [1], ["left", "right"])
    "channel 'right'"
    """
    names = [repr(labels[index]) if labels else str(index) for index in indices]
    if len(names) > MAX_LISTED:
        names[MAX_LISTED - 1 :] = [f"{len(names) - MAX_LISTED + 1} more"]
    if len(names) == 1:
        return f"{noun} {names[0]}"
    return f"{noun}s {', '.join(names[:-1])} and {names[-1]}"


def renumbered(note: str, places: Ints) -> str:
    """A note that may begin with a list of sources, after each has moved to a new place."""
    if not (listed := re.match(r"Sources [\d, ]+ and (\d+\b(?! more))?", note)):
        return note
    moved = re.sub(r"\d+", lambda number: str(places[int(number[0])]), listed[0])
    return moved + note[listed.end() :]


def counted(count: int, noun: str) -> str:
    """A count and its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
