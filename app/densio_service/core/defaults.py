"""Declarations for all streams whose names start with a prefix."""

from typing import Any

from pydantic import ValidationError

from densio_service.core.declaration import STREAM_FIELDS, Declaration
from densio_service.core.prefixes import prefixes_of
from densio_service.timezones import UTC

Fields = dict[str, Any]


def inherited_by(name: str, defaults: dict[str, Fields], timezone: str) -> Fields:
    """The longest prefix wins, field by field, and any wins over the server's `timezone`."""
    fields: Fields = {} if timezone == UTC else {"timezone": timezone}
    for prefix in prefixes_of(name, defaults):
        fields = overlaid(fields, defaults[prefix])
    return fields


def overlaid(under: Fields, over: Fields) -> Fields:
    """Both, with `over` winning. If their models do not go together, its model wins whole."""
    if not (under.get("model") and over.get("model")):
        return under | over
    try:
        return Declaration.model_validate(under | over).given()
    except ValidationError:
        return of_stream(under) | over


def of_stream(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name in STREAM_FIELDS}


def of_model(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name not in STREAM_FIELDS}
