"""`densio compile`."""

from argparse import Namespace

from densio_service.cli.terminal import progress_bar
from densio_service.jobs.tasks import TASKS, rehearse
from densio_service.server.run import compile_streams


def run(_: Namespace) -> None:
    compile_streams()
    with progress_bar("Compiling") as progress:
        for done, kind in enumerate(TASKS, start=1):
            rehearse(kind)
            progress(done / len(TASKS))
