"""WebSocket frames (RFC 6455, section 5.2) of the one kind that readings and their answers use.

The `websockets` parser takes a fifth of a reading's whole cost. So a read that is exactly one text
frame skips it, and it gets all else.
"""

import struct

from websockets.frames import Frame, apply_mask  # type: ignore[attr-defined]

WHOLE_TEXT, MASKED = 0x81, 0x80
"""The first byte of a text that is not in fragments, and the second's flag on a client's frame."""

LONG = 126
"""A length below this is in the second byte. This says that the next 2 have it; one more, 8."""

MASK_BYTES = 4


def lone_text(data: bytes) -> bytes | None:
    """The payload, if these bytes are one whole text frame from a client."""
    if len(data) < 2 + MASK_BYTES or data[0] != WHOLE_TEXT or data[1] > MASKED + LONG:
        return None
    length, mask = data[1] - MASKED, 2
    if length == LONG:
        length, mask = int.from_bytes(data[2:4]), 4
    payload = mask + MASK_BYTES
    if length <= 0 or len(data) != payload + length:
        return None
    return apply_mask(data[payload:], data[mask:payload])


def bytes_sent(frame: Frame) -> int:
    """What a client's frame took, if it spelled the length as briefly as it must."""
    length = len(frame.data)
    return (2 if length < LONG else 4 if length < 2**16 else 10) + MASK_BYTES + length


def framed(text: bytes) -> bytes:
    """As the server sends it: without a mask."""
    if len(text) < LONG:
        return struct.pack("!BB", WHOLE_TEXT, len(text)) + text
    if len(text) < 2**16:
        return struct.pack("!BBH", WHOLE_TEXT, LONG, len(text)) + text
    return struct.pack("!BBQ", WHOLE_TEXT, LONG + 1, len(text)) + text
