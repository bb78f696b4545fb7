"""`densio separate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, cast

import numpy as np
from cyclopts import Group, Parameter
from rich.text import Text

import densio
from densio_service.cli import charts, figures, files, terminal
from densio_service.cli.failures import CommandError
from densio_service.cli.files import NO_TABLE_FLAGS, TableFlags
from densio_service.cli.flags import AsJson, End, Plot, Start, new_file
from densio_service.cli.remote import DEFAULT_SERVER, Server, await_job, connected
from densio_service.cli.terminal import counted
from densio_service.formats import signals
from densio_service.formats.tables import TableOptions
from densio_service.jobs.kinds import SeparationOptions
from densio_service.jobs.options import chosen

SEPARATION = Group("The separation", sort_key=1)


def separate(
    *file: str,
    stream: list[str] | None = None,
    start: Start = None,
    end: End = None,
    output: Annotated[Path | None, new_file(*signals.MEDIA_TYPES), Parameter(alias="-o")] = None,
    model: Annotated[Path | None, new_file("json")] = None,
    json: AsJson = False,
    plot: Plot = None,
    options: Annotated[SeparationOptions | None, Parameter(name="*", group=SEPARATION)] = None,
    table: TableFlags = NO_TABLE_FLAGS,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        file: A table, .npy or WAV, or - for stdin. The channels of several go side by side.
        stream: Instead of files, once for each: separate these streams, on the server.
        output: Save the sources as .csv, .wav, .npy or .json.
        model: Save the model as JSON.
    """
    files.require_one_source(file, stream, span := terminal.span(start, end), table)
    files.refuse_overwriting(file, output, model, plot)
    form = cast(signals.Format, output and output.suffix[1:].lower())
    if stream:
        channels, report, rate = stream, None, None
        with connected(server) as client:
            job = client.start_separation(streams=stream, start=start, end=end, **chosen(options))
            found = await_job(client, job, "Separating")
            if output:
                output.write_bytes(client.export_sources(job.id, form))
    else:
        recording, channels, report = _read(file, table)
        with terminal.computing("Separating") as progress:
            names = channels if report or len(file) > 1 else None  # An array's have only numbers.
            found = densio.separate(
                recording.values, channels=names, progress=progress, **chosen(options)
            )
        rate = recording.sample_rate()
        if output:
            with output.open("wb") as saved:
                saved.writelines(
                    signals.write(recording._replace(values=found.sources), form, "source")
                )
    title = f"{terminal.listed(stream or [*map(files.title, file)], most=3)} {span}".rstrip()
    if model:
        model.write_text(found.to_json(), encoding="utf-8")
    if plot:
        figures.draw_sources(plot, f"Sources of {title}", found.sources, rate)
    if json:
        read = {"rows": len(found.sources), "channels": channels, "table": report}
        terminal.show_json(found.summary() | read)
        return
    outcome = "converged" if found.converged else "not converged"
    lines = [
        ("Solver", f"{outcome} after {counted(found.iterations, 'step')}"),
        ("Dependence", f"at most {found.dependence:.3f} nats left between any two sources"),
        *files.table_facts(report),
        *(("Note", note) for note in found.notes),
        ("Saved", str(output or "nothing: add -o sources.csv (or .wav, .npy, .json)")),
    ]
    sources = f"{counted(len(found.unmixing), 'source')} in {counted(len(channels), 'channel')}"
    terminal.show(
        terminal.heading(title, sources, counted(len(found.sources), "row")),
        _sources(found, channels),
        terminal.facts(lines),
    )


def _read(paths: Sequence[str], table: TableOptions) -> files.Numbers:
    """The channels of all the files, side by side."""
    parts = [files.read_numbers(file, table) for file in paths]
    if len(parts) == 1:
        return parts[0]
    first, channels = parts[0].signals, []
    for file, ((values, rate, times), names, _) in zip(paths, parts, strict=True):
        same_clock = rate == first.rate and np.array_equal(times, first.times)  # type: ignore[arg-type]
        if len(values) != len(first.values) or not same_clock:
            pair = f"{files.title(paths[0])} and {files.title(file)}"
            raise CommandError(f"{pair} must have the same length, sample rate and times.")
        title = files.title(file)
        channels += [f"{title} {name}" for name in names] if len(names) > 1 else [title]
    together = np.column_stack([part.signals.values for part in parts])
    return files.Numbers(first._replace(values=together), channels, None)


def _sources(found: "densio.Separation", channels: list[str]) -> Text:
    """Each source's share of a channel's variance: on average, and where it is greatest."""
    sizes = np.hypot.reduce(found.mixing, axis=1)
    used = np.flatnonzero(sizes)
    shares = (found.mixing[used] / sizes[used, None]) ** 2
    clearest = [channels[used[row]] for row in shares.argmax(axis=0)]
    name_width = max(map(len, [*clearest, "clearest in"]))
    room = min(terminal.out.width, charts.MAX_WIDTH) - name_width - 20
    rows = [
        (index, charts.envelope(source, max(room, 10)), clearest[index], f"{share:.1%}")
        for index, (source, share) in enumerate(
            zip(found.sources.T, shares.mean(axis=0), strict=True)
        )
    ]
    return terminal.table(["source", "size over time", "clearest in", "share"], rows, align="<<<")
