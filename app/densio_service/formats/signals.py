"""Tables of numbers as files: .npy and WAV in; those, CSV and JSON out."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio_service.errors import Problem
from densio_service.formats import wav

Format = Literal["json", "csv", "npy", "wav"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "npy": "application/x-npy",
    "wav": "audio/wav",
}

NUMBERS_PER_CHUNK = 2**14
"""Formatted without releasing the GIL, which takes about a millisecond."""

CUT_SHORT = re.compile(r"reshape|buffer|mmap|EOF|end of file")
"""How numpy and scipy speak of a file that ends too soon."""

GAP_IN_STEPS = 2.5
"""A longer step between times, in usual steps, is a gap. Rounded times may take double steps."""


class Signals(NamedTuple):
    values: NDArray[Any]
    """One row for each sample."""
    rate: int | None = None
    """Samples a second, if the source says."""
    times: Floats | None = None

    def channels(self, value: str | None, columns: Sequence[str] | None) -> "Signals":
        """Those that the options `value` or `columns` give by their numbers from 1, or else all."""
        given = [value] if value else columns
        if not given:
            return self
        values = self.values if self.values.ndim > 1 else self.values.reshape(-1, 1)
        known = {str(at + 1): at for at in range(values.shape[1])}
        if unknown := [text for text in given if text not in known]:
            raise Problem(422, f"There is no channel {unknown[0][:50]!r}, only 1 to {len(known)}.")
        return self._replace(values=values[:, [known[text] for text in given]])

    def sample_rate(self) -> float | None:
        """Samples a second: as stated, or else the mean by the times, without their gaps."""
        if self.rate or self.times is None:
            return self.rate
        moments, counts = np.unique(self.times, return_counts=True)
        if len(moments) < 2:
            return None
        steps = np.diff(moments)
        is_regular = steps <= GAP_IN_STEPS * np.median(steps)
        return int(counts[:-1][is_regular].sum()) / float(steps[is_regular].sum())


def read_file(path: Path) -> Signals | None:
    """The content of a .npy or WAV file, told by its first bytes; None for any other file."""
    with path.open("rb") as file:
        magic = file.read(6)
    if magic == np.lib.format.MAGIC_PREFIX:
        kind, read = ".npy", _read_npy
    elif magic[:4] in wav.MAGICS:
        kind, read = "WAV", _read_wav
    else:
        return None
    try:
        return read(path)
    except MemoryError:
        raise
    except Exception as error:  # Damaged headers make these readers raise all kinds.
        is_explained = type(error) is ValueError and not CUT_SHORT.search(str(error))
        cause = str(error)[:200] if is_explained else "It is cut short or damaged. Export it again."
        raise Problem(422, f"The {kind} file cannot be read: {cause}") from None


def _read_npy(path: Path) -> Signals:
    values = np.load(path, mmap_mode="r", allow_pickle=False)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"It must hold real numbers, not {values.dtype}.")
    return Signals(values)


def _read_wav(path: Path) -> Signals:
    return Signals(*wav.read(path))


def write(signals: Signals, form: Format, name: str) -> Iterator[bytes]:
    """The file in chunks. `name` is what the columns are: "source" or "channel"."""
    if form == "npy":
        yield from _npy(signals.values)
    elif form == "wav":
        yield wav.encode(signals.values, signals.sample_rate())
    elif form == "csv":
        yield from _csv(signals, name)
    else:
        yield from _json(signals, name)


def _npy(values: Floats) -> Iterator[bytes]:
    """`np.save` would need the whole file in memory or on disk."""
    header = io.BytesIO()
    layout = {"descr": "<f8", "fortran_order": False, "shape": values.shape}
    np.lib.format.write_array_header_1_0(header, layout)
    yield header.getvalue()
    yield from (rows.astype("<f8").tobytes() for rows in _chunks(values))


def _csv(signals: Signals, name: str) -> Iterator[bytes]:
    values, titles = signals.values, [f"{name}_{at}" for at in range(signals.values.shape[1])]
    if signals.times is not None:
        values, titles = np.column_stack((signals.times, values)), ["time", *titles]
    yield ",".join(titles).encode() + b"\n"
    yield from map(csv_lines, _chunks(values))


def csv_lines(rows: Floats) -> bytes:
    """By way of a flat JSON array: msgspec is many times as quick as `csv`."""
    text = bytearray(msgspec.json.encode(rows.ravel().tolist())[1:-1] + b",")
    codes, width = np.frombuffer(text, np.uint8), rows.shape[1]
    codes[np.flatnonzero(codes == ord(","))[width - 1 :: width]] = ord("\n")
    return bytes(text).replace(b"null", b"")


def _json(signals: Signals, name: str) -> Iterator[bytes]:
    yield b"{"
    if signals.times is not None:
        yield from chain([b'"times":'], _json_pieces(signals.times), [b","])
    yield from chain([f'"{name}s":'.encode()], _json_pieces(signals.values), [b"}"])


def json_array(values: NDArray[Any]) -> Any:
    """Its JSON, which msgspec takes in the place of a list."""
    return msgspec.Raw(b"".join(_json_pieces(values)))


def _json_pieces(values: NDArray[Any]) -> Iterator[bytes]:
    yield b"["
    for index, rows in enumerate(_chunks(values)):
        yield (b"," if index else b"") + msgspec.json.encode(rows.tolist())[1:-1]
    yield b"]"


def _chunks(values: Floats) -> Iterator[Floats]:
    step = max(NUMBERS_PER_CHUNK // max(math.prod(values.shape[1:]), 1), 1)
    return (values[start : start + step] for start in range(0, len(values), step))
