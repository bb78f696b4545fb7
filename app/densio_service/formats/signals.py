"""Tables of numbers as files: .npy and WAV in; those, CSV and JSON out."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio_service.errors import Problem

Format = Literal["json", "csv", "npy", "wav"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "npy": "application/x-npy",
    "wav": "audio/wav",
}
NUMBERS_A_CHUNK = 2**16
DEFAULT_RATE, FULL_SCALE = 44_100, 2**15 - 1


class Signals(NamedTuple):
    values: NDArray[Any]
    """One row for each sample."""
    rate: int | None = None
    """Samples a second, if the source says."""
    times: Floats | None = None


def read_file(path: Path) -> Signals | None:
    """The content of a .npy or WAV file, told by its first bytes; None for any other file."""
    with path.open("rb") as file:
        magic = file.read(6)
    if magic == np.lib.format.MAGIC_PREFIX:
        kind, read = ".npy", _read_npy
    elif magic[:4] in (b"RIFF", b"RIFX", b"RF64"):
        kind, read = "WAV", _read_wav
    else:
        return None
    try:
        return read(path)
    except Exception as error:  # Damaged headers make these readers raise all kinds.
        raise Problem(422, f"The {kind} file cannot be read: {str(error)[:200]}") from None


def _read_npy(path: Path) -> Signals:
    values = np.load(path, mmap_mode="r", allow_pickle=False)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"It must hold real numbers, not {values.dtype}.")
    return Signals(values)


def _read_wav(path: Path) -> Signals:
    from scipy.io import wavfile  # It takes a fifth of a second to load.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)  # about tags that it skips
        rate, values = wavfile.read(path)
    return Signals(values, rate)


def write(signals: Signals, form: Format, name: str) -> Iterator[bytes]:
    """The file in chunks. `name` is what the columns are: "source" or "channel"."""
    if form == "npy":
        yield from _npy(signals.values)
    elif form == "wav":
        yield _wav(signals)
    elif form == "csv":
        yield from _csv(signals, name)
    else:
        yield from _json(signals, name)


def _npy(values: Floats) -> Iterator[bytes]:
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
    for rows in _chunks(values):  # JSON's numbers are CSV's, and its encoder is quick.
        yield _json_rows(rows)[1:-1].replace(b"],[", b"\n").replace(b"null", b"") + b"\n"


def _json(signals: Signals, name: str) -> Iterator[bytes]:
    times = signals.times
    yield b"{" if times is None else b'{"times":%b,' % msgspec.json.encode(times.tolist())
    yield f'"{name}s":['.encode()
    for index, rows in enumerate(_chunks(signals.values)):
        yield (b"," if index else b"") + _json_rows(rows)
    yield b"]}"


def _chunks(values: Floats) -> Iterator[Floats]:
    step = max(NUMBERS_A_CHUNK // values.shape[1], 1)
    return (values[start : start + step] for start in range(0, len(values), step))


def _json_rows(rows: Floats) -> bytes:
    """Such as `[1,2],[3,4]`."""
    return msgspec.json.encode(rows.tolist())[1:-1]


def _wav(signals: Signals) -> bytes:
    """16-bit PCM, which every player takes, with each channel at full scale and gaps silent."""
    from scipy.io import wavfile

    samples = np.empty(signals.values.shape, dtype=np.int16)
    for column, channel in enumerate(signals.values.T):
        heard = np.nan_to_num(channel, posinf=0, neginf=0)
        samples[:, column] = np.rint(heard / (np.abs(heard).max(initial=0) or 1) * FULL_SCALE)
    file = io.BytesIO()
    wavfile.write(file, signals.rate or DEFAULT_RATE, samples)
    return file.getvalue()
