"""Matching names and prefixes, at a cost that does not grow with how many there are."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Container
from typing import TypeVar

Item = TypeVar("Item")


def prefixes_of(name: str, prefixes: Container[str]) -> list[str]:
    """Those that it starts with, the shortest first."""
    return [name[:length] for length in range(len(name) + 1) if name[:length] in prefixes]


def under(prefix: str, ordered: list[Item], name_of: Callable[[Item], str] = str) -> list[Item]:
    """The items whose names start with the prefix. No name has the last character of Unicode."""
    start, stop = (bisect_left(ordered, prefix + e, key=name_of) for e in ("", chr(sys.maxunicode)))
    return ordered[start:stop]
