"""The equations Gᵢⱼ = E[ψᵢ(yᵢ) yⱼ] = 0 that independent outputs obey, and their slopes Hᵢⱼ.

A difference y(t) − y(t − lag) is mixed just as y is, so each lag gives equations of its own. The
differences of a slow source are many more independent samples than its values, and hold little of
any drift. They also tell Gaussian sources apart, if their spectra differ. One more set divides each
output's differences by their local scale, since a leak shows best while the output is quiet.

As in the generalised method of moments, the sets are averaged with weights of each equation's slope
over its variance. For independent samples that weight is 1.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from densio.arrays import Bools, Floats
from densio.numerics.jit import jit, jit_simd
from densio.separation.linear.dynamics import LAGS, depend_on_time, differences, local_scales
from densio.separation.scores.estimation import NO_ARRAY, OUTER_SAMPLES, Scores, fine_scores
from densio.separation.signals import Signals, mean_products

FIRST_BANDWIDTH = 0.1
"""In standard deviations."""

MIN_BANDWIDTH, MAX_BANDWIDTH = 5e-4, 0.25

MAX_SHARPENING = 5.0
"""The largest factor by which one step narrows a bandwidth."""

SHARP_ENOUGH = 0.1
"""The bandwidth no longer limits a score once bandwidth² × E[ψ′] is below this."""

CAP_PER_EXTENT = 2.0
"""In G, yⱼ is capped at this multiple of its extent, or at MIN_CAP if that is more."""

MIN_CAP = 0.1

SPARSE_RATIO = 0.15
"""An output is sparse if E[|y|]² ÷ E[y²] is below this. A Gaussian has 0.64."""

CURVATURE_SLACK = 2.0
"""With sparse outputs Hᵢⱼ is measured, and is believed only to within this factor."""

MIN_SCALE_VARIATION = 0.4
"""An output's local scale is used only if its logarithm has a larger standard deviation."""

COPY_POWER = 8
"""An equation's weight falls as (1 − ρ²) to this power, where ρ is the outputs' correlation."""

MIN_WEIGHT = 1e-12


class Measured(NamedTuple):
    gradient: Floats
    hessian: Floats
    weights: Floats
    scores: Scores
    is_sharp: bool
    """Whether every score is as sharp as its output needs."""


class Equations:
    """The equations of the outputs' values, or of their differences at one lag.

    An output's bandwidth is the finest detail that its score may have, and it follows the size of
    the last step. A sharper score would fit the very leak that is to be removed, as when two mixed
    binary sources make four sharp peaks.
    """

    def __init__(self, count: int, lag: int = 0, is_local: bool = False) -> None:
        self.lag, self.is_local = lag, is_local
        self.is_weighted = self.any_sparse = False
        self.bandwidth = np.full(count, FIRST_BANDWIDTH)
        self.weights = self.ratios = np.ones((count, count))
        """The ratios are the standard deviation of output j over that of output i, at this lag."""

    def measure(self, outputs: Signals, reweigh: bool = False) -> Measured:
        """For outputs of unit variance, which at lag 0 are overwritten."""
        # A white output's values say all that its differences do.
        has_past: Bools | bool = depend_on_time(outputs)[:, None] if reweigh and self.lag else True
        if self.lag:
            outputs, deviations = differences(outputs, self.lag)
            self.ratios = deviations / deviations[:, None]
        scores = np.empty_like(outputs)
        is_useful: Bools | bool
        if self.is_local:
            learned, hessian, is_useful = self._local(outputs, scores)
        else:
            (learned, hessian), is_useful = self._plain(outputs, scores), has_past
        if reweigh:
            self.weights, self.is_weighted = is_useful * _weights(scores, outputs, hessian), True
        weights = self.weights
        if self.is_weighted:  # H is raised to 1 below, which must not raise its share.
            weights = weights * _distinctness(outputs) * np.minimum(hessian, 1)
        return Measured(
            gradient=mean_products(scores, outputs) * self.ratios,
            hessian=np.maximum(hessian, 1) * self.ratios**2,
            weights=weights,
            scores=learned,
            is_sharp=_is_sharp(self.bandwidth, learned),
        )

    def follow(self, step: Floats) -> None:
        """Adapt the bandwidths to a step that was taken."""
        _narrow(self.bandwidth, step * self.ratios)

    def _plain(self, outputs: Signals, scores: Signals) -> tuple[Scores, Floats]:
        """Fill the scores and cap the outputs. Returns what was learned, and H."""
        curvatures = np.empty_like(outputs) if self.any_sparse else NO_ARRAY
        learned = fine_scores(outputs, self.bandwidth, scores, curvatures)
        capped_variances, any_sparse = _cap(outputs, learned.extent)
        hessian = learned.fisher[:, None] * capped_variances  # If the outputs are independent.
        if self.any_sparse:
            hessian *= _curvature_ratio(curvatures, outputs)
        self.any_sparse |= any_sparse  # From the next step on, measure H instead.
        return learned, hessian

    def _local(self, outputs: Signals, scores: Signals) -> tuple[Scores, Floats, Bools]:
        """The same for scores of y / scale, with a column that says whose scale varies."""
        gains = np.reciprocal(local_scales(outputs))
        scaled = outputs * gains
        scaled -= scaled.mean(axis=1, keepdims=True)
        deviations = np.maximum(scaled.std(axis=1, keepdims=True), 1e-7)
        learned = fine_scores(scaled / deviations, self.bandwidth, scores)
        gains /= deviations
        scores *= gains
        extent = np.partition(np.abs(outputs), -OUTER_SAMPLES)[:, -OUTER_SAMPLES]
        _cap(outputs, extent.astype(np.float64))
        hessian = learned.fisher[:, None] * mean_products(np.square(gains), np.square(outputs))
        return learned, hessian, np.log(gains).std(axis=1, keepdims=True) > MIN_SCALE_VARIATION


