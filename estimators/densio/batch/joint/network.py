"""The MLP paper's network with several inputs, over one Student t kernel as its base law.

    p(x) = base(x) · exp(Σₕ vₕ σ(wₕ · [1, z, z², states])) / Z

z is the row, whitened by the base law. The exponent is bounded, so Z is finite, and the tails are
the base law's. A fitted mixture q serves as the proposal of every integral and draw: over the
unknown values of a row, ∫p = q(known) · E[p / q], with a quasi-random rule for the mean.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from densio.arrays import Bools, Floats, Ints, clipped
from densio.batch.joint.columns import Column
from densio.batch.joint.growth import Candidate
from densio.batch.joint.mixture import ROWS_AT_ONCE, Mixture, Part, Points, Space, log_density
from densio.progress import Progress

Singles = NDArray[np.float32]

HIDDEN = 64

MAX_BASE_FREEDOM = 30.0
"""A normal base law would leave an outlier no density, which no bounded exponent can mend."""

BASE_SHARE = 0.2
BACKSTOP_SHARE = 0.02
"""Of the proposal, so that the network also learns where there are no rows."""

FARTHEST = 20.0
"""Inputs stop at this many deviations."""

MAX_RATIO = 10.0
"""The network's output is cut off at this many times q. In many columns it can otherwise put mass
where no draw will find it, which leaves Z unknown."""

NODES = 512
"""Of the integral over a row's unknown values."""

NORMALISER_NODES = 2**17
"""Also the number of draws that the rows are contrasted with."""

STEPS = 4000
BATCH = 128
DRAWS_PER_ROW = 3
LEARNING_RATE = 0.05
DECAY = 0.01
"""The precision of the weights' normal prior."""

CHECKS = 40
"""How often the held-out rows are scored, to keep the best weights."""

MAX_TRIES = 50
"""Rejection sampling takes at most about this many draws for one."""

PRIMES = [n for n in range(2, 240) if all(n % factor for factor in range(2, n))]
"""One for each uniform number that a draw of 16 columns can take."""


@dataclass(frozen=True)
class Weights:
    base: Part
    inner: Floats
    """A row for each hidden unit."""
    outer: Floats
    bias: float
    log_normaliser: float


