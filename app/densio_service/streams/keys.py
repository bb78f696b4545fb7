"""Idempotency keys: how a retry is known when its readings have no times."""

import hashlib

from densio.compiled import kernel
from densio_service import limits
from densio_service.errors import Problem

KEY_BYTES, BODY_BYTES = 8, 4
SEAL_BYTES = KEY_BYTES + BODY_BYTES


def seal(key: str, content: bytes) -> bytes:
    """A hash of the key, then one of what was sent under it."""
    if not 0 < len(key) <= limits.NAME_LENGTH:
        raise Problem(422, f"An idempotency key has 1 to {limits.NAME_LENGTH} characters.")
    key_hash, body_hash = hashlib.sha256(key.encode()), hashlib.sha256(content)
    return key_hash.digest()[:KEY_BYTES] + body_hash.digest()[:BODY_BYTES]


def seal_content(content: bytes) -> bytes:
    """The seal of a write whose content is its key."""
    return hashlib.sha256(content).digest()[:SEAL_BYTES]


class Seals(bytearray):
    """The seals of a stream's recent writes, end to end: a tenth of a dict's memory."""

    __slots__ = ()

    def holds(self, seal: bytes) -> bool:
        """Whether this very write came before. Raises a Problem if only its key did."""
        start = _find_key(self, seal)
        if start >= 0 and self[start : start + SEAL_BYTES] != seal:
            raise Problem(422, "This idempotency key was used with other readings. Use a new one.")
        return start >= 0

    def add(self, seals: bytes) -> None:
        self.extend(seals)
        del self[: -limits.KEYS * SEAL_BYTES]


@kernel
def _find_key(seals: bytearray, seal: bytes) -> int:
    """Where the seal with this key starts, or -1. `bytes.find` would try every offset."""
    for start in range(0, len(seals), SEAL_BYTES):
        same = 0
        while same < KEY_BYTES and seals[start + same] == seal[same]:
            same += 1
        if same == KEY_BYTES:
            return start
    return -1
