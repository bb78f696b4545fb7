"""Tell the user, in plain sentences, what was done and what to beware of."""

import numpy as np

from densio.arrays import Ints
from densio.separation.linear.unmixing import Unmixed
from densio.separation.nonlinear.inversion import Inversion
from densio.separation.ordering import standard_loadings
from densio.separation.phrases import counted, named
from densio.separation.preprocess.recording import Recording

COPY_CORRELATION = 1 - 1e-10
"""Channels that correlate better than this are copies."""

SOLE_SOURCE_FRACTION = 0.97
"""A source that explains more than this fraction of a channel's variance has it to itself."""

FAINT_FRACTION = 0.1
"""Gaussian sources that together explain less of the channels' variances are faint noise."""

DEPENDENT_NATS = 0.04
"""Two sources get a warning if their mutual information is above this, and is significant."""

SIGNIFICANT_DEVIATIONS = 8.0
"""How far above chance a significant dependence is, in standard deviations."""


def describe(recording: Recording, found: Unmixed, asked: int | None) -> list[str]:
    """The notes on a linear separation. `asked` is the number of sources asked for."""
    notes, sources = [], len(found.unmixing)
    if found.rank < len(recording.channels):
        notes += _redundancy(recording, found)
    if spikes := len(recording.rows) - len(found.used):
        notes.append(f"Left out {counted(spikes, 'row')} with spikes that no source explains.")
    if asked is None and sources < found.rank:
        notes.append(
            f"The {len(recording.channels)} channels hold {counted(sources, 'source')} and faint "
            f"noise, which was left out. Ask for {found.rank} sources to keep it."
        )
    if len(alike := np.flatnonzero(found.indistinct.any(axis=1))):
        notes.append(
            f"{named('Source', alike)} look Gaussian and alike in time, so they cannot be told "
            "apart: any rotation of them fits as well."
        )
    if len(pairs := _dependent_pairs(found)):
        notes.append(
            f"{named('Source', sorted(pairs[0]))} still depend on each other: they may be parts "
            "of one signal, or the channels may hold faults, or the mixing may be of another kind."
        )
    if not found.converged:
        notes.append(f"The solver had not converged after {found.iterations} steps.")
    return notes


def has_converged(found: Unmixed) -> bool:
    """Whether the solver has settled, on sources that are independent and can be told apart.

    Two things are no failure: that a heartbeat spills over several outputs, and faint noise.
    """
    if found.indistinct.any():
        alike = standard_loadings(found.mixing)[:, found.indistinct.any(axis=1)]
        if np.square(alike).sum() > FAINT_FRACTION * len(alike):
            return False
    return found.converged and all(found.bursty[pair].any() for pair in _dependent_pairs(found))


def describe_warps(recording: Recording, inversion: Inversion, found: Unmixed) -> list[str]:
    """The further notes on a post-nonlinear separation."""
    if inversion.warps is None:
        return ["No distortion was found, so the mixing was taken for linear."]
    notes = [] if inversion.converged else ["The estimate of the distortion had not converged."]
    # Only mixing reveals a distortion: a distorted source alone is still independent of the others.
    fractions = standard_loadings(found.mixing) ** 2
    if len(alone := recording.channels[fractions.max(axis=1) > SOLE_SOURCE_FRACTION]):
        notes.append(
            f"One source fills {named('channel', alone, recording.names)}, so distortion there "
            "may have been left in that source."
        )
    return notes


def _dependent_pairs(found: Unmixed) -> Ints:
    return found.dependence.pairs(SIGNIFICANT_DEVIATIONS, DEPENDENT_NATS)


def _redundancy(recording: Recording, found: Unmixed) -> list[str]:
    """Why the channels span fewer directions than there are channels."""
    notes, channels, names = [], recording.channels, recording.names
    varies = found.span.any(axis=1)
    if not varies.all():
        notes.append(f"Left out {named('channel', channels[~varies], names)}: constant.")
    channels, loadings = channels[varies], standard_loadings(found.span[varies])
    original = (np.abs(loadings @ loadings.T) > COPY_CORRELATION).argmax(axis=1)
    originals, copies = np.unique(original, return_counts=True)
    for first in originals[copies > 1]:
        same = named("Channel", channels[original == first], names)
        notes.append(f"{same} carry the same signal.")
    if found.rank < len(originals):
        notes.append(f"The {len(channels)} channels hold only {counted(found.rank, 'source')}.")
    return notes
