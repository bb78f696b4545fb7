"""Tell the user, in plain sentences, what was done and what to beware of."""

import numpy as np

from densio.arrays import Ints
from densio.separation.arrangement import standard_loadings
from densio.separation.linear import Unmixed
from densio.separation.nonlinear import Straightening
from densio.separation.phrases import counted, named
from densio.separation.recording import Recording

COPY = 1 - 1e-10
"""Channels that correlate this well are copies."""

ALONE = 0.97
"""A source with this share of a channel's variance has that channel to itself."""

DEPENDENT, BEYOND_CHANCE = 0.05, 8.0
"""Two sources get a warning if their mutual information is above DEPENDENT nats, and also
BEYOND_CHANCE deviations above chance."""


def describe(recording: Recording, found: Unmixed, asked: int | None) -> list[str]:
    """The notes on a linear separation. `asked` is the number of sources asked for."""
    notes, sources = [], len(found.unmixing)
    if found.rank < len(recording.channels):
        notes += _redundancy(recording.channels, found)
    if spikes := len(recording.rows) - len(found.used):
        notes.append(f"Left out {counted(spikes, 'row')} with spikes that no source explains.")
    if asked is None and sources < found.rank:
        notes.append(
            f"The {len(recording.channels)} channels hold {counted(sources, 'source')} and faint "
            f"noise, which was left out. Ask for {found.rank} sources to keep it."
        )
    if len(gaussian := found.gaussian.nonzero()[0]) > 1:
        notes.append(
            f"{named('Source', gaussian)} look Gaussian, so they cannot be told apart: "
            "any rotation of them fits as well."
        )
    dependence = found.dependence
    if dependence.largest() > DEPENDENT and len(pairs := dependence.pairs(BEYOND_CHANCE)):
        notes.append(
            f"{named('Source', sorted(pairs[0]))} still depend on each other: they may be parts "
            "of one signal, or the mixing may be of another kind."
        )
    if not found.converged:
        notes.append(f"The solver had not converged after {found.iterations} steps.")
    return notes


def describe_warps(recording: Recording, straightening: Straightening, found: Unmixed) -> list[str]:
    """The further notes on a post-nonlinear separation."""
    if straightening.warps is None:
        return ["No distortion was found, so the mixing was taken for linear."]
    notes = [] if straightening.converged else ["The estimate of the distortion had not converged."]
    # Only mixing reveals a distortion: a bent source alone is still independent of the others.
    shares = standard_loadings(found.mixing) ** 2
    if len(alone := recording.channels[shares.max(axis=1) > ALONE]):
        notes.append(
            f"One source fills {named('channel', alone)}, so distortion there may have been left "
            "in that source."
        )
    return notes


def _redundancy(names: Ints, found: Unmixed) -> list[str]:
    """Why the channels span fewer directions than there are channels."""
    notes = []
    varies = found.span.any(axis=1)
    if not varies.all():
        notes.append(f"Left out {named('channel', names[~varies])}: constant.")
    names, loadings = names[varies], standard_loadings(found.span[varies])
    original = (np.abs(loadings @ loadings.T) > COPY).argmax(axis=1)
    originals, copies = np.unique(original, return_counts=True)
    for first in originals[copies > 1]:
        notes.append(f"{named('Channel', names[original == first])} carry the same signal.")
    if found.rank < len(originals):
        notes.append(f"The {len(names)} channels hold only {counted(found.rank, 'source')}.")
    return notes
