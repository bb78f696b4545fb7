"""The server's side of its worker processes. Each runs one job at a time, so any can be killed."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec

from densio_service.jobs import worker
from densio_service.jobs.worker import Report, Task

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Worker:
    """A process that is started when needed, and stays for the next job."""

    _process: Process | None = None

    async def start(self) -> Process:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", worker.__name__),
                stdin=PIPE,
                stdout=PIPE,
                env=os.environ | ONE_THREAD,
                start_new_session=True,  # Ctrl-C is for the server, which then stops its workers.
            )
        return self._process

    async def run(self, task: Task, seconds: float, on_progress: Callable[[float], None]) -> Report:
        """The job's last report. If cancelled or out of time, it kills the process."""
        try:
            process = await self.start()
            if report := await _follow(process, task, seconds, on_progress):
                return report
            error = f"The worker died with code {await process.wait()}, perhaps out of memory."
        except TimeoutError:
            error = f"The job ran past the time limit of {seconds:g} s (--job-seconds)."
        except (OSError, RuntimeError, ValueError) as fault:
            error = f"The worker could not be reached: {fault}"
        except asyncio.CancelledError:
            await self.stop()
            raise
        await self.stop()
        return Report(finished=True, error=error)

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _follow(
    process: Process, task: Task, seconds: float, on_progress: Callable[[float], None]
) -> Report | None:
    """Give a worker a task, and read its reports up to the last. None if it dies first."""
    assert process.stdin
    assert process.stdout
    process.stdin.write(msgspec.json.encode(task) + b"\n")
    line = await process.stdout.readline()  # It comes once the worker has compiled what it needs.
    async with asyncio.timeout(seconds):
        while line:
            report = msgspec.json.decode(line, type=Report)
            if report.finished:
                return report
            on_progress(report.progress)
            line = await process.stdout.readline()
    return None


class Pool:
    """The workers. One starts with the server, and the others when jobs first overlap."""

    def __init__(self, size: int) -> None:
        self._workers = [Worker() for _ in range(size)]
        self._idle = asyncio.LifoQueue[Worker]()  # The one used last is the one that is warm.
        for each in self._workers:
            self._idle.put_nowait(each)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._workers[-1].start()
        try:
            yield
        finally:
            await asyncio.gather(*(each.stop() for each in self._workers))

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[Worker]:
        """An idle worker, until the block ends."""
        borrowed = await self._idle.get()
        try:
            yield borrowed
        finally:
            self._idle.put_nowait(borrowed)
