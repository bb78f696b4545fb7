"""Learn a `Dbn` from pairs by expectation-maximisation, splitting one kernel at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.batch.transition import engine
from densio.batch.transition.dbn import Dbn
from densio.batch.transition.engine import ATOM_PRIOR, CENTRE, SHIFT, STATE_WIDTH, WIDTH, Pairs

TRIAL_STEPS = 6
"""The steps after each trial split. The best split then gets FULL_STEPS."""

FULL_STEPS = 60

TOLERANCE = 0.05
"""EM has converged when a step gains fewer nats than this for each 1,000 pairs."""

SIDES = np.array([-1.0, 1.0])

SPLIT_OFFSET = 0.8
"""A split by place moves each copy by this many widths."""

SPLIT_WIDTH_RATIO = 1.6
"""A split by width widens one copy by this factor, and narrows the other."""

SPLIT_COUPLING = np.array([[1.9, 0.1], [0.1, 1.9]])
"""Makes each copy of a state lead mostly to its own copy of the kernel."""

SPLIT_SMOOTHING = 0.02
"""The fraction of the joint weights that a split spreads over all pairs of state and kernel."""


class Optimum(NamedTuple):
    joint: Floats
    normals: Floats
    likelihood: float
    """Σ log P(y | x), before the last step."""
    converged: bool

    @property
    def network(self) -> Dbn:
        return Dbn(self.joint, *self.normals)


def grow(pairs: Pairs, continuous: bool) -> Iterator[Optimum]:
    """Networks of 1, 2, 3, … kernels, or the plain Markov chain if all values are atoms."""
    size = int(continuous)
    joint, normals = np.ones((size + pairs.atoms,) * 2), np.zeros((WIDTH + 1, size))
    normals[[STATE_WIDTH, WIDTH]] = 1
    yield (optimum := run_em(joint, normals, pairs, FULL_STEPS))
    while continuous:
        trials = [run_em(*start, pairs, TRIAL_STEPS) for start in _splits(*optimum[:2], pairs)]
        best = max(trials, key=lambda trial: trial.likelihood)
        yield (optimum := run_em(best.joint, best.normals, pairs, FULL_STEPS))


def run_em(joint: Floats, normals: Floats, pairs: Pairs, steps: int) -> Optimum:
    """It trains `joint` and `normals` in place."""
    tolerance = TOLERANCE * max(1, len(pairs.previous) / 1000)
    return Optimum(joint, normals, *engine.train(joint, normals, pairs, steps, tolerance))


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


def _splits(joint: Floats, normals: Floats, pairs: Pairs) -> Iterator[tuple[Floats, Floats]]:
    """Split the kernels whose errors look least normal: along x, along y, and by width."""
    bend, shape = engine.misfits(joint, normals, pairs).argmax(axis=1).tolist()
    for k, place, width in (bend, CENTRE, STATE_WIDTH), (shape, SHIFT, WIDTH):
        split_joint, split = _doubled(joint, normals, k)
        split[place, k : k + 2] += SPLIT_OFFSET * SIDES * normals[width, k]
        split[width, k : k + 2] *= math.sqrt(1 - SPLIT_OFFSET**2)
        yield split_joint, split
    split_joint, split = _doubled(joint, normals, shape)
    split[[STATE_WIDTH, WIDTH], shape : shape + 2] *= SPLIT_WIDTH_RATIO**SIDES
    yield split_joint, split


def _doubled(joint: Floats, normals: Floats, k: int) -> tuple[Floats, Floats]:
    """With two copies of state and kernel k."""
    order, copies = np.arange(len(joint) + 1), slice(k, k + 2)
    order[k + 1 :] -= 1
    joint = joint.take(order, 0).take(order, 1)
    joint[copies] /= 2
    joint[:, copies] /= 2
    joint[copies, copies] *= SPLIT_COUPLING
    joint += SPLIT_SMOOTHING * joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)
    return joint, normals.take(order[: normals.shape[1] + 1], 1)
