"""`densio show`."""

import time
from argparse import Namespace

import msgspec

from densio_service.cli import charts, figures, terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.remote import connected
from densio_service.cli.terminal import counted
from densio_service.client import Client, DensioError, Summary
from densio_service.client.replies import OUTCOMES

SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60}


def run(options: Namespace) -> None:
    if options.stream is None and (options.plot or options.steps is not None):
        raise CommandError("--plot and --steps need the name of a stream.", Exit.USAGE)
    figures.require_matplotlib(options.plot)
    with connected(options) as client:
        if options.stream is None:
            _list(
                client.streams(search=options.search, sort=options.sort, limit=options.limit),
                options,
            )
        else:
            _describe(client, _find(client, options.stream), options)


def _list(streams: list[Summary], options: Namespace) -> None:
    if options.json:
        terminal.show_json({"streams": streams})
    elif streams:
        rows = [(s.name, s.kind, f"{s.count:,}", _ago(s.updated)) for s in streams]
        terminal.show(
            terminal.table(["stream", "kind", "readings", "last write"], rows, align="<<")
        )
    else:
        empty = "There are no streams yet. Start one with `densio send FILE`."
        terminal.notify("No stream has that text in its name." if options.search else empty)


def _find(client: Client, name: str) -> Summary:
    try:
        return client.summary(name)
    except DensioError as error:
        if error.status != 404:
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
    if options.json:
        described = client.evaluate(name, steps=steps) if law else {}
        terminal.show_json(msgspec.structs.asdict(summary) | described)
        return
    others = [f"{n:,} {outcome}" for outcome in OUTCOMES[1:] if (n := getattr(summary, outcome))]
    state = ["still warming up" * summary.warming_up, "frozen" * summary.frozen]
    lines = [
        ("Readings", ", ".join([f"{summary.count:,} learned", *others])),
        ("Model", ", ".join(filter(None, [summary.model, *state]))),
        ("Last write", _ago(summary.updated)),
    ]
    terminal.show(
        terminal.heading(name, view if law else "no readings yet"),
        *(charts.law_parts(law) if law else []),
        terminal.facts(lines),
    )


def _ago(moment: float) -> str:
    elapsed = time.time() - moment
    for unit, seconds in SECONDS_IN.items():
        if elapsed >= seconds:
            return f"{counted(int(elapsed // seconds), unit)} ago"
    return "just now"
