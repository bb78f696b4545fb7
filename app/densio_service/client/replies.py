"""What the server answers. Fields that a newer server adds are ignored."""

from typing import Any, Literal

import msgspec

from densio.arrays import Floats

OUTCOMES = ("accepted", "duplicate", "missing", "stale", "rejected")


class Totals(msgspec.Struct):
    """What became of the readings sent, and the `count` of all that has been learned."""

    accepted: int = 0
    duplicate: int = 0
    missing: int = 0
    stale: int = 0
    rejected: int = 0
    count: int = 0


class Rejection(msgspec.Struct):
    index: int
    """The reading's position among those given for its stream, or in the file."""
    reason: str
    stream: str | None = None
    line: int | None = None
    """For a file."""


class Written(Totals, repr_omit_defaults=True):
    """The five outcomes add up to the readings sent."""

    rejections: list[Rejection] = []
    """The first few, with their reasons."""
    tails: dict[str, Any] = {}
    """With `scores`: each stream's array of two-sided tail probabilities, in the order given."""
    table: dict[str, Any] | None = None
    """For a file: what was read and what was skipped."""

    @property
    def tail(self) -> Floats:
        """The tail probabilities of a write to one stream."""
        if len(self.tails) != 1:
            raise AttributeError("tail needs a write to one stream, with scores=True.")
        tail: Floats = next(iter(self.tails.values()))
        return tail


class Summary(Totals, kw_only=True):
    """A stream, and what has become of all readings sent to it. Times are Unix seconds."""

    name: str
    model: str
    kind: Literal["numbers", "labels"]
    warming_up: bool
    frozen: bool
    keep: int
    declaration: dict[str, Any]
    created: float
    updated: float


class Job(msgspec.Struct):
    """A fit or a separation, as it stood when asked. Times are Unix seconds."""

    id: str
    kind: Literal["fit", "transition", "separation"]
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float
    options: dict[str, Any]
    created: float
    finished: float | None
    expires: float | None
    error: str | None
