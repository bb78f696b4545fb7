"""Types of arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token


def new_file(*formats: str) -> Parameter:
    """The name of a file to write. It is checked before the work, rather than after."""

    def check(_: object, path: Path | None) -> None:
        if path and path.suffix[1:].lower() not in formats:
            raise ValueError(f"The name must end in .{' or .'.join(formats)}.")
        if path and not path.parent.is_dir():
            raise ValueError(f"There is no folder {str(path.parent)!r}.")

    return Parameter(validator=check, metavar="FILE")


def _whole_number(_: object, tokens: Sequence[Token]) -> int:
    """cyclopts would round 2.6 to 3."""
    return int(tokens[-1].value)


Count = Annotated[int | None, Parameter(converter=_whole_number)]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
AsJson = Annotated[Switch, Parameter(help="Print JSON instead of a summary.")]
Plot = Annotated[
    Path | None, new_file("png", "svg", "pdf"), Parameter(help="Draw a .png, .svg or .pdf.")
]
