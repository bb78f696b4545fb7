"""Grow mixtures in folds, and stack them (Smyth and Wolpert, 1999).

On each kind of axis, each fold grows a mixture of its own by splitting kernels, until the rows that
it holds out stop gaining. The fit is the sum of all sizes, with the weights that suit those rows
best. Averaging over folds and sizes costs nothing more, and smooths away each mixture's accidents.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from densio.arrays import Floats, Ints, clipped
from densio.batch.early_stopping import StoppingRule, grow_together
from densio.batch.joint.columns import Column
from densio.batch.joint.engine import em
from densio.batch.joint.engine.em import Kernels
from densio.batch.joint.mixture import UNKNOWN, Part, Points, Space, log_density
from densio.progress import Progress

FOLDS = 4

RUNS = 128
"""Folds take turns at this many runs of rows, since a sensor's neighbouring rows are alike."""

LONGEST_HOLD = 1 / 32
"""As a share of the rows. A longer run of equal ones is a state that all folds must see."""

SIZES = (1, 2, 3, 5, 8, 12, 18, 27, 41, 62, 93, 140)

SURE_SIZES = SIZES[:3]
AMPLE_ROWS = 15
"""These sizes count as no failure if they have this many rows for each parameter, since a ring
gains nothing from its first few kernels."""

PATIENCE = 2
"""An axis is given up after this many sizes without a gain."""

LARGE_DROP = 15.0
"""Or after one that loses this many nats, which is no plateau."""

SLACK = 0.3
"""An axis is given up once it cannot come within this many nats a row of the other."""

MIN_ROWS_PER_KERNEL = 2

SPLIT = 0.7
"""The halves of a kernel start this many deviations from its centre."""

EARLY_STEPS = 5
BATCH_PER_KERNEL = 100
"""After a split, the first steps of EM see only this many rows for each kernel."""

MAX_STEPS = 40
TOLERANCE = 0.02
"""EM stops at a gain of less than this many nats for each parameter. Noise costs each about ½."""

FIRST_DRAWS = 60
MIN_DRAWS = 10
STEPS_PER_DRAW = 2
"""Where values are unknown, EM runs on draws of them (Celeux and Diebolt, 1985). The first sizes
get more, since they have furthest to go."""

FARTHEST = 1e6
"""Training moves farther values in to here, since their squares would swamp the others'."""

JITTER = 3e-6
"""Noise on the standard scale. Without it, kernels would multiply to hug a copied column."""

UNSEEN = 0.01
"""Added to each state's count, since a large sample's chosen rows may lack a rare one."""

STACKING_STEPS = 8
MIN_WEIGHT = 0.01

SPARE_ROWS = 0.01, 1.0
"""Added weight for the backstop, and for the single plain kernel, which covers a new row just past
an edge. More for the backstop would widen every tight conditional."""


class Candidate(NamedTuple):
    """One size of mixture on one kind of axis."""

    on_scores: bool
    mixtures: Sequence[Kernels]
    """One from each fold."""
    logs: Floats
    """Each row's log density under the mixture that did not see it."""

    @property
    def penalised(self) -> float:
        return float(self.logs.sum())


