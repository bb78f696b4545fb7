"""Time and memory of `densio backup` and `densio restore`."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from densio_service import Client
from tests.server import DENSIO, Server

READINGS = 1100
"""Enough to fill a stream's memory of recent readings."""


def measure(command, file, server):
    start = time.monotonic()
    with subprocess.Popen([DENSIO, command, file, "--url", server.url]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    print(f"{command}: {seconds:.0f} s, {cpu:.0f} s of own CPU, {usage.ru_maxrss / 1024:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "streams.densio")
        with Server(Path(folder, "old")) as server, Client(server.url) as client:
            for index in range(parser.parse_args().streams):
                client.write(f"sensor-{index}", rng.normal(size=READINGS))
            measure("backup", file, server)
        with Server(Path(folder, "new")) as server:
            measure("restore", file, server)


if __name__ == "__main__":
    main()