class Network:
    """A law of rows in which NaN is unknown, like `Mixture`."""

    def __init__(self, columns: Sequence[Column], proposal: Mixture, weights: Weights) -> None:
        self._proposal, self._weights = proposal, weights
        base = Mixture(columns, [weights.base])
        self._space, self._base = base.spaces[0], base.kernels[0]
        self._whitening = np.linalg.inv(np.linalg.cholesky(self._base.scales[0]))
        inputs = _input_count(self._space)
        if weights.outer.ndim != 1 or weights.inner.shape != (len(weights.outer), inputs):
            raise ValueError("the network does not match the columns")

    def log_density(self, rows: Floats, nodes: int = NODES) -> Floats:
        logs, has_gaps = self._proposal.log_density(rows), np.isnan(rows).any(axis=1)
        is_whole = ~has_gaps & (logs > -np.inf)
        logs[is_whole] += self._log_ratios(rows[is_whole])
        gaps, size = np.flatnonzero(has_gaps & (logs > -np.inf)), max(ROWS_AT_ONCE // nodes, 1)
        rule = _quasi_random(self._proposal.noise_size, nodes)
        for which in (gaps[start : start + size] for start in range(0, len(gaps), size)):
            drawn = self._proposal.complete(rows[which], np.tile(rule, len(which)))
            ratios = self._log_ratios(drawn).reshape(-1, nodes)
            logs[which] += special.logsumexp(ratios, axis=1) - math.log(nodes)
        return logs

    def log_evidence(self, row: Floats) -> float:
        """`log_density` of one row, more exactly, since it divides a whole conditional."""
        return float(self.log_density(row[None], ROWS_AT_ONCE)[0])

    def sample(self, row: Floats, count: int, rng: np.random.Generator) -> Floats:
        """By rejection, under a ceiling that the first draws set."""
        kept, ceiling = [np.empty((0, len(row)))], None
        while sum(map(len, kept)) < count:
            drawn = self._proposal.sample(row, ROWS_AT_ONCE, rng)
            ratios = self._log_ratios(drawn)
            if ceiling is None:
                ceiling = min(ratios.max(), special.logsumexp(ratios, b=MAX_TRIES / len(drawn)))
            kept.append(drawn[ratios + rng.exponential(size=len(drawn)) > ceiling])
        return np.concatenate(kept)[:count]

    def contrast(self, rows: Floats) -> tuple[Floats, Floats]:
        """The network's inputs, and log(base / q)."""
        points, jacobians = self._space.encode(rows)
        logs = log_density(self._base, points) + jacobians - self._proposal.log_density(rows)
        return self._inputs(points), logs

    def _log_ratios(self, rows: Floats) -> Floats:
        """log(p / q)."""
        weights, (inputs, logs) = self._weights, self.contrast(rows)
        logs += _logistic(inputs @ weights.inner.T) @ weights.outer + weights.bias
        return np.minimum(logs, math.log(MAX_RATIO)) - weights.log_normaliser

    def _inputs(self, points: Points) -> Floats:
        """A value on an atom stands at the centre, and its state tells it apart."""
        deviations = np.nan_to_num(points.u.T - self._base.centres)
        z = clipped(deviations @ self._whitening.T, -FARTHEST, FARTHEST)
        states = np.zeros((len(z), self._space.state_count))
        np.put_along_axis(states, points.states.T, 1, axis=1)
        return np.column_stack((np.ones(len(z)), z, z**2 / 2, states))


def train_network(
    columns: Sequence[Column],
    rows: Floats,
    folds: Ints,
    candidates: Sequence[Candidate],
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Part, Weights]:
    """The proposal and the network. `candidates` are a backstop, then mixtures of rising size."""
    backstop, single, best = (
        max(some, key=lambda candidate: candidate.penalised).mixtures[0]
        for some in (candidates[:1], candidates[:2], candidates)
    )
    single = single._replace(freedoms=np.minimum(single.freedoms, MAX_BASE_FREEDOM))
    own_share = 1 - BASE_SHARE - BACKSTOP_SHARE
    part = Part.of(False, [(own_share, best), (BASE_SHARE, single), (BACKSTOP_SHARE, backstop)])
    proposal = Mixture(columns, [part])
    no_units = np.zeros((0, _input_count(proposal.spaces[0])))
    weights = Weights(Part.of(False, [(1, single)]), no_units, np.zeros(0), 0.0, 0.0)
    untrained, nothing = Network(columns, proposal, weights), np.full(len(columns), np.nan)

    rows = proposal.complete(rows, rng.random((proposal.noise_size, len(rows))))
    draws = proposal.sample(nothing, NORMALISER_NODES, rng)
    contrasts = untrained.contrast(rows), untrained.contrast(draws)
    inner, outer, bias = _learn(*contrasts, folds == 0, rng, progress)
    weights = replace(weights, inner=inner, outer=outer, bias=bias)
    total = Network(columns, proposal, weights).log_density(nothing[None], NORMALISER_NODES)
    return part, replace(weights, log_normaliser=float(total[0]))


def _learn(
    rows: tuple[Floats, Floats],
    draws: tuple[Floats, Floats],
    is_held: Bools,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, Floats, float]:
    """Learn to tell the rows from the draws, by Adam.

    This is noise-contrastive estimation (Gutmann and Hyvärinen, 2012). It tends to maximum
    likelihood as the draws grow, but cannot gain by hiding mass between them.
    """
    count, width = rows[0].shape
    inputs, offsets = (
        np.concatenate(pair, dtype=np.float32) for pair in zip(rows, draws, strict=True)
    )
    offsets -= math.log(DRAWS_PER_ROW)
    taught, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    labels = np.repeat(np.array([1, 0], np.float32), [BATCH, DRAWS_PER_ROW * BATCH])

    theta = np.zeros(HIDDEN * (width + 1) + 1, np.float32)
    inner, outer = theta[: HIDDEN * width].reshape(HIDDEN, width), theta[HIDDEN * width : -1]
    inner[:] = rng.normal(size=inner.shape) * 2 / math.sqrt(width)
    inner[:, 0] -= (inner * inputs[rng.choice(taught, HIDDEN)]).sum(axis=1)  # Each cuts a row.

    def forward(which: np.ndarray) -> tuple[Singles, Singles]:
        hidden = _logistic(inputs[which] @ inner.T)
        return hidden, hidden @ outer + theta[-1] + offsets[which]

    mean, square, best = np.zeros_like(theta), np.zeros_like(theta), (math.inf, theta.copy())
    for step in range(STEPS + 1):
        if step % (STEPS // CHECKS) == 0:
            of_rows, of_draws = forward(held)[1], forward(count + np.arange(ROWS_AT_ONCE))[1]
            loss = np.logaddexp(0, -of_rows).mean()
            loss += DRAWS_PER_ROW * np.logaddexp(0, of_draws).mean()
            best = (float(loss), theta.copy()) if loss < best[0] else best
            progress(step / STEPS)
        noise = rng.integers(count, len(inputs), DRAWS_PER_ROW * BATCH)
        which = np.concatenate((taught[rng.integers(len(taught), size=BATCH)], noise))
        hidden, odds = forward(which)
        errors = _logistic(odds) - labels
        by_inner = outer[:, None] * ((hidden - hidden**2).T @ (inputs[which] * errors[:, None]))
        gradient = np.concatenate((by_inner.ravel(), errors @ hidden, [errors.sum()])) / BATCH
        gradient[:-1] += DECAY / count * theta[:-1]
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / (step + 1)) * (gradient**2 - square)
        theta -= LEARNING_RATE * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-8)
    theta[:] = best[1]
    return inner.astype(float), outer.astype(float), float(theta[-1])


def _input_count(space: Space) -> int:
    return 1 + 2 * len(space.axes) + space.state_count


def _logistic(x: np.ndarray) -> np.ndarray:
    """Several times as quick as `special.expit`."""
    logistic: np.ndarray = 0.5 + 0.5 * np.tanh(0.5 * x)
    return logistic


def _quasi_random(size: int, count: int) -> Floats:
    """Richtmyer's points in a cube of this many dimensions, as columns."""
    points: Floats = np.sqrt(PRIMES[:size])[:, None] * (np.arange(count) + 0.5) % 1
    return points
