"""What a monitor reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Event:
    """An outlier or a shift. Fields that do not apply are None, and all numbers are finite."""

    kind: Literal["outlier", "shift"]
    index: int
    """Of the reading that raised it, from 0. Missing readings are not counted."""
    position: int
    """Of that reading among the values given to this `update`."""
    time: float | None
    value: float | str

    expected: tuple[float, float] | None = None
    """The range in which an outlier was expected. Labels have none."""
    tail: float | None = None
    """An outlier's two-sided tail probability under the model's forecast."""

    change: Literal["level", "spread", "shape"] | None = None
    since: int | None = None
    """The index at which a shift most likely began."""
    since_time: float | None = None
    before: float | None = None
    after: float | None = None
    """The level or the spread on either side of the onset."""
