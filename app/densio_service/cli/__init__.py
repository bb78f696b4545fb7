"""The `densio` command. docs/cli.md is its manual.

Each command is a function, and cyclopts makes its flags and help from the signature and docstring.
Only the module of the command that runs is imported.
"""

import atexit
import gc
import io
import os
import sys

from cyclopts import App, Parameter

from densio_service.cli.failures import CommandError, Exit, explain, printable

COMMANDS = {
    "serve": ("serve", "Run the server."),
    "demo": ("demo", "Run a throwaway server with simulated sensors."),
    "send": ("send", "Send a table of readings to the server."),
    "show": ("show", "Show a stream's distribution, or list the streams."),
    "readings": ("show", "Print a stream's readings as CSV."),
    "asset": ("assets", "Watch a machine's sensors together, or show or list such assets."),
    "incidents": ("incidents", "List the open incidents, or past ones."),
    "maintenance": ("incidents", "Schedule maintenance, or list or end its windows."),
    "notify": ("notify", "Send a test message to where notices go."),
    "fit": ("fit", "Fit a density to a file or a stream."),
    "separate": ("separate", "Separate the mixed signals of files or streams."),
    "defaults": ("manage", "Declare all streams under a prefix, or list such defaults."),
    "rename": ("manage", "Give a stream another name."),
    "delete": ("manage", "Delete a stream, or all under a prefix."),
    "backup": ("backup", "Save all of the server's streams in a file."),
    "restore": ("restore", "Put a backup's streams on the server."),
    "compile": ("compile", "Compile the models now, not on first use."),
}
"""Each command's module and summary."""

EXIT_CODES = (
    "Exit codes: 0 done, 1 bad input, 2 bad usage, 3 no server, 4 no access,"
    " 5 some readings or streams rejected."
)


def _version() -> str:
    from importlib.metadata import version  # Slow to import.

    return version("densio")


app = App(
    name="densio",
    help="Streaming density estimation.",
    help_epilogue=EXIT_CODES,
    help_format="plaintext",
    version=_version,
    default_parameter=Parameter(negative_iterable=(), allow_repeating=True),
    result_action="return_value",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)
for position, (name, (module, summary)) in enumerate(COMMANDS.items()):
    app.command(f"{__name__}.{module}:{name}", help=summary, sort_key=position)


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the encoding.
    atexit.register(gc.freeze)  # A last collection of numba's objects would take 0.15 seconds.
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.OK
    except Exception as error:
        failure = error if isinstance(error, CommandError) else explain(error, arguments[0])
        if failure is None:
            raise
        print(f"densio: {printable(str(failure))}", file=sys.stderr)
        return failure.code


def _run(arguments: list[str]) -> Exit:
    if not arguments or arguments[0] not in app:  # cyclopts would quote it, even `--token=…`.
        raise CommandError(f"Start with a COMMAND: {', '.join(COMMANDS)}.", Exit.USAGE)
    code = app(arguments) or Exit.OK
    sys.stdout.flush()
    return code
