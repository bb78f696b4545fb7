"""A stream's past readings.

pandas is optional, since neither a server nor a sensor needs it, and it is slow to import. So the
operations that return its types import it when they are called.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from densio.arrays import Floats
from densio_service import limits
from densio_service.client.calls import Api, Call, Steps, stream_path
from densio_service.client.inputs import Moment, span_query
from densio_service.schema import Json
from densio_service.schema.streams import Chart, Observations

if TYPE_CHECKING:
    import pandas as pd

BEGINNING = "0001-01-01T00:00:00Z"
"""No reading is older. Without a span, the server would give only the last few."""


def readings(api: Api, stream: str, start: Moment = None, end: Moment = None) -> "Steps[pd.Series]":
    """The readings from `start` to `end`, both included, or all: a Series with a UTC index."""
    import pandas as pd

    query = span_query(BEGINNING if start is None else start, end)
    times, values = yield from _arrays(api, stream, query | {"limit": limits.OBSERVATIONS})
    return pd.Series(values, _index(times), name=stream)


def recent(
    api: Api, stream: str, limit: int = limits.RECENT_READINGS
) -> Steps[tuple[Floats, NDArray[Any]]]:
    """The times (Unix seconds) and the values of the last readings, in time order."""
    return (yield from _arrays(api, stream, {"limit": limit}))


def chart(
    api: Api, stream: str, start: Moment = None, end: Moment = None, *, points: int = 500
) -> "Steps[pd.DataFrame]":
    """The `min`, `mean`, `max` and `counts` of the readings in `points` equal bins of time."""
    import pandas as pd

    query = span_query(start, end) | {"points": points}
    bins = asdict((yield from api.json(Call("GET", _path(stream), query), Chart)))
    index = _index(np.array(bins.pop("times")))
    return pd.DataFrame(bins, index, dtype=float).astype({"counts": int})


def export_csv(api: Api, stream: str, start: Moment = None, end: Moment = None) -> Steps[bytes]:
    """The readings of a span, or all, as a CSV file of `time` and `value`."""
    query = span_query(start, end) | {"format": "csv"}
    return (yield from api.send(Call("GET", _path(stream), query))).content


def _arrays(api: Api, stream: str, query: Json) -> Steps[tuple[Floats, NDArray[Any]]]:
    times, values = [], []
    call: Call | None = Call("GET", _path(stream), query)
    while call:
        page = yield from api.json(call, Observations)
        has_labels = str in set(map(type, page.values))
        times.append(np.array(page.times, float))
        values.append(np.array(page.values, object if has_labels else float))
        call = Call("GET", page.next) if page.next else None
    return np.concatenate(times), np.concatenate(values)


def _index(times: Floats) -> "pd.DatetimeIndex":
    """In whole microseconds, as times are written, so that writing them back repeats them."""
    import pandas as pd

    seconds, fraction = np.divmod(times, 1)
    microseconds = seconds.astype(np.int64) * 10**6 + np.rint(fraction * 10**6).astype(np.int64)
    return pd.DatetimeIndex(microseconds.astype("M8[us]"), tz="UTC", name="time")


def _path(stream: str) -> str:
    return stream_path(stream, "observations")
