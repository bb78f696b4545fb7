"""The DBN of eq. 15, learned from consecutive pairs (x, y) by expectation-maximisation.

    P(y | x) = Σᵢ P(state i | x) Σⱼ αᵢⱼ N(y; shiftⱼ + slopeⱼ x, widthⱼ²)

Each state is a normal law of the previous value. A point mass is both a state and a kernel of its
own: these come last in the rows and columns of α.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints

from .shapes import LOG_ROOT_TWO_PI

TRIAL_STEPS, FULL_STEPS = 6, 60
TOLERANCE = 0.05
"""The ascent has converged when a step gains less than this, in nats over all pairs."""

WIDTH_PRIOR = 1.0
"""Each width is drawn toward the typical width as if by this many more pairs."""

LEAK = 0.02
"""The share of the joint weights that is spread over all pairs of state and kernel at a split."""


class Pairs(NamedTuple):
    """Values on a standardised axis, and which atom each one is, or −1."""

    previous: Floats
    following: Floats
    previous_atom: Ints
    following_atom: Ints
    atoms: int
    least_width: float


@dataclass(frozen=True)
class Network:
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
        """The states matter less than the kernels: they only say where each kernel applies."""
        return 3 * self.size + 1.5 * max(self.size - 1, 0)

    def states(self, previous: Floats, atom: Ints) -> tuple[Floats, Floats]:
        """Each state's likelihood of each previous value, over exp(the second result)."""
        logs = _log_normal(previous, self.state_centres[:, None], self.state_widths)
        return _with_atoms(logs, atom, len(self.joint))

    def kernels(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Each kernel's likelihood of each following value, over exp(the second result)."""
        means = self.shifts[:, None] + self.slopes[:, None] * pairs.previous
        logs = _log_normal(pairs.following, means, self.widths)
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


def grow(pairs: Pairs, continuous: bool) -> Iterator[tuple[Network, bool]]:
    """Networks of 1, 2, 3, … kernels, or the plain Markov chain if all values are atoms."""
    size = int(continuous)
    states, zeros, ones = size + pairs.atoms, np.zeros(size), np.ones(size)
    first = Network(np.ones((states, states)), zeros, ones, zeros, zeros, ones)
    network, _, converged = ascend(first, pairs, FULL_STEPS)
    yield network, converged
    while continuous:
        trials = [ascend(start, pairs, TRIAL_STEPS) for start in _splits(network, pairs)]
        best = max(trials, key=lambda trial: trial[1])[0]
        network, _, converged = ascend(best, pairs, FULL_STEPS)
        yield network, converged


def ascend(network: Network, pairs: Pairs, steps: int) -> tuple[Network, float, bool]:
    """The network after EM, its log-likelihood before the last step, and whether it converged."""
    last = -np.inf
    for _ in range(steps):
        joint, in_state, in_kernel, value = _expect(network, pairs)
        network = _maximise(joint, in_state, in_kernel, pairs)
        if abs(value - last) < TOLERANCE * max(1, len(pairs.previous) / 1000):
            return network, value, True
        last = value
    return network, last, False


def _expect(network: Network, pairs: Pairs) -> tuple[Floats, Floats, Floats, float]:
    """Expected counts for α, each pair's share in each state and kernel, and Σ log P(y | x)."""
    states = network.states(pairs.previous, pairs.previous_atom)[0]
    kernels, scale = network.kernels(pairs)
    forward = network.joint.T @ states
    evidence = np.einsum("jn,jn->n", forward, kernels)
    kernels /= evidence
    value = float(np.log(evidence / forward.sum(axis=0)).sum() + scale.sum())
    in_state = states * (network.joint @ kernels)
    counts = network.joint * (states @ kernels.T)
    return counts, in_state[: network.size], (forward * kernels)[: network.size], value


def _maximise(counts: Floats, in_state: Floats, in_kernel: Floats, pairs: Pairs) -> Network:
    x, y = pairs.previous, pairs.following
    moments = np.stack((np.ones(len(x)), x, x * x, y, x * y, y * y))
    owned, state_sum, state_squares = moments[:3] @ in_state.T + [[1e-9], [0], [0]]
    centres = state_sum / owned
    state_widths = _widths(state_squares - owned * centres**2, owned, pairs.least_width)

    sums = moments @ in_kernel.T
    owned = sums[0] + 1e-9
    mean_x, mean_xx, mean_y, mean_xy, mean_yy = sums[1:] / owned
    variance, covariance = np.maximum(mean_xx - mean_x**2, 0), mean_xy - mean_x * mean_y
    # As if one more pair lay flat, so that a kernel of few pairs gets no wild slope.
    slopes = covariance / (variance + (variance + pairs.least_width**2) / owned**2 + 1e-12)
    squares = owned * (mean_yy - mean_y**2 - 2 * slopes * covariance + slopes**2 * variance)
    widths = _widths(squares, owned, pairs.least_width)

    # Each row gets one more pair, shared out like the marginal, so that nothing is impossible.
    marginal = (counts.sum(axis=0) + 1e-3) / (counts.sum() + 1e-3 * len(counts))
    # A kernel's state needs less of it than an atom's: its neighbours overlap it.
    rows = np.where(np.arange(len(counts)) < len(centres), 0.1, 1.0)
    joint = counts + rows[:, None] * marginal
    return Network(
        joint / joint.sum(), centres, state_widths, mean_y - slopes * mean_x, slopes, widths
    )


def _widths(squares: Floats, owned: Floats, least: float) -> Floats:
    variances = np.maximum(squares / owned, least**2)
    typical = np.exp(owned @ np.log(variances) / max(owned.sum(), 1e-9))
    return np.sqrt((owned * variances + WIDTH_PRIOR * typical) / (owned + WIDTH_PRIOR))


def _splits(network: Network, pairs: Pairs) -> Iterator[Network]:
    """Split the kernels whose errors look least normal: along x, along y, and by width."""
    in_kernel = _expect(network, pairs)[2]
    owned = in_kernel.sum(axis=1) + 1e-9
    centred = pairs.previous - (in_kernel @ pairs.previous / owned)[:, None]
    x = centred / np.sqrt((in_kernel * centred**2).sum(axis=1) / owned + 1e-18)[:, None]
    means = network.shifts[:, None] + network.slopes[:, None] * pairs.previous
    z = np.clip((pairs.following - means) / network.widths[:, None], -6, 6)
    x = np.clip(x, -6, 6)

    def surprise(*hermite_terms: Floats) -> int:
        return int(np.argmax(sum((in_kernel * h).sum(axis=1) ** 2 for h in hermite_terms) / owned))

    bend = surprise(
        z * (x * x - 1), (z * z - 1) * x, z * (x**3 - 3 * x) / 2, (z * z - 1) * (x * x - 1)
    )
    shape = surprise(z**3 - 3 * z, (z**4 - 6 * z * z + 3) / 2)
    yield _split(network, bend, state_offset=0.8)
    yield _split(network, shape, kernel_offset=0.8)
    yield _split(network, shape, width_ratio=1.6)


def _split(
    network: Network,
    k: int,
    state_offset: float = 0.0,
    kernel_offset: float = 0.0,
    width_ratio: float = 1.0,
) -> Network:
    """Double state and kernel k, and move the twins apart."""
    order = np.insert(np.arange(len(network.joint)), k, k)
    kept, twins, sides = order[: network.size + 1], slice(k, k + 2), np.array([-1.0, 1.0])
    joint = network.joint[np.ix_(order, order)]
    joint[twins] /= 2
    joint[:, twins] /= 2
    joint[twins, twins] *= [[1.9, 0.1], [0.1, 1.9]]
    joint += LEAK * np.outer(joint.sum(axis=1), joint.sum(axis=0))
    centres, state_widths = network.state_centres[kept], network.state_widths[kept]
    shifts, widths = network.shifts[kept], network.widths[kept]
    centres[twins] += state_offset * sides * state_widths[k]
    state_widths[twins] *= np.sqrt(1 - state_offset**2) * width_ratio**sides
    shifts[twins] += kernel_offset * sides * widths[k]
    widths[twins] *= np.sqrt(1 - kernel_offset**2) * width_ratio**sides
    return replace(
        network,
        joint=joint,
        state_centres=centres,
        state_widths=state_widths,
        shifts=shifts,
        slopes=network.slopes[kept],
        widths=widths,
    )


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
