"""The DBN paper's eq. 15: the law of a value y, given the one before it, x.

    P(y | x) = Σᵢ P(state i | x) Σⱼ αᵢⱼ N(y; shiftⱼ + slopeⱼ x, widthⱼ²)

Each state is a normal law of the previous value. A point mass is both a state and a kernel of its
own: these come last in the rows and columns of α.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.shapes import LOG_ROOT_TWO_PI


class Pairs(NamedTuple):
    """Consecutive values on a standardised axis, and which atom each one is, or −1."""

    previous: Floats
    following: Floats
    previous_atom: Ints
    following_atom: Ints
    atoms: int
    """How many atoms the law has."""
    least_width: float
    """No state or kernel may be narrower."""


@dataclass(frozen=True)
class Dbn:
    """`joint[i, j]` is P(state i) · αᵢⱼ."""

    joint: Floats
    state_centres: Floats
    state_widths: Floats
    shifts: Floats
    slopes: Floats
    widths: Floats

    def __post_init__(self) -> None:
        rows = self.state_centres, self.state_widths, self.shifts, self.slopes, self.widths
        states = len(self.joint)
        if {row.shape for row in rows} != {(self.size,)} or self.joint.shape != (states, states):
            raise ValueError("the network's states and kernels do not match")
        if not all((row > 0).all() for row in (self.joint, self.state_widths, self.widths)):
            raise ValueError("the network's weights and widths must be positive")

    @property
    def size(self) -> int:
        return len(self.shifts)

    @property
    def freedoms(self) -> float:
        """Three for each kernel. A state counts half, as it only says where a kernel applies."""
        return 3 * self.size + 1.5 * max(self.size - 1, 0)

    def states(self, previous: Floats, atom: Ints) -> tuple[Floats, Floats]:
        """Each state's likelihood of each previous value, and the log of each column's scale."""
        logs = _log_normal(previous, self.state_centres[:, None], self.state_widths)
        return _with_atoms(logs, atom, len(self.joint))

    def means(self, previous: Floats) -> Floats:
        """Where each kernel lies after each previous value."""
        return self.shifts[:, None] + self.slopes[:, None] * previous

    def kernels(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Each kernel's likelihood of each following value, and the log of each column's scale."""
        logs = _log_normal(pairs.following, self.means(pairs.previous), self.widths)
        return _with_atoms(logs, pairs.following_atom, len(self.joint))

    def weights(self, previous: Floats, atom: Ints) -> Floats:
        """Σᵢ P(state i | x) αᵢⱼ, with a column for each previous value."""
        weights = self.joint.T @ self.states(previous, atom)[0]
        normalised: Floats = weights / weights.sum(axis=0)
        return normalised

    def log_likelihoods(self, pairs: Pairs) -> Floats:
        """log P(y | x) for each pair."""
        kernels, scale = self.kernels(pairs)
        weights = self.weights(pairs.previous, pairs.previous_atom)
        logs: Floats = np.log((weights * kernels).sum(axis=0)) + scale
        return logs


def _log_normal(x: Floats, means: Floats, widths: Floats) -> Floats:
    logs = x - means
    logs *= logs
    logs *= (-0.5 / widths**2)[:, None]
    logs -= (np.log(widths) + LOG_ROOT_TWO_PI)[:, None]
    return logs


def _with_atoms(logs: Floats, atom: Ints, rows: int) -> tuple[Floats, Floats]:
    """Exponentiate, scaled to a top of 1 in each column. An atom belongs to its own row only."""
    likelihoods = np.zeros((rows, len(atom)))
    top = logs.max(axis=0, initial=-1e300)
    np.exp(np.maximum(logs - top, -200), out=likelihoods[: len(logs)])  # Subnormals are slow.
    on_atom = np.flatnonzero(atom >= 0)
    likelihoods[:, on_atom], top[on_atom] = 0, 0
    likelihoods[len(logs) + atom[on_atom], on_atom] = 1
    return likelihoods, top
