"""Tell the user, in plain sentences, what was done and what to beware of."""

import numpy as np

from densio.arrays import Ints
from densio.separation.arrangement import standard_loadings
from densio.separation.linear import Unmixed
from densio.separation.recording import Recording, counted, named

COPY = 1 - 1e-10  # Channels that correlate this well are copies.
ALONE = 0.97  # A source with this share of a channel's variance has it to itself.
DEPENDENT = 0.05  # In nats. More mutual information than this is worth a warning,
BEYOND_CHANCE = 8.0  # if it is also this many deviations above chance.


def describe(recording: Recording, found: Unmixed, kept: Ints, asked: int | None) -> list[str]:
    notes = []
    if found.rank < len(recording.channels):
        notes += _redundancy(recording.channels, found)
    if spikes := len(recording.rows) - len(found.used):
        notes.append(f"Left out {counted(spikes, 'row')} with spikes that no source explains.")
    if asked is None and len(kept) < found.rank:
        notes.append(
            f"The {len(recording.channels)} channels hold {counted(len(kept), 'source')} and faint "
            f"noise, which was left out. Ask for {found.rank} sources to keep it."
        )
    if len(gaussian := found.gaussian[kept].nonzero()[0]) > 1:
        notes.append(
            f"{named('Source', gaussian)} look Gaussian, so they cannot be told apart: "
            "any rotation of them fits as well."
        )
    dependence = found.dependence.among(kept)
    if dependence.largest() > DEPENDENT and len(pairs := dependence.pairs(BEYOND_CHANCE)):
        notes.append(
            f"{named('Source', sorted(pairs[0]))} still depend on each other: they may be parts "
            "of one signal, or the mixing may be of another kind."
        )
    if not found.converged:
        notes.append(f"The solver had not converged after {found.iterations} steps.")
    return notes


def describe_warps(recording: Recording, found: Unmixed, kept: Ints) -> list[str]:
    """Only mixing reveals a distortion: a bent source alone is still independent of the others."""
    shares = standard_loadings(found.mixing[:, kept]) ** 2
    alone = recording.channels[shares.max(axis=1) > ALONE]
    if len(alone) == 0:
        return []
    where = named("channel", alone)
    return [f"One source fills {where}, so distortion there may have been left in that source."]


def _redundancy(names: Ints, found: Unmixed) -> list[str]:
    """Why the channels span fewer directions than there are channels."""
    notes = []
    varies = found.mixing.any(axis=1)
    if not varies.all():
        notes.append(f"Left out {named('channel', names[~varies])}: constant.")
    names, loadings = names[varies], standard_loadings(found.mixing[varies])
    original = (np.abs(loadings @ loadings.T) > COPY).argmax(axis=1)
    originals, copies = np.unique(original, return_counts=True)
    for first in originals[copies > 1]:
        notes.append(f"{named('Channel', names[original == first])} carry the same signal.")
    if found.rank < len(originals):
        notes.append(f"The {len(names)} channels hold only {counted(found.rank, 'source')}.")
    return notes
