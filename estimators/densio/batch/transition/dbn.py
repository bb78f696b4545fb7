"""The DBN paper's eq. 15: the distribution of a value y, given the one before it, x.

    P(y | x) = Σᵢ P(state i | x) Σⱼ αᵢⱼ N(y; shiftⱼ + slopeⱼ x, widthⱼ²)

Each state is a normal distribution of the previous value. A point mass is both a state and a kernel
of its own: these come last in the rows and columns of α.
"""

from dataclasses import dataclass

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.transition import engine
from densio.batch.transition.engine import Inference, Pairs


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
    def parameter_count(self) -> float:
        """Three for each kernel. A state counts half, as it only says where a kernel applies."""
        return 3 * self.size + 1.5 * max(self.size - 1, 0)

    def means(self, previous: Floats) -> Floats:
        """Where each kernel lies after each previous value."""
        return self.shifts[:, None] + self.slopes[:, None] * previous

    def weights(self, previous: Floats, atom: Ints) -> Floats:
        """Σᵢ P(state i | x) αᵢⱼ for every kernel and atom j, after one previous value."""
        if atom[0] >= 0:
            weights = self.joint[self.size + atom[0]]
        else:
            z = (previous - self.state_centres) / self.state_widths
            logs = -(z**2) / 2 - np.log(self.state_widths)
            weights = np.exp(logs - logs.max(initial=-np.inf)) @ self.joint[: self.size]
        normalised: Floats = weights / weights.sum()
        return normalised

    def infer(self, pairs: Pairs) -> Inference:
        return engine.infer(self.joint, self.normals(), pairs)

    def normals(self) -> Floats:
        """A copy of all but `joint`, as the engine takes it."""
        return np.array(
            [self.state_centres, self.state_widths, self.shifts, self.slopes, self.widths]
        )
