"""What the tests can find at a reading. These are integers, which compiled code can return."""

from densio.numerics.jit import jit_inline
from densio.online.monitor.cusum import KINDS

NOTHING = 0

OUTLIER = 1
"""A reading beyond a fence, or a label that the model gave no chance."""

RECORD = 2
"""A sudden reading beyond the range covered. It is reported as an outlier."""

LEVEL_RECORD = 3
"""A drift beyond that range. It is reported as a shift, but the baselines stay."""

JUMP = 4
"""The readings after an outlier stayed displaced."""

SCATTER = 5
"""The readings after an outlier were mostly outliers too."""

READINGS_CUSUM = 6
"""A CUSUM alarm in the readings. The kind of change is added to it."""

ERRORS_CUSUM = READINGS_CUSUM + KINDS
"""The same in the forecast errors."""


@jit_inline
def is_shift(finding: int) -> bool:
    """Whether the stream's distribution has changed, so that the baselines must start afresh."""
    return finding >= JUMP


@jit_inline
def is_cusum(finding: int) -> bool:
    return finding >= READINGS_CUSUM
