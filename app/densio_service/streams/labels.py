"""How the readings of a label stream are vetted and remembered."""

import hashlib
import math

import numpy as np

from densio.arrays import Floats
from densio.online.states import MAX_STATES
from densio_service.formats.cells import read_value
from densio_service.readings import Batch, is_printable
from densio_service.streams.outcomes import (
    BAD_LABEL,
    NOT_A_LABEL,
    NOT_A_STATE,
    TOO_MANY_LABELS,
    Outcomes,
)


class Vocabulary:
    """The labels of one stream. Each has a code: a number that stands for it among the recent."""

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

    def encode(self, batch: Batch, outcomes: Outcomes) -> Floats:
        """Each reading's code, or NaN. Those that can have none are rejected in `outcomes`."""
        codes = np.full(len(outcomes), math.nan)
        new: dict[float | str, float] = {}
        for position, number in enumerate(batch.values.tolist()):
            reading = batch.labels.get(position, number)
            if (code := self._codes.get(reading, new.get(reading))) is not None:
                codes[position] = code
            elif reading != reading:
                continue
            elif objection := self._objection(reading, len(new)):
                outcomes[position] = objection
            else:
                codes[position] = new[reading] = _code(reading)
        return codes

    def decode(self, codes: Floats) -> list[str | None]:
        return [self._labels.get(code) for code in codes.tolist()]

    def _objection(self, reading: float | str, new_labels: int) -> int | None:
        if self._declared:
            return NOT_A_STATE
        if not isinstance(reading, str):
            return NOT_A_LABEL
        if not is_printable(reading):
            return BAD_LABEL
        return TOO_MANY_LABELS if len(self) + new_labels >= MAX_STATES else None


def _code(label: str) -> float:
    """48 bits of a hash, so that a label has its code before it is known to be learned."""
    return float(int.from_bytes(hashlib.sha256(label.encode()).digest()[:6]))
