"""The Python client. docs/client.md is its manual.

Each operation (in `writes`, `streams`, `events` and `jobs`) is written once, as a generator that
yields the calls and pauses that it needs and is sent the responses. `blocking` and `asynchronous`
only carry those out, each in its own way.
"""

from .asynchronous import AsyncClient
from .blocking import Client
from .errors import DensioError
from .laws import StreamLaw
from .replies import Event, FleetEvents, Group, Job, Rejection, Summary, Written

__all__ = [
    "AsyncClient",
    "Client",
    "DensioError",
    "Event",
    "FleetEvents",
    "Group",
    "Job",
    "Rejection",
    "StreamLaw",
    "Summary",
    "Written",
]
