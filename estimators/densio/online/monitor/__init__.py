"""Outliers and shifts in the stream that a model follows."""

from densio.online.monitor.event import Event
from densio.online.monitor.monitor import Monitor

__all__ = ["Event", "Monitor"]
