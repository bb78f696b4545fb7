"""Choose which outputs to keep, and give them an order and signs that the data alone decides.

An output's power is the sum of its shares of the channels' variances, so units do not matter.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.separation.linear import Unmixed

FAINT = 0.02  # Gaussian outputs with less than this share of any other's power are sensor noise.


def count_sources(found: Unmixed) -> int:
    """How many outputs stand above the sensors' noise."""
    if not found.gaussian.any():
        return len(found.gaussian)
    loadings = standard_loadings(found.mixing)
    # Gaussian outputs come in no particular rotation. Their principal axes part loud from faint.
    gaussian = np.linalg.svd(loadings[:, found.gaussian], compute_uv=False) ** 2
    others = np.square(loadings[:, ~found.gaussian]).sum(axis=0)
    weakest = others.min() if len(others) else gaussian[0]
    for count, power in enumerate(gaussian):
        if power < FAINT * weakest:
            return len(others) + count
        weakest = min(weakest, power)
    return len(found.gaussian)


def arrange(found: Unmixed, sources: int) -> tuple[Ints, Floats]:
    """The outputs to keep, strongest first, and the sign that each gets.

    Gaussian outputs are the first to go. An output rises with the channel that it fills most.
    """
    loadings = standard_loadings(found.mixing)
    kept = (-np.vecdot(loadings.T, loadings.T)).argsort(kind="stable")
    if sources < len(kept):
        kept = kept[np.sort(found.gaussian[kept].argsort(kind="stable")[:sources])]
    return kept, np.sign(loadings[np.abs(loadings).argmax(axis=0)[kept], kept])


def standard_loadings(mixing: Floats) -> Floats:
    """The mixing into channels of unit variance."""
    loadings: Floats = mixing / np.maximum(np.hypot.reduce(mixing, axis=1), 1e-308)[:, None]
    return loadings
