"""Learn a `Dbn` from pairs by expectation-maximisation, splitting one kernel at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.batch.transition import engine
from densio.batch.transition.dbn import Dbn
from densio.batch.transition.engine import ATOM_PRIOR, Pairs

TRIAL_STEPS = 6
"""The steps after each trial split. The best split then gets FULL_STEPS."""

FULL_STEPS = 60

TOLERANCE = 0.05
"""EM has converged when a step gains fewer nats than this for each 1,000 pairs."""

SPLIT_OFFSET = 0.8
"""A split by place moves each copy by this many widths."""

SPLIT_WIDTH_RATIO = 1.6
"""A split by width widens one copy by this factor, and narrows the other."""

SPLIT_COUPLING = np.array([[1.9, 0.1], [0.1, 1.9]])
"""Makes each copy of a state lead mostly to its own copy of the kernel."""

SPLIT_SMOOTHING = 0.02
"""The fraction of the joint weights that a split spreads over all pairs of state and kernel."""


class Optimum(NamedTuple):
    network: Dbn
    likelihood: float
    """Σ log P(y | x), before the last step."""
    converged: bool


def grow(pairs: Pairs, continuous: bool) -> Iterator[Optimum]:
    """Networks of 1, 2, 3, … kernels, or the plain Markov chain if all values are atoms."""
    size = int(continuous)
    states, zeros, ones = size + pairs.atoms, np.zeros(size), np.ones(size)
    first = Dbn(np.ones((states, states)), zeros, ones, shifts=zeros, slopes=zeros, widths=ones)
    optimum = run_em(first, pairs, FULL_STEPS)
    yield optimum
    while continuous:
        trials = [run_em(start, pairs, TRIAL_STEPS) for start in _splits(optimum.network, pairs)]
        optimum = run_em(max(trials, key=lambda trial: trial.likelihood).network, pairs, FULL_STEPS)
        yield optimum


def run_em(network: Dbn, pairs: Pairs, steps: int) -> Optimum:
    joint, normals = network.joint.copy(), network.normals()
    likelihood, converged = -np.inf, False
    for _ in range(steps):
        last, likelihood = likelihood, engine.step(joint, normals, pairs)
        if converged := abs(likelihood - last) < TOLERANCE * max(1, len(pairs.previous) / 1000):
            break
    return Optimum(Dbn(joint, *normals), likelihood, converged)


def overfit_nats(pairs: Pairs) -> Floats:
    """For each link seen between two atoms, the nats that its pairs owe to their own counts.

    That is c · log((c + prior) / (c − 1 + prior)) for c pairs. It is about 1 for a common link, but
    far more for one that was seen once among many atoms.
    """
    previous, following = pairs.previous_atom, pairs.following_atom
    marginal = np.bincount(following[following >= 0], minlength=pairs.atoms) / len(following)
    between_atoms = (previous * pairs.atoms + following)[(previous >= 0) & (following >= 0)]
    links, counts = np.unique(between_atoms, return_counts=True)
    priors = ATOM_PRIOR * marginal[links % pairs.atoms]
    return np.asarray(counts * np.log((counts + priors) / (counts - 1 + priors)), float)


def _splits(network: Dbn, pairs: Pairs) -> Iterator[Dbn]:
    """Split the kernels whose errors look least normal: along x, along y, and by width.

    With x and the error z standardised for each kernel, their Hermite polynomials have mean 0 if
    the kernel is right. Terms with x show a bend or a changing width, and those in z a shape.
    """
    in_kernel = network.infer(pairs).in_kernel
    counts = in_kernel.sum(axis=1) + 1e-9
    centred = pairs.previous - (in_kernel @ pairs.previous / counts)[:, None]
    x = centred / np.sqrt((in_kernel * centred**2).sum(axis=1) / counts + 1e-18)[:, None]
    z = (pairs.following - network.means(pairs.previous)) / network.widths[:, None]
    x, z = np.clip(x, -6, 6), np.clip(z, -6, 6)

    def worst_kernel(*hermite_terms: Floats) -> int:
        return int(np.argmax(sum((in_kernel * h).sum(axis=1) ** 2 for h in hermite_terms) / counts))

    bend = worst_kernel(
        z * (x * x - 1), (z * z - 1) * x, z * (x**3 - 3 * x) / 2, (z * z - 1) * (x * x - 1)
    )
    shape = worst_kernel(z**3 - 3 * z, (z**4 - 6 * z * z + 3) / 2)
    yield _split(network, bend, state_offset=SPLIT_OFFSET)
    yield _split(network, shape, kernel_offset=SPLIT_OFFSET)
    yield _split(network, shape, width_ratio=SPLIT_WIDTH_RATIO)


def _split(
    network: Dbn,
    k: int,
    state_offset: float = 0.0,
    kernel_offset: float = 0.0,
    width_ratio: float = 1.0,
) -> Dbn:
    """Double state and kernel k, and move the copies apart."""
    order = np.insert(np.arange(len(network.joint)), k, k)
    kept, copies, sides = order[: network.size + 1], slice(k, k + 2), np.array([-1.0, 1.0])
    joint = network.joint[np.ix_(order, order)]
    joint[copies] /= 2
    joint[:, copies] /= 2
    joint[copies, copies] *= SPLIT_COUPLING
    joint += SPLIT_SMOOTHING * np.outer(joint.sum(axis=1), joint.sum(axis=0))
    centres, state_widths = network.state_centres[kept], network.state_widths[kept]
    shifts, widths = network.shifts[kept], network.widths[kept]
    centres[copies] += state_offset * sides * state_widths[k]
    state_widths[copies] *= np.sqrt(1 - state_offset**2) * width_ratio**sides
    shifts[copies] += kernel_offset * sides * widths[k]
    widths[copies] *= np.sqrt(1 - kernel_offset**2) * width_ratio**sides
    return Dbn(joint, centres, state_widths, shifts, network.slopes[kept], widths)
