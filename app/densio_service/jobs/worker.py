"""A worker process: orders come as lines of JSON on stdin, and reports go the same way on stdout.

It ends when stdin closes, which also happens when the server is killed.
"""

import os
import queue
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

import msgspec

from densio_service.jobs.store import Kind

NICENESS = 15
"""Jobs get the CPU that streams leave."""

SMALLEST_STEP = 0.01
"""The least progress that is worth a report."""


class Order(msgspec.Struct):
    kind: Kind
    folder: str
    options: dict[str, Any]


class Report(msgspec.Struct):
    progress: float = 0.0
    finished: bool = False
    error: str | None = None
    bad_input: bool = False


def main() -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)
    orders = queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    from densio_service.jobs import tasks  # A slow import, during which the server may die.

    tasks.rehearse("fit")
    while True:
        order = msgspec.json.decode(orders.get(), type=Order)
        tasks.rehearse(order.kind)
        _send(Report())  # The time limit runs from here, so compiling is not held against a job.
        try:
            tasks.run(order.kind, Path(order.folder), order.options, _Progress())
        except ValueError as error:
            _send(Report(finished=True, error=str(error), bad_input=True))
        except (
            FileNotFoundError
        ):  # Cancelling removes the files a moment before it ends the worker.
            _send(Report(finished=True, error="The job's files are gone. Start it again."))
        except Exception as error:
            traceback.print_exc()
            _send(Report(finished=True, error=f"{type(error).__name__}: {error}"))
        else:
            _send(Report(progress=1.0, finished=True))


class _Progress:
    reported = 0.0

    def __call__(self, share: float) -> None:
        if self.reported + SMALLEST_STEP <= share < 1:
            self.reported = share
            _send(Report(progress=float(share)))


def _listen(orders: queue.SimpleQueue[bytes]) -> None:
    """This has a thread of its own, so that it can end the process in the middle of a job."""
    with open(sys.stdin.fileno(), "rb", closefd=False) as lines:
        for line in lines:
            orders.put(line)
    os._exit(0)


def _send(report: Report) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(report) + b"\n")


if __name__ == "__main__":
    main()
