"""Writing readings, from Python's objects or from a file."""

import os
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from densio_service.client.calls import (
    Api,
    Call,
    File,
    Progress,
    Steps,
    new_key,
    stream_name,
    stream_path,
)
from densio_service.client.delivery import Delivery
from densio_service.client.inputs import Times, Values, to_readings, to_seconds
from densio_service.client.replies import Written
from densio_service.formats.cells import Precision
from densio_service.schema.writes import WriteReply


class Columns(Protocol):
    """A mapping from names to values, or a DataFrame."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


def write(
    api: Api,
    stream: str,
    values: Values,
    times: Times = None,
    *,
    precision: Precision = "s",
    scores: bool = False,
    progress: Progress | None = None,
) -> Steps[Written]:
    """Write one reading or many to a stream, creating it if it is new.

    Args:
        values: A number, a label or None; or a list, array or Series of them.
        times: Datetimes, ISO text or Unix seconds; UTC unless they say otherwise. By default a
            Series' datetime index, or else the time of arrival.
        precision: The unit of times that are numbers.
        scores: Also return each reading's tail probability, as `tail`.
        progress: Called with the fraction that is written, from 0 to 1.
    """
    seconds = None if times is None else to_seconds(times, precision)
    batches = {stream_name(stream): to_readings(values, seconds)}
    return (yield from Delivery(api, batches, scores, progress).run())


def write_many(
    api: Api,
    columns: Columns,
    times: Times = None,
    *,
    prefix: str = "",
    precision: Precision = "s",
    scores: bool = False,
    progress: Progress | None = None,
) -> Steps[Written]:
    """Write to a stream for each column of a DataFrame, or each key of a dict.

    A stream is named `prefix` + the column's name. The rest is as for `write`.
    """
    if not hasattr(columns, "items"):
        raise ValueError(f"write_many takes a dict or a DataFrame, not {type(columns).__name__}.")
    seconds = None if times is None else to_seconds(times, precision)
    batches = {}
    for column, values in columns.items():
        name = stream_name(f"{prefix}{column}")
        if name in batches:
            raise ValueError(f"Two columns would both go to the stream {name!r}.")
        try:
            batches[name] = to_readings(values, seconds)
        except ValueError as error:
            raise ValueError(f"Column {column!r}: {error}") from None
    return (yield from Delivery(api, batches, scores, progress).run())


def upload(
    api: Api,
    /,
    path: str | os.PathLike[str],
    stream: str | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Steps[Written]:
    """Send a table file as it is: to a stream for each column, or to the one that is named.

    `options` are the table reader's, such as `prefix`. The reply's `table` tells what was read.
    With `scores=True`, its `tail` runs through the file row by row.
    With `dry_run=True`, nothing is stored, and its `preview` has the first rows.
    """
    route = "/v1/observations" if stream is None else stream_path(stream, "observations")
    call = Call("POST", route, options, File(path, progress), "text/csv", new_key())
    reply = yield from api.json(call, WriteReply)
    tails = {stream or "": np.array(reply.tail, dtype=float)} if reply.tail else {}
    return Written(
        **reply.totals(),
        rejections=reply.rejections,
        tails=tails,
        table=reply.table,
        preview=reply.preview,
    )
