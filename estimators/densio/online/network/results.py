"""What a network reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from densio.online.monitor.event import Severity


@dataclass(frozen=True, slots=True)
class NetworkEvent:
    """It opens or escalates an incident. All numbers are finite."""

    kind: Literal["outlier", "shift"]
    """The machine has jumped, or a sensor has left the others."""
    index: int
    """Of the row that raised it, from 0."""
    position: int
    """Of that row among those given to this `update`."""
    time: float | None
    severity: Severity
    opens: bool
    """False if it escalates the incident that is open."""
    since: int
    """The index at which the trouble most likely began."""
    since_time: float | None

    suspects: tuple[int, ...]
    """Column numbers, likeliest first. The fields below have an entry for each."""
    names: tuple[str, ...]
    values: tuple[float, ...]
    expected: tuple[float, ...]
    """For an outlier, given the last row. For a shift, given the other sensors."""


class Dependency(NamedTuple):
    """An edge of the network, between column numbers."""

    sensor: int
    on: int
    lag: int
    """0 if the two move together, or 1 if `sensor` follows the last reading of `on`."""
    strength: float
    """The partial correlation, from -1 to 1."""
