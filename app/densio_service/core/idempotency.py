"""Idempotency keys: how a retry is known when its readings have no times."""

import hashlib
import math

from densio.numerics.jit import jit
from densio_service import limits
from densio_service.core.commands import encode
from densio_service.errors import Problem
from densio_service.readings import Batch

KEY_BYTES, BODY_BYTES = 8, 4
SEAL_BYTES = KEY_BYTES + BODY_BYTES


def seal(key: str, content: bytes) -> bytes:
    """A hash of the key, then one of what was sent under it."""
    if not 0 < len(key) <= limits.NAME_LENGTH:
        raise Problem(422, f"An idempotency key has 1 to {limits.NAME_LENGTH} characters.")
    key_hash, body_hash = hashlib.sha256(key.encode()), hashlib.sha256(content)
    return key_hash.digest()[:KEY_BYTES] + body_hash.digest()[:BODY_BYTES]


class Seals(bytearray):
    """The seals of a stream's recent writes, end to end. A dict would take ten times the room."""

    __slots__ = ()

    def holds(self, seal: bytes) -> bool:
        """Whether this very write came before. Raises a Problem if only its key did."""
        start = _find_key(self, seal)
        if start >= 0 and self[start : start + SEAL_BYTES] != seal:
            raise Problem(422, "This idempotency key was used with other readings. Use a new one.")
        return start >= 0

    def of_content(self, batch: Batch, arrival: float) -> bytes:
        """The seal of a batch that serves as its own key, or none.

        Readings from a fast clock do not go stale when they are forgotten, so their times cannot
        give a retry away. Such a batch is known by its hash, also once its times have passed.
        """
        if batch.times is None or len(batch.times) < 2 or math.isnan(latest := batch.times.max()):
            return b""
        is_ahead = arrival < latest <= arrival + limits.SECONDS_AHEAD
        if not (is_ahead or self):
            return b""
        content = hashlib.sha256(encode(batch)).digest()[:SEAL_BYTES]
        return content if is_ahead or self.holds(content) else b""

    def add(self, seals: bytes) -> None:
        self.extend(seals)
        del self[: -limits.KEYS * SEAL_BYTES]


@jit
def _find_key(seals: bytearray, seal: bytes) -> int:
    """Where the seal with this key starts, or -1. `bytes.find` would try every offset."""
    for start in range(0, len(seals), SEAL_BYTES):
        same = 0
        while same < KEY_BYTES and seals[start + same] == seal[same]:
            same += 1
        if same == KEY_BYTES:
            return start
    return -1
