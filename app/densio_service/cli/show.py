"""`densio show`."""

import time
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich.text import Text

from densio_service.cli import charts, figures, terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.flags import AsJson, Count, Plot
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected, find_stream
from densio_service.cli.terminal import counted
from densio_service.client import Client, Event, Summary
from densio_service.schema.streams import Sort
from densio_service.schema.writes import OUTCOMES

SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60}
EVENTS_SHOWN = 5

SURPRISING = 0.8
"""An event takes the surprise to 1 or more, from where it fades. A steady stream stays lower."""


def show(
    stream: str | None = None,
    /,
    *,
    steps: Count = None,
    search: Annotated[str, Parameter(group="The list", show_default=False)] = "",
    sort: Annotated[Sort, Parameter(group="The list")] = "name",
    limit: Annotated[Count, Parameter(group="The list")] = None,
    json: AsJson = False,
    plot: Plot = None,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        stream: Its name. Without one, the streams are listed.
        steps: Forecast this many readings ahead.
        search: Only names with this text.
        sort: The order of the list.
        limit: Only this many.
    """
    if stream is None and (plot or steps is not None):
        raise CommandError("--plot and --steps need the name of a stream.", Exit.USAGE)
    figures.require_matplotlib(plot)
    with connected(server) as client:
        if stream is None:
            _list(client.streams(search=search, sort=sort, limit=limit), search, json=json)
        else:
            _describe(client, _find(client, stream), steps, plot, json=json)


def _list(streams: list[Summary], search: str, *, json: bool) -> None:
    if json:
        terminal.show_json({"streams": streams})
    elif streams:
        rows = [(s.name, s.kind, f"{s.count:,}", _ago(s.updated), _mark(s)) for s in streams]
        titles = ["stream", "kind", "readings", "last write", ""]
        terminal.show(terminal.table(titles, rows, align="<<>><"))
    else:
        empty = "There are no streams yet. Start one with `densio send FILE`."
        terminal.notify("No stream has that text in its name." if search else empty)


def _mark(stream: Summary) -> Text:
    mark = "silent" if stream.silent else "surprising" if stream.surprise >= SURPRISING else ""
    return terminal.text(mark, "bold yellow")


def _find(client: Client, name: str) -> Summary:
    if summary := find_stream(client, name):
        return summary
    similar = [repr(stream.name) for stream in client.streams(search=name, limit=3)]
    hint = f"Did you mean {' or '.join(similar)}?" if similar else "`densio show` lists them."
    raise CommandError(f"There is no stream named {name!r}. {hint}")


def _describe(
    client: Client, summary: Summary, steps: int | None, plot: Path | None, *, json: bool
) -> None:
    name, distribution = summary.name, None
    view = "now" if steps is None else f"{counted(steps, 'reading')} ahead"
    if summary.count or plot:
        distribution = client.pdf(name) if steps is None else client.forecast(name, steps)
        if plot:
            figures.draw_distribution(plot, f"{name}, {view}", distribution)
    events = client.events(name) if summary.last_event else []
    if json:
        described = client.evaluate(name, steps=steps) if distribution else {}
        terminal.show_json(msgspec.structs.asdict(summary) | described | {"events": events})
        return
    terminal.show(
        terminal.heading(name, view if distribution else "no readings yet"),
        *(charts.distribution_parts(distribution) if distribution else []),
        _facts(summary, events),
    )


def _facts(summary: Summary, events: list[Event]) -> Text:
    others = [f"{n:,} {outcome}" for outcome in OUTCOMES[1:] if (n := getattr(summary, outcome))]
    states = {"still warming up": summary.warming_up, "frozen": summary.frozen}
    lines = [
        ("Readings", ", ".join([f"{summary.count:,} learned", *others])),
        ("Model", ", ".join([summary.model, *(state for state in states if states[state])])),
        ("Last write", _ago(summary.updated) + (", and silent since" if summary.silent else "")),
    ]
    for event in reversed(events[-EVENTS_SHOWN:]):
        lines.append(("Events", f"{_ago(event.time)}, {event.kind}: {event.message}"))
    return terminal.facts(lines)


def _ago(moment: float) -> str:
    elapsed = time.time() - moment
    for unit, seconds in SECONDS_IN.items():
        if elapsed >= seconds:
            return f"{counted(int(elapsed // seconds), unit)} ago"
    return "just now"
