"""Serving 10,000 warm streams again after a kill, and a first-ever start."""

import argparse
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import request, send
from tests.server import Server

rng = np.random.default_rng(0)


def path(number):
    return f"/v1/streams/sensor{number}/observations"


def warm(server, streams):
    bodies = [{"values": rng.normal(size=1100).tolist()} for _ in range(50)]
    send(server.port, (request("POST", path(n), bodies[n % 50]) for n in range(streams)))


def metric(server, name):
    lines = server.http.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


def resident(server):
    return psutil.Process(server.process.pid).memory_info().rss


def seconds_to_serve(server):
    """From starting the process, through a write, to the pdf that includes it."""
    server.stop(signal.SIGKILL)
    start = time.perf_counter()
    server.start()
    server.http.post(path(1), json={"value": 0}).raise_for_status()
    server.http.get("/v1/streams/sensor1/pdf").raise_for_status()
    return time.perf_counter() - start


def logs(streams):
    """Ways to fill the log to just short of the next snapshots, where a restart is slowest."""
    rows = [{"stream": f"sensor{n}", "value": rng.normal()} for n in range(streams)]
    thousands = [
        request("POST", "/v1/observations", rows[n : n + 1000]) for n in range(0, streams, 1000)
    ]
    singles = [request("POST", path(n), {"value": rng.normal()}) for n in range(streams)]
    return {
        "an empty log": lambda _: None,
        "a full log of batches": lambda server: [warm(server, streams)],
        "a full log of rows": lambda server: [send(server.port, thousands, 1) for _ in range(168)],
        "a full log of lone POSTs": lambda server: [
            send(server.port, singles, 1) for _ in range(36)
        ],
    }


def main(streams=10_000):
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        empty = statistics.median(seconds_to_serve(server) for _ in range(5))
        warm(server, streams)
        print(
            f"{'Serving after SIGKILL, with':30} {'log, MB':>8} {'s':>6} {'ratio':>6} {'all, s':>7}"
        )
        print(f"{'no streams':30} {0:8} {empty:6.2f}")
        for name, fill in logs(streams).items():
            server.restart()
            fill(server)
            size = metric(server, "densio_log_bytes") / 1e6
            seconds = min(seconds_to_serve(server) for _ in range(2))
            start = time.perf_counter()
            server.http.get("/v1/streams?sort=count&limit=1").raise_for_status()
            whole = seconds + time.perf_counter() - start
            print(f"{name:30} {size:8.0f} {seconds:6.2f} {seconds / empty:6.2f} {whole:7.1f}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"], start = folder, time.perf_counter()
        with Server(Path(folder, "data")):
            print(f"The first start ever, with compilation: {time.perf_counter() - start:.0f} s")
        del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    main(parser.parse_args().streams)
