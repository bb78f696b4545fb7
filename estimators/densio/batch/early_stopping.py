"""Grow several sequences of models side by side, and stop each once it falls behind."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from densio.progress import Progress, open_ended

LOOKAHEAD = 2.0
"""A path is expected to repeat its last gain at most this many times."""


class Penalised(Protocol):
    @property
    def penalised(self) -> float:
        """The penalised log-likelihood, in nats."""


Candidate = TypeVar("Candidate", bound=Penalised)


class StoppingRule(NamedTuple):
    patience: int
    """A path stops after this many models without a gain."""
    slack: float
    """A path stops when the most that it can expect is this many nats behind the best model."""
    large_drop: float = math.inf
    """A model this many nats below its path's best counts twice against the patience."""


@dataclass
class _Path(Generic[Candidate]):
    """Models of growing size, and how their penalised log-likelihood has gone so far."""

    candidates: Iterator[Candidate]
    best: float = -math.inf
    last: float = -math.inf
    prospect: float = math.inf
    failures: int = 0

    def record(self, penalised: float, large_drop: float) -> None:
        if penalised > self.best:
            self.best, self.failures = penalised, 0
        else:
            self.failures += 2 if penalised < self.best - large_drop else 1
        self.prospect = max(self.best, penalised + LOOKAHEAD * max(penalised - self.last, 0))
        self.last = penalised


def grow_together(
    sequences: Iterable[Iterator[Candidate]], rule: StoppingRule, progress: Progress
) -> list[Candidate]:
    """Take one candidate from each sequence in each round, and return all that were taken."""
    paths = [_Path(candidates) for candidates in sequences]
    taken, best, rounds = [], -math.inf, 0
    while paths:
        for path in paths:
            if (candidate := next(path.candidates, None)) is None:
                path.failures = rule.patience
                continue
            taken.append(candidate)
            path.record(candidate.penalised, rule.large_drop)
            best = max(best, path.best)
        paths = [p for p in paths if p.failures < rule.patience and p.prospect > best - rule.slack]
        rounds += 1
        progress(open_ended(rounds, halfway=4))
    return taken
