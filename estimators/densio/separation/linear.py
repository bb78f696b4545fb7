"""Separate complete rows that are linear mixtures: search, set spikes aside, then solve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.separation import newton
from densio.separation.dependence import Dependence, measure_dependence
from densio.separation.scores import replace_by_scores
from densio.separation.search import search, turn_pairs
from densio.separation.signals import Signals, combine, project, spread_indices, thin
from densio.separation.spikes import find_spikes
from densio.separation.whitening import whiten

Progress = Callable[[float], None]

SEARCH_ROWS, SEARCH_ROWS_PER_CHANNEL = 4000, 250  # The search looks at the larger of these.
ROUNDS = 3  # Large spikes hide smaller ones, so the search is repeated without them.
STUCK = 6.0  # A pair this many deviations above chance in dependence may be a local minimum.
SEARCH_SHARE = 0.2  # Of the progress.


class Start(NamedTuple):
    """outputs = unmixing @ (rows[used] − mean)ᵀ are centred and roughly separated."""

    mean: Floats
    unmixing: Floats
    outputs: Signals
    used: Ints
    rank: int
    steps: int


class Unmixed(NamedTuple):
    mean: Floats
    unmixing: Floats
    used: Ints  # the rows that are not spikes
    rank: int  # how many directions the channels span
    gaussian: Bools  # for each output
    dependence: Dependence
    converged: bool
    iterations: int


def unmix(rows: Floats, sources: int | None, solver: str, progress: Progress) -> Unmixed:
    enough = max(SEARCH_ROWS, SEARCH_ROWS_PER_CHANNEL * rows.shape[1])
    start = _start(rows, sources, enough)
    progress(SEARCH_SHARE)

    def solving(share: float) -> None:
        progress(SEARCH_SHARE + (1 - SEARCH_SHARE) * share)

    unmixing, converged, steps = newton.solve(start.outputs, enough // 2, solving)
    sample = thin(start.outputs, enough)
    outputs = combine(unmixing, sample)
    dependence = measure_dependence(outputs)
    if turn_pairs(outputs, unmixing, dependence.pairs(STUCK)):
        unmixing, converged, more = newton.descend(start.outputs, unmixing)
        outputs, steps = combine(unmixing, sample), steps + more
        dependence = measure_dependence(outputs)
    gaussian = replace_by_scores(outputs, coarse=True).evidence < 15 + 2.5 * len(outputs)
    return Unmixed(
        mean=start.mean,
        unmixing=unmixing @ start.unmixing,
        used=start.used,
        rank=start.rank,
        gaussian=gaussian,
        dependence=dependence,
        converged=converged,
        iterations=start.steps + steps,
    )


def _start(rows: Floats, sources: int | None, enough: int) -> Start:
    used, steps = np.arange(len(rows)), 0
    for rounds_left in reversed(range(ROUNDS)):
        white = whiten(rows if len(rows) <= enough else rows[spread_indices(len(rows), enough)], sources)
        rotation, more = search(white.signals)
        unmixing, steps = rotation @ white.matrix, steps + more
        outputs = project(rows, white.centre, unmixing)
        ordinary = combine(rotation, white.signals)
        if white.pulled.any():
            ordinary = ordinary[:, ~white.pulled]
        spikes = find_spikes(outputs, ordinary, unmixing)
        if len(spikes) == 0:
            break
        used, outputs = np.delete(used, spikes), np.delete(outputs, spikes, axis=1)
        rows = np.delete(rows, spikes, axis=0)
        if not white.pulled.any() or not rounds_left:
            break
    outputs = np.ascontiguousarray(outputs)
    outputs -= outputs.mean(axis=1, keepdims=True)
    return Start(rows.mean(axis=0), unmixing, outputs, used, white.rank, steps)
