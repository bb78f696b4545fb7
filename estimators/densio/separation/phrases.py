"""Lists and counts in English, for the notes of a separation."""

from collections.abc import Iterable

MAX_LISTED = 12
"""A longer list is cut short, and ends with how many more there are."""


def named(noun: str, indices: Iterable[int]) -> str:
    """The noun and its numbers.

    >>> named("channel", [3]), named("source", [0, 1, 4])
    ('channel 3', 'sources 0, 1 and 4')
    """
    names = [str(index) for index in indices]
    if len(names) > MAX_LISTED:
        names[MAX_LISTED - 1 :] = [f"{len(names) - MAX_LISTED + 1} more"]
    if len(names) == 1:
        return f"{noun} {names[0]}"
    return f"{noun}s {', '.join(names[:-1])} and {names[-1]}"


def counted(count: int, noun: str) -> str:
    """A count and its noun, such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
