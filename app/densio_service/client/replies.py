"""What the client's methods return: the API's own replies, and `Written`."""

from msgspec import field

from densio.arrays import Floats
from densio_service.schema.events import Event, FleetEvents, Group
from densio_service.schema.incidents import Incident, Window
from densio_service.schema.jobs import Job
from densio_service.schema.streams import Summary
from densio_service.schema.writes import PreviewRow, Rejection, TableReport, Totals

__all__ = [
    "Event",
    "FleetEvents",
    "Group",
    "Incident",
    "Job",
    "Rejection",
    "Summary",
    "Window",
    "Written",
]


class Written(Totals, repr_omit_defaults=True):
    """The server's replies to a write, added up, and with the scores as arrays."""

    rejections: list[Rejection] = field(default_factory=list)
    """The first few, each with its stream and its position among that stream's, or in the file."""
    tails: dict[str, Floats] = field(default_factory=dict)
    """With `scores`: each stream's two-sided tail probabilities, in the order given."""
    table: TableReport | None = None
    """For a file: what was read and what was skipped."""
    preview: list[PreviewRow] | None = None
    """With `dry_run`: the file's first rows, as they would be stored."""

    @property
    def tail(self) -> Floats:
        """The tail probabilities of a write to one stream."""
        if len(self.tails) != 1:
            raise AttributeError("tail needs a write to one stream, with scores=True.")
        return next(iter(self.tails.values()))
