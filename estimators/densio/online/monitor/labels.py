"""Labels have no distance, so one is an outlier only if the model gave it no chance.

After n tries, something unseen still has a chance of about 1/n, which is far above the rate of
false events. So it is news only once the stream has long stopped showing new things of its kind.
For a new label each reading is a try, and for a new transition each change of label.
"""

import math

import numpy as np

from densio.compiled import kernel, leaf
from densio.online.monitor.ranks import Record

FEWEST_MOVES, FEWEST_READINGS = 60, 900
"""The tries before a new transition, and a new label, can be news."""

PATIENCE = 3.0
"""After a first sight at try n, the next is no news for PATIENCE·n tries."""

AFTER_NEWS = 0.2
"""In place of PATIENCE after an outlier, so that one fault does not hide the next."""

BITS = 62
"""Labels this far apart share a bit, and the later one is taken for a new transition."""

LABELS = np.dtype(
    [
        ("known", np.int64),  # a bit for each label seen
        ("moves", np.int64),  # changes of label
        ("waits", np.int64, 2),  # the try until which a new transition, or label, is no news
    ]
)


@leaf
def meet(labels: Record, state: float, moved: bool) -> bool:
    """Note a label, and return whether it is the first of its name."""
    known = labels.known
    labels.known |= 1 << int(state) % BITS
    labels.moves += moved
    return bool(labels.known != known)


@kernel
def is_news(labels: Record, first: bool, seen: int, rate: float) -> bool:
    """Judge an unforeseen reading. `rate` is false events a reading."""
    tries, fewest = (seen, FEWEST_READINGS) if first else (labels.moves, FEWEST_MOVES)
    news = tries > max(labels.waits[int(first)], fewest)
    # However often new things come, one follows a wait of w at most once in e·w tries.
    wait = min((AFTER_NEWS if news else PATIENCE) * tries, 1 / (math.e * rate))
    labels.waits[int(first)] = tries + int(wait)
    return bool(news)
