"""What a write is answered."""

from typing import Annotated, TypedDict

from msgspec import Struct

from densio_service.schema import doc

OUTCOMES = ("accepted", "duplicate", "missing", "stale", "rejected")

MAX_REJECTIONS = 10
"""The most rejections that a reply explains."""


class Totals(Struct):
    """What became of the readings sent. The five outcomes add up to their number."""

    accepted: Annotated[int, doc("Taken by the stream.")]
    duplicate: Annotated[int, doc("Sent before.")]
    missing: Annotated[int, doc("null, NaN, NA and the like.")]
    stale: Annotated[int, doc("Older than all that a full history keeps.")]
    rejected: Annotated[int, doc("Not something that the stream can take.")]
    count: Annotated[int, doc("All that the stream has accepted while not frozen.")]

    def totals(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in Totals.__struct_fields__}


class Rejection(Struct, omit_defaults=True):
    index: Annotated[int, doc("The reading's position among those sent, from 0.")]
    reason: str
    stream: Annotated[str | None, doc("For a table.")] = None
    line: Annotated[int | None, doc("For a table.")] = None


class TableReport(TypedDict):
    """What was read of a table, and what was not."""

    format: Annotated[str, doc("Such as csv, spaces, xlsx or jsonl.")]
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    sheet: str | None
    header: Annotated[int | None, doc("Its line.")]
    time: Annotated[list[str], doc("The columns of the time.")]
    name: Annotated[list[str], doc("The columns that name each row's stream.")]
    columns: Annotated[list[str], doc("The columns of readings.")]
    rows: int
    first: Annotated[float | None, doc("The earliest time, in Unix seconds.")]
    last: Annotated[float | None, doc("The latest time.")]
    streams: list[str]
    skipped: Annotated[list[str], doc("Rows, columns and sheets, each with the reason.")]
    notes: Annotated[list[str], doc("What was assumed.")]


class PreviewRow(TypedDict):
    """A row of a table, as it would be stored."""

    line: int
    time: Annotated[float | None, doc("In Unix seconds, or null if it has none.")]
    readings: Annotated[dict[str, float | str | None], doc("By stream. A missing one is null.")]


class WriteReply(Totals, omit_defaults=True):
    """What became of the readings sent. The five outcomes add up to their number."""

    rejections: Annotated[list[Rejection], doc(f"The first {MAX_REJECTIONS}, if any.")] = []
    over_stream_limit: Annotated[
        int, doc("Of the rejected, those whose new stream would exceed --max-streams, if any.")
    ] = 0
    tail: Annotated[
        list[float | None] | None,
        doc("With `scores`: two-sided tail probabilities, in the order sent."),
    ] = None
    table: Annotated[TableReport | None, doc("For a table.")] = None
    preview: Annotated[list[PreviewRow] | None, doc("With `dry_run`: the first rows.")] = None
