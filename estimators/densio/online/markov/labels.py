"""A list of labels without the 57 bytes that Python spends on each string in a list."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

END = b"\xff"
"""Follows each label. UTF-8 never uses this byte."""


class LabelList(Sequence[str]):
    """Distinct labels, kept as one run of bytes. It never changes.

    >>> labels = LabelList(["on", "off"]).extended(["fault"])
    >>> list(labels), labels.find("off"), "of" in labels
    (['on', 'off', 'fault'], 1, False)
    """

    __slots__ = ("_length", "_packed")

    def __init__(self, labels: Iterable[str] = (), after: bytes = END) -> None:
        self._packed = after + b"".join(_encoded(label) + END for label in labels)
        self._length = self._packed.count(END) - 1

    def extended(self, labels: Iterable[str]) -> "LabelList":
        return LabelList(labels, after=self._packed)

    def find(self, label: object) -> int | None:
        """The index of a label, or None if it is not listed."""
        if not isinstance(label, str):
            return None
        start = self._packed.find(END + _encoded(label) + END)
        return self._packed.count(END, 0, start) if start >= 0 else None

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return (label.decode(errors="surrogatepass") for label in self._packed.split(END)[1:-1])

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def to_array(self) -> NDArray[np.uint8]:
        """Each label in UTF-8, followed by END."""
        return np.frombuffer(self._packed, np.uint8)[1:].copy()

    @classmethod
    def from_array(cls, array: NDArray[Any] | None, most: int) -> "LabelList":
        complaint = f"Array 'labels' must list at most {most} distinct texts in UTF-8."
        if array is None or array.dtype != np.uint8 or array.ndim != 1:
            raise ValueError(complaint)
        labels = cls(after=END + array.tobytes())
        try:
            valid = len(labels) <= most and len(set(labels)) == len(labels)
        except UnicodeDecodeError:
            valid = False
        if not (valid and labels._packed.endswith(END)):
            raise ValueError(complaint)
        return labels


def _encoded(label: str) -> bytes:
    return label.encode(errors="surrogatepass")
