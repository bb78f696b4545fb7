"""WAV files. scipy is imported late, since it takes a fifth of a second to load."""

import io
import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats

MAGICS = (b"RIFF", b"RIFX", b"RF64")
EXTENSIBLE = 0xFFFE
"""The format tag of a header that also states how many of a sample's bits are valid."""

DEFAULT_RATE = 44_100
MOST_BYTES_PER_SECOND = 2**32 - 1
FULL_SCALE = 2**15 - 1


def read(path: Path) -> tuple[NDArray[Any], int]:
    """The samples and their rate. Integers are signed, and count steps of their own bit depth."""
    from scipy.io import wavfile

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)  # about tags that it skips
        rate, stored = wavfile.read(path)
    samples: NDArray[Any] = stored
    if samples.dtype.kind == "f":
        return samples, rate
    if samples.dtype.kind == "u":  # WAV stores 8 bits unsigned, with silence at 128.
        samples = (samples ^ 128).view(np.int8)
    # A sample is left-justified in its container, and scipy left-justifies that in its integer.
    container_bits, valid_bits = _bit_depths(path)
    if container_bits > 8 * samples.itemsize:
        raise ValueError(f"It has {valid_bits}-bit samples in {container_bits} bits each.")
    samples = samples >> (8 * samples.itemsize - container_bits)
    padding = container_bits - valid_bits
    # Some recorders fill the padding, or right-justify. A shift would lose their low bits.
    if 0 < padding < container_bits and not np.any(samples & (2**padding - 1)):
        samples >>= padding
    return samples, rate


def _bit_depths(path: Path) -> tuple[int, int]:
    """The bits that a sample takes, and those that are valid. scipy returns neither."""
    with path.open("rb") as file:
        order = ">" if file.read(12).startswith(b"RIFX") else "<"
        while (chunk := struct.unpack(f"{order}4sI", file.read(8)))[0] != b"fmt ":
            file.seek(chunk[1] + chunk[1] % 2, io.SEEK_CUR)
        tag, channels, frame_bytes, bits, valid = struct.unpack(f"{order}HH8xHH2xH", file.read(20))
    return 8 * (frame_bytes // channels), valid if tag == EXTENSIBLE else bits


def encode(values: Floats, rate: float | None) -> bytes:
    """16-bit PCM, which every player takes, with each channel at full scale and gaps silent.

    The header holds whole hertz. A rate that it cannot hold, such as one a minute, counts as none.
    """
    from scipy.io import wavfile

    samples = np.empty(values.shape, dtype=np.int16)
    for column, channel in enumerate(values.T):
        finite = np.nan_to_num(channel, posinf=0, neginf=0)
        samples[:, column] = np.rint(finite / (np.abs(finite).max(initial=0) or 1) * FULL_SCALE)
    highest = MOST_BYTES_PER_SECOND // (samples.itemsize * len(samples.T))
    file = io.BytesIO()
    wavfile.write(file, round(rate) if rate and 0.5 < rate <= highest else DEFAULT_RATE, samples)
    return file.getvalue()
