"""A Markov chain as data. The client returns one too, so this must not import numba."""

from dataclasses import dataclass
from typing import Any

from densio.arrays import Floats


@dataclass(frozen=True)
class Chain:
    """A model's states and how it moves between them."""

    states: list[Any]
    probabilities: Floats
    """The paper's P(k)."""
    occupancy: Floats
    """The share of readings in each state."""
    matrix: Floats
    """matrix[i, j] = P(next is j | now i)."""
    counts: Floats
    """Transitions seen. Under forgetting, the newest weighs 1."""
