"""The `densio` command. It imports the server only to run it, so that --help is quick."""

import argparse
import logging
import sys
from contextlib import suppress
from importlib.metadata import version

from pydantic import ValidationError

from densio_service.errors import StartupError, describe
from densio_service.settings import Settings


def main() -> None:
    options = vars(_parser().parse_args())
    command = options.pop("command")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        with suppress(KeyboardInterrupt):
            command(**options)
    except StartupError as error:
        sys.exit(f"densio: {error}")


def _serve(**flags: str) -> None:
    try:
        settings = Settings(**flags)  # type: ignore[arg-type]
    except ValidationError as error:
        raise StartupError(describe(error.errors())) from None
    from densio_service.server import serve

    serve(settings)


def _compile() -> None:
    from densio_service.jobs.tasks import TASKS, rehearse
    from densio_service.server import compile_streams

    compile_streams()
    for kind in TASKS:
        rehearse(kind)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("densio", description="Streaming density estimation.")
    parser.add_argument("--version", action="version", version=version("densio"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve = commands.add_parser(
        "serve",
        help="Run the server",
        epilog="Each option is also a variable: --data-dir is DENSIO_DATA_DIR. Give tokens that"
        " way, since other users of the machine can see a command's arguments.",
        argument_default=argparse.SUPPRESS,
    )
    serve.set_defaults(command=_serve)
    for name, field in Settings.model_fields.items():
        shown = isinstance(field.default, str | int | float)
        serve.add_argument(
            f"--{name.replace('_', '-')}",
            action="store_true" if field.annotation is bool else "store",
            help=f"{field.description} (default: {field.default})" if shown else field.description,
        )
    compile_ = commands.add_parser("compile", help="Compile the kernels now, not on first use")
    compile_.set_defaults(command=_compile)
    return parser
