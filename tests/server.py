"""A real server in its own process, for tests and benchmarks."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
from websockets.sync.client import connect

DENSIO = str(Path(sys.executable).with_name("densio"))


def environment(**settings):
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("DENSIO_")}
    return inherited | {f"DENSIO_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    program = (DENSIO,)
    fork = None
    """A quicker way to start it, which the tests set and the benchmarks do not."""

    def __init__(self, folder, *, under=(), **settings):
        """`under` is a command that runs the server, such as strace."""
        self.folder, self.under, self.settings = Path(folder), under, settings
        self.log = self.folder.with_suffix(".log")
        self.port = 0
        self.start()

    def start(self):
        """Start on the same folder and port as before, and wait until it serves."""
        arguments = ["serve", "--port", str(self.port), "--data-dir", str(self.folder)]
        command, env = [*self.under, *self.program], environment(**self.settings)
        if self.fork and command == [DENSIO]:
            self.process = self.fork(arguments, env, self.log)
        else:
            with self.log.open("a") as log:
                self.process = subprocess.Popen(
                    command + arguments, env=env, stdout=subprocess.PIPE, stderr=log, text=True
                )
        with self.process.stdout as output:
            line = next((line for line in output if line.startswith("Serving on")), None)
        assert line, f"Exit code {self.process.wait()}: {self.log.read_text()[-2000:]}"
        self.url = line.split()[-1]
        self.port = httpx.URL(self.url).port
        self.http = httpx.Client(base_url=self.url, timeout=180, trust_env=False)

    def stop(self, how=signal.SIGTERM):
        self.http.close()
        self.process.send_signal(how)
        self.process.wait(60)

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    def socket(self, path, **options):
        return connect(self.url.replace("http", "ws", 1) + path, proxy=None, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
