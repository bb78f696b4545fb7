"""How the readings of a label stream are vetted and remembered."""

import hashlib
import math
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from densio.arrays import Floats
from densio.online.states import MAX_STATES
from densio_service.core.outcomes import (
    BAD_LABEL,
    NOT_A_LABEL,
    NOT_A_STATE,
    TOO_MANY_LABELS,
    Outcomes,
)
from densio_service.formats.cells import read_value
from densio_service.readings import Batch, is_printable


class Vocabulary:
    """The labels of one stream. Each has a code: the number that `Recent` keeps in its place."""

    def __init__(self, declared: bool) -> None:
        self._declared = declared
        self._codes: dict[float | str, float] = {}  # A declared "1" is found by the number 1.
        self._labels: dict[float, str] = {}

    def __len__(self) -> int:
        return len(self._labels)

    def add(self, labels: list[str]) -> None:
        for label in labels:
            code = self._codes[read_value(label)] = _code(label)
            self._labels[code] = label

    def encode(self, batch: Batch, outcomes: Outcomes) -> tuple[Floats, dict[float, str]]:
        """Each reading's code or NaN, and the labels of the codes that are new.

        Readings that can have no code are rejected in `outcomes`.
        """
        readings: list[Any] = list(map(batch.labels.get, count(), batch.values.tolist()))
        verdicts: dict[float | str, float] = {}  # a code, or the outcome of a rejection, negated
        new: dict[float, str] = {}
        for reading in dict.fromkeys(readings):
            is_missing = reading != reading  # Only NaN differs from itself.
            if is_missing or reading in self._codes:
                verdicts[reading] = self._codes.get(reading, math.nan)
            elif objection := self._objection(reading, len(new)):
                verdicts[reading] = -objection
            else:
                code = verdicts[reading] = _code(str(reading))
                new[code] = str(reading)
        codes = np.fromiter(map(verdicts.__getitem__, readings), np.float64, len(readings))
        refused = codes < 0
        outcomes[refused], codes[refused] = -codes[refused], math.nan
        return codes, new

    def decode(self, codes: Floats, new: Mapping[float, str] | None = None) -> list[str | None]:
        labels = {**self._labels, **new} if new else self._labels
        return list(map(labels.get, codes.tolist()))

    def _objection(self, reading: float | str, new_labels: int) -> int | None:
        if self._declared:
            return NOT_A_STATE
        if not isinstance(reading, str):
            return NOT_A_LABEL
        if not is_printable(reading):
            return BAD_LABEL
        return TOO_MANY_LABELS if len(self) + new_labels >= MAX_STATES else None


def suggests_labels(batch: Batch) -> bool:
    """Whether it has more distinct labels than distinct numbers."""
    numbers = batch.values[np.isfinite(batch.values)]
    return len(set(batch.labels.values())) > len(np.unique(numbers))


def _code(label: str) -> float:
    """48 bits of a hash, so that a label has its code before it is known to be learned."""
    return float(int.from_bytes(hashlib.sha256(label.encode()).digest()[:6]))
