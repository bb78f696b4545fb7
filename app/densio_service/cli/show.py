"""`densio show`."""

import time
from argparse import Namespace
from http import HTTPStatus

import msgspec
from rich.text import Text

from densio_service.cli import charts, figures, terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.remote import connected
from densio_service.cli.terminal import counted
from densio_service.client import Client, DensioError, Event, Summary
from densio_service.schema.writes import OUTCOMES

SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60}
EVENTS_SHOWN = 5

SURPRISING = 0.8
"""An event takes the surprise to 1 or more, from where it fades. A steady stream stays lower."""


def run(options: Namespace) -> None:
    if options.stream is None and (options.plot or options.steps is not None):
        raise CommandError("--plot and --steps need the name of a stream.", Exit.USAGE)
    figures.require_matplotlib(options.plot)
    with connected(options) as client:
        if options.stream is None:
            _list(client, options)
        else:
            _describe(client, _find(client, options.stream), options)


def _list(client: Client, options: Namespace) -> None:
    streams = client.streams(search=options.search, sort=options.sort, limit=options.limit)
    if options.json:
        terminal.show_json({"streams": streams})
    elif streams:
        rows = [(s.name, s.kind, f"{s.count:,}", _ago(s.updated), _mark(s)) for s in streams]
        titles = ["stream", "kind", "readings", "last write", ""]
        terminal.show(terminal.table(titles, rows, align="<<>><"))
    else:
        empty = "There are no streams yet. Start one with `densio send FILE`."
        terminal.notify("No stream has that text in its name." if options.search else empty)


def _mark(stream: Summary) -> Text:
    mark = "silent" if stream.silent else "surprising" if stream.surprise >= SURPRISING else ""
    return terminal.text(mark, "bold yellow")


def _find(client: Client, name: str) -> Summary:
    try:
        return client.summary(name)
    except DensioError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    alike = [repr(stream.name) for stream in client.streams(search=name, limit=3)]
    hint = f"Did you mean {' or '.join(alike)}?" if alike else "`densio show` lists them."
    raise CommandError(f"There is no stream named {name!r}. {hint}")


def _describe(client: Client, summary: Summary, options: Namespace) -> None:
    name, steps, law = summary.name, options.steps, None
    view = "now" if steps is None else f"{counted(steps, 'reading')} ahead"
    if summary.count or options.plot:
        law = client.pdf(name) if steps is None else client.forecast(name, steps)
        if options.plot:
            figures.draw_law(options.plot, f"{name}, {view}", law)
    events = client.events(name) if summary.last_event else []
    if options.json:
        described = client.evaluate(name, steps=steps) if law else {}
        terminal.show_json(msgspec.structs.asdict(summary) | described | {"events": events})
        return
    terminal.show(
        terminal.heading(name, view if law else "no readings yet"),
        *(charts.law_parts(law) if law else []),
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
