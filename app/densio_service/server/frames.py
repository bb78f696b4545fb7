"""WebSocket frames (RFC 6455, section 5.2) of the one kind that readings and their answers use.

The `websockets` parser takes a fifth of a reading's whole cost. So a read from the network that is
exactly one text frame is unpacked here. All other reads go to the parser.
"""

import struct

from websockets.frames import Frame, apply_mask  # type: ignore[attr-defined]

WHOLE_TEXT = 0x81
"""The first byte of a frame that holds a whole text message."""

MASKED = 0x80
"""A flag in the second byte, which every client sets. The byte's other bits are the length."""

LONG = 126
"""In place of the length, this means that the next 2 bytes hold it. 127 means the next 8."""

MASK_BYTES = 4


def lone_text(data: bytes) -> bytes | None:
    """The payload, if these bytes are one whole text frame from a client."""
    if len(data) < 2 + MASK_BYTES or data[0] != WHOLE_TEXT or data[1] > MASKED + LONG:
        return None
    length, mask_start = data[1] - MASKED, 2  # The length is negative if the flag is missing.
    if length == LONG:
        length, mask_start = int.from_bytes(data[2:4]), 4
    payload_start = mask_start + MASK_BYTES
    if length <= 0 or len(data) != payload_start + length:
        return None
    return apply_mask(data[payload_start:], data[mask_start:payload_start])


def bytes_sent(frame: Frame) -> int:
    """The size of a client's frame as it was sent, with the length in its shortest form."""
    length = len(frame.data)
    return (2 if length < LONG else 4 if length < 2**16 else 10) + MASK_BYTES + length


def framed(text: bytes) -> bytes:
    """A frame that holds this text, as a server sends it: without a mask."""
    if len(text) < LONG:
        return struct.pack("!BB", WHOLE_TEXT, len(text)) + text
    if len(text) < 2**16:
        return struct.pack("!BBH", WHOLE_TEXT, LONG, len(text)) + text
    return struct.pack("!BBQ", WHOLE_TEXT, LONG + 1, len(text)) + text
