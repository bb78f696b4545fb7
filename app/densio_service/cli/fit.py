"""`densio fit`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter
from msgspec.structs import asdict
from rich.text import Text

import densio
from densio_service.cli import charts, figures, files, terminal
from densio_service.cli.failures import CommandError, Exit, flag
from densio_service.cli.files import NO_TABLE_FLAGS, TableFlags
from densio_service.cli.flags import AsJson, End, Plot, Start, new_file
from densio_service.cli.remote import DEFAULT_SERVER, Server, await_job, connected
from densio_service.cli.terminal import counted
from densio_service.distributions import GridOptions, describe
from densio_service.jobs.kinds import KINDS, FitOptions, choose_fit
from densio_service.jobs.options import chosen
from densio_service.schema import Json
from densio_service.schema.jobs import Kind

FIT = Group("The fit", help="Whatever is left out is chosen from the data.", sort_key=1)
FitFlags = Annotated[FitOptions | None, Parameter(name="*", group=FIT, parse="^(?!bounds$)")]
"""All the options but `bounds`, for which there are --low and --high."""
Value = Annotated[float | None, Parameter(group=FIT)]

PREVIOUS_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
"""The quantiles from which the summary of a transition fit shows the next value."""

MIN_SHARE = 0.005
"""A smaller part of a blend would be shown as 0%."""


def fit(
    file: str | None = None,
    /,
    *,
    stream: str | None = None,
    start: Start = None,
    end: End = None,
    output: Annotated[Path | None, new_file("json"), Parameter(alias="-o")] = None,
    json: AsJson = False,
    plot: Plot = None,
    flags: FitFlags = None,
    low: Value = None,
    high: Value = None,
    given: Value = None,
    table: TableFlags = NO_TABLE_FLAGS,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        file: A table, .npy or WAV, or - for stdin.
        stream: Instead of a file: fit this stream's history, on the server.
        output: Save the model as JSON.
        low: No value can be below this.
        high: No value can be above this.
        given: For a transition: show the distribution that follows this value.
    """
    files.require_one_source(file, stream, span := terminal.span(start, end), table)
    files.refuse_overwriting([file] if file else [], output, plot)
    bounds = {} if low is None and high is None else {"bounds": (low, high)}
    kind, options = choose_fit(chosen(flags) | bounds)
    _check(kind, options, given)

    if file:
        (values, _, _), (column,), report = files.read_numbers(file, table, one=True)
        sample, title = values[:, 0], files.title(file)
        if report and report.get("header"):
            title = f"{column} in {title}"
        with terminal.computing("Fitting") as progress:
            fitted = KINDS[kind].estimate(sample, options, progress)
    else:
        sample, title, report = None, f"{stream} {span}".rstrip(), None
        options |= {"stream": stream, "start": start, "end": end}
        if kind == "transition":
            options["method"] = kind
        with connected(server) as client:
            fitted = await_job(client, client.start_fit(**options), "Fitting")
    if given is not None:
        title += f", after {given:g}"
    distribution = fitted.given(given) if kind == "transition" else fitted
    summary = fitted.summary()

    if output:
        output.write_text(fitted.to_json(), encoding="utf-8")
    if plot:
        figures.draw_distribution(plot, title, distribution, sample if given is None else None)
    if json:
        evaluated = asdict(describe(distribution, GridOptions()))
        terminal.show_json(evaluated | {"fit": summary, "table": report})
        return
    missing = f"{summary['missing']:,} missing" if summary["missing"] else ""
    terminal.show(
        terminal.heading(title, counted(summary["count"], "value"), missing),
        *charts.distribution_parts(distribution),
        _transitions(fitted) if kind == "transition" else None,
        terminal.facts([("Model", _model(summary)), *files.table_facts(report)]),
    )


def _check(kind: Kind, options: Json, given: float | None) -> None:
    """Refuse flags that contradict each other, before a large file is read."""
    from densio.batch.options import read_options  # It loads numba, which --help has no use for.

    if extra := options.keys() - KINDS[kind].options:
        name = "--low or --high" if "bounds" in extra else flag(min(extra))
        raise CommandError(f"{name} does not go with --method {kind}.", Exit.USAGE)
    if kind == "transition":
        return
    if given is not None:
        raise CommandError("--given needs --method transition.", Exit.USAGE)
    sizes = options.get("kernels"), options.get("degree"), options.get("hidden")
    try:
        read_options(options.get("method", "auto"), *sizes, options.get("training", "likelihood"))
    except ValueError as error:
        raise CommandError(str(error), Exit.USAGE) from None


def _transitions(fitted: "densio.TransitionFit") -> Text:
    """Where the series goes from a few typical values."""
    format_value = charts.value_formatter(fitted.marginal)
    previous = dict.fromkeys(fitted.marginal.ppf(PREVIOUS_LEVELS).tolist())
    rows = [map(format_value, [x, *fitted.given(x).ppf([0.05, 0.5, 0.95])]) for x in previous]
    return terminal.table(["after", "next: 5%", "median", "95%"], rows)


def _model(summary: dict[str, Any]) -> str:
    names = {"kernel": "kernels", "mlp": "MLP", "atoms": "atoms"}
    shares = summary.get("shares", {})
    shown = {name: shares[key] for key, name in names.items() if shares.get(key, 0) >= MIN_SHARE}
    blend = " + ".join(f"{share:.0%} {name}" for name, share in shown.items())
    words = [blend or f"transition, from {counted(summary.get('pairs', 0), 'pair')}"]
    if summary["log_likelihood"] is not None:
        words.append(f"log-likelihood {summary['log_likelihood']:,.1f}")
    if not summary["converged"]:
        words.append("not converged")
    return ", ".join(words)
