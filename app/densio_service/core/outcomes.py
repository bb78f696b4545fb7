"""What can become of a reading, and what a command's result is."""

from collections import Counter
from typing import NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.online.markov import MAX_STATES
from densio_service import limits
from densio_service.errors import Problem
from densio_service.formats.cells import PER_SECOND
from densio_service.readings import Batch
from densio_service.schema.streams import Summary
from densio_service.schema.writes import MAX_REJECTIONS

Outcomes = NDArray[np.uint8]

# Plain integers, because compiled code uses them. The first two enter the stream; from REJECTED
# on, each is a reason for rejection.
ACCEPTED, MISSING, DUPLICATE, STALE, REJECTED = range(5)
NOT_FINITE, NOT_A_STATE, NOT_A_NUMBER, NOT_A_LABEL, BAD_LABEL, TOO_MANY_LABELS = range(4, 10)
BAD_TIME, FUTURE_TIME = range(10, 12)

REASONS = {
    NOT_FINITE: "The value is infinite.",
    NOT_A_STATE: "{value} is not one of the stream's declared states.",
    NOT_A_NUMBER: "{value} is a label, but this stream takes numbers.",
    NOT_A_LABEL: "{value} is a number, but this stream takes labels. To mix them, declare states.",
    BAD_LABEL: f"A label must be at most {limits.NAME_LENGTH} printable characters.",
    TOO_MANY_LABELS: f"{{value}} would be a new label, but the limit is {MAX_STATES}.",
    BAD_TIME: "The time is neither RFC 3339 (2026-01-31T12:00:00Z) nor a Unix time.",
    FUTURE_TIME: "The time is more than a day ahead. {advice}",
}


class Tally(NamedTuple):
    accepted: int = 0
    missing: int = 0
    duplicate: int = 0
    stale: int = 0
    rejected: int = 0


class Receipt(msgspec.Struct, tag=True, array_like=True):
    """What one write did to one stream."""

    tally: Tally
    count: int
    rejections: dict[int, str]
    """The first reasons, by position in the batch."""
    tails: Floats | None = None
    """By position in the batch, if they were asked for."""


class Changed(msgspec.Struct, tag=True, array_like=True):
    """What any other command did."""

    summary: Summary | None = None
    is_new: bool = False
    sequence: int = 0
    """Of its log entry, if it has a summary."""


Result = int | Receipt | Changed | Problem
"""What a command did. For a point that was simply accepted, it is just the stream's count."""


def plain_counts(results: list[Result]) -> list[int] | None:
    """The results, if all are of points that were simply accepted. That is usual, and quick."""
    return cast(list[int], results) if {*map(type, results)} <= {int} else None


class OutcomeCounter(Counter[str]):
    """Readings by outcome, over many commands."""

    def add(self, results: list[Result]) -> None:
        if plain_counts(results) is not None:
            self["accepted"] += len(results)
            return
        for result in results:
            if type(result) is int:
                self["accepted"] += 1
            elif type(result) is Receipt:
                for outcome, readings in zip(Tally._fields, result.tally, strict=True):
                    self[outcome] += readings


def explain(outcomes: Outcomes, batch: Batch, arrival: float) -> dict[int, str]:
    reasons = {}
    for position in np.flatnonzero(outcomes >= REJECTED)[:MAX_REJECTIONS].tolist():
        label = batch.labels.get(position)
        value = repr(label[:50]) if label else f"{batch.values[position]:.15g}"
        advice = "" if batch.times is None else _advise(float(batch.times[position]), arrival)
        reasons[position] = REASONS[outcomes[position]].format(value=value, advice=advice)
    return reasons


def _advise(time: float, now: float) -> str:
    for precision, per_second in PER_SECOND.items():
        if per_second > 1 and now / 100 < time / per_second < now + limits.SECONDS_AHEAD:
            return f"If its unit is {precision}, add ?precision={precision}."
    return "Check the sender's clock."
