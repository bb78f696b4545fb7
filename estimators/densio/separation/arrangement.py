"""Choose which outputs to keep, and give them an order and signs that the data alone decides."""

import numpy as np

from densio.arrays import Bools, Floats, Ints
from densio.separation.linear import Unmixed

FAINT = 0.02  # Gaussian outputs with less than this share of any other's power are sensor noise.


def arrange(found: Unmixed, sources: int | None) -> tuple[Ints, Floats]:
    """The outputs to keep, strongest first, and the sign that each gets.

    An output's power is the sum of its shares of the channels' variances, so units do not matter.
    Its sign makes it rise with the channel of which it has the largest share.
    """
    deviations = np.maximum(np.hypot.reduce(found.mixing, axis=1), 1e-308)
    loadings = found.mixing / deviations[:, None]
    power = np.vecdot(loadings.T, loadings.T)
    kept = (-power).argsort(kind="stable")
    if sources is not None:
        kept = kept[np.sort(found.gaussian[kept].argsort(kind="stable")[:sources])]
    elif found.gaussian[kept[-1]]:
        kept = kept[: _count_above_noise(power[kept], found.gaussian[kept])]
    return kept, np.sign(loadings[np.abs(loadings).argmax(axis=0)[kept], kept])


def _count_above_noise(power: Floats, gaussian: Bools) -> int:
    for count in range(1, len(power)):
        if power[count] < FAINT * power[count - 1] and gaussian[count:].all():
            return count
    return len(power)
