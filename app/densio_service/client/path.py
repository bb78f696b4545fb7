"""A stream's forecasts for a run of times."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from densio.arrays import Floats
from densio_service.schema.views import PathView


@dataclass(frozen=True)
class StreamPath:
    """Each array has an item for each time."""

    stream: str
    count: int
    warming_up: bool
    steps: Floats
    times: Floats | None
    """Unix seconds; None for an untimed stream."""
    quantiles: dict[float, Floats]
    """By level."""
    crossing: Floats | None
    """The chance that a reading has passed the limit by then, if one was given."""

    @classmethod
    def of(cls, view: PathView) -> Self:
        return cls(
            view.stream,
            view.count,
            view.warming_up,
            np.array(view.steps),
            None if view.times is None else np.array(view.times),
            {float(level): np.array(values) for level, values in view.quantiles.items()},
            None if view.crossing is None else np.array(view.crossing),
        )
