"""Get from complete rows to outputs that are roughly separated and free of faults."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.separation.linear import newton
from densio.separation.linear.dependence import CLEAR_DEPENDENCE, measure_dependence
from densio.separation.linear.fixed_point import search
from densio.separation.linear.glitches import follows_a_channel, without_glitches
from densio.separation.linear.spikes import MIN_PEAKS, find_spikes
from densio.separation.preprocess.rounding import rounding_deviations
from densio.separation.preprocess.whitening import Whitening, whiten
from densio.separation.signals import (
    Signals,
    blocks,
    combine,
    mean_products,
    project,
    spread_indices,
)

# The search looks at a sample of the rows, of the largest size that these three give.
MIN_SAMPLE_ROWS = 3000
SAMPLE_PER_CHANNEL = 200
SAMPLE_PER_PAIR = 3

RARE_FRACTION = 0.02
"""Rare rows that the sample has missed are added to it, up to this fraction of its size."""

OFF_SPAN_DEVIATIONS = 1e-4
"""A row shows a direction that the sample lacks if it is this many standard deviations of a channel
outside the sample's span."""

OFF_SPAN_ROUNDINGS = 10.0
"""Such a row must also be outside by this multiple of the channel's rounding error."""

HIGH_SPIKE = 12.0
"""Only spikes of more standard deviations than this may reveal a source by themselves. Lower ones
would too often fall on some line by chance."""

PEAK_TOLERANCE = 1e-4
"""The search's tolerance when a few peaks are all that it has to go by."""

LEAK_RIDGE = 1e-4
"""Keeps a covariance that was measured in single precision positive definite."""

MIN_EIGENVALUE = 1e-6
"""The least eigenvalue of the outputs' correlations that single precision can work with."""

FAULTY_FRACTION = 0.001
"""A recording with spikes in more than this fraction of its rows is taken to have glitches too."""

MIN_CHANGES_PER_SPIKE = 0.25
"""If the other rows change less often than this, the spikes are all that happens. They are then the
sources, and are kept."""

MAX_ROUNDS = 4
"""Large faults hide smaller ones, so the search is repeated without those that it has found."""


class InitialSolution(NamedTuple):
    """outputs = unmixing @ (rows[used] − mean)ᵀ"""

    mean: Floats
    unmixing: Floats
    outputs: Signals
    used: Ints
    whitening: Whitening
    steps: int


class Trial(NamedTuple):
    """The outputs that one unmixing gives for all the rows, and the spikes among them."""

    unmixing: Floats
    outputs: Signals
    spikes: Ints
    whitening: Whitening


def sample_size(channels: int) -> int:
    return max(MIN_SAMPLE_ROWS, SAMPLE_PER_CHANNEL * channels, SAMPLE_PER_PAIR * channels**2)


def initialise(rows: Floats, sources: int | None) -> InitialSolution:
    """A rough separation of the rows that are not spikes, with centred outputs."""
    trial, used, steps = _search_in_rounds(rows, sources)
    if len(used) < len(rows):
        rows = rows.take(used, axis=0)
    outputs, unmixing = trial.outputs, trial.unmixing
    outputs -= outputs.sum(axis=1, keepdims=True) / len(rows)
    mean = np.full(len(rows), 1 / len(rows)) @ rows  # Several times faster than rows.mean(axis=0).
    if trial.whitening.winsorised.any():
        correction = _without_leaks(mean_products(outputs, outputs))
        outputs, unmixing = combine(correction, outputs), correction @ unmixing
        _check_distinct(outputs)
    return InitialSolution(mean, unmixing, outputs, used, trial.whitening, steps)


def _search_in_rounds(rows: Floats, sources: int | None) -> tuple[Trial, Ints, int]:
    """Search, leave out the spikes, and search again.

    Returns the last trial, the rows that it is about, and the steps taken.
    """
    first, steps = _search_rows(rows, sources, is_faulty=False)
    trial, used = first, np.arange(len(rows))
    for _ in range(MAX_ROUNDS - 1):
        if len(trial.spikes) == 0:
            break
        used = np.delete(used, trial.spikes)
        rest, spikes = rows.take(used, axis=0), len(rows) - len(used)
        if np.count_nonzero((rest[1:] != rest[:-1]).any(axis=1)) < MIN_CHANGES_PER_SPIKE * spikes:
            return first, np.arange(len(rows)), steps
        trial, more = _search_rows(rest, sources, is_faulty=spikes > FAULTY_FRACTION * len(rows))
        steps += more
    return trial, used, steps


def _without_leaks(covariance: Floats) -> Floats:
    """The matrix that takes from each output its regression on those of greater variance.

    An output whose peaks were winsorised is larger than the search saw, and so is its leak.
    """
    order = np.argsort(-covariance.diagonal())
    ordered = covariance[np.ix_(order, order)]
    factor = np.linalg.cholesky(ordered + LEAK_RIDGE * np.diag(ordered.diagonal()))
    return np.linalg.inv(factor)[:, np.argsort(order)]


