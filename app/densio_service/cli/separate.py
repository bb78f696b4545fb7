"""`densio separate`."""

from argparse import Namespace
from typing import cast

import numpy as np
from rich.text import Text

import densio
from densio_service.cli import charts, figures, files, terminal
from densio_service.cli.failures import CommandError
from densio_service.cli.terminal import counted
from densio_service.compiling import notice_of_compiling
from densio_service.formats import signals


def run(options: Namespace) -> None:
    figures.require_matplotlib(options.plot)
    files.protect(options.files, options.output, options.model, options.plot)
    recording, channels, table = _read(options)
    with notice_of_compiling(terminal.notify), terminal.progress_bar("Separating") as progress:
        found = densio.separate(
            recording.values,
            sources=options.sources,
            solver=options.solver,
            mixing=options.mixing,
            progress=progress,
        )
    title = terminal.listed([files.title(file) for file in options.files], most=3)
    _save(found, recording, title, options)
    if options.json:
        read = {"rows": len(found.sources), "channels": channels, "table": table}
        terminal.show_json(found.summary() | read)
        return
    outcome = "converged" if found.converged else "not converged"
    lines = [
        ("Solver", f"{outcome} after {counted(found.iterations, 'step')}"),
        ("Dependence", f"at most {found.dependence:.3f} nats left between any two sources"),
        *files.account(table),
        *(("Note", note) for note in found.notes),
        ("Saved", str(options.output or "nothing: add -o sources.csv (or .wav, .npy, .json)")),
    ]
    sources = f"{counted(len(found.unmixing), 'source')} in {counted(len(channels), 'channel')}"
    terminal.show(
        terminal.heading(title, sources, counted(len(found.sources), "row")),
        _sources(found, channels),
        terminal.facts(lines),
    )


def _read(options: Namespace) -> files.Numbers:
    """The channels of all the files, side by side."""
    parts = [files.read_numbers(file, options) for file in options.files]
    if len(parts) == 1:
        return parts[0]
    first, channels = parts[0].signals, []
    for file, ((values, rate, times), names, _) in zip(options.files, parts, strict=True):
        same_clock = rate == first.rate and np.array_equal(times, first.times)  # type: ignore[arg-type]
        if len(values) != len(first.values) or not same_clock:
            pair = f"{files.title(options.files[0])} and {files.title(file)}"
            raise CommandError(f"{pair} must have the same length, sample rate and times.")
        title = files.title(file)
        channels += [f"{title} {name}" for name in names] if len(names) > 1 else [title]
    together = np.column_stack([part.signals.values for part in parts])
    return files.Numbers(first._replace(values=together), channels, None)


def _save(
    found: "densio.Separation", recording: signals.Signals, title: str, options: Namespace
) -> None:
    if options.output:
        form = cast(signals.Format, options.output.suffix[1:].lower())
        with options.output.open("wb") as file:
            file.writelines(signals.write(recording._replace(values=found.sources), form, "source"))
    if options.model:
        options.model.write_text(found.to_json(), encoding="utf-8")
    if options.plot:
        figures.draw_sources(options.plot, f"Sources of {title}", found.sources, recording.rate)


def _sources(found: "densio.Separation", channels: list[str]) -> Text:
    """Each source's share of a channel's variance: on average, and where it is greatest."""
    sizes = np.hypot.reduce(found.mixing, axis=1)
    used = np.flatnonzero(sizes)
    shares = (found.mixing[used] / sizes[used, None]) ** 2
    clearest = [channels[used[row]] for row in shares.argmax(axis=0)]
    room = min(terminal.out.width, charts.WIDEST) - 20 - max(map(len, [*clearest, "clearest in"]))
    rows = [
        (index, charts.envelope(source, max(room, 10)), clearest[index], f"{share:.1%}")
        for index, (source, share) in enumerate(
            zip(found.sources.T, shares.mean(axis=0), strict=True)
        )
    ]
    return terminal.table(["source", "size over time", "clearest in", "share"], rows, align="<<<")
