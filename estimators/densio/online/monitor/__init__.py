"""Outliers and shifts in the stream that a model follows.

A monitor compares each reading with a baseline: a histogram of all readings since the last shift
(ranks.py). If each reading resembles the one before, the stream is *dependent*, and the model's
forecast errors are compared with a baseline of their own as well (series.py).

There are four tests, for x a reading or an error, and `rate` the false events allowed a reading:

    outlier   x lies beyond a fence, where P(beyond) is a share of the rate         fences.py
    jump      the 16 readings from an outlier on stay displaced, or scattered       aftermath.py
    evidence  S > τ (log(1 / rate) + c), where S is the log-likelihood ratio        evidence.py
              of a change in the ranks, and τ readings are worth one independent    dependence.py
    record    a reading, or the running mean, leaves all the range so far covered   records.py

A jump or enough evidence is a shift, after which the baselines start afresh. Labels have no
distance, and so another test for outliers (labels.py).

The first three tests suit a steady stream. Most real streams wander instead, and would fail them
all day. Such a stream is marked as *restless* (unrest.py): it then needs far more evidence for a
shift, and is tested for records instead. So is one that mostly repeats itself, like a switch.

What a test finds (findings.py) is an event only if it is news, so that one incident raises one
event (news.py). To follow the code, start from watch.py, which takes each reading through these
steps. All limits are set in review.py, once in 32 readings. All state is one record (state.py).
"""

from densio.online.monitor.event import Event
from densio.online.monitor.monitor import Monitor

__all__ = ["Event", "Monitor"]
