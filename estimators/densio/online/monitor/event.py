"""What a monitor reports."""

from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["info", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Lowest first."""


@dataclass(frozen=True, slots=True)
class Event:
    """It opens or escalates an incident. Fields that do not apply are None; numbers are finite."""

    kind: Literal["outlier", "shift", "stuck", "limit", "code"]
    index: int
    """Of the reading that raised it, from 0. Missing readings are not counted."""
    position: int
    """Of that reading among the values given to this `update`."""
    time: float | None
    value: float | str

    expected: tuple[float | None, float | None] | None = None
    """An outlier's allowed range, the usual one at this time of day, or the declared limits."""
    tail: float | None = None
    """An outlier's two-sided tail probability under the model's forecast."""

    change: Literal["level", "spread", "shape"] | None = None
    since: int | None = None
    """The index at which a shift most likely began, or a run of repeats or of codes."""
    since_time: float | None = None
    before: float | None = None
    after: float | None = None
    """The level or the spread on either side of the onset."""

    severity: Severity = "warning"
    opens: bool = True
    """False if it escalates the incident that is open."""


@dataclass(frozen=True, slots=True)
class Recovery:
    """It closes the open incident. The first four fields are as in an `Event`."""

    index: int
    position: int
    time: float | None
    value: float | str
    settled: bool
    """Whether the stream has settled in a new state, rather than gone back."""
