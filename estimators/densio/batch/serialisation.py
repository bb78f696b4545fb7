"""Fits as JSON. Users store these, so a change of fields needs a new version and a converter."""

from typing import Any, TypeVar

import msgspec
import numpy as np

VERSION = 1

Content = TypeVar("Content")


class _Envelope(msgspec.Struct):
    format: str
    version: int
    content: msgspec.Raw


def dump(name: str, content: object) -> str:
    envelope = {"format": name, "version": VERSION, "content": content}
    return msgspec.json.encode(envelope, enc_hook=_from_array).decode()


def load(name: str, text: str | bytes, schema: type[Content]) -> Content:
    try:
        envelope = msgspec.json.decode(text, type=_Envelope)
        if envelope.format == name and envelope.version == VERSION:
            return msgspec.json.decode(envelope.content, type=schema, dec_hook=_to_array)
    except (msgspec.MsgspecError, TypeError, UnicodeError) as error:
        raise ValueError(f"This is not a saved {name}, or it is damaged: {error}.") from error
    if envelope.format != name:
        raise ValueError(f"This is a saved {envelope.format}, not a {name}.")
    raise ValueError(
        f"This {name} has format version {envelope.version}, but this release reads {VERSION}. "
        "Upgrade Densio to open a newer one."
    )


def builtins(content: object) -> Any:
    """Dicts, lists, strings and numbers only."""
    return msgspec.json.decode(msgspec.json.encode(content, enc_hook=np.ndarray.tolist))


def _from_array(array: np.ndarray) -> Any:
    """Matrices carry their shape, since a list of no rows has lost it."""
    if array.ndim == 2 and not array.size:
        return {"shape": array.shape}
    return array.tolist()


def _to_array(_: type, listed: Any) -> np.ndarray:
    if isinstance(listed, dict):
        return np.empty(0).reshape(listed.get("shape", ()))
    array = np.array(listed)
    if array.dtype.kind not in "fi" or not array.ndim:
        raise ValueError("expected an array of numbers")
    return array.astype(float)
