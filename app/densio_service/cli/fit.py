"""`densio fit`."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from cyclopts import Group, Parameter
from msgspec.structs import asdict
from rich.text import Text

import densio
from densio.arrays import Floats
from densio_service.cli import charts, figures, files, terminal
from densio_service.cli.failures import CommandError, Exit, flag
from densio_service.cli.files import NO_TABLE_FLAGS, TableFlags
from densio_service.cli.flags import AsJson, End, Plot, Start, new_file
from densio_service.cli.remote import DEFAULT_SERVER, Server, await_job, connected
from densio_service.cli.terminal import counted
from densio_service.distributions import GridOptions, describe
from densio_service.formats.tables import TableOptions
from densio_service.jobs.conditions import narrowed, read_number, read_pairs
from densio_service.jobs.kinds import KINDS, FitOptions, choose_fit, describe_joint, may_be_joint
from densio_service.jobs.options import chosen
from densio_service.schema import Json
from densio_service.schema.jobs import Kind

FIT = Group("The fit", help="Whatever is left out is chosen from the data.", sort_key=1)
FitFlags = Annotated[FitOptions | None, Parameter(name="*", group=FIT, parse="^(?!bounds$)")]
"""All the options but `bounds`, for which there are --low and --high."""
Value = Annotated[float | None, Parameter(group=FIT)]
Given = Annotated[list[str] | None, Parameter(group=FIT, allow_leading_hyphen=True, negative=())]

PREVIOUS_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
"""The quantiles from which the summary of a transition fit shows the next value."""

MIN_SHARE = 0.005
"""A smaller part of a blend would be shown as 0%."""


class Fitted(NamedTuple):
    kind: Kind
    model: Any
    title: str
    sample: Floats | None = None
    """If it came from a file."""
    report: Json | None = None
    """The reader's, if that was a table."""


