"""Choose which outputs to keep, and give them an order and signs that the data alone decides.

An output's power is the sum of the fractions of the channels' variances that it explains,
so units do not matter.
"""

import numpy as np

from densio.arrays import Floats
from densio.separation.linear.unmixing import Unmixed

NOISE_POWER = 0.02
"""A Gaussian output with less than this fraction of the weakest source's power is noise."""


def count_sources(found: Unmixed) -> int:
    """How many outputs stand above the sensors' noise."""
    if not found.gaussian.any():
        return len(found.gaussian)
    loadings = standard_loadings(found.mixing)
    # Gaussian outputs come in no particular rotation. Their principal axes tell sources from noise.
    gaussian = np.linalg.svd(loadings[:, found.gaussian], compute_uv=False) ** 2
    others = np.square(loadings[:, ~found.gaussian]).sum(axis=0)
    weakest = others.min() if len(others) else gaussian[0]
    for count, power in enumerate(gaussian):
        if power < NOISE_POWER * weakest:
            return len(others) + count
        weakest = min(weakest, power)
    return len(found.gaussian)


def select_and_order(found: Unmixed, sources: int) -> Unmixed:
    """Keep `sources` outputs, put the strongest first, and choose their signs.

    Gaussian outputs are the first to go. An output rises with the channel on which it loads
    most.
    """
    loadings = standard_loadings(found.mixing)
    powers = np.vecdot(loadings.T, loadings.T)
    kept = (-powers).argsort(kind="stable")
    if sources < len(kept):
        gaussian_last = found.gaussian[kept].argsort(kind="stable")
        kept = kept[np.sort(gaussian_last[:sources])]
    main_channels = np.abs(loadings).argmax(axis=0)
    signs = np.sign(loadings[main_channels[kept], kept])
    return found._replace(
        unmixing=found.unmixing.take(kept, axis=0) * signs[:, None],
        mixing=found.mixing.take(kept, axis=1) * signs,
        gaussian=found.gaussian[kept],
        indistinct=found.indistinct.take(kept, axis=0).take(kept, axis=1),
        bursty=found.bursty[kept],
        dependence=found.dependence.among(kept),
    )


def standard_loadings(mixing: Floats) -> Floats:
    """The mixing into channels of unit variance."""
    loadings: Floats = mixing / np.maximum(np.hypot.reduce(mixing, axis=1), 1e-308)[:, None]
    return loadings
