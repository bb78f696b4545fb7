"""The commands and their flags.

Only the command that is named gets its flags, and imports the models that some of them come from.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, get_args

from densio_service.cli.failures import Exit, flag, printable

if TYPE_CHECKING:
    from pydantic import BaseModel

EXIT_CODES = (
    "Exit codes: 0 done, 1 bad input, 2 bad usage, 3 no server, 4 no access,"
    " 5 some readings or streams rejected."
)
DEMO_SETTINGS = ("host", "port", "token", "read_token")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(Exit.USAGE, f"densio: {printable(message)}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, since that would slow every start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:
        from importlib.metadata import version

        print(version("densio"))
        parser.exit()


def build_parser(arguments: list[str]) -> Parser:
    parser = Parser("densio", description="Streaming density estimation.", epilog=EXIT_CODES)
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", dest="command", prog="densio"
    )
    for name, operands, summary, add_flags in [
        ("serve", "", "Run the server", _serve),
        ("demo", "", "Run a throwaway server with simulated sensors", _demo),
        ("send", "FILE", "Send a table of readings to the server", _send),
        ("show", "[STREAM]", "Show a stream's distribution, or list the streams", _show),
        ("fit", "FILE", "Fit a density to a sample, without a server", _fit),
        ("separate", "FILE ...", "Separate mixed signals, without a server", _separate),
        ("backup", "FILE", "Save all of the server's streams in a file", _backup),
        ("restore", "FILE", "Put a backup's streams on the server", _restore),
        ("compile", "", "Compile the models now, not on first use", lambda _: None),
    ]:
        usage = f"%(prog)s {operands}".strip() + " [options]"
        command = commands.add_parser(name, help=summary, description=f"{summary}.", usage=usage)
        if name in arguments:
            add_flags(command)
    return parser


def chosen(options: argparse.Namespace, model: "type[BaseModel]") -> dict[str, Any]:
    """The flags that were given for the fields of a model."""
    return {name: given for name, given in vars(options).items() if name in model.model_fields}


def _serve(parser: Parser) -> None:
    from densio_service.settings import Settings

    parser.epilog = (
        "Each option is also a variable: --data-dir is DENSIO_DATA_DIR. Give tokens that way,"
        " since other users of the machine can see a command's arguments."
    )
    _add_fields(parser, Settings)


def _demo(parser: Parser) -> None:
    from densio_service.settings import Settings

    parser.epilog = "Each option is also a variable, as for `densio serve`."
    _add_fields(parser, Settings, only=DEMO_SETTINGS)


def _send(parser: Parser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV, spaced columns, xlsx or JSON Lines; - for stdin"
    )
    parser.add_argument("--stream", metavar="NAME", help="Send one column to this stream")
    _add_json(parser)
    _add_server(parser)
    _add_table(parser)


def _show(parser: Parser) -> None:
    parser.add_argument("stream", metavar="STREAM", nargs="?", help="Left out, streams are listed")
    parser.add_argument("--steps", type=int, metavar="N", help="Forecast N readings ahead")
    _add_json(parser)
    _add_plot(parser)
    listing = parser.add_argument_group("the list")
    listing.add_argument("--search", default="", metavar="TEXT", help="Only names with this text")
    listing.add_argument("--sort", choices=["name", "count", "updated", "surprise"], default="name")
    listing.add_argument("--limit", type=int, metavar="N", help="Only the first N")
    _add_server(parser)


def _fit(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="A table, .npy or WAV; - for stdin")
    parser.add_argument(
        "-o", "--output", type=_new_file("json"), metavar="FILE", help="Save the model as JSON"
    )
    _add_json(parser)
    _add_plot(parser)
    group = parser.add_argument_group("the fit", "Whatever is left out is chosen from the data.")
    group.add_argument(
        "--method",
        choices=["auto", "kernel", "mlp", "transition"],
        default="auto",
        help="transition fits the law of each value given the one before",
    )
    group.add_argument("--low", type=float, metavar="X", help="No value can be below this")
    group.add_argument("--high", type=float, metavar="X", help="No value can be above this")
    group.add_argument(
        "--discrete", action=argparse.BooleanOptionalAction, help="Only atoms, or only a density"
    )
    group.add_argument("--kernels", type=int, metavar="N", help="Exactly this many kernels")
    group.add_argument("--degree", type=int, metavar="N", help="The network's highest power of x")
    group.add_argument("--hidden", type=int, metavar="N", help="Exactly this many hidden units")
    group.add_argument("--training", choices=["likelihood", "histogram"], help="Of the network")
    group.add_argument(
        "--given", type=float, metavar="X", help="For a transition: show the law that follows X"
    )
    _add_table(parser)


def _separate(parser: Parser) -> None:
    from densio_service.formats.signals import Format

    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="+",
        help="A table, .npy or WAV; - for stdin. The channels of several go side by side",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=_new_file(*get_args(Format)),
        metavar="FILE",
        help="Save the sources as .csv, .wav, .npy or .json",
    )
    parser.add_argument(
        "--model", type=_new_file("json"), metavar="FILE", help="Save the model as JSON"
    )
    _add_json(parser)
    _add_plot(parser)
    group = parser.add_argument_group("the separation")
    group.add_argument("--sources", type=int, metavar="N", help="How many sources to look for")
    group.add_argument("--solver", choices=["newton", "steepest"], default="newton")
    group.add_argument("--mixing", choices=["linear", "post-nonlinear"], default="linear")
    _add_table(parser)


def _backup(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="An earlier backup of this name is replaced")
    _add_json(parser)
    _add_server(parser)


def _restore(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="From `densio backup`; - for stdin")
    parser.add_argument("--replace", action="store_true", help="Overwrite streams that exist")
    _add_json(parser)
    _add_server(parser)


def _add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="Print JSON instead of a summary")


def _add_plot(parser: Parser) -> None:
    parser.add_argument(
        "--plot",
        type=_new_file("png", "svg", "pdf"),
        metavar="FILE",
        help="Draw a .png, .svg or .pdf",
    )


def _add_server(parser: Parser) -> None:
    group = parser.add_argument_group("the server")
    group.add_argument("--url", help="By default DENSIO_URL, or else where `densio serve` listens")
    group.add_argument("--token", help="By default DENSIO_TOKEN, which other users cannot see")


def _add_table(parser: Parser) -> None:
    from densio_service.formats.tables import TableOptions

    note = f"Whatever is left out is worked out from the file. {TableOptions.__doc__}"
    _add_fields(parser.add_argument_group("reading a table", note), TableOptions)


def _add_fields(
    group: argparse._ActionsContainer, model: "type[BaseModel]", only: tuple[str, ...] = ()
) -> None:
    """A flag for each field. Its text is left for the model to check."""
    for name in only or model.model_fields:
        field = model.model_fields[name]
        text = (field.description or "").rstrip(".").replace("%", "%%")
        if isinstance(field.default, str | int | float) and field.default != "":
            text += f" (default: {field.default})"
        shape: dict[str, Any] = {}
        if field.annotation is bool:
            shape = {"action": "store_true"}
        elif field.annotation == bool | None:
            shape = {"action": argparse.BooleanOptionalAction}
        group.add_argument(flag(name), help=text, default=argparse.SUPPRESS, **shape)


def _new_file(*formats: str) -> Callable[[str], Path]:
    """Checks a file's name now, rather than after the work."""

    def check(text: str) -> Path:
        path = Path(text)
        if path.suffix[1:].lower() not in formats:
            raise argparse.ArgumentTypeError(f"the name must end in .{' or .'.join(formats)}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
        return path

    return check
