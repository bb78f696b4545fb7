"""Grow several sequences of models side by side, and stop each when it is no longer worth it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from densio.progress import Progress, open_ended

HOPE = 2.0
"""A path may hope for this many more gains like its last."""


class HasMerit(Protocol):
    @property
    def merit(self) -> float: ...


Entry = TypeVar("Entry", bound=HasMerit)


class Rules(NamedTuple):
    """When a path is given up. Merits are in nats."""

    patience: int
    """After this many models without a gain."""
    slack: float
    """When the most that it may hope for is this far behind the leader."""
    plunge: float = math.inf
    """A model that is this far below its path's best counts twice against the patience."""


@dataclass
class _Path(Generic[Entry]):
    """Models of growing freedom, and how their merit has gone so far."""

    entries: Iterator[Entry]
    best: float = -math.inf
    last: float = -math.inf
    hope: float = math.inf
    stale: int = 0

    def record(self, merit: float, plunge: float) -> None:
        self.stale = 0 if merit > self.best else self.stale + 1 + (merit < self.best - plunge)
        self.best = max(self.best, merit)
        self.hope = max(self.best, merit + HOPE * max(merit - self.last, 0))
        self.last = merit


def race(sequences: Iterable[Iterator[Entry]], rules: Rules, progress: Progress) -> list[Entry]:
    """Take one entry from each sequence in each round, and return all that were taken."""
    paths = [_Path(entries) for entries in sequences]
    taken, lead, rounds = [], -math.inf, 0
    while paths:
        for path in paths:
            if (entry := next(path.entries, None)) is None:
                path.stale = rules.patience
                continue
            taken.append(entry)
            path.record(entry.merit, rules.plunge)
            lead = max(lead, path.best)
        paths = [p for p in paths if p.stale < rules.patience and p.hope > lead - rules.slack]
        rounds += 1
        progress(open_ended(rounds, halfway=4))
    return taken
