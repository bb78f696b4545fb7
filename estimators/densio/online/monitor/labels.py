"""Labels have no distance, so one is an outlier only if the model gave it no chance.

After n trials, something unseen still has a chance of about 1/n, which is far above the rate of
false events. So it is an outlier only once the stream has long stopped showing new things of its
kind. For a new label each reading is a trial, and for a new transition each change of label.
"""

import math

import numpy as np

from densio.numerics.jit import jit
from densio.online.monitor.ranks import OUTLIER_SHARE
from densio.online.monitor.rule import PASSED, Record

MIN_CHANGES = 60
"""The trials before a new transition can be an outlier."""

MIN_READINGS = 900
"""The trials before a new label can be an outlier."""

WAIT = 3.0
"""After something new at trial n, the next new thing is no outlier for WAIT·n trials."""

WAIT_AFTER_OUTLIER = 0.2
"""Replaces WAIT after an outlier, so that one fault does not hide the next."""

KNOWN_BITS = 62
"""The labels that have a bit in `known`. Any later one counts as new whenever it is unforeseen."""

LABELS = np.dtype(
    [
        ("known", np.int64),  # a bit for each label seen
        ("changes", np.int64),  # of label
        ("wait_until", np.int64, 2),  # the trial that ends the wait for a transition, and a label
    ]
)


@jit
def test(labels: Record, label: float, changed: bool, tail: float, seen: int, rate: float) -> float:
    """Take a label, given as its index among the model's states, and return its excess."""
    known = labels.known
    labels.known |= 1 << int(label) % KNOWN_BITS
    labels.changes += changed
    threshold = OUTLIER_SHARE * rate
    if not tail <= threshold:  # In warm-up, the tail is NaN.
        return math.log(tail) / math.log(threshold) if tail < 1 else 0.0
    is_new = labels.known != known or label >= KNOWN_BITS
    trials, needed = (seen, MIN_READINGS) if is_new else (labels.changes, MIN_CHANGES)
    unexpected = trials > max(labels.wait_until[int(is_new)], needed)
    # However often new things come, one follows a wait of w at most once in e·w trials.
    wait = min((WAIT_AFTER_OUTLIER if unexpected else WAIT) * trials, 1 / (math.e * rate))
    labels.wait_until[int(is_new)] = trials + int(wait)
    return PASSED if unexpected else 0.0
