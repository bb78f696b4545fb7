"""The distribution of an expert's errors: a scale that follows the noise, and a counted shape.

The scale is a learned blend of running means of |error|, from fast to slow. The shape is a
histogram of error / scale, with bins that widen towards the tails.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below
from densio.online.adaptive.numeric import NEGLIGIBLE, Record, clamp, decay_factor, record

BINS = 64
EDGES = 0.5 * np.sinh(0.25 * (np.arange(BINS + 1) - BINS // 2))
"""The bins' edges, in scales: an eighth apart at the centre, and reaching to ±745."""

_STUDENT = np.arctan(EDGES / np.sqrt(3)) + np.sqrt(3) * EDGES / (3 + EDGES**2)
PRIOR = np.diff(_STUDENT) / np.ptp(_STUDENT)
"""The shape from which the counts start: Student's t with 3 degrees of freedom."""

PRIOR_WEIGHT = 10.0
"""The number of errors that the prior is worth."""

HALF_LIFE = 1000.0
"""Readings in which a count loses half its weight."""

SMOOTHING = 0.15
"""The share of a count that goes to each neighbouring bin."""

PRIOR_ONLY_BINS = 13
"""Bins at each end that hold only the prior: one far error must not inflate the variance."""

SETTLED_AGE = 10.0
"""Errors that the scale must rest on before one counts fully towards the shape."""

RATES = (0.5, 0.06, 0.008)
"""The weight of the newest error in each running mean."""

BLEND_RATE = 0.02
"""The step size of the blend's gradient ascent."""

MIN_BLEND = 0.01
"""The least weight of a mean in the blend."""

MAX_ERROR = 6.0
"""A larger error, in scales, is an outlier, and counts towards the scale as only this large."""

QUIET_RATIO = 5.0
"""A CUSUM watches for the noise to fall by this factor."""

QUIET_THRESHOLD = 14.0
"""The log-likelihood ratio at which that CUSUM restarts the scale."""

MAX_OUTLIER_RUN = 4
"""Outliers in a row that restart the scale."""

ERRORS = record(
    ("centre", np.float64),  # of the next reading
    ("scale", np.float64),
    ("age", np.float64),  # errors since the scale started
    ("quiet_cusum", np.float64),
    ("quiet_run", np.float64),  # errors since that CUSUM was 0
    ("quiet_sum", np.float64),  # of the errors in that run
    ("outlier_run", np.float64),
    ("means", np.float64, len(RATES)),
    ("blend", np.float64, len(RATES)),
    ("counts", np.float32, BINS),
    ("cdf", np.float64, BINS + 1),  # at EDGES, as of the last `tabulate`
)


@jit_inline
def _bin_of(z: float) -> int:
    return count_below(EDGES[1:-1], z)


@jit_inline
def _cdf(errors: Record, z: float, b: int) -> float:
    share = clamp((z - EDGES[b]) / (EDGES[b + 1] - EDGES[b]), 0.0, 1.0)
    return float(errors.cdf[b] + share * (errors.cdf[b + 1] - errors.cdf[b]))


@jit_inline
def cell(
    errors: Record, value: float, half_width: float, widening: float, dither: float
) -> tuple[float, float, int]:
    """The forecast mass below and within value ± half_width, and the bin of a point in there."""
    per_scale = 1 / (errors.scale * widening)
    low = (value - errors.centre - half_width) * per_scale
    high = (value - errors.centre + half_width) * per_scale
    first = last = chosen = _bin_of(low)
    if high > EDGES[first + 1]:
        last, chosen = _bin_of(high), _bin_of(low + dither * (high - low))
    below = _cdf(errors, low, first)
    return below, max(_cdf(errors, high, last) - below, 0.0), chosen


@jit_inline
def count(errors: Record, b: int, weight: float) -> None:
    counted = min(max(b, PRIOR_ONLY_BINS), BINS - 1 - PRIOR_ONLY_BINS)
    errors.counts[counted] += weight * min(errors.age / SETTLED_AGE, 1.0)


@jit
def tabulate(errors: Record, elapsed: int) -> None:
    """Decay the counts for `elapsed` readings, and turn them into the cdf."""
    counts, keep, total = errors.counts, decay_factor(elapsed, HALF_LIFE), 0.0
    for b in range(BINS):
        smoothed = SMOOTHING * (counts[max(b - 1, 0)] + counts[min(b + 1, BINS - 1)])
        total += (1 - 2 * SMOOTHING) * counts[b] + smoothed + PRIOR_WEIGHT * PRIOR[b]
        errors.cdf[b + 1] = total
    for b in range(BINS):
        errors.cdf[b + 1] /= total
        counts[b] = counts[b] * keep + NEGLIGIBLE


@jit_inline
def restart(errors: Record, scale: float) -> None:
    errors.scale, errors.age = scale, 1
    errors.quiet_cusum = errors.quiet_run = errors.quiet_sum = errors.outlier_run = 0
    for k in range(len(RATES)):
        errors.means[k] = scale


@jit_inline
def rescale(errors: Record, size: float, weight: float, floor: float) -> None:
    """Learn from an error of this size. `weight` is the belief that it was not a mere repeat."""
    ratio = size / errors.scale
    # The log-likelihood ratio of a quieter scale, for Laplace errors.
    log_ratio = math.log(QUIET_RATIO) - (QUIET_RATIO - 1) * min(ratio, MAX_ERROR)
    errors.quiet_cusum = max(errors.quiet_cusum + weight * log_ratio, 0.0)
    quiet = errors.quiet_cusum > 0
    errors.quiet_run = quiet * (errors.quiet_run + weight)
    errors.quiet_sum = quiet * (errors.quiet_sum + weight * size)
    errors.outlier_run = (ratio > MAX_ERROR) * (errors.outlier_run + 1)
    if errors.outlier_run >= MAX_OUTLIER_RUN:
        restart(errors, max(size, floor))
    elif errors.quiet_cusum > QUIET_THRESHOLD:
        restart(errors, max(errors.quiet_sum / errors.quiet_run, floor))
    else:
        errors.scale = max(_blend(errors, min(ratio, MAX_ERROR), weight), floor)


@jit_inline
def _blend(errors: Record, ratio: float, weight: float) -> float:
    """Take in an error of `ratio` scales, and return the new blend of the means.

    A mean gains weight if it lay on the same side of the scale as the error did: that is the
    gradient of the Laplace log-likelihood, applied as a factor.
    """
    errors.age += weight
    size, per_scale, least_rate = ratio * errors.scale, 1 / errors.scale, 1 / errors.age
    total = blended = 0.0
    for k in range(len(RATES)):
        gradient = (ratio - 1) * min(errors.means[k] * per_scale - 1, MAX_ERROR / 2)
        errors.blend[k] = max(errors.blend[k] * (1 + BLEND_RATE * weight * gradient), MIN_BLEND)
        errors.means[k] += weight * max(RATES[k], least_rate) * (size - errors.means[k])
        total += errors.blend[k]
        blended += errors.blend[k] * errors.means[k]
    per_total = 1 / total
    for k in range(len(RATES)):
        errors.blend[k] *= per_total
    return blended * per_total
