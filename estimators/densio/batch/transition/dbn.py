"""The DBN paper's eq. 15: the distribution of a value y, given the one before it, x.

    P(y | x) = Σᵢ P(state i | x) Σⱼ αᵢⱼ N(y; shiftⱼ + slopeⱼ x, widthⱼ²)

Each state is a normal distribution of the previous value. A point mass is both a state and a kernel
of its
own: these come last in the rows and columns of α.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.batch.univariate.shapes import LOG_ROOT_TWO_PI

MAX_DENSE_ATOMS = 16
"""With more atoms than this, their indicator matrices are sparse."""

Indicator = Any
"""A dense or sparse matrix with a row for each atom, and a 1 for each value that is that atom."""


@dataclass(frozen=True)
class Pairs:
    """Consecutive values on a standardised axis, and which atom each one is, or −1."""

    previous: Floats
    following: Floats
    previous_atom: Ints
    following_atom: Ints
    atoms: int
    """How many atoms the distribution has."""
    min_width: float
    """No state or kernel may be narrower."""

    @cached_property
    def indicators(self) -> tuple[Indicator, Indicator]:
        """For the previous values, and for the following ones."""
        return self._indicator(self.previous_atom), self._indicator(self.following_atom)

    @cached_property
    def atom_links(self) -> Floats:
        """The number of pairs from each atom to each atom."""
        links = np.zeros((self.atoms, self.atoms))
        both = (self.previous_atom >= 0) & (self.following_atom >= 0)
        np.add.at(links, (self.previous_atom[both], self.following_atom[both]), 1)
        return links

    def _indicator(self, atom: Ints) -> Indicator:
        if self.atoms <= MAX_DENSE_ATOMS:
            return (np.arange(self.atoms)[:, None] == atom).astype(float)
        from scipy import sparse  # Slow to import, and seldom needed.

        on_atom = np.flatnonzero(atom >= 0)
        ones = np.ones(len(on_atom)), (atom[on_atom], on_atom)
        return sparse.csr_array(ones, shape=(self.atoms, len(atom)))


class Inference(NamedTuple):
    """What a network makes of some pairs."""

    log_likelihoods: Floats
    """log P(y | x) for each pair."""
    in_state: Floats
    in_kernel: Floats
    """Each pair's share in each normal state, and in each normal kernel."""
    links: Floats
    """The expected number of pairs that go from each state or atom to each kernel or atom."""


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
            weights = self._states(previous, atom)[:, 0] @ self.joint[: self.size]
        normalised: Floats = weights / weights.sum()
        return normalised

    def infer(self, pairs: Pairs) -> Inference:
        """P(state i, kernel j | x, y) ∝ stateᵢ(x) · jointᵢⱼ · kernelⱼ(y | x).

        A value on an atom just picks its own row or column, so no work grows with atoms × pairs.
        """
        size, joint = self.size, self.joint
        before, after = pairs.previous_atom, pairs.following_atom
        on_before, on_after = pairs.indicators
        states = self._states(pairs.previous, before)
        logs = _log_normal(pairs.following, self.means(pairs.previous), self.widths)
        kernels, log_scale = _off_atoms(logs, after)

        in_state = _propagate(joint.T[:, :size], kernels, on_after)
        in_state *= states
        in_kernel = _propagate(joint[:, :size], states, on_before)
        in_kernel *= kernels
        evidence = in_kernel.sum(axis=0)
        if pairs.atoms:
            between_atoms = joint[size + before, size + after]
            to_atom = np.where(before < 0, in_state.sum(axis=0), between_atoms)
            evidence = np.where(after < 0, evidence, to_atom)
        total = _propagate(joint.sum(axis=1, keepdims=True), states, on_before)[0]

        per_evidence = 1 / evidence
        for shares in in_state, in_kernel, kernels:
            shares *= per_evidence
        links = np.empty(joint.shape)
        links[:size, :size] = joint[:size, :size] * (states @ kernels.T)
        links[:size, size:] = in_state @ on_after.T
        links[size:, :size] = on_before @ in_kernel.T
        links[size:, size:] = pairs.atom_links
        return Inference(np.log(evidence / total) + log_scale, in_state, in_kernel, links)

    def _states(self, previous: Floats, atom: Ints) -> Floats:
        """Each normal state's likelihood of each previous value, up to a factor for each value."""
        logs = _log_normal(previous, self.state_centres[:, None], self.state_widths)
        return _off_atoms(logs, atom)[0]


def _log_normal(x: Floats, means: Floats, widths: Floats) -> Floats:
    logs = x - means
    logs *= logs
    logs *= (-0.5 / widths**2)[:, None]
    logs -= (np.log(widths) + LOG_ROOT_TWO_PI)[:, None]
    return logs


def _off_atoms(logs: Floats, atom: Ints) -> tuple[Floats, Floats]:
    """exp(logs − top) in place, and each column's top. Both are 0 for a value on an atom."""
    top, is_off = logs.max(axis=0, initial=-1e300), atom < 0
    logs -= top
    np.exp(np.maximum(logs, -200, out=logs), out=logs)  # Subnormal numbers are slow.
    if not is_off.all():
        logs *= is_off.astype(float)
    return logs, np.where(is_off, top, 0)


def _propagate(matrix: Floats, likelihoods: Floats, on_atoms: Indicator) -> Floats:
    """Σᵢ likelihoodᵢ · matrixᵢⱼ for each value, where i runs over the normals and the atoms."""
    size = len(likelihoods)
    carried = matrix[:size].T @ likelihoods
    if len(matrix) > size:
        carried += matrix[size:].T @ on_atoms
    return carried
