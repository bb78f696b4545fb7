"""MessagePack, in which an array of floats is its bytes."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
import numpy as np
from msgspec.msgpack import Ext
from typing_extensions import Buffer

from densio.arrays import Floats
from densio_service.core import migrations

T = TypeVar("T")


def encode_floats(floats: Floats) -> memoryview:
    return np.ascontiguousarray(floats).data


encode = msgspec.msgpack.Encoder(enc_hook=encode_floats).encode


def decoder(kind: type[T]) -> Callable[[Buffer], T]:
    """The inverse of `encode`."""
    return msgspec.msgpack.Decoder(kind, dec_hook=decode_floats).decode


def decode_floats(_: type, stored: bytes | Ext) -> Floats:
    if isinstance(stored, Ext):
        return migrations.floats_of_format_3(stored)
    return np.frombuffer(stored).copy()
