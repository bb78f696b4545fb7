"""`densio fit`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict
from rich.text import Text

import densio
from densio.arrays import Floats
from densio.batch.options import read_options
from densio_service.cli import charts, figures, files, terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.terminal import counted
from densio_service.compiling import notice_of_compiling
from densio_service.distributions import GridOptions, describe

NOT_FOR_TRANSITIONS = ("low", "high", "discrete", "degree", "hidden", "training")
PREVIOUS_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
LEAST_SHARE = 0.005
"""A smaller part of a blend would be shown as 0%."""


def run(options: Namespace) -> None:
    _check(options)
    numbers = files.read_numbers(options.file, options, one=True)
    sample, title = numbers.signals.values[:, 0], files.title(options.file)
    if numbers.table and numbers.table.get("header"):
        title = f"{numbers.channels[0]} in {title}"
    with notice_of_compiling(terminal.notify):
        with terminal.progress_bar("Fitting") as progress:
            fitted = _fit(sample, options, progress)
        law = fitted.given(options.given) if isinstance(fitted, densio.TransitionFit) else fitted
        summary = fitted.summary()
    if options.output:
        options.output.write_text(fitted.to_json(), encoding="utf-8")
    if options.given is not None:
        title += f", after {options.given:g}"
    if options.plot:
        figures.draw_law(options.plot, title, law, sample if options.given is None else None)
    if options.json:
        terminal.show_json(
            asdict(describe(law, GridOptions())) | {"fit": summary, "table": numbers.table}
        )
        return
    missing = f"{summary['missing']:,} missing" if summary["missing"] else ""
    terminal.show(
        terminal.heading(title, counted(summary["count"], "value"), missing),
        *charts.law_parts(law),
        _transitions(fitted) if isinstance(fitted, densio.TransitionFit) else None,
        terminal.facts([("Model", _model(summary)), *files.account(numbers.table)]),
    )


def _check(options: Namespace) -> None:
    figures.require_matplotlib(options.plot)
    files.protect([options.file], options.output, options.plot)
    if options.method == "transition":
        for name in NOT_FOR_TRANSITIONS:
            if getattr(options, name) is not None:
                raise CommandError(f"--{name} does not go with --method transition.", Exit.USAGE)
        return
    if options.given is not None:
        raise CommandError("--given needs --method transition.", Exit.USAGE)
    sizes = options.kernels, options.degree, options.hidden
    try:
        read_options(options.method, *sizes, options.training or "likelihood")
    except ValueError as error:
        raise CommandError(str(error), Exit.USAGE) from None


def _fit(
    sample: Floats, options: Namespace, progress: Callable[[float], None]
) -> "densio.Fit | densio.TransitionFit":
    if options.method == "transition":
        return densio.fit_transition(sample, kernels=options.kernels, progress=progress)
    return densio.fit(
        sample,
        options.method,
        kernels=options.kernels,
        degree=options.degree,
        hidden=options.hidden,
        training=options.training or "likelihood",
        bounds=(options.low, options.high),
        discrete=options.discrete,
        progress=progress,
    )


def _transitions(fitted: "densio.TransitionFit") -> Text:
    """Where the series goes from a few typical values."""
    spell = charts.speller(fitted.marginal)
    previous = dict.fromkeys(fitted.marginal.ppf(PREVIOUS_LEVELS).tolist())
    rows = [map(spell, [x, *fitted.given(x).ppf([0.05, 0.5, 0.95])]) for x in previous]
    return terminal.table(["after", "next: 5%", "median", "95%"], rows)


def _model(summary: dict[str, Any]) -> str:
    names = {"kernel": "kernels", "mlp": "MLP", "atoms": "atoms"}
    shares = summary.get("shares", {})
    shown = {name: shares[key] for key, name in names.items() if shares.get(key, 0) >= LEAST_SHARE}
    blend = " + ".join(f"{share:.0%} {name}" for name, share in shown.items())
    words = [blend or f"transition, from {counted(summary.get('pairs', 0), 'pair')}"]
    if summary["log_likelihood"] is not None:
        words.append(f"log-likelihood {summary['log_likelihood']:,.1f}")
    if not summary["converged"]:
        words.append("not converged")
    return ", ".join(words)
