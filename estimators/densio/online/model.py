"""What every online model answers, and the checks that they share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densio.arrays import Bools, Floats, Ints, as_floats
from densio.chain import Chain as Chain
from densio.distributions import Distribution
from densio.online.clock import Clock, as_times, times_of
from densio.online.clock import Times as Times
from densio.online.layout import Arrays as Arrays
from densio.online.layout import require_layout as require_layout
from densio.online.paths.path import Path
from densio.online.versioned import Versioned

WARM_UP = 32
"""Readings that a model learns before it scores any."""

MAX_STEPS = 10_000
MAX_WEEKS = 8
"""A forecast by steps reaches as far as the first, and one for a time as the farther of both."""

MAX_PATH_TIMES = 2500
"""Above a week of five-minute readings."""

Readings = ArrayLike | Sequence[float | str | None]

ABSENT = np.empty(0)
"""Stands for an optional array, so that a function is compiled only once."""


class Trace(NamedTuple):
    """What a `Monitor` needs to know of each reading. The last three arrays may be empty."""

    tails: Floats
    readings: Floats
    """As numbers, and NaN if missing."""
    clock: Floats = ABSENT
    """The wall-clock time in the stream's zone, as seconds. NaN for an untimed reading."""
    codes: Bools = np.empty(0, np.bool_)
    """Whether the reading is an error code."""
    forecasts: Floats = np.empty((0, 2))
    """A row for each reading: its forecast within a cycle, and the usual error, or 0 if none."""


class NoReadingsError(ValueError):
    """A distribution was asked of a model that has learned nothing."""


