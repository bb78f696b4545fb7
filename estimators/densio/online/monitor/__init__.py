"""Outliers and shifts in the stream that a model follows.

A monitor ranks each reading in a baseline: a histogram of all readings since the last shift
(baseline.py). If the stream is autocorrelated, the model's forecast errors are ranked in a baseline
of their own as well (series.py).

There are four tests, where x is a reading or an error, and `rate` the false events per reading:

    outlier   x lies beyond a fence, where P(beyond) is a share of the rate      fences.py
    jump      the 16 readings from an outlier on stay displaced, or scattered    post_outlier.py
    CUSUM     S > τ (log(1 / rate) + c), where S is the log-likelihood ratio     cusum.py
              of a change in the ranks, and τ the autocorrelation time           autocorrelation.py
    record    a reading, or the moving average, leaves the range covered so far  records.py

A jump or a CUSUM alarm is a shift, after which the baselines start afresh. Labels have no distance,
and so another test for outliers (labels.py).

The first three tests assume a stationary stream. Most real streams wander, and would fail them all
day. A stream that is marked non-stationary (stationarity.py) needs a far higher CUSUM for a shift,
and is tested for records. So is one that mostly repeats itself, like a switch.

What a test finds (findings.py) is debounced, so that one incident raises one event (debounce.py).
To follow the code, start from pipeline.py, which takes each reading through these steps. All
thresholds are set in thresholds.py, once in 32 readings. All state is one record (state.py).
"""

from densio.online.monitor.event import Event
from densio.online.monitor.monitor import Monitor

__all__ = ["Event", "Monitor"]
