"""Whether an undeclared stream takes numbers or labels.

Its first write decides, but sensors boot with messages such as "ERR". So a run of the other kind
can displace what the stream has learned:

- Numbers displace labels, in a run longer than the stream has distinct labels. If those may be
  states, earlier writes must already have made the run as long as the stream. They may be if the
  stream is past its warm-up, and has come back to a label that it had left.
- Labels displace numbers, in a run as long as the warm-up, unless the stream is past its warm-up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densio.online.model import WARM_UP
from densio_service.readings import Batch


class StreamKind(NamedTuple):
    """What the rule needs to know of a stream."""

    takes_labels: bool
    count: int  # type: ignore[assignment]
    distinct_labels: int
    mismatches: int
    """The run of readings of the other kind that it has just had."""
    has_revisited_a_label: Callable[[], bool]


class Decision(NamedTuple):
    switches: bool
    mismatches: int


def reconsider_kind(stream: StreamKind, batch: Batch) -> Decision:
    """Whether the stream switches to the other kind before it takes this batch."""
    is_young = stream.count < WARM_UP
    if not (is_young or stream.takes_labels):
        return Decision(False, 0)
    if not has_readings(batch):
        return Decision(False, stream.mismatches)
    longest, trailing = _runs_of_mismatches(stream, batch)
    if not longest or suggests_labels(batch) == stream.takes_labels:
        return Decision(False, trailing)
    needed = stream.distinct_labels + 1 if stream.takes_labels else WARM_UP
    if stream.count and longest < needed:
        return Decision(False, trailing)
    if is_young or stream.mismatches >= stream.count or not stream.has_revisited_a_label():
        return Decision(True, 0)
    return Decision(False, trailing)


def has_readings(batch: Batch) -> bool:
    return bool(batch.labels or np.isfinite(batch.values).any())


def suggests_labels(batch: Batch) -> bool:
    """Whether it has more distinct labels than distinct numbers."""
    numbers = batch.values[np.isfinite(batch.values)]
    return len(set(batch.labels.values())) > len(np.unique(numbers))


def _runs_of_mismatches(stream: StreamKind, batch: Batch) -> tuple[int, int]:
    """The longest run of the kind that the stream does not take, and the run at the batch's end."""
    if stream.takes_labels and len(batch.labels) == len(batch.values):
        return 0, 0
    is_label = np.zeros(len(batch.values), dtype=bool)
    is_label[list(batch.labels)] = True
    matches = is_label[is_label | np.isfinite(batch.values)] == stream.takes_labels
    runs = np.diff(np.flatnonzero(matches), prepend=-1 - stream.mismatches, append=len(matches)) - 1
    return int(runs.max()), int(runs[-1])
