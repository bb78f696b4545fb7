"""Idempotency keys: how a retry is known when its readings have no times."""

import hashlib
import math

from densio.numerics.jit import jit
from densio_service import limits
from densio_service.core.codec import encode
from densio_service.errors import Problem
from densio_service.readings import Batch

KEY_HASH_BYTES = 8
CONTENT_HASH_BYTES = 4
DIGEST_BYTES = KEY_HASH_BYTES + CONTENT_HASH_BYTES


def digest_of(key: str | None, readings: object) -> bytes:
    """A hash of the key, then one of what was sent under it. It is empty without a key."""
    if key is None:
        return b""
    if not 0 < len(key) <= limits.NAME_LENGTH:
        raise Problem(422, f"An idempotency key has 1 to {limits.NAME_LENGTH} characters.")
    key_hash, content_hash = hashlib.sha256(key.encode()), hashlib.sha256(encode(readings))
    return key_hash.digest()[:KEY_HASH_BYTES] + content_hash.digest()[:CONTENT_HASH_BYTES]


class KeyIndex(bytearray):
    """The digests of a stream's recent writes, end to end. A dict would take ten times the room."""

    __slots__ = ()

    def holds(self, digest: bytes) -> bool:
        """Whether this very write came before. Raises a Problem if only its key did."""
        start = _find_key(self, digest)
        if start >= 0 and self[start : start + DIGEST_BYTES] != digest:
            raise Problem(422, "This idempotency key was used with other readings. Use a new one.")
        return start >= 0

    def content_digest(self, batch: Batch, arrival: float) -> bytes:
        """The digest of a batch that serves as its own key, or none.

        Readings from a fast clock do not go stale when they are forgotten, so their times cannot
        give a retry away. Such a batch is known by its hash, also once its times have passed.
        """
        if batch.times is None or len(batch.times) < 2 or math.isnan(latest := batch.times.max()):
            return b""
        is_ahead = arrival < latest <= arrival + limits.SECONDS_AHEAD
        if not (is_ahead or self):
            return b""
        content = hashlib.sha256(encode(batch)).digest()[:DIGEST_BYTES]
        return content if is_ahead or self.holds(content) else b""

    def add(self, digests: bytes) -> None:
        if len(digests) % DIGEST_BYTES:
            raise ValueError("The idempotency keys are damaged.")
        self.extend(digests)
        del self[: -limits.KEYS * DIGEST_BYTES]


@jit
def _find_key(digests: bytearray, digest: bytes) -> int:
    """Where the digest with this key starts, or -1. `bytes.find` would try every offset."""
    for start in range(0, len(digests), DIGEST_BYTES):
        same = 0
        while same < KEY_HASH_BYTES and digests[start + same] == digest[same]:
            same += 1
        if same == KEY_HASH_BYTES:
            return start
    return -1
