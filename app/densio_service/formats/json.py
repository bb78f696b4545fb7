"""Readings as JSON."""

from contextlib import suppress
from typing import Annotated, NotRequired, TypeVar, cast

import msgspec
import numpy as np
from pydantic import (
    Field,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from densio_service import limits
from densio_service.errors import Problem, invalid
from densio_service.formats.cells import (
    Cell,
    Precision,
    read_time,
    read_value,
    to_batch,
    to_batch_of_one,
)
from densio_service.readings import Batch, Rows, check_length

Parsed = TypeVar("Parsed")

MOST_FAULTS = 1000
"""More faults are only counted: a body of unknown keys could take gigabytes to describe."""

PIECE_BYTES = 2**16
"""A large body is parsed in pieces of this size, between which the event loop can take the GIL."""

FAIL_FAST = Field(fail_fast=True)
"""Stop at a list's first bad item, rather than describe a million of them."""

_NUMBER = core_schema.float_schema(strict=True)
_TEXT = core_schema.str_schema(strict=True)
_BOOLEAN_AS_LABEL = core_schema.no_info_after_validator_function(
    lambda truth: "true" if truth else "false", core_schema.bool_schema(strict=True)
)


def _one_of(expected: str, *choices: core_schema.CoreSchema) -> GetPydanticSchema:
    """A nullable union that fails with one plain message instead of one for each choice."""
    union = core_schema.union_schema(
        list(choices),
        mode="left_to_right",
        custom_error_type="cell",
        custom_error_message=f"Expected {expected}",
    )
    return GetPydanticSchema(lambda *_: core_schema.nullable_schema(union))


Value = Annotated[Cell, _one_of("a number, a label or null", _NUMBER, _TEXT, _BOOLEAN_AS_LABEL)]
Time = Annotated[Cell, _one_of("an RFC 3339 time or a Unix time", _NUMBER, _TEXT)]


@with_config(
    extra="forbid",
    json_schema_extra={
        "examples": [
            {"value": 21.5},
            {"values": [21.5, None, 21.7], "times": [1767225600, 1767225610, 1767225620]},
            {"value": "idle", "time": "2026-01-01T00:00:00Z"},
        ]
    },
)
class Readings(TypedDict, total=False):
    """One `value` or a list of `values`. Without times, readings get their time of arrival."""

    value: Value
    time: Time
    values: Annotated[list[Value], FAIL_FAST]
    times: Annotated[list[Time], FAIL_FAST] | None


@with_config(
    extra="forbid", json_schema_extra={"examples": [{"stream": "boiler/temp", "value": 21.5}]}
)
class Row(TypedDict):
    """One reading of one stream."""

    stream: str
    value: Value
    time: NotRequired[Time]


RowList = Annotated[list[Row], FAIL_FAST]
READINGS = TypeAdapter(Readings)
ROWS = TypeAdapter[list[Row]](RowList)
_COLUMNS = {
    "values": TypeAdapter[list[Cell]](Annotated[list[Value], FAIL_FAST]),
    "times": TypeAdapter[list[Cell]](Annotated[list[Time], FAIL_FAST]),
}


def check_items(text: bytes | str) -> None:
    """Refuse a text of too many items. Finding that out by parsing it could take gigabytes."""
    if len(text) <= limits.JSON_ITEMS:
        return
    raw = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8)
    if sum(np.count_nonzero(raw == mark) for mark in b",[{") > limits.JSON_ITEMS:
        raise Problem(
            413,
            f"JSON may have at most {limits.JSON_ITEMS:,} commas and opening brackets, and a write"
            f" {limits.BATCH_LENGTH:,} readings. Split it, or send a table or a .npy file.",
        )


def parse(adapter: TypeAdapter[Parsed], text: bytes | str) -> Parsed:
    check_items(text)
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        if (faults := error.error_count()) > MOST_FAULTS:
            raise Problem(422, f"The body has {faults:,} fields that are not expected.") from None
        raise invalid(error.errors(include_input=False)) from None


def read_batch(text: bytes, precision: Precision) -> Batch:
    if len(text) > limits.SMALL_BYTES:
        check_items(text)
        with suppress(ValueError, KeyError, RecursionError):  # As a whole, it shows what is wrong.
            arrays = msgspec.json.decode(text, type=dict[str, msgspec.Raw]).items()
            body = {key: _parse_array(_COLUMNS[key], bytes(raw), b",") for key, raw in arrays}
            return to_one_batch(cast(Readings, body), precision)
    return to_one_batch(parse(READINGS, text), precision)


def read_rows(text: bytes, precision: Precision) -> Rows:
    if len(text) > limits.SMALL_BYTES:
        check_items(text)
        with suppress(ValueError):
            return to_rows(_parse_array(ROWS, text, b"},"), precision)
    return to_rows(parse(ROWS, text), precision)


def _parse_array(adapter: TypeAdapter[list[Parsed]], text: bytes, ending: bytes) -> list[Parsed]:
    """In pieces that are cut after an item's `ending`. A cut within a string raises ValueError."""
    items, start = list[Parsed](), 0
    while start < len(text):
        found = text.find(ending, start + PIECE_BYTES, len(text) - 1)
        stop = len(text) if found < 0 else found + len(ending)
        piece = text[start:] if found < 0 else text[start : stop - 1] + b"]"
        if not (some := adapter.validate_json(b"[" + piece if start else piece)):
            raise ValueError("An item is missing.")
        items += some
        start = stop
    return items


def to_one_batch(body: Readings, precision: Precision) -> Batch:
    if "value" in body and "values" not in body and "times" not in body:
        return to_batch_of_one(body["value"], body.get("time"), precision)
    if "values" not in body or "value" in body or "time" in body:
        raise Problem(422, 'Send either "value" (and "time") or "values" (and "times").')
    values, times = body["values"], body.get("times")
    check_length(len(values))
    if times is not None and len(times) != len(values):
        raise Problem(422, f"times: There are {len(times)} times for {len(values)} values.")
    return to_batch(values, times, precision)


def to_rows(rows: list[Row], precision: Precision) -> Rows:
    return Rows(
        [row["stream"] for row in rows],
        [read_value(row["value"]) for row in rows],
        [read_time(row.get("time"), precision) for row in rows],
    )
