"""What a sender may say about a table. Whatever is left out is worked out from the file."""

import io
import re
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from densio_service.formats.cells import Precision
from densio_service.options import CommaSeparated, Options

NameList = Annotated[tuple[str, ...] | None, CommaSeparated]

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}


class TableOptions(Options):
    """A column is given by its header, in any letter case, or by its number, from 1."""

    prefix: str = Field("", description="Put before the name of each stream.")
    header: int | None = Field(None, ge=0, description="The header's line, or 0 if there is none.")
    time: NameList = Field(None, description="The columns of the time, such as Y,M,D, or `none`.")
    name: NameList = Field(None, description="The columns that name each row's stream, or `none`.")
    value: str | None = Field(None, description="The one column of readings.")
    columns: NameList = Field(None, description="The columns of readings.")
    only: NameList = Field(None, description="Keep only the rows with one of these names.")
    missing: NameList = Field(None, description="More cells that mean no reading, such as -9999.")
    dayfirst: bool | None = Field(None, description="Whether 01/02/2026 is the 1st of February.")
    date_format: str | None = Field(None, description="A strptime format, such as %y%m%d %H%M.")
    timezone: str | None = Field(None, description="The times' zone, such as Europe/Paris.")
    precision: Precision | None = Field(None, description="The unit of times that are numbers.")
    delimiter: str | None = Field(None, description="A character, or a word such as tab or space.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    encoding: str | None = Field(None, description="The text encoding, such as cp1252.")
    sheet: str | None = Field(
        None, description="The name or number of a sheet, or of a zip's file."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        delimiter = given and DELIMITERS.get(given.lower(), given)
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError("Give one character, or comma, semicolon, tab, space or pipe")
        return delimiter

    @field_validator("date_format")
    @classmethod
    def _usable_format(cls, given: str | None) -> str | None:
        try:
            if given:
                datetime.strptime(datetime(2026, 1, 31, tzinfo=UTC).strftime(given), given)
        except (ValueError, re.error):
            raise ValueError("Give a strptime format, such as %d.%m.%Y %H:%M") from None
        return given

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, given: str | None) -> str | None:
        try:
            return given and ZoneInfo(given).key
        except (KeyError, ValueError, OSError):
            raise ValueError("Give a zone's IANA name, such as Europe/Paris or UTC") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            return given and io.TextIOWrapper(io.BytesIO(), given).encoding
        except LookupError:
            raise ValueError("Give a text encoding, such as utf-8 or cp1252") from None
