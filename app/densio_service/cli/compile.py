"""`densio compile`."""

from densio_service.cli.terminal import progress_bar
from densio_service.jobs.kinds import KINDS
from densio_service.jobs.worker import warm_up


def compile() -> None:  # noqa: A001
    # Slow, and --help has no use for them.
    from densio_service.runtime.assets.feeder import compile_network
    from densio_service.server.run import compile_streams

    compile_streams()
    compile_network()
    with progress_bar("Compiling") as progress:
        for done, kind in enumerate(KINDS, start=1):
            warm_up(kind)
            progress(done / len(KINDS))
