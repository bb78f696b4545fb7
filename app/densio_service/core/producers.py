"""Makes it harmless for a replica to send a batch of commands again when it got no answer.

A producer numbers its batches, and has one under way at a time. So a batch is new if its sequence
number is the highest from that producer. A lower one is a repeat, or was given up and overtaken.
"""

from collections.abc import Callable
from typing import TypeVar

from densio_service.core.commands import BatchId
from densio_service.core.outcomes import Result
from densio_service.errors import unknown_outcome

REMEMBERED_PRODUCERS = 16_384
REMEMBERED_RESULTS = 256

Value = TypeVar("Value")


class Deduplicator:
    def __init__(self, highest: dict[str, int]) -> None:
        self.highest = highest
        self._results: dict[str, tuple[int, list[Result]]] = {}

    def admit(self, batch: BatchId) -> bool:
        """Whether it is new. One without a producer always is."""
        is_new = batch.sequence > self.highest.get(batch.producer, -1)
        if is_new and batch.producer:
            _remember(self.highest, batch.producer, batch.sequence, REMEMBERED_PRODUCERS)
        return is_new

    def apply_once(self, batch: BatchId, apply: Callable[[], list[Result]]) -> list[Result]:
        """The results of `apply` for a new batch, and the same again for a repeat."""
        if self.admit(batch):
            _remember(self._results, batch.producer, (batch.sequence, apply()), REMEMBERED_RESULTS)
        sequence, results = self._results.get(batch.producer, (None, []))
        if sequence == batch.sequence and len(results) == batch.size:
            return results
        return [unknown_outcome("The answer was lost as a replica restarted.")] * batch.size


def _remember(recent: dict[str, Value], key: str, value: Value, limit: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
