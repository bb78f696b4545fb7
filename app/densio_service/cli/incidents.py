"""`densio incidents` and `densio maintenance`."""

from typing import Annotated

from cyclopts import Parameter

from densio_service.cli import terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.flags import AsJson, End, Start, Switch
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected
from densio_service.schema.events import Severity


def incidents(
    prefix: Annotated[str, Parameter(show_default=False)] = "",
    /,
    *,
    closed: Switch = False,
    severity: Severity | None = None,
    start: Start = None,
    end: End = None,
    json: AsJson = False,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        prefix: Only those of streams whose names start with this.
        closed: List the closed ones too, as a span does.
        severity: Only those of at least this severity.
    """
    only_open = not (closed or start or end)
    with connected(server) as client:
        found = client.incidents(
            "open" if only_open else None, prefix=prefix, severity=severity, start=start, end=end
        )
    if json:
        terminal.show_json({"incidents": found})
    elif found:
        titles = ["id", "stream", "status", "severity", "kind", "message"]
        rows = [[incident[title] for title in titles] for incident in found]
        terminal.show(terminal.table(titles, rows, align="><<<<<"))
    else:
        terminal.notify("No incident is open." if only_open else "No incident matches.")


def maintenance(
    prefix: str | None = None,
    /,
    *,
    start: Start = None,
    end: End = None,
    delete: Annotated[str | None, Parameter(metavar="ID")] = None,
    json: AsJson = False,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        prefix: Stop watching the streams whose names start with this, until --to, such as 2h.
        delete: End or remove the window of this id.
    """
    if (prefix is None) != (end is None) or (start and not end):
        raise CommandError("A window needs a PREFIX and --to, such as --to 2h.", Exit.USAGE)
    with connected(server) as client:
        if prefix is not None:
            client.add_maintenance(prefix, start=start, end=end)
        if delete:
            client.delete_maintenance(delete)
        found = client.maintenance()
    if json:
        terminal.show_json({"windows": found})
    elif found:
        rows = [(w.id, repr(w.prefix), terminal.date(w.start), terminal.date(w.end)) for w in found]
        terminal.show(terminal.table(["id", "prefix", "from", "to"], rows, align="<<<<"))
    else:
        terminal.notify("No maintenance is under way or scheduled.")
