"""`Markov`, the class through which Python uses the compiled recursion."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution
from densio.online import migrations
from densio.online.adaptive import holds, sensor
from densio.online.clock import Clock
from densio.online.clock.cadence import ELAPSED
from densio.online.layout import Arrays, Layout, require_layout
from densio.online.markov import recursion, stays
from densio.online.markov.labels import LabelList
from densio.online.markov.path import ChainPath, Dynamics
from densio.online.markov.states import Bins, Labels, Numbers, StateSpace
from densio.online.markov.workspace import MAX_STATES, SCALARS, VECTORS
from densio.online.model import Chain, OnlineModel, Readings, Times, Trace
from densio.online.paths.path import Path

_MAX_COUNT = 1e100

_SUBSTEPS_PER_STAY, _MAX_SUBSTEPS = 16, 4096
"""Continuous time is taken in parts of a cadence, so many to the shortest mean stay."""

_LAYOUT = Layout(SCALARS, {"weight": (1, _MAX_COUNT)})


class Markov(OnlineModel):
    """Counts transitions between states, and steps P(k+1) = P(k) A(k) at every reading.

    Give `states` (numbers or labels), or `edges` for bins (a, b] with two open ends, or neither
    to learn labels as they come. With `half_life`, a reading counts half as much after that many
    more. A reading costs up to O(states²); there are at most 256 states.

    With times, readings that hold are weighed by how long they stand; `hold` declares if they do.

    >>> model = Markov()
    >>> _ = model.update(["idle", "idle", "running", "idle"])
    >>> model.forecast().atoms
    {'idle': 0.5, 'running': 0.5}

    Cho, Fadali and Lee (2008), "Online Probability Density Estimation of Nonstationary Random
    Signal using Dynamic Bayesian Networks", section 5.
    """

    MIGRATIONS = migrations.MARKOV

    def __init__(
        self,
        states: Iterable[float] | Iterable[str] | None = None,
        *,
        edges: Iterable[float] | None = None,
        half_life: float | None = None,
        timezone: str | None = None,
        hold: bool | None = None,
    ) -> None:
        if half_life is not None and not half_life >= 1:
            raise ValueError(f"half_life must be at least 1 reading, not {half_life}.")
        self._half_life = math.inf if half_life is None else float(half_life)
        self.memory = 30 * self._half_life  # By then a reading weighs a billionth.
        self._space = _state_space(states, edges)
        if len(self._space.names) > MAX_STATES:
            raise ValueError(f"A model has at most {MAX_STATES} states.")
        self.labelled = not self._space.ordered
        self._clock, self._stay_sums = Clock(timezone), stays.UNTIMED
        self._hold = sensor.declare(None, None, None, hold).hold
        self._scalars = np.array([(0, 0, 0, 1.0)], dtype=SCALARS)
        self._vectors = np.zeros((len(VECTORS), len(self._space.names)))
        self._transitions, self._counts = np.zeros((0, 2), np.uint8), np.zeros(0)

    @property
    def count(self) -> int:
        return int(self._scalars["count"][0])

    @property
    def states(self) -> list[Any]:
        """The numbers, labels or bins, in the order of `chain`."""
        return list(self._space.names)

    @property
    def categories(self) -> Sequence[float] | Sequence[str]:
        return () if isinstance(self._space, Bins) else self._space.names

    def update(self, values: Readings, times: Times | None = None) -> Floats:
        return self.trace(values, times).tails

    def trace(self, values: Readings, times: Times | None = None) -> Trace:
        space, learn, times = self._space, not self.frozen, self.times_of(values, times)
        numbers, states = space.locate(values, learn)
        timing, wall = self._clock.advance(times, len(numbers))
        if not len(self._stay_sums) and timing.size and timing[ELAPSED].any():
            self._stay_sums = np.zeros(stays.SHAPE, np.float32)
        if new_states := len(space.names) - self._vectors.shape[1]:
            self._vectors = np.hstack((self._vectors, np.zeros((len(VECTORS), new_states))))
        learned = self._scalars, self._vectors, self._transitions, self._counts, self._stay_sums
        tails, self._transitions, self._counts = recursion.update(
            *learned, states, timing, self._half_life, space.ordered, learn
        )
        return Trace(tails, numbers, clock=wall)

    def chain(self) -> Chain:
        return Chain(
            states=self.states,
            probabilities=_shares(self._vector("probabilities")),
            occupancy=_shares(self._vector("visits")),
            matrix=self._matrix(),
            counts=self._dense_counts() / self._scalars["weight"],
        )

    def _current(self) -> Distribution:
        return self._space.distribution(self._shares_of_time(self._mean_stays()))

    def _substeps(self) -> int:
        mean_stays = self._mean_stays()
        return 1 if mean_stays is None else _substeps(mean_stays)

    def _forecast(self, steps: int) -> Distribution:
        first, matrix, _ = self._dynamics()
        ahead = first @ np.linalg.matrix_power(matrix, steps - 1)
        return self._space.distribution(_shares(ahead))

    def _path(self, steps: Ints, times: Floats | None) -> Path:
        if self.labelled:
            raise ValueError("Labels have no order, so they have no path. Ask for a forecast.")
        return ChainPath(steps, times, self._dynamics(), self._space.distribution)

    def _mean_stays(self) -> Floats | None:
        """In cadences, for each state. None unless readings hold."""
        sums, cadence, space = self._stay_sums, self.cadence, self._space
        if self._hold is False or not (cadence and len(sums)):
            return None
        if not (self._hold or stays.depend_on_state(sums) or self._lacks_repeats()):
            return None
        return stays.means(sums, len(space.names), space.ordered, not self._hold, cadence) / cadence

    def _lacks_repeats(self) -> bool:
        weight, (sources, targets) = self._scalars["weight"].item(), self._transitions.T
        repeats = self._counts[sources == targets].sum() / weight
        by_chance = self._vector("exits") @ _shares(self._vector("visits")) / weight
        return holds.lack_repeats(repeats, by_chance, self._clock.intervals)

    def _shares_of_time(self, mean_stays: Floats | None) -> Floats:
        average = self._vector("average")
        return _shares(average if mean_stays is None else average * mean_stays)

    def _dynamics(self) -> Dynamics:
        """If readings hold, the chain moves in continuous time, at a rate of 1 ÷ the mean stay."""
        matrix, mean_stays, now = self._matrix(), self._mean_stays(), self._scalars[0]
        standing = np.zeros(len(matrix))
        if mean_stays is not None:
            standing = np.maximum(1 - 1 / (_substeps(mean_stays) * mean_stays), 0)
            matrix = np.diag(standing) + (1 - standing)[:, None] * matrix
        # After a gap the state is unknown, so the next one has the current distribution.
        first = self._shares_of_time(mean_stays) if now["in_gap"] else _shares(matrix[now["last"]])
        return Dynamics(first, matrix, standing)

    def _vector(self, name: str) -> Floats:
        vector: Floats = self._vectors[VECTORS.index(name)]
        return vector

    def _dense_counts(self) -> Floats:
        counts = np.zeros((len(self._space.names),) * 2)
        counts[self._transitions[:, 0], self._transitions[:, 1]] = self._counts
        return counts

    def _matrix(self) -> Floats:
        """A(k). A state that was never left moves by the occupancy."""
        matrix, exits = self._dense_counts(), self._vector("exits")
        left = exits > 0
        matrix[left] /= exits[left, None]
        matrix[~left] = _shares(self._vector("visits"))
        return matrix

    def _arrays(self) -> Arrays:
        return {
            **_LAYOUT.to_arrays(self._scalars),
            **dict(zip(VECTORS, self._vectors.copy(), strict=True)),
            "transitions": self._transitions.copy(),
            "counts": self._counts.copy(),
            "stays": self._stay_sums.copy(),
            **self._space.arrays(),
            **self._clock.arrays(),
        }

    def _restore(self, arrays: Arrays) -> None:
        space, scalars = self._space.restored(arrays), _LAYOUT.from_arrays(arrays)
        _check(arrays, len(space.names))
        sums, clock = stays.checked(arrays.get("stays")), self._clock.restored(arrays)
        self._space, self._scalars, self._stay_sums, self._clock = space, scalars, sums, clock
        self._vectors = np.array([arrays[name] for name in VECTORS])
        self._transitions, self._counts = arrays["transitions"].copy(), arrays["counts"].copy()


def _substeps(mean_stays: Floats) -> int:
    return math.ceil(min(_SUBSTEPS_PER_STAY / mean_stays.min().item(), _MAX_SUBSTEPS))


def _check(arrays: Arrays, size: int) -> None:
    """Raise ValueError unless a model with `size` states could hold these vectors and counts."""
    cells = np.size(arrays.get("counts", ()))
    weights = dict.fromkeys(VECTORS, np.zeros(size)) | {"counts": np.zeros(cells)}
    require_layout(arrays, like=weights | {"transitions": np.zeros((cells, 2), np.uint8)})
    for name in weights:
        if not ((arrays[name] >= 0) & (arrays[name] < _MAX_COUNT)).all():
            raise ValueError(f"Array {name!r} must be finite and not negative.")
    sources, targets = arrays["transitions"].T.astype(np.int64)
    if (arrays["transitions"] >= size).any() or (np.diff(sources * size + targets) <= 0).any():
        raise ValueError("Array 'transitions' must list pairs of states in rising order.")
    has_learned = all(arrays[name].any() for name in ("probabilities", "average", "visits"))
    row_sums = np.bincount(sources, arrays["counts"], minlength=size)
    if (
        arrays["last"][0] >= max(size, 1)
        or (arrays["count"][0] and not has_learned)
        or (abs(row_sums - arrays["exits"]) > 1e-3 * arrays["exits"]).any()
    ):
        raise ValueError("The arrays contradict each other.")


def _state_space(states: Iterable[Any] | None, edges: Iterable[float] | None) -> StateSpace:
    if edges is not None:
        if states is not None:
            raise ValueError("Give states or edges, not both.")
        return Bins(islice(edges, MAX_STATES))
    if states is None:
        return Labels(LabelList(), grows=True)
    listed = list(islice(states, MAX_STATES + 1))
    are_labels = {isinstance(state, str) for state in listed}
    if len(are_labels) != 1:
        raise ValueError("states must be some numbers or some labels, not none or a mix.")
    if True not in are_labels:
        return Numbers(listed)
    if len(set(listed)) < len(listed):
        raise ValueError("states must be distinct.")
    return Labels(LabelList(listed), grows=False)


def _shares(weights: Floats) -> Floats:
    """Scaled to add up to 1; equal shares if there is no weight yet."""
    total = weights.sum()
    return weights / total if total else np.full(len(weights), 1 / max(len(weights), 1))
