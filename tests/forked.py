"""Starts servers by forking a process that has imported and loaded all that they need.

They are real processes, and take real signals, but start in a tenth of the time.
"""

import multiprocessing
import os
import sys
import tempfile
import threading
import time
from contextlib import suppress

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["tests.preloaded"])

lock = threading.Lock()
"""multiprocessing reads each exit code once, and whichever thread starts a process may do so."""


class ForkedProcess:
    """What the tests use of a `subprocess.Popen`."""

    def __init__(self, arguments, env, log):
        reader, writer = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(arguments, env, log, writer))
        with lock, reader, writer:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid

    def poll(self):
        with lock:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=600):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            assert time.monotonic() < deadline, f"The server still runs after {timeout} s."
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, how):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # It has ended, and the fork server is yet to say.
                os.kill(self.pid, how)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _run(arguments, env, log, output):
    from densio_service.cli import main

    with output, log.open("a") as errors:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(errors.fileno(), sys.stderr.fileno())
    sys.stdout = os.fdopen(sys.stdout.fileno(), "w", closefd=False)  # It is a pipe now.
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.exit(main(arguments))
