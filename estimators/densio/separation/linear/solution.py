"""What the solvers return, and the scalings that both use."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.separation.scores.estimation import Scores

MIN_RELATIVE_VARIANCE = 1e-7
"""The least fraction of the largest variance that single precision can measure."""


class Solution(NamedTuple):
    unmixing: Floats
    """From the signals that the solver was given to the separated outputs."""
    scores: Scores
    converged: bool
    iterations: int


def unit_variance(unmixing: Floats, covariance: Floats) -> Floats:
    """Scale each row so that its output has variance 1."""
    variances = np.vecdot(unmixing @ covariance, unmixing)
    scaled: Floats = unmixing / np.sqrt(np.abs(variances))[:, None]
    return scaled


def decorrelate(unmixing: Floats, covariance: Floats) -> Floats:
    """The nearest matrix whose outputs are white: (W C Wᵀ)^(−½) W."""
    variances, axes = np.linalg.eigh(unmixing @ covariance @ unmixing.T)
    deviations = np.sqrt(np.maximum(variances, MIN_RELATIVE_VARIANCE * variances[-1]))
    return unit_variance(axes / deviations @ axes.T @ unmixing, covariance)