def equation_sets(count: int, in_time: bool) -> list[Equations]:
    """The values come last, since measuring them overwrites the outputs."""
    if not in_time:
        return [Equations(count)]
    return [Equations(count, 1, is_local=True), *(Equations(count, lag) for lag in (*LAGS, 0))]


def measure_together(sets: list[Equations], outputs: Signals, reweigh: bool) -> Measured:
    """The weighted means of G and H, with the scores of the values."""
    if len(sets) == 1:
        return sets[0].measure(outputs)
    measured = [equations.measure(outputs, reweigh) for equations in sets]
    gradients, hessians, weights, scores, are_sharp = zip(*measured, strict=True)
    shares = np.array(weights)
    shares[-1] += MIN_WEIGHT
    gradient, hessian = (np.average(x, axis=0, weights=shares) for x in (gradients, hessians))
    return Measured(gradient, hessian, shares.sum(axis=0), scores[-1], all(are_sharp))


def _weights(scores: Signals, outputs: Signals, slopes: Floats) -> Floats:
    """Each equation's slope over its variance, up to 1.

    For independent outputs, n × the variance is the mean product of the spectra of ψᵢ and yⱼ. That
    is large where both are slow, or share a cycle.
    """
    samples = outputs.shape[1]
    length = fft.next_fast_len(samples, real=True)
    left, right = (np.abs(fft.rfft(x, length)) ** 2 / samples for x in (scores, outputs))
    weights: Floats = slopes / np.maximum(mean_products(left, right), slopes + MIN_WEIGHT)
    return weights


def _distinctness(outputs: Signals) -> Floats:
    """An equation is of no use as far as yⱼ is a copy of yᵢ, as when one drift fills both."""
    products = mean_products(outputs, outputs)
    squares = products.diagonal() + MIN_WEIGHT
    distinct: Floats = (1 - products**2 / np.outer(squares, squares)) ** COPY_POWER
    return distinct


@jit_simd
def _cap(outputs: Signals, extent: Floats) -> tuple[Floats, bool]:
    """Cap the outputs in place, so that the top few peaks of a heavy tail do not decide all.

    The gradient stays 0 at independence. Returns each E[y × capped y], and whether any is sparse.
    """
    count, samples = outputs.shape
    variances, sparse = np.empty(count), False
    for j in range(count):
        cap = np.float32(max(CAP_PER_EXTENT * extent[j], MIN_CAP))
        products = sizes = np.float32(0)
        for t in range(samples):
            y = outputs[j, t]
            outputs[j, t] = capped = min(max(y, -cap), cap)
            products += y * capped
            sizes += abs(y)
        variances[j] = products / samples
        sparse |= (sizes / samples) ** 2 < SPARSE_RATIO
    return variances, sparse


def _curvature_ratio(curvatures: Signals, capped: Signals) -> Floats:
    """E[ψᵢ′ yⱼ²] over E[ψᵢ′] E[yⱼ²], which is 1 at independence.

    A sparse output's few peaks leak to where ψᵢ is flat, and then it is far less.
    """
    squares = np.square(capped)
    ratio = mean_products(curvatures, squares) / squares.mean(axis=1)
    clipped: Floats = np.clip(1, ratio / CURVATURE_SLACK, ratio * CURVATURE_SLACK)
    return clipped


@jit
def _is_sharp(bandwidth: Floats, learned: Scores) -> bool:
    """Whether every score is as sharp as its output needs."""
    for i in range(len(bandwidth)):
        if bandwidth[i] > MIN_BANDWIDTH and bandwidth[i] ** 2 * learned.fisher[i] > SHARP_ENOUGH:
            return False
    return True


@jit
def _narrow(bandwidth: Floats, step: Floats) -> None:
    """Set each bandwidth to the distance that its output has moved, within limits."""
    for i in range(len(step)):
        moved = 0.0
        for element in step[i]:
            moved += element**2
        least = max(bandwidth[i] / MAX_SHARPENING, MIN_BANDWIDTH)
        bandwidth[i] = min(max(np.sqrt(moved), least), MAX_BANDWIDTH)
