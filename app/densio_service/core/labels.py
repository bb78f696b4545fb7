"""The labels of one stream, and which readings may be among them."""

import hashlib
import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.online.markov import MAX_STATES
from densio.online.markov.labels import LabelList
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
    """Each label has a code: the number that stands for it in the stream's history."""

    __slots__ = ("_aliases", "_codes", "_is_declared", "_labels")

    def __init__(self, labels: Iterable[str], is_declared: bool) -> None:
        self._is_declared = is_declared
        self._labels = LabelList()
        self._codes = array("d")
        self.extend(labels)
        # A declared "1" arrives as the number 1.
        self._aliases = {read_value(x): x for x in self._labels if read_value(x) != x}

    def __len__(self) -> int:
        return len(self._labels)

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def by_code(self) -> dict[float, str]:
        return dict(zip(self._codes, self._labels, strict=True))

    def extend(self, labels: Iterable[str | None]) -> None:
        new = [x for x in dict.fromkeys(labels) if x is not None and x not in self._labels]
        if new:
            self._labels = self._labels.extended(new)
            self._codes.extend(map(_code, new))

    def encode(self, batch: Batch, outcomes: Outcomes) -> tuple[Floats, dict[float, str]]:
        """Each reading's code or NaN, and the labels of those codes.

        Readings that can have no code are rejected in `outcomes`.
        """
        readings: list[Any] = list(map(batch.labels.get, count(), batch.values.tolist()))
        labels, size = dict[float, str](), len(self)
        verdicts: dict[float | str, float] = {}  # a code, or the outcome of a rejection, negated
        for reading in dict.fromkeys(readings):
            label = self._aliases.get(reading, reading)
            if reading != reading:  # Only NaN differs from itself.
                verdicts[reading] = math.nan
            elif (is_new := label not in self._labels) and (
                objection := self._objection(label, size)
            ):
                verdicts[reading] = -objection
            else:
                code = verdicts[reading] = _code(label)
                labels[code] = label
                size += is_new
        codes = np.fromiter(map(verdicts.__getitem__, readings), np.float64, len(readings))
        refused = codes < 0
        outcomes[refused], codes[refused] = -codes[refused], math.nan
        return codes, labels

    def _objection(self, reading: float | str, known_labels: int) -> int | None:
        if self._is_declared:
            return NOT_A_STATE
        if not isinstance(reading, str):
            return NOT_A_LABEL
        if not is_printable(reading):
            return BAD_LABEL
        return TOO_MANY_LABELS if known_labels >= MAX_STATES else None


def decoded(codes: Floats, labels: dict[float, str]) -> NDArray[Any]:
    """The label of each code, or None. A search among few codes is quicker than a hash of each."""
    known = np.array([*sorted(labels), math.nan])
    names = np.array([*map(labels.get, known.tolist())], object)
    found = known.searchsorted(codes)
    return names.take(np.where(known[found] == codes, found, -1))


def _code(label: str) -> float:
    """48 bits of a hash, so that a label has its code before it is known to be accepted."""
    return float(int.from_bytes(hashlib.sha256(label.encode()).digest()[:6]))
