"""Reading the parts of a URL."""

from functools import lru_cache
from typing import Annotated, TypeVar, cast
from urllib.parse import parse_qs, unquote_to_bytes

from fastapi import Depends, Path
from pydantic import AfterValidator, Field, ValidationError

from densio_service import limits
from densio_service.errors import Problem, invalid
from densio_service.options import Options
from densio_service.readings import checked_name

NAME_DESCRIPTION = "Any printable text of up to 200 characters, percent-encoded."

CACHED_QUERY_BYTES = 200
"""Shorter queries are parsed only once, since a sensor repeats its own."""

SomeOptions = TypeVar("SomeOptions", bound=Options)


def _printable(prefix: str) -> str:
    if not prefix.isprintable():
        raise ValueError("A prefix is printable text")
    return prefix


Prefix = Annotated[str, Field(max_length=limits.NAME_LENGTH), AfterValidator(_printable)]


def read_options(model: type[SomeOptions], query: bytes) -> SomeOptions:
    read = _read_cached if len(query) < CACHED_QUERY_BYTES else _read
    return cast(SomeOptions, read(model, query))


def _read(model: type[Options], query: bytes) -> Options:
    fields = {
        name: ",".join(texts)
        for name, texts in parse_qs(query.decode("latin-1"), keep_blank_values=True).items()
    }
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(error.errors()) from None


_read_cached = lru_cache(maxsize=1024)(_read)


@lru_cache(maxsize=2**16)
def decode_name(segment: str) -> str:
    try:
        return checked_name(unquote_to_bytes(segment).decode())
    except UnicodeDecodeError:
        raise Problem(422, "A stream's name must be percent-encoded UTF-8.") from None


async def _name(
    name: Annotated[str, Path(description=NAME_DESCRIPTION, examples=["boiler"])],
) -> str:
    return decode_name(name)  # The middleware leaves paths encoded.


StreamName = Annotated[str, Depends(_name)]
