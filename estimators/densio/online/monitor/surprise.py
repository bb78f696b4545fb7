"""How far the recent readings went towards an event: a decaying maximum of the tests' scores."""

import math

from densio.numerics.jit import jit_inline
from densio.online.monitor.baseline import Record

HALF_LIFE = 100
"""In readings."""

DECAY = 0.5 ** (1 / HALF_LIFE)

MAX_SURPRISE = 10.0


@jit_inline
def decay(state: Record) -> None:
    state.surprise *= DECAY


@jit_inline
def note(state: Record, score: float) -> None:
    """Take a test's score, where 1 is its threshold. Beyond 1, it counts as 1 + log₁₀(score)."""
    if score > state.surprise:
        surprise = score if score <= 1 else min(1 + math.log10(score), MAX_SURPRISE)
        state.surprise = max(state.surprise, surprise)
