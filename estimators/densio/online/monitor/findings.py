"""What the tests can find at a reading. These are integers, so that kernels can return them."""

from densio.numerics.jit import jit_leaf
from densio.online.monitor.evidence import KINDS

NOTHING = 0

OUTLIER = 1
"""A reading beyond a fence, or a label that the model gave no chance."""

RECORD = 2
"""A sudden reading beyond the range covered. It is reported as an outlier."""

LEVEL_RECORD = 3
"""A drift beyond that range. It is reported as a shift, but the baselines stay."""

JUMP, SCATTER = 4, 5
"""The readings after an outlier stayed displaced, or were mostly outliers too."""

IN_READINGS, IN_ERRORS = 6, 6 + KINDS
"""Enough evidence in one of the series. The kind of change is added to these."""


@jit_leaf
def is_shift(finding: int) -> bool:
    """Whether the stream's law has changed, so that the baselines must start afresh."""
    return finding >= JUMP


@jit_leaf
def is_evidence(finding: int) -> bool:
    return finding >= IN_READINGS
