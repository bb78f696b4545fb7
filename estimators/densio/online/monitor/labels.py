"""Labels have no distance, so one is an outlier only if the model gave it no chance.

After n tries, something unseen still has a chance of about 1/n, which is far above the rate of
false events. So it is news only once the stream has long stopped showing new things of its kind.
For a new label each reading is a try, and for a new transition each change of label.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_leaf
from densio.online.monitor import review, series, surprise
from densio.online.monitor.findings import NOTHING, OUTLIER
from densio.online.monitor.ranks import Record

FEWEST_MOVES, FEWEST_READINGS = 60, 900
"""The tries before a new transition, and a new label, can be news."""

PATIENCE = 3.0
"""After a first sight at try n, the next is no news for PATIENCE·n tries."""

AFTER_NEWS = 0.2
"""In place of PATIENCE after an outlier, so that one fault does not hide the next."""

BITS = 62
"""So many labels have a bit of their own. Any other counts as new whenever it is unforeseen."""

LABELS = np.dtype(
    [
        ("known", np.int64),  # a bit for each label seen
        ("moves", np.int64),  # changes of label
        ("waits", np.int64, 2),  # the try until which a new transition, or label, is no news
    ]
)


@jit_leaf
def judge(watch: Record, state: float, moved: bool, tail: float) -> int:
    """Test a label, given as the index of its state, by its tail under the model."""
    first = _meet(watch.labels, state, moved)
    limit = series.OUTLIER_SHARE * review.rate(watch)
    if not tail <= limit:  # In warm-up, the tail is NaN.
        if tail < 1:
            surprise.note(watch, math.log(tail) / math.log(limit))
        return NOTHING
    watch.novel = True
    if watch.seen <= watch.incident_until:
        return OUTLIER
    return OUTLIER if _is_unexpected(watch, first) else NOTHING


@jit_leaf
def _meet(labels: Record, state: float, moved: bool) -> bool:
    """Note a label, and return whether it counts as new."""
    known = labels.known
    labels.known |= 1 << int(state) % BITS
    labels.moves += moved
    return bool(labels.known != known or state >= BITS)


@jit
def _is_unexpected(watch: Record, first: bool) -> bool:
    """Whether the wait for a new label, or for a new transition, is over. Begin the next wait."""
    labels = watch.labels
    tries, fewest = (watch.seen, FEWEST_READINGS) if first else (labels.moves, FEWEST_MOVES)
    unexpected = tries > max(labels.waits[int(first)], fewest)
    # However often new things come, one follows a wait of w at most once in e·w tries.
    longest = 1 / (math.e * review.rate(watch))
    wait = min((AFTER_NEWS if unexpected else PATIENCE) * tries, longest)
    labels.waits[int(first)] = tries + int(wait)
    return bool(unexpected)
