"""`densio asset`."""

import numpy as np
from msgspec.structs import asdict

from densio_service.cli import charts, terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.flags import AsJson, Switch
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected
from densio_service.schema.assets import AssetSummary, AssetView, Sensor, SourcesView
from densio_service.schema.events import Event

DEPENDENCES_SHOWN = 8
EVENTS_SHOWN = 5


def asset(
    name: str | None = None,
    /,
    *streams: str,
    prefix: str | None = None,
    sources: Switch = False,
    delete: Switch = False,
    json: AsJson = False,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        name: The asset to show. Without one, the assets are listed.
        streams: Declare it with these members.
        prefix: Declare it with all streams of numbers whose names start with this.
        sources: Show its independent sources.
        delete: Remove it. Its members stay.
    """
    declares = bool(streams) or prefix is not None
    if (name is None and (declares or sources or delete)) or (delete and (declares or sources)):
        raise CommandError("Give a NAME, and then STREAMS, --prefix or --delete.", Exit.USAGE)
    with connected(server) as client:
        if name is None:
            _list(client.assets(), json=json)
        elif delete:
            client.delete_asset(name)
        else:
            if declares:
                client.declare_asset(name, streams or None, prefix=prefix)
            if sources:
                _show_sources(client.asset_sources(name), json=json)
            else:
                _show(client.asset(name), client.asset_events(name), json=json)


def _list(assets: list[AssetSummary], *, json: bool) -> None:
    if json:
        terminal.show_json({"assets": assets})
    elif assets:
        rows = [(a.name, len(a.members), f"{a.count:,}", a.status) for a in assets]
        terminal.show(terminal.table(["asset", "members", "rows", "status"], rows, align="<>><"))
    else:
        terminal.notify("There are no assets. Declare one with `densio asset NAME --prefix P`.")


def _show(view: AssetView, events: list[Event], *, json: bool) -> None:
    if json:
        terminal.show_json(asdict(view) | {"events": events})
        return
    lines: list[tuple[str, str]] = [("Status", view.status)]
    if len(view.members) < 2:
        lines.append(("Waiting", "It needs two members that have had numbers."))
    if view.left_out:
        streams = terminal.counted(view.left_out, "stream")
        lines.append(("Left out", f"{streams}, for their kind, a wrong clock or lack of room"))
    for found in view.dependences[:DEPENDENCES_SHOWN]:
        relation = "follows" if found.lag else "goes with"
        lines.append(("Depends", f"{found.stream} {relation} {found.on} ({found.strength:+.2f})"))
    lines += [("Events", event.message) for event in reversed(events[-EVENTS_SHOWN:])]
    titles = ["sensor", "read", "expected", "2.5%", "97.5%", ""]
    until = f"until {terminal.date(view.time)}" if view.time else ""
    terminal.show(
        terminal.heading(view.name, terminal.counted(view.count, "row"), until),
        terminal.table(titles, map(_row, view.sensors), align="<>>>><") if view.sensors else None,
        terminal.facts(lines),
    )


def _row(sensor: Sensor) -> list[str]:
    numbers = sensor.value, sensor.expected, sensor.low, sensor.high
    step = ((sensor.high or 0) - (sensor.low or 0)) / 20
    cells = ["-" if x is None else charts.rounded(x, step) for x in numbers]
    return [sensor.stream, *cells, sensor.unit or ""]


def _show_sources(view: SourcesView, *, json: bool) -> None:
    if json:
        terminal.show_json(view)
        return
    mixing, width = np.array(view.mixing), min(terminal.out.width, charts.MAX_WIDTH) // 2
    signals = np.array(view.sources, float).T
    rows = [(f"source {n}", charts.envelope(signal, width)) for n, signal in enumerate(signals)]
    weights = [
        (name, *(f"{x:.3g}" for x in row)) for name, row in zip(view.channels, mixing, strict=True)
    ]
    terminal.show(
        terminal.heading(view.asset, f"from its last {terminal.counted(view.window, 'row')}"),
        terminal.table(["", "size over time"], rows, align="<<"),
        terminal.table(["mixing", *(name for name, _ in rows)], weights, align="<"),
        terminal.facts(("Note", note) for note in view.notes),
    )
