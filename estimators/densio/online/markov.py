"""The paper's online dynamic Bayesian network."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from densio.arrays import Floats
from densio.distributions import Distribution
from densio.online import blocks, migrations, recursion
from densio.online.model import ABSENT, Arrays, Chain, OnlineModel, Readings, Trace, require_layout
from densio.online.recursion import AVERAGE, EXITS, PROBABILITIES, SCALARS, VECTORS, VISITS, fold
from densio.online.states import MAX_STATES, Bins, Labels, Numbers, StateSpace


class Markov(OnlineModel):
    """Counts transitions between states, and steps P(k+1) = P(k) A(k) at every reading.

    Give `states` (numbers or labels), or `edges` for bins (a, b] with two open ends, or neither
    to learn labels as they come. With `half_life`, a reading counts half as much after that many
    more. A reading costs O(states²); there are at most 256 states.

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
    ) -> None:
        if half_life is not None and not half_life >= 1:
            raise ValueError(f"half_life must be at least 1 reading, not {half_life}.")
        self._half_life = math.inf if half_life is None else float(half_life)
        self._space = _state_space(states, edges)
        if len(self._space.names) > MAX_STATES:
            raise ValueError(f"A model has at most {MAX_STATES} states.")
        self.labelled = not self._space.ordered
        self._scalars = np.array([(0, 0, 0, 1.0)], dtype=SCALARS)
        self._lay_out(np.zeros((len(VECTORS), 0)), np.zeros((0, 0)))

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

    def update(self, values: Readings) -> Floats:
        return self.trace(values)[0]

    def trace(self, values: Readings) -> Trace:
        space, learn = self._space, not self.frozen
        numbers, states = space.locate(values, learn)
        if len(space.names) > len(self._padded_counts):
            self._lay_out(self._padded_vectors, self._padded_counts)
        vectors, counts, half_life = self._padded_vectors, self._padded_counts, self._half_life
        tails = fold(self._scalars, vectors, counts, states, half_life, space.ordered, learn)
        return tails, numbers, ABSENT

    def _lay_out(self, vectors: Floats, counts: Floats) -> None:
        """Copy the tables into padded ones with room for all states."""
        padded, known = blocks.padded(len(self._space.names)), len(counts)
        self._padded_vectors = blocks.table(recursion.ROWS, padded)
        self._padded_counts = blocks.table(padded, padded)
        self._padded_vectors[: len(VECTORS), :known] = vectors[: len(VECTORS)]
        self._padded_vectors[recursion.PLACES] = np.arange(padded)
        self._padded_counts[:known, :known] = counts

    @property
    def _vectors(self) -> Floats:
        return self._padded_vectors[: len(VECTORS), : len(self._space.names)]

    @property
    def _counts(self) -> Floats:
        return self._padded_counts[: len(self._space.names), : len(self._space.names)]

    def chain(self) -> Chain:
        return Chain(
            states=self.states,
            probabilities=_shares(self._vectors[PROBABILITIES]),
            occupancy=_shares(self._vectors[VISITS]),
            matrix=self._matrix(),
            counts=self._counts / self._scalars["weight"],
        )

    def _current(self) -> Distribution:
        return self._space.law(_shares(self._vectors[AVERAGE]))

    def _forecast(self, steps: int) -> Distribution:
        matrix, now = self._matrix(), self._scalars[0]
        # After a gap the state is unknown, so the next reading has the current law.
        following = self._vectors[AVERAGE] if now["in_gap"] else matrix[now["last"]]
        return self._space.law(_shares(following @ np.linalg.matrix_power(matrix, steps - 1)))

    def _matrix(self) -> Floats:
        matrix = np.tile(_shares(self._vectors[VISITS]), (len(self._counts), 1))
        left = self._vectors[EXITS] > 0
        matrix[left] = self._counts[left] / self._vectors[EXITS, left, None]
        return matrix

    def _arrays(self) -> Arrays:
        return {
            **{name: self._scalars[name].copy() for name in SCALARS.names or ()},
            **dict(zip(VECTORS, self._vectors.copy(), strict=True)),
            "counts": self._counts.copy(),
            **self._space.arrays(),
        }

    def _restore(self, arrays: Arrays) -> None:
        space = self._space.restored(arrays)
        size = len(space.names)
        scalars = {name: self._scalars[name] for name in SCALARS.names or ()}
        layout = scalars | dict.fromkeys(VECTORS, np.zeros(size))
        layout["counts"] = np.zeros((size, size))
        require_layout(arrays, like=layout)
        for name in layout:
            if not ((arrays[name] >= 0) & (arrays[name] < 1e100)).all():
                raise ValueError(f"Array {name!r} must be finite and not negative.")
        learned = all(arrays[name].any() for name in ("probabilities", "average", "visits"))
        if (
            arrays["last"][0] >= max(size, 1)
            or arrays["weight"][0] < 1
            or (arrays["count"][0] and not learned)
            or not np.allclose(arrays["counts"].sum(axis=1), arrays["exits"], rtol=1e-3, atol=0)
        ):
            raise ValueError("The arrays contradict each other.")
        self._space = space
        for name in scalars:
            self._scalars[name] = arrays[name]
        self._lay_out(np.array([arrays[name] for name in VECTORS]), arrays["counts"])


def _state_space(states: Iterable[Any] | None, edges: Iterable[float] | None) -> StateSpace:
    if edges is not None:
        if states is not None:
            raise ValueError("Give states or edges, not both.")
        return Bins(islice(edges, MAX_STATES))
    if states is None:
        return Labels([], grows=True)
    listed = list(islice(states, MAX_STATES + 1))
    are_labels = {isinstance(state, str) for state in listed}
    if len(are_labels) != 1:
        raise ValueError("states must be some numbers or some labels, not none or a mix.")
    return Labels(listed, grows=False) if True in are_labels else Numbers(listed)


def _shares(weights: Floats) -> Floats:
    """Scaled to add up to 1; equal shares if there is no weight yet."""
    total = weights.sum()
    return weights / total if total else np.full(len(weights), 1 / max(len(weights), 1))
