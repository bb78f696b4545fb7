"""A worker process. It reads tasks from stdin and writes reports to stdout, as lines of JSON.

It ends when stdin closes, which also happens when the server is killed.
"""

import functools
import os
import queue
import sys
import threading
import traceback
from pathlib import Path

import msgspec
import numpy as np

from densio.progress import Progress, unreported
from densio_service.jobs.kinds import KINDS
from densio_service.jobs.store import MODEL, RESULT, VALUES, WEIGHTS
from densio_service.schema import Json
from densio_service.schema.jobs import Kind

NICENESS = 15
"""Jobs get the CPU that streams leave."""

MIN_PROGRESS_STEP = 0.01
"""The least progress that is worth a report."""


class Task(msgspec.Struct):
    kind: Kind
    folder: str
    """It holds the inputs, and gets the outputs."""
    options: Json


class Report(msgspec.Struct):
    progress: float = 0.0
    finished: bool = False
    error: str | None = None
    bad_input: bool = False


def main() -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)
    lines = queue.SimpleQueue[bytes]()
    threading.Thread(target=_read_stdin, args=[lines], daemon=True).start()
    warm_up("fit")
    while True:
        task = msgspec.json.decode(lines.get(), type=Task)
        warm_up(task.kind)
        _send(Report())  # The time limit runs from here, so compiling is not held against a job.
        _send(_attempt(task))


@functools.cache
def warm_up(kind: Kind) -> None:
    """Run a small job of this kind, which compiles its estimator or loads it from the cache."""
    definition = KINDS[kind]
    values = np.random.default_rng(0).exponential(size=definition.warm_up_shape)
    definition.result(definition.estimate(values, {}, unreported))


def _attempt(task: Task) -> Report:
    try:
        _run(task, _ProgressReporter())
    except ValueError as error:
        return Report(finished=True, error=str(error), bad_input=True)
    except FileNotFoundError:  # Cancelling removes the files a moment before it ends the worker.
        return Report(finished=True, error="The job's files are gone. Start it again.")
    except Exception as error:
        traceback.print_exc()
        return Report(finished=True, error=f"{type(error).__name__}: {error}")
    return Report(progress=1.0, finished=True)


def _run(task: Task, progress: Progress) -> None:
    definition, folder = KINDS[task.kind], Path(task.folder)
    weights = {"weights": np.load(folder / WEIGHTS)} if (folder / WEIGHTS).exists() else {}
    model = definition.estimate(np.load(folder / VALUES), task.options | weights, progress)
    for name, array in definition.arrays(model).items():
        np.save(folder / name, array)
    (folder / RESULT).write_bytes(msgspec.json.encode(definition.result(model)))
    (folder / MODEL).write_text(model.to_json(), encoding="utf-8")


class _ProgressReporter:
    reported = 0.0

    def __call__(self, fraction: float) -> None:
        if self.reported + MIN_PROGRESS_STEP <= fraction < 1:
            self.reported = fraction
            _send(Report(progress=float(fraction)))


def _read_stdin(lines: queue.SimpleQueue[bytes]) -> None:
    """This has a thread of its own, so that it can end the process in the middle of a job."""
    with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
        for line in stdin:
            lines.put(line)
    os._exit(0)


def _send(report: Report) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(report) + b"\n")


if __name__ == "__main__":
    main()
