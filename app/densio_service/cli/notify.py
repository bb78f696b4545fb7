"""`densio notify`."""

from typing import Annotated

from cyclopts import Parameter
from pydantic import SecretStr

from densio_service.cli import terminal
from densio_service.cli.failures import CommandError, Exit
from densio_service.cli.flags import Switch
from densio_service.receivers import Message, receivers_of
from densio_service.settings import Settings

TEST = Message("Densio: a test", "Notices of incidents will arrive here.", "info")


def notify(
    *, test: Switch = False, urls: Annotated[list[str] | None, Parameter(name="--notify")] = None
) -> Exit:
    """
    Args:
        test: Send a test message to each receiver, from this machine.
        urls: An Apprise URL, as for `densio serve`. By default those of DENSIO_NOTIFY.
    """
    secrets = [*map(SecretStr, urls)] if urls else Settings().notify
    if not (test and secrets):
        raise CommandError("Give --test, and --notify URL or DENSIO_NOTIFY.", Exit.USAGE)
    code = Exit.OK
    for receiver in receivers_of(secrets):
        if cause := receiver.send(TEST):
            terminal.notify(f"Receiver {receiver.name} failed: {cause}")
            code = Exit.NO_SERVER
        else:
            terminal.show(terminal.text(f"Receiver {receiver.name} took the test message."))
    return code
