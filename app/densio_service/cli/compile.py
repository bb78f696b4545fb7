"""`densio compile`."""

from densio_service.cli.terminal import progress_bar
from densio_service.jobs.kinds import KINDS
from densio_service.jobs.worker import warm_up


def compile() -> None:  # noqa: A001
    from densio_service.server.run import compile_streams  # Slow, and --help has no use for it.

    compile_streams()
    with progress_bar("Compiling") as progress:
        for done, kind in enumerate(KINDS, start=1):
            warm_up(kind)
            progress(done / len(KINDS))
