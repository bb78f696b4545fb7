"""What the times of a stream's readings say: its cadence, its gaps and its local time of day."""

from densio.online.clock.clock import Clock, Timing
from densio.online.clock.times import Times, as_times, first_infinite, times_of

__all__ = ["Clock", "Times", "Timing", "as_times", "first_infinite", "times_of"]
