"""`densio serve`."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from cyclopts import Group, Parameter

from densio_service.settings import Settings

SETTINGS = Group(
    "Settings",
    help="Each is also a variable: --data-dir is DENSIO_DATA_DIR. Give tokens that way, since other"
    " users of the machine can see a command's arguments.",
)


def serve(
    *, settings: Annotated[Settings | None, Parameter(name="*", group=SETTINGS)] = None
) -> None:
    run_server(settings or Settings())


def run_server(settings: Settings, on_serving: Callable[[str], None] = lambda url: None) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with suppress(KeyboardInterrupt):  # That is how a server is meant to end.
        from densio_service.server import run  # Slow, so only once the settings are good.

        run.serve(settings, on_serving)
