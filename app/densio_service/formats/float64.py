"""Readings as raw little-endian float64."""

import numpy as np

from densio.arrays import Floats
from densio_service.errors import Problem
from densio_service.formats.cells import PER_SECOND, Precision
from densio_service.readings import Batch, check_length

MEDIA_TYPE = "application/octet-stream"


def read_numbers(body: bytes, per_reading: int = 1) -> Floats:
    if body.startswith(np.lib.format.MAGIC_PREFIX) or (
        body.startswith(b'{"') and b'"value' in body
    ):
        raise Problem(415, f"{MEDIA_TYPE} is for bare float64 values, not for .npy or JSON.")
    size = 8 * per_reading
    if len(body) % size:
        raise Problem(422, f"The body has {len(body)} bytes, but each reading takes {size}.")
    return np.frombuffer(body, dtype="<f8")


def read_batch(body: bytes, timed: bool, precision: Precision) -> Batch:
    """Values one after another or, if `timed`, pairs of time and value."""
    per_reading = 2 if timed else 1
    numbers = read_numbers(body, per_reading)
    check_length(len(numbers) // per_reading)
    # A signalling NaN makes numpy warn of any arithmetic on it, the result of which is a plain one.
    with np.errstate(invalid="ignore"):
        if timed:
            return Batch(numbers[1::2] * 1.0, numbers[::2] / PER_SECOND[precision])
        return Batch(numbers * 1.0)
