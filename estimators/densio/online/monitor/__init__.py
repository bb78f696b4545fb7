"""Incidents in the stream that a model follows: a few scores, and one rule.

    pipeline.py  takes each reading through all of these; start there
    rule.py      opens, escalates and closes incidents when a score passes its limit
    scores.py    the reading, its level, its jumps and its roughness; limits.py sets their limits
    clock.py     the daily profile, and outliers that come every day
    ranks.py     calibrated tests for independent readings: fences.py and cusum.py, on the ranks
                 in baseline.py, for as long as autocorrelation.py allows
    runs.py      a sensor that is stuck
    labels.py    a new label or transition
    describe.py  fills in an event

All state is one record (state.py). Of the model, only its `Trace` is used, so any model will do.
"""

from densio.online.monitor.event import SEVERITIES, Event, Recovery
from densio.online.monitor.monitor import Monitor

__all__ = ["SEVERITIES", "Event", "Monitor", "Recovery"]
