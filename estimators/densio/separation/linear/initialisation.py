"""Get from complete rows to outputs that are roughly separated and free of faults.

The `rounds` run on the values and then, if those depend on time, on their differences.
"""

from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.separation.linear import newton
from densio.separation.linear.dynamics import depend_on_time
from densio.separation.linear.fixed_point import search
from densio.separation.linear.rounds import sample_size, search_in_rounds, try_directions
from densio.separation.linear.solution import unit_variance
from densio.separation.preprocess.outliers import whiten
from densio.separation.preprocess.whitening import Whitening
from densio.separation.signals import (
    Signals,
    combine,
    mean_products,
    project,
    thin,
)

MAX_SPIKE_ROWS = 4
"""A jump that is taken back within this many rows is a spike. Any other is a step, and stays."""

FAINT_CORRELATION = 0.3
"""A roughly separated output with less autocorrelation may be a white source and a leak."""

JUMP_VARIANCE = 5.0
"""An output moves by jumps if they make its differences' variance this many times the bulk's."""

FAULTY_STEPS = 2
"""That variance leaves out so many jumps, which a sensor that is zeroed anew would make."""

MAX_LEAK = 0.1
"""How much of another source a search may leave in an output."""

LEAK_RIDGE = 1e-4
"""Keeps a covariance that was measured in single precision positive definite."""


class InitialSolution(NamedTuple):
    """outputs = unmixing @ (rows[used] − mean)ᵀ"""

    mean: Floats
    unmixing: Floats
    outputs: Signals
    used: Ints
    whitening: Whitening
    in_time: bool
    """Whether the rows depend on time."""
    steps: int


def initialise(rows: Floats, sources: int | None, ordered: bool) -> InitialSolution:
    """A rough separation of the rows that are not spikes, with centred outputs."""
    white, (unmixing, outputs, is_spike), steps = search_in_rounds(rows, sources)
    size = sample_size(rows.shape[1])
    outputs = outputs.compress(~is_spike, axis=1) if is_spike.any() else outputs
    in_time = ordered and bool(depend_on_time(thin(outputs, size, in_runs=True)).any())
    if in_time:
        unmixing, is_spike, more = _search_differences(rows, white, unmixing, is_spike)
        outputs = project(rows, white.centre, unmixing).compress(~is_spike, axis=1)
        steps += more
    used = np.flatnonzero(~is_spike)
    mean = (~is_spike / len(used)) @ rows  # Several times faster than rows[used].mean(axis=0).
    outputs -= outputs.sum(axis=1, keepdims=True) / len(used)
    if in_time:
        correction = _search_white_outputs(outputs, size)
    elif white.winsorised.any():
        correction = _without_leaks(mean_products(outputs, outputs))
    else:
        return InitialSolution(mean, unmixing, outputs, used, white, in_time, steps)
    outputs = combine(correction, outputs)
    return InitialSolution(mean, correction @ unmixing, outputs, used, white, in_time, steps)


def _search_differences(
    rows: Floats, white: Whitening, unmixing: Floats, is_spike: Bools
) -> tuple[Floats, Bools, int]:
    """Improve the values' unmixing and spikes by the differences. Also returns the steps taken."""
    used = np.flatnonzero(~is_spike)
    changes = np.diff(rows[used], axis=0)
    if not np.ptp(changes, axis=0).any():
        return unmixing, is_spike, 0
    _, (found, moves, is_jump), steps = search_in_rounds(changes, within=white)
    if len(found) < len(unmixing):  # A source is a ramp, or moves only by jumps like faults.
        return unmixing, is_spike, steps
    directions = unit_variance(found @ white.inverse, np.eye(len(unmixing)))
    directions = _without_slow_leaks(
        directions, project(changes, np.zeros_like(white.centre), white.matrix)
    )
    squares = np.partition(np.square(moves), -FAULTY_STEPS)[:, :-FAULTY_STEPS]
    if squares.mean(axis=1).max() > JUMP_VARIANCE:
        # A source that moves only by rare jumps, like a switch, shows better in the values.
        by_values = newton.refine(white.signals, unmixing @ white.inverse)
        if (
            _largest_leak(project(changes, np.zeros_like(white.centre), by_values @ white.matrix))
            < MAX_LEAK
        ):
            directions = by_values
    unmixing, _, is_still_spike = try_directions(rows, white, directions)
    is_spike = is_spike & is_still_spike  # The others are peaks that the values did not separate.
    # A spike that is low against a slow source's range is still high against its differences.
    is_spike[used[_between_jumps(moves, np.flatnonzero(is_jump))]] = True
    return unmixing, is_spike, steps


def _largest_leak(moves: Signals) -> float:
    """The largest regression of one output's differences on those of a rougher one."""
    covariance = mean_products(moves, moves)
    leaks = np.abs(covariance) / np.maximum.outer(covariance.diagonal(), covariance.diagonal())
    return float(np.tril(leaks, -1).max())


def _between_jumps(moves: Signals, jumps: Ints) -> Bools:
    """Which rows lie between a faulty difference and the nearest one that takes most of it back."""
    offsets = np.array([sign * k for k in range(1, MAX_SPIKE_ROWS + 1) for sign in (1, -1)])
    beside = (jumps[:, None] + offsets).clip(0, moves.shape[1] - 1)
    jump = moves[:, jumps, None].astype(np.float64)
    takes_back = np.square(jump + moves[:, beside]).sum(axis=0) < np.square(jump).sum(axis=0) / 2
    between = np.zeros(moves.shape[1] + 1, bool)
    for at, near, back in zip(jumps, beside, takes_back, strict=True):
        if back.any():
            first, last = sorted((at, near[back.argmax()]))
            between[first + 1 : last + 1] = True
    return between


def _without_slow_leaks(directions: Floats, moves: Signals) -> Floats:
    """Take from each direction its regression on smoother ones, where that is small.

    The directions are among white signals, whose differences are `moves`. A leak that hardly shows
    in an output's differences may still fill its values. But a regression that would show in them
    too comes of drift, or of chance.
    """
    roughness = combine(directions, moves).std(axis=1).astype(np.float64)
    for j in np.argsort(roughness):
        leaks = directions @ directions[j]
        is_hidden = np.abs(leaks) * roughness[j] < MAX_LEAK * roughness
        is_hidden &= roughness > roughness[j]
        directions = directions - np.outer(leaks * is_hidden, directions[j])
        sizes = np.linalg.norm(directions, axis=1)
        directions, roughness = directions / sizes[:, None], roughness / sizes
    return directions


def _search_white_outputs(outputs: Signals, size: int) -> Floats:
    """Search again, by their values, the outputs that do not depend on time.

    Their differences are nearer to Gaussian than they are, and have lost their skewness.
    """
    correction = np.eye(len(outputs))
    white = np.flatnonzero(~depend_on_time(thin(outputs, size, in_runs=True), FAINT_CORRELATION))
    if len(white) > 1:
        again = whiten(thin(outputs, size)[white].T.astype(np.float64))
        if len(again.matrix) == len(white):
            correction[np.ix_(white, white)] = (
                search(again.signals, again.winsorised)[0] @ again.matrix
            )
    return correction


def _without_leaks(covariance: Floats) -> Floats:
    """The matrix that takes from each output its regression on those of greater variance.

    An output whose peaks were winsorised is larger than the search saw, and so is its leak.
    """
    order = np.argsort(-covariance.diagonal())
    ordered = covariance[np.ix_(order, order)]
    factor = np.linalg.cholesky(ordered + LEAK_RIDGE * np.diag(ordered.diagonal()))
    return np.linalg.inv(factor)[:, np.argsort(order)]
