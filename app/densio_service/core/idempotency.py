"""Idempotency keys: how a retry is known when its readings have no times."""

import hashlib

from densio.numerics.jit import jit
from densio_service import limits
from densio_service.core.codec import encode
from densio_service.errors import Problem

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


class KeyIndex:
    """The digests of a stream's recent writes, end to end. A dict would take ten times the room."""

    __slots__ = ("digests",)

    def __init__(self) -> None:
        self.digests = b""  # A bytearray would keep an eighth more in reserve.

    def holds(self, digest: bytes, is_key_reusable: bool = False) -> bool:
        """Whether this very write came before. Raises a Problem if only its key did."""
        matching_bytes = _longest_match(self.digests, digest)
        if KEY_HASH_BYTES <= matching_bytes < DIGEST_BYTES and not is_key_reusable:
            raise Problem(422, "This idempotency key was used with other readings. Use a new one.")
        return matching_bytes == DIGEST_BYTES

    def add(self, digests: bytes) -> None:
        if len(digests) % DIGEST_BYTES:
            raise ValueError("The idempotency keys are damaged.")
        self.digests = (self.digests + digests)[-limits.KEYS * DIGEST_BYTES :]


@jit
def _longest_match(digests: bytes, digest: bytes) -> int:
    """The most leading bytes that any shares with it. `bytes.find` would try every offset."""
    longest = 0
    for start in range(0, len(digests), DIGEST_BYTES):
        same = 0
        while same < DIGEST_BYTES and digests[start + same] == digest[same]:
            same += 1
        longest = max(longest, same)
    return longest
