"""`densio defaults`, `densio rename` and `densio delete`."""

import sys
from typing import Annotated

import msgspec
from cyclopts import Parameter

from densio_service.cli import terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.flags import AsJson, Switch
from densio_service.cli.remote import DEFAULT_SERVER, Server, connected
from densio_service.schema import Json


def defaults(
    prefix: str | None = None,
    declaration: str | None = None,
    /,
    *,
    delete: Switch = False,
    json: AsJson = False,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        prefix: Of streams' names. Without one, all defaults are listed.
        declaration: JSON to add to the prefix's, such as '{"unit": "kPa", "keep": 5000}'.
        delete: Remove the prefix's declaration.
    """
    if (prefix is not None) != (declaration is not None) + delete:
        raise CommandError("A PREFIX goes with either a DECLARATION or --delete.", Exit.USAGE)
    with connected(server) as client:
        if prefix is not None and declaration is not None:
            client.set_defaults(prefix, **_fields(declaration))
        elif prefix is not None:
            client.delete_defaults(prefix)
        found = client.defaults()
    if json:
        terminal.show_json(found)
    else:
        rows = [(repr(name), msgspec.json.encode(found[name]).decode()) for name in found]
        terminal.show(terminal.table(["prefix", "declaration"], rows, align="<<"))


def _fields(declaration: str) -> Json:
    try:
        fields = msgspec.json.decode(declaration, type=Json)
    except msgspec.DecodeError:
        raise CommandError('A DECLARATION is JSON, such as {"keep": 5000}.', Exit.USAGE) from None
    if taken := fields.keys() & {"api", "prefix"}:  # The client's own arguments.
        raise CommandError(f"{min(taken)}: It is no field of a declaration.")
    return fields


def rename(stream: str, to: str, /, *, server: Server = DEFAULT_SERVER) -> None:
    """
    Args:
        stream: Its name.
        to: A name that no stream has.
    """
    with connected(server) as client:
        client.rename(stream, to)


def delete(
    stream: str | None = None,
    /,
    *,
    prefix: str | None = None,
    yes: Annotated[Switch, Parameter(alias="-y")] = False,
    server: Server = DEFAULT_SERVER,
) -> None:
    """
    Args:
        stream: Its name.
        prefix: Delete all streams whose names start with this, after saying how many.
        yes: Do not ask.
    """
    if (stream is None) == (prefix is None):
        raise CommandError("Give either a STREAM or --prefix.", Exit.USAGE)
    with connected(server) as client:
        if stream is not None:
            client.delete(stream)
        elif prefix is not None:
            count = client.delete_prefix(prefix)
            streams = f"{terminal.counted(count, 'stream')} under {prefix!r}"
            if count and not (yes or _agrees(f"Delete {streams}?")):
                raise CommandError(f"Nothing was deleted. `--yes` deletes {streams}.")
            client.delete_prefix(prefix, confirm=count)
            terminal.show(terminal.text(f"Deleted {streams}."))


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        return False
    terminal.notify(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