def fit(
    file: str | None = None,
    /,
    *,
    stream: list[str] | None = None,
    start: Start = None,
    end: End = None,
    output: Annotated[Path | None, new_file("json"), Parameter(alias="-o")] = None,
    json: AsJson = False,
    plot: Plot = None,
    flags: FitFlags = None,
    low: Value = None,
    high: Value = None,
    given: Given = None,
    table: TableFlags = NO_TABLE_FLAGS,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        file: A table, .npy or WAV, or - for stdin. Several columns get a joint fit.
        stream: Instead of a file: fit this stream's history, on the server.
            Repeat it for a joint fit.
        output: Save the model as JSON.
        low: No value can be below this.
        high: No value can be above this.
        given: For a transition: show the distribution that follows this value. For a joint fit:
            show the other columns at COLUMN=VALUE.
    """
    files.require_one_source(file, stream, span := terminal.span(start, end), table)
    files.refuse_overwriting([file] if file else [], output, plot)
    bounds = {} if low is None and high is None else {"bounds": (low, high)}
    options: Json = chosen(flags) | bounds
    conditions = given or []
    _check(options, conditions, len(stream or ()))

    if file:
        fitted = _fit_file(file, table, options)
    else:
        names = stream or []
        source: Json = {"streams": names} if len(names) > 1 else {"stream": names[0]}
        with connected(server) as client:
            job = client.start_fit(**source | options, start=start, end=end)
            title = f"{terminal.listed(names, most=3)} {span}".rstrip()
            fitted = Fitted(job.kind, await_job(client, job, "Fitting"), title)
    if output:
        output.write_text(fitted.model.to_json(), encoding="utf-8")
    try:
        shown = narrowed(fitted.kind, fitted.model, conditions)
    except ValueError as error:
        raise CommandError(f"--{error}" if str(error).startswith("given") else str(error)) from None
    if conditions:
        fitted = fitted._replace(title=_conditional_title(fitted, conditions), sample=None)
    show = _show_column if isinstance(shown, densio.Distribution) else _show_joint
    show(fitted, shown, plot, json)


def _fit_file(file: str, table: TableOptions, options: Json) -> Fitted:
    (values, _, _), names, report = files.read_numbers(
        file, table, one=True, may_be_joint=may_be_joint(options)
    )
    kind, options = choose_fit(options, has_rows=len(names) > 1)
    sample, title = values if kind == "joint" else values[:, 0], files.title(file)
    if report and kind == "joint":
        options = options | {"columns": names}
    elif report and report.get("header"):
        title = f"{names[0]} in {title}"
    if kind == "joint":
        KINDS[kind].check_shape(sample.shape)
    with terminal.computing("Fitting") as progress:
        return Fitted(kind, KINDS[kind].estimate(sample, options, progress), title, sample, report)


def _conditional_title(fitted: Fitted, given: list[str]) -> str:
    if fitted.kind == "transition":
        return f"{fitted.title}, after {read_number(given[-1]):g}"
    pairs = ", ".join(f"{name} = {value:g}" for name, value in read_pairs(given))
    return f"{fitted.title}, given {pairs}"


def _show_column(
    fitted: Fitted, distribution: densio.Distribution, plot: Path | None, as_json: bool
) -> None:
    summary = fitted.model.summary()
    if plot:
        figures.draw_distribution(plot, fitted.title, distribution, fitted.sample)
    if as_json:
        evaluated = asdict(describe(distribution, GridOptions()))
        terminal.show_json(evaluated | {"fit": summary, "table": fitted.report})
        return
    terminal.show(
        _heading(fitted),
        *charts.distribution_parts(distribution),
        _transitions(fitted.model) if fitted.kind == "transition" else None,
        terminal.facts([("Model", _model(summary)), *files.table_facts(fitted.report)]),
    )


def _show_joint(fitted: Fitted, joint: "densio.JointFit", plot: Path | None, as_json: bool) -> None:
    if plot:
        figures.draw_pairs(plot, fitted.title, joint, fitted.sample)
    result = describe_joint(joint)
    if as_json:
        terminal.show_json(result | {"table": fitted.report})
        return
    correlations = np.nan_to_num(np.array(result["correlations"], float))
    np.fill_diagonal(correlations, 0)
    rows = []
    for name, others in zip(joint.columns, correlations, strict=True):
        marginal, closest = joint.marginal(name), int(np.abs(others).argmax())
        tie = [joint.columns[closest], f"{others[closest]:+.2f}"] if others.any() else ["", ""]
        quantiles = marginal.ppf([0.05, 0.5, 0.95])
        rows.append([name, *map(charts.value_formatter(marginal), quantiles), *tie])
    titles = ["column", "5%", "median", "95%", "most tied to", "rank correlation"]
    terminal.show(
        _heading(fitted),
        terminal.table(titles, rows, align="<>>><"),
        terminal.facts([("Model", _model(result["fit"])), *files.table_facts(fitted.report)]),
    )


def _heading(fitted: Fitted) -> Text:
    summary = fitted.model.summary()
    size = counted(summary["count"], "row" if fitted.kind == "joint" else "value")
    missing = int(np.sum(summary["missing"]))
    return terminal.heading(fitted.title, size, f"{missing:,} missing" if missing else "")


def _check(options: Json, given: list[str], streams: int) -> None:
    """Refuse flags that contradict each other, before a large file is read."""
    from densio.batch.options import read_options  # It loads numba, which --help has no use for.

    could_be_joint = streams != 1 and may_be_joint(options)
    if streams > 1 and not could_be_joint:
        raise CommandError("Several streams take only --method auto, kernel or mlp.", Exit.USAGE)
    kind, options = choose_fit(options)
    if extra := options.keys() - KINDS[kind].options:
        name = "--low or --high" if "bounds" in extra else flag(min(extra))
        raise CommandError(f"{name} does not go with --method {kind}.", Exit.USAGE)
    try:
        if kind == "transition":
            list(map(read_number, given))
            return
        if read_pairs(given) and not could_be_joint:
            raise ValueError("A fit of one column has no others.")
    except ValueError:
        forms = "a number with --method transition, or COLUMN=VALUE for several columns"
        raise CommandError(f"--given takes {forms}.", Exit.USAGE) from None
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
    if "columns" in summary:
        units = counted(summary["hidden"], "hidden unit") if summary["hidden"] else None
        return f"joint, {units or counted(summary['kernels'], 'kernel')}"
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
