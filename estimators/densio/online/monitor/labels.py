"""Labels have no distance, so one is an outlier only if the model gave it no chance.

After n trials, something unseen still has a chance of about 1/n, which is far above the rate of
false events. So it is an outlier only once the stream has long stopped showing new things of its
kind. For a new label each reading is a trial, and for a new transition each change of label.
"""

import math

import numpy as np

from densio.numerics.jit import jit, jit_inline
from densio.online.monitor import series, surprise, thresholds
from densio.online.monitor.baseline import Record
from densio.online.monitor.findings import NOTHING, OUTLIER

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


@jit_inline
def test(state: Record, label: float, changed: bool, tail: float) -> int:
    """Test a label, given as its index among the model's states, by its tail under the model."""
    is_new = _note(state.labels, label, changed)
    threshold = series.OUTLIER_SHARE * thresholds.rate(state)
    if not tail <= threshold:  # In warm-up, the tail is NaN.
        if tail < 1:
            surprise.note(state, math.log(tail) / math.log(threshold))
        return NOTHING
    state.novel = True
    if state.seen <= state.incident_until:
        return OUTLIER
    return OUTLIER if _is_unexpected(state, is_new) else NOTHING


@jit_inline
def _note(labels: Record, label: float, changed: bool) -> bool:
    """Note a label, and return whether it counts as new."""
    known = labels.known
    labels.known |= 1 << int(label) % KNOWN_BITS
    labels.changes += changed
    return bool(labels.known != known or label >= KNOWN_BITS)


@jit
def _is_unexpected(state: Record, is_new: bool) -> bool:
    """Whether the wait for a new label, or for a new transition, is over. Begin the next wait."""
    labels = state.labels
    trials, needed = (state.seen, MIN_READINGS) if is_new else (labels.changes, MIN_CHANGES)
    unexpected = trials > max(labels.wait_until[int(is_new)], needed)
    # However often new things come, one follows a wait of w at most once in e·w trials.
    longest = 1 / (math.e * thresholds.rate(state))
    wait = min((WAIT_AFTER_OUTLIER if unexpected else WAIT) * trials, longest)
    labels.wait_until[int(is_new)] = trials + int(wait)
    return bool(unexpected)
