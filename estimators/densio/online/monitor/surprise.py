"""How far the recent readings went towards an event: the greatest such share, as it fades."""

import math

from densio.numerics.jit import jit_leaf
from densio.online.monitor.ranks import Record

HALF_LIFE = 100
FADING = 0.5 ** (1 / HALF_LIFE)

MOST = 10.0


@jit_leaf
def fade(watch: Record) -> None:
    watch.surprise *= FADING


@jit_leaf
def note(watch: Record, share: float) -> None:
    """A reading or a sum went this share of the way. Beyond 1, that counts as 1 + log₁₀(share)."""
    if share > watch.surprise:
        surprise = share if share <= 1 else min(1 + math.log10(share), MOST)
        watch.surprise = max(watch.surprise, surprise)