def assign_folds(rows: Floats) -> Ints:
    """A held reading stays in the fold where it began, or kernels would gain by learning it."""
    places = np.arange(len(rows))
    is_new = np.concatenate(([True], (np.abs(np.diff(rows, axis=0)) > 0).any(axis=1)))
    starts = np.maximum.accumulate(places * is_new)
    places = np.where(places - starts < LONGEST_HOLD * len(rows), starts, places)
    return np.unique(places * RUNS // len(rows), return_inverse=True)[1] % FOLDS


def search(
    columns: Sequence[Column],
    rows: Floats,
    folds: Ints,
    penalties: dict[bool, float],
    rng: np.random.Generator,
    progress: Progress,
) -> list[Candidate]:
    """All that were grown, after a first that has one broad kernel, which no row can fall outside.

    `penalties` has the kinds of axis to try, as `on_scores`, and what each costs in nats.
    """
    order = rng.permutation(len(rows))
    rows, folds = rows[order], folds[order]
    plain = Space(columns, on_scores=False)
    points, jacobians = plain.encode(rows)
    broad = _first_kernel(plain, points, em.MIN_FREEDOM)
    backstop = Candidate(False, [broad], log_density(broad, points) + jacobians)

    def path(space: Space) -> Iterator[Candidate]:
        points, jacobians = space.encode(rows)
        jacobians -= penalties[space.on_scores] / len(rows)
        for mixtures, logs in _cross_validate(space, points, folds, rng):
            # The backstop takes over for an outlier, which must not decide between the sizes.
            logs = np.logaddexp(logs + jacobians, backstop.logs - math.log(len(rows)))
            yield Candidate(space.on_scores, mixtures, logs)

    paths = [path(Space(columns, on_scores)) for on_scores in penalties]
    sure = sum(AMPLE_ROWS * _parameters(size, len(plain.axes)) <= len(rows) for size in SURE_SIZES)
    first = [candidate for candidates in paths for candidate in islice(candidates, sure)]
    rule = StoppingRule(PATIENCE, SLACK * len(rows), LARGE_DROP)
    return [backstop, *first, *grow_together(paths, rule, progress)]


def stack(candidates: Sequence[Candidate]) -> list[Part]:
    """The sum of the candidates that suits the held-out rows best."""
    logs = np.array([candidate.logs for candidate in candidates])
    weights = _best_weights(np.exp(np.maximum(logs - logs.max(axis=0), -100)))
    weights[1:] *= weights[1:] > MIN_WEIGHT
    weights[:2] += np.array(SPARE_ROWS) / logs.shape[1]
    by_axis: dict[bool, list[tuple[float, Kernels]]] = {}
    for weight, (on_scores, mixtures, _) in zip(weights / weights.sum(), candidates, strict=True):
        for kernels in mixtures if weight else ():
            by_axis.setdefault(on_scores, []).append((weight / len(mixtures), kernels))
    return [Part.of(on_scores, mixtures) for on_scores, mixtures in by_axis.items()]


def _best_weights(heights: Floats) -> Floats:
    """Maximise mean log(w · heights) − Σw over w ≥ 0, by Newton's method (Kim et al., 2020)."""
    from scipy.optimize import nnls  # Slow to import, and loading a fit has no use for it.

    size, count = heights.shape
    weights = np.full(size, 1 / size)
    for _ in range(STACKING_STEPS):
        ratios = heights / (weights @ heights)
        curvature = ratios @ ratios.T / count + 1e-6 * np.eye(size)
        factor, target = (
            np.linalg.cholesky(curvature),
            curvature @ weights + ratios.mean(axis=1) - 1,
        )
        best = nnls(factor.T, np.linalg.solve(factor, target), maxiter=100 * size)[0]
        weights = 0.1 * weights + 0.9 * best / best.sum()  # A full step could leave a row no mass.
    return weights


def _cross_validate(
    space: Space, points: Points, folds: Ints, rng: np.random.Generator
) -> Iterator[tuple[Sequence[Kernels], Floats]]:
    """For each size, the folds' mixtures and the held-out log densities."""
    first = _first_kernel(space, points, freedom=30.0)
    held = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
    tests = [points.take(which) for which in held]
    jitter = JITTER * rng.standard_normal(points.u.shape)
    near = points._replace(u=clipped(points.u, -FARTHEST, FARTHEST) + jitter)
    growing = (
        _grow(space, near.take(np.flatnonzero(folds != f)), first, rng) for f in range(FOLDS)
    )
    for mixtures in zip(*growing, strict=False):
        logs = np.empty(len(folds))
        for which, test, kernels in zip(held, tests, mixtures, strict=True):
            logs[which] = log_density(kernels, test)
        yield mixtures, logs


def _first_kernel(space: Space, points: Points, freedom: float) -> Kernels:
    """A standard kernel, with the sample's shares of the states."""
    d, known = len(space.axes), points.states[points.states != UNKNOWN]
    chances = np.bincount(known, minlength=space.state_count).astype(float) + UNSEEN
    for span in space.states.values():
        chances[span] /= chances[span].sum()
    return Kernels(
        np.ones(1), np.zeros((1, d)), np.eye(d)[None], np.full(1, freedom), chances[None]
    )


def _grow(
    space: Space, points: Points, kernels: Kernels, rng: np.random.Generator
) -> Iterator[Kernels]:
    count, shares = points.u.shape[1], kernels.chances[0]
    gaps = np.flatnonzero(np.isnan(points.u).any(axis=0) | (points.states == UNKNOWN).any(axis=0))
    unknown, origins = points.take(gaps), np.arange(len(gaps))
    # A kernel that sees only its own draws of a column would otherwise wander off in it.
    reach = 2 * np.nanmax(np.abs(points.u), axis=1, keepdims=True, initial=1)
    for size in SIZES:
        if size * MIN_ROWS_PER_KERNEL > count:
            return
        kernels = _split(kernels, size, MIN_ROWS_PER_KERNEL / count, rng)
        if len(gaps):
            for _ in range(max(FIRST_DRAWS // size, MIN_DRAWS)):
                noise = rng.random((space.noise_size, len(gaps)))
                u, points.states[:, gaps] = space.complete(kernels, unknown, origins, noise)
                points.u[:, gaps] = clipped(u, -reach, reach)
                for _ in range(STEPS_PER_DRAW):
                    em.step(*points, 0, count, kernels, shares)
        else:
            _converge(points, kernels, shares)
        yield kernels._replace(weights=kernels.weights / kernels.weights.sum())


def _converge(points: Points, kernels: Kernels, shares: Floats) -> None:
    count, before = points.u.shape[1], -math.inf
    batches = max(count // (BATCH_PER_KERNEL * (len(kernels.weights) + 3)), 1)
    for step in range(EARLY_STEPS):
        start = step % batches * (count // batches)
        em.step(*points, start, start + count // batches, kernels, shares)
    parameters = _parameters(len(kernels.weights), len(points.u))
    for _ in range(MAX_STEPS):
        likelihood = count * em.step(*points, 0, count, kernels, shares)
        if likelihood - before < TOLERANCE * parameters:
            return
        before = likelihood


def _parameters(size: int, d: int) -> int:
    return size * math.comb(d + 2, 2)


def _split(kernels: Kernels, size: int, least_weight: float, rng: np.random.Generator) -> Kernels:
    """A copy without the lightest kernels, and with the heaviest halved in random directions."""
    kept = np.argsort(-kernels.weights)[: np.count_nonzero(kernels.weights >= least_weight)]
    halved = min(size - len(kept), len(kept))
    parents = np.concatenate((kept, kept[:halved]))
    weights, centres, scales, _, chances = grown = Kernels(*(array[parents] for array in kernels))
    directions = rng.normal(size=(halved, centres.shape[1], 1))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    moves = SPLIT * np.linalg.cholesky(scales[:halved]) @ directions
    leanings = rng.normal(size=chances[:halved].shape)
    for half, sign in (slice(halved), 1), (slice(len(kept), None), -1):
        weights[half] /= 2
        centres[half] += sign * moves[:, :, 0]
        scales[half] -= moves * moves.mT
        chances[half] *= 2 * special.expit(sign * leanings)
    return grown
