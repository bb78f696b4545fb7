"""What every solver is given and returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.separation.scores import Scores

Progress = Callable[[float], None]


class Solution(NamedTuple):
    unmixing: Floats
    scores: Scores
    converged: bool
    iterations: int


def unwatched(share: float) -> None:
    """The progress of a job that nobody follows."""


def stage(progress: Progress, first: float, last: float) -> Progress:
    """The progress of a step that covers this stretch of the whole."""
    return lambda share: progress(first + (last - first) * share)


def unit_variance(unmixing: Floats, covariance: Floats) -> Floats:
    """Scale each row so that its output has variance 1."""
    variances = np.vecdot(unmixing @ covariance, unmixing)
    scaled: Floats = unmixing / np.sqrt(variances)[:, None]
    return scaled
