"""`densio show` and `densio readings`."""

import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict, astuple
from rich.text import Text

from densio_service.cli import band, charts, figures, terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.flags import AsJson, Count, End, Plot, Start
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected, find_stream
from densio_service.cli.terminal import counted, date
from densio_service.client import Client, Event, StreamPath, Summary
from densio_service.schema.streams import Sort, StreamStatus
from densio_service.schema.writes import OUTCOMES

SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60}
EVENTS_SHOWN = 5


def show(
    stream: str | None = None,
    /,
    *,
    steps: Annotated[Count, Parameter(group="A forecast")] = None,
    until: Annotated[str | None, Parameter(group="A forecast")] = None,
    above: Annotated[float | None, Parameter(group="A forecast")] = None,
    below: Annotated[float | None, Parameter(group="A forecast")] = None,
    start: Start = None,
    end: End = None,
    search: Annotated[str, Parameter(group="The list", show_default=False)] = "",
    status: Annotated[StreamStatus | None, Parameter(group="The list")] = None,
    sort: Annotated[Sort, Parameter(group="The list")] = "name",
    limit: Annotated[Count, Parameter(group="The list")] = None,
    json: AsJson = False,
    plot: Plot = None,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        stream: Its name. Without one, the streams are listed.
        steps: Forecast this many cadences ahead, or readings if it has no times.
        until: Forecast up to this time: RFC 3339, Unix seconds, or from now, as in 6h.
        above: Give the chance that a reading rises above this by then.
        below: The same for falling below.
        search: Only names with all of these words.
        status: Only streams with this status.
        sort: The order of the list.
        limit: Only this many.
    """
    is_forecast = steps is not None or until is not None
    if stream is None and (plot or is_forecast or start or end):
        raise CommandError("--plot, a forecast and a span need the name of a stream.", Exit.USAGE)
    if (steps is not None) + (until is not None) + bool(start or end) > 1:
        raise CommandError("Give only one of --steps, --until and a span.", Exit.USAGE)
    if (above, below) != (None, None) and not is_forecast:
        raise CommandError("--above and --below need --steps or --until.", Exit.USAGE)
    with connected(server) as client:
        if stream is None:
            streams = client.streams(search=search, status=status, sort=sort, limit=limit)
            _list(streams, is_filtered=bool(search or status), json=json)
        elif (summary := _find(client, stream)).count and is_forecast:
            _forecast(client, summary, steps, until, (above, below), plot, json=json)
        else:
            _describe(client, summary, start, end, plot, json=json)


def readings(
    stream: str, /, *, start: Start = None, end: End = None, server: Server = DEFAULT_SERVER
) -> None:
    """
    Args:
        stream: Its name. Without a span, all of its history is printed.
    """
    with connected(server) as client:
        sys.stdout.buffer.write(client.export_csv(stream, start, end))


def _list(streams: list[Summary], *, is_filtered: bool, json: bool) -> None:
    if json:
        terminal.show_json({"streams": streams})
    elif streams:
        rows = [(s.name, s.kind, f"{s.count:,}", _ago(s.updated), _status(s)) for s in streams]
        titles = ["stream", "kind", "readings", "last write", "status"]
        terminal.show(terminal.table(titles, rows, align="<<>><"))
    else:
        empty = "There are no streams yet. Start one with `densio send FILE`."
        terminal.notify("No stream matches." if is_filtered else empty)


def _status(stream: Summary) -> Text:
    return terminal.text(", ".join(stream.status), "" if "normal" in stream.status else "yellow")


def _find(client: Client, name: str) -> Summary:
    if summary := find_stream(client, name):
        return summary
    similar = [repr(stream.name) for stream in client.streams(search=name, limit=3)]
    hint = f"Did you mean {' or '.join(similar)}?" if similar else "`densio show` lists them."
    raise CommandError(f"There is no stream named {name!r}. {hint}")


def _forecast(
    client: Client,
    summary: Summary,
    steps: int | None,
    until: str | None,
    limits: tuple[float | None, float | None],
    plot: Path | None,
    *,
    json: bool,
) -> None:
    """The band, and the distribution at its end. Labels have only the second."""
    name, (above, below), parts = summary.name, limits, list[Text]()
    view = f"until {until}" if steps is None else f"{counted(steps, 'reading')} ahead"
    distribution, path = client.forecast(name, steps, at=until), None
    if distribution.is_numeric or limits != (None, None):
        path = client.path(name, steps, until=until, q=band.LEVELS, above=above, below=below)
        drawn = band.Band.fetch(client, summary, path)
        parts = [band.draw(drawn), _outlook(drawn, path, above, below)]
    if plot and path and len(path.steps) > 1:
        figures.draw_band(plot, f"{name}, {view}", drawn)
    elif plot:
        figures.draw_distribution(plot, f"{name}, {view}", distribution)
    events = client.events(name)
    if json:
        described = client.evaluate(name, steps=steps, at=until) | {"events": events}
        terminal.show_json(asdict(summary) | described | {"path": path})
        return
    terminal.show(
        _heading(summary, view),
        *parts,
        *charts.distribution_parts(distribution),
        _facts(summary, events[-EVENTS_SHOWN:]),
    )


def _outlook(drawn: band.Band, path: StreamPath, above: float | None, below: float | None) -> Text:
    end = drawn.label(drawn.ahead[-1])
    if path.crossing is None:
        return terminal.text(f"{end}:")
    sides = [f"{side} {x:g}" for side, x in [("above", above), ("below", below)] if x is not None]
    chance = f"The chance of a reading {' or '.join(sides)} is {charts.percent(path.crossing[-1])}."
    return Text(f"{chance}\n\n{end}:")


def _heading(summary: Summary, view: str) -> Text:
    return terminal.heading(summary.name, view, f"in {summary.unit}" if summary.unit else "")


def _describe(
    client: Client,
    summary: Summary,
    start: Start,
    end: End,
    plot: Path | None,
    *,
    json: bool,
) -> None:
    name, distribution, view = summary.name, None, "no readings yet"
    if start or end:
        distribution = client.pdf(name, start, end)
        view = f"{counted(distribution.count, 'reading')} {terminal.span(start, end)}"
    elif summary.count or plot:
        distribution, view = client.pdf(name), "now"
        view += f", from {date(distribution.span[0])} on" if distribution.span else ""
    if plot and distribution:
        figures.draw_distribution(plot, f"{name}, {view}", distribution)
    events = client.events(name, start, end)
    if json:
        described = client.evaluate(name, start=start, end=end) if distribution else {}
        terminal.show_json(asdict(summary) | described | {"events": events})
        return
    terminal.show(
        _heading(summary, view),
        *(charts.distribution_parts(distribution) if distribution else []),
        _facts(summary, events if start or end else events[-EVENTS_SHOWN:]),
    )


def _facts(summary: Summary, events: list[Event]) -> Text:
    others = [f"{n:,} {outcome}" for outcome in OUTCOMES[1:] if (n := summary[outcome])]
    kept, first, last, _ = astuple(summary.history)
    span = f" from {date(first)} to {date(last)}" if kept else ""
    lines = [
        ("Readings", ", ".join([f"{summary.count:,} learned", *others])),
        ("History", f"{counted(kept, 'reading')}{span}"),
        ("Model", summary.model),
        *(("Left out", f"{code:g}, which looks like an error code") for code in summary.codes),
        ("Status", _status(summary).plain),
        ("Last write", _ago(summary.updated)),
        *(("Events", f"{e.kind}: {e.message}") for e in reversed(events)),
    ]
    return terminal.facts(lines)


def _ago(moment: float) -> str:
    elapsed = time.time() - moment
    for unit, seconds in SECONDS_IN.items():
        if elapsed >= seconds:
            return f"{counted(int(elapsed // seconds), unit)} ago"
    return "just now"