def _check_distinct(outputs: Signals) -> None:
    """Spikes that were too many to find can drown everything else in all the outputs."""
    covariance = mean_products(outputs, outputs)
    deviations = np.sqrt(covariance.diagonal())
    if np.linalg.eigvalsh(covariance / np.outer(deviations, deviations))[0] < MIN_EIGENVALUE:
        raise ValueError(
            "Too many rows hold huge values to tell the faults from the sources. "
            "Replace the faulty readings by NaN."
        )


def _search_rows(rows: Floats, sources: int | None, is_faulty: bool) -> tuple[Trial, int]:
    """Search a sample of the rows. Returns the trial on all rows, and the steps taken."""
    size = sample_size(rows.shape[1])
    if len(rows) <= 1.5 * size:  # A sample would save little.
        return _search_sample(rows, rows, sources, is_faulty)
    picked = spread_indices(len(rows), size)
    sample = rows[picked]
    if (sample == sample[0]).all():  # The sample has missed all that happens.
        return _search_sample(rows, rows, sources, is_faulty)
    trial, steps = _search_sample(rows, sample, sources, is_faulty)
    # A source that peaks only a few times may be missing from the sample.
    rare = np.concatenate((trial.spikes, _off_span(rows, trial.whitening)))
    if 0 < len(rare) < RARE_FRACTION * len(rows):
        rare = rare[spread_indices(len(rare), min(len(rare), int(RARE_FRACTION * size)))]
        richer, more = _search_sample(rows, rows[np.union1d(picked, rare)], sources, is_faulty)
        if len(richer.spikes) <= len(trial.spikes) or len(richer.outputs) > len(trial.outputs):
            return richer, steps + more
    return trial, steps


def _search_sample(
    rows: Floats, sample: Floats, sources: int | None, is_faulty: bool
) -> tuple[Trial, int]:
    """Search this sample. Of the directions tried, the best leave the fewest spikes in `rows`.

    In a faulty recording the search does without the glitches. It starts again that way if it
    finds many spikes, or an output that glitches may have drawn to a channel.
    """
    white = whiten(sample, sources)
    if is_faulty:
        white = without_glitches(sample, white)
    rotation, steps = search(white.signals)
    best = _try_directions(rows, white, rotation)
    if not is_faulty and (
        len(best.spikes) > FAULTY_FRACTION * len(rows) or follows_a_channel(best.unmixing)
    ):
        best, more = _search_sample(rows, sample, sources, is_faulty=True)
        return best, steps + more
    if len(best.spikes) == 0:
        return best, steps
    # Before any row is given up, see whether better directions explain it.
    refined = newton.descend(white.signals, rotation, tolerance=newton.ROUGH_TOLERANCE)
    best = min(
        _try_directions(rows, white, refined.unmixing), best, key=lambda one: len(one.spikes)
    )
    high = (np.abs(best.outputs[:, best.spikes]) > HIGH_SPIKE).any(axis=0)
    if high.sum() >= MIN_PEAKS and (by_peaks := _directions_of_peaks(sample, white)) is not None:
        other = _try_directions(rows, white, by_peaks)
        if len(other.spikes) <= len(best.spikes) - MIN_PEAKS:
            best = other
    return best, steps


def _directions_of_peaks(sample: Floats, white: Whitening) -> Floats | None:
    """Directions found with the far rows at full height, if they also separate the other rows.

    A source that is Gaussian but for a few peaks can be found in no other way.
    """
    if not white.winsorised.any():
        return None
    plain = whiten(sample, len(white.matrix), passes=0)
    if len(plain.matrix) != len(white.matrix):
        return None
    directions: Floats = search(plain.signals, PEAK_TOLERANCE)[0] @ plain.matrix @ white.inverse
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    ordinary = combine(directions, white.signals.compress(~white.winsorised, axis=1))
    return None if len(measure_dependence(ordinary).pairs(CLEAR_DEPENDENCE)) else directions


def _try_directions(rows: Floats, white: Whitening, directions: Floats) -> Trial:
    """Apply these directions among the white signals to all the rows, and find the spikes."""
    unmixing = directions @ white.matrix
    outputs = project(rows, white.centre, unmixing)
    ordinary = combine(directions, white.signals)
    if white.winsorised.any():
        ordinary = ordinary.compress(~white.winsorised, axis=1)
    return Trial(unmixing, outputs, find_spikes(outputs, ordinary, unmixing), white)


def _off_span(rows: Floats, white: Whitening) -> Ints:
    """The rows that the sample's directions cannot make, if it has fewer than the channels."""
    if not len(white.matrix) == len(white.variances) < rows.shape[1]:
        return np.arange(0)
    allowed = OFF_SPAN_DEVIATIONS * np.hypot.reduce(white.inverse, axis=1)
    allowed = np.maximum(allowed, OFF_SPAN_ROUNDINGS * rounding_deviations(rows))
    outside = np.empty(len(rows), bool)
    for block in blocks(rows):
        centred = rows[block] - white.centre
        residual = centred - centred @ white.matrix.T @ white.inverse.T
        outside[block] = (np.abs(residual) > allowed).any(axis=1)
    return np.flatnonzero(outside)
