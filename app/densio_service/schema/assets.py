"""Assets: the sensors of one machine, watched together."""

from typing import Annotated, Literal

from msgspec import Struct

from densio_service.schema import Json, Row, doc
from densio_service.schema.events import Event, Severity

AssetStatus = Literal["warming_up", "outlier", "shift", "maintenance", "unwatched", "normal"]


class AssetSummary(Struct, Row):
    name: str
    declaration: Json
    members: Annotated[list[str], doc("The streams that it learns, in the order of its columns.")]
    left_out: Annotated[
        int,
        doc("Streams that it cannot learn, for their kind, their clock or lack of room."),
    ]
    count: Annotated[int, doc("Rows learned.")]
    time: Annotated[float | None, doc("That of its newest row, in Unix seconds.")]
    surprise: Annotated[float, doc("How unusual the recent rows are. 1 raises an event.")]
    status: AssetStatus
    severity: Annotated[Severity | None, doc("That of its own open incident.")]
    last_event: Event | None


class Sensor(Struct, Row):
    """A member at the newest row. The last three are null until it has been learned."""

    stream: str
    unit: str | None
    value: Annotated[float | None, doc("null if the row has no reading of it.")]
    expected: Annotated[float | None, doc("Its median, given the others.")] = None
    low: Annotated[float | None, doc("The 2.5% point of that distribution.")] = None
    high: Annotated[float | None, doc("The 97.5% point.")] = None


class Dependence(Struct, Row):
    stream: str
    on: str
    lag: Annotated[int, doc("0 if it is mutual, and 1 if `stream` follows the other's last row.")]
    strength: Annotated[float, doc("The partial correlation.")]


class AssetView(AssetSummary, tag_field="type", tag="asset"):
    sensors: list[Sensor]
    dependences: Annotated[list[Dependence], doc("Strongest first.")]


class AssetList(Struct):
    assets: list[AssetSummary]


class SourcesView(Struct, tag_field="type", tag="sources"):
    """An asset's independent sources. Each keeps its place and sign while the members stay."""

    asset: str
    channels: Annotated[list[str], doc("The members.")]
    refreshed: Annotated[float, doc("When the mixing was learned, in Unix seconds.")]
    window: Annotated[int, doc("The rows that it was learned from.")]
    converged: bool
    notes: list[str]
    mixing: Annotated[list[list[float]], doc("mixing[i][j]: source j's weight in channel i.")]
    unmixing: list[list[float]]
    mean: list[float]
    times: Annotated[list[float], doc("Of the newest rows.")]
    sources: Annotated[list[list[float | None]], doc("A row for each time; null in a gap.")]
