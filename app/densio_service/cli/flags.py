"""Types of arguments that several commands share."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token


def new_file(*formats: str, needs: str | None = None) -> Parameter:
    """The name of a file to write. It is checked before the work, rather than after."""

    def check(_: object, path: Path | None) -> None:
        if path and path.suffix[1:].lower() not in formats:
            raise ValueError(f"The name must end in .{' or .'.join(formats)}.")
        if path and not path.parent.is_dir():
            raise ValueError(f"There is no folder {str(path.parent)!r}.")
        if path and needs and not find_spec(needs):
            raise ValueError(f"It needs {needs}. Install it with: pip install {needs}.")

    return Parameter(validator=check, metavar="FILE")


def _whole_number(_: object, tokens: Sequence[Token]) -> int:
    """cyclopts would round 2.6 to 3."""
    return int(tokens[-1].value)


Count = Annotated[int | None, Parameter(converter=_whole_number)]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
Start = Annotated[
    str | None,
    Parameter(
        name="--from",
        allow_leading_hyphen=True,
        help="The span's start: RFC 3339, Unix seconds, or relative to now, as in -7d.",
    ),
]
End = Annotated[str | None, Parameter(name="--to", allow_leading_hyphen=True, help="Its end.")]
AsJson = Annotated[Switch, Parameter(help="Print JSON instead of a summary.")]
Plot = Annotated[
    Path | None,
    new_file("png", "svg", "pdf", needs="matplotlib"),
    Parameter(help="Draw a .png, .svg or .pdf."),
]
