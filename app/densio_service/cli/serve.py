"""`densio serve`."""

import logging
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress

from pydantic import ValidationError

from densio_service.errors import StartupError, name_faults
from densio_service.settings import Settings


def run(options: Namespace, on_serving: Callable[[str], None] = lambda url: None) -> None:
    try:
        settings = Settings(**vars(options))
    except ValidationError as error:
        raise StartupError(name_faults(error.errors())) from None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with suppress(KeyboardInterrupt):  # That is how a server is meant to end.
        from densio_service.server.run import serve  # Slow, so only once the settings are good.

        serve(settings, on_serving)