class OnlineModel(Versioned):
    """A model whose state is a deterministic fold of its readings, however they are batched.

    Asking it for a distribution never changes it.
    """

    frozen = False
    """While true, `update` scores readings and follows them, but learns nothing."""

    memory = math.inf
    """The newest readings that its answers depend on. Older ones have all but faded."""

    labelled = False
    """Whether readings are labels. In a trace, their numbers tell only which are alike."""

    _clock = Clock()
    """A model that follows times has its own, and advances it. This one never has a cadence."""

    @property
    @abstractmethod
    def count(self) -> int:
        """Readings learned."""

    @property
    def categories(self) -> Sequence[float] | Sequence[str]:
        """The only numbers that the model takes, or if `labelled`, its labels in the order learned.

        Empty for a model that takes any number. It is cheap to ask for, and must not be changed.
        """
        return ()

    @property
    def missing(self) -> list[float]:
        """The values that were declared to mean no reading."""
        return []

    @property
    def codes(self) -> list[float]:
        """The values that it has found to be error codes, and leaves out as missing."""
        return []

    @property
    def span(self) -> tuple[float, float] | None:
        """The Unix times that `current()` covers, if it has any. That distribution has it too."""
        return self.current().span if self.count else None

    @property
    def warming_up(self) -> bool:
        return self.count < WARM_UP

    @property
    def cadence(self) -> float | None:
        """The usual seconds between readings, or None if they have no times."""
        return self._clock.cadence

    def time_ahead(self, steps: int) -> float | None:
        """The Unix time `steps` cadences after the newest reading, or None without a cadence."""
        cadence = self.cadence
        return self._clock.now + steps * cadence if cadence else None

    def times_of(self, values: Readings, times: Times | None = None) -> Floats | None:
        """The Unix time that `update` would give each value, or None if they have no times."""
        return times_of(values, times, self._clock.zone)

    @abstractmethod
    def update(self, values: Readings, times: Times | None = None) -> Floats:
        """Learn readings in order, and return each one's two-sided tail probability.

        The tail is under the forecast made before the reading, and NaN in warm-up. NaN or None is
        a missing reading: it is not learned, and no transition is counted across it. A reading
        that the model cannot take raises ValueError before any is learned.

        `times` are Unix seconds or datetimes, and NaN or None for a reading without one. A pandas
        Series brings the times in its index.
        """

    def trace(self, values: Readings, times: Times | None = None) -> Trace:
        """`update`, with all that a `Monitor` needs to know of each reading."""
        readings, times = as_readings(values), self.times_of(values, times)
        return Trace(
            self.update(readings, times), readings, clock=ABSENT if times is None else times
        )

    def current(self) -> Distribution:
        """The distribution of what the stream produces now."""
        self._require_readings()
        return self._current()

    def forecast(self, steps: int = 1, *, at: Times | None = None) -> Distribution:
        """The distribution of the reading `steps` readings ahead, or of the one `at` a time.

        On a stream with times, a step is a cadence.
        """
        steps = _checked_steps(steps)
        self._require_readings()
        if at is None:
            return self._forecast(steps * self._substeps())
        ahead = self._steps_to(as_times(at, self._clock.zone), self._substeps())
        if steps != 1 or len(ahead) != 1:
            raise ValueError("Give either steps or one time. For several times, ask for a path.")
        return self._forecast(int(ahead[0]))

    def path(
        self, steps: int | None = None, *, until: Times | None = None, at: Times | None = None
    ) -> Path:
        """The next `steps` readings, or those `until` a time, or those `at` several times.

        `until` gives at most MAX_PATH_TIMES times, which are then several cadences apart.
        """
        if sum(given is not None for given in (steps, until, at)) != 1:
            raise ValueError("Give one of steps, until and at.")
        self._require_readings()
        parts, times = self._substeps(), None
        if at is not None:
            times = as_times(at, self._clock.zone).copy()
            if not (times.ndim == 1 and 1 <= len(times) <= MAX_STEPS):
                raise ValueError(f"at must be a flat sequence of 1 to {MAX_STEPS} times.")
            ahead = self._steps_to(times, parts)
        elif until is not None:
            end = as_times(until, self._clock.zone)
            if end.shape != (1,):
                raise ValueError("until must be one time.")
            last = int(self._steps_to(end, parts, lambda exact: np.floor(exact + 1e-3))[0])
            ahead = np.arange(last, 0, -math.ceil(last / MAX_PATH_TIMES))[::-1]
        else:
            ahead = np.arange(1, _checked_steps(steps) + 1) * parts
        if times is None and (cadence := self.cadence):
            times = self._clock.now + ahead / parts * cadence
        path = self._path(ahead, times)
        path.steps = -(-ahead // parts)
        return path

    def _steps_to(
        self, times: Floats, parts: int, rounded: Callable[[Floats], Floats] = np.rint
    ) -> Ints:
        if not (cadence := self.cadence):
            raise ValueError("This stream's readings have no times, so ask by steps.")
        now = self._clock.now
        if not (times > now).all():
            raise ValueError(f"A forecast must be for after the newest reading, at {now:.3f}.")
        if times.max() > now + max(MAX_STEPS * cadence, MAX_WEEKS * 7 * 86400):
            raise ValueError(
                f"A forecast reaches at most {MAX_WEEKS} weeks or {MAX_STEPS} cadences past the"
                f" newest reading, not {(times.max() - now) / 86400:,.0f} days past it."
            )
        return np.maximum(rounded((times - now) / cadence * parts), 1).astype(np.int64)

    @abstractmethod
    def chain(self) -> Chain:
        """The states, their probabilities and the transition matrix."""

    @abstractmethod
    def _current(self) -> Distribution: ...

    def _substeps(self) -> int:
        """The parts of a cadence that `_forecast` and `_path` count as steps."""
        return 1

    @abstractmethod
    def _forecast(self, steps: int) -> Distribution: ...

    def _path(self, steps: Ints, times: Floats | None) -> Path:
        raise ValueError(f"The model {type(self).__name__} has no paths.")

    def _require_readings(self) -> None:
        if not self.count:
            raise NoReadingsError("The model has no readings yet: call update first.")


def _checked_steps(steps: Any) -> int:
    if not 1 <= steps <= MAX_STEPS or steps != int(steps):
        raise ValueError(f"steps must be a whole number from 1 to {MAX_STEPS}, not {steps}.")
    return int(steps)


def as_readings(values: Any) -> Floats:
    """Numbers for compiled code, with NaN for None."""
    return require_flat(as_floats(values))


def require_flat(readings: NDArray[Any]) -> NDArray[Any]:
    if readings.ndim > 1:
        raise ValueError(f"Readings must be a flat sequence, not of shape {readings.shape}.")
    return readings
