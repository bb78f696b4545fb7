"""The `densio` command. docs/cli.md is its manual.

A command's module is imported only to run it, so that --help is quick.
"""

import atexit
import gc
import importlib
import io
import os
import sys
from argparse import Namespace

from densio_service.cli.arguments import build_parser
from densio_service.cli.failures import CommandError, Exit, explain, printable


def main(arguments: list[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = build_parser(arguments).parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the encoding.
    atexit.register(gc.freeze)  # A last collection of numba's objects would take 0.15 seconds.
    try:
        return _run(options)
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.OK
    except Exception as error:
        failure = error if isinstance(error, CommandError) else explain(error)
        if failure is None:
            raise
        print(f"densio: {printable(str(failure))}", file=sys.stderr)
        return failure.code


def _run(options: Namespace) -> Exit:
    command = importlib.import_module(f"{__name__}.{vars(options).pop('command')}")
    code = command.run(options) or Exit.OK
    sys.stdout.flush()
    return code
