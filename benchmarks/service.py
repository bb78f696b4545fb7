"""Server CPU per write, with default settings, against FastAPI + River in memory."""

import itertools
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil

from benchmarks.load import microseconds_each, request, send
from tests.server import Server

ROUNDS = 3
rng = np.random.default_rng(0)
clock = itertools.count(1_700_000_000)


@contextmanager
def peer():
    """On the same uvicorn, event loop and parser as Densio, and also without an access log."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.peer_service:app", "--port", str(port)]
    with subprocess.Popen([*command, "--no-access-log", "--log-level", "warning"]) as process:
        try:
            while process.poll() is None and not psutil.Process(process.pid).net_connections():
                time.sleep(0.1)
            yield SimpleNamespace(port=port, process=process)
        finally:
            process.terminate()


def writes(prefix, streams, count, body):
    paths = [f"/v1/streams/{prefix}{n}/observations" for n in range(streams)]
    return [request("POST", paths[n % streams], body()) for n in range(count)]


def one():
    return {"value": rng.normal()}


def one_timed():
    return {"value": rng.normal(), "time": next(clock)}


def thousand():
    return {"values": rng.normal(size=1000).tolist()}


def thousand_counts():
    return {"values": rng.poisson(8, 1000).clip(max=20).tolist()}


CASES = {  # prefix, streams, requests a round, body
    "one reading, 32 streams": ("few", 32, 60_000, one),
    "one reading, 2,000 streams": ("many", 2000, 60_000, one),
    "one timed reading, 2,000 streams": ("timed", 2000, 60_000, one_timed),
    "one reading, Markov": ("markov", 32, 60_000, lambda: {"value": int(rng.integers(21))}),
    "1,000 readings": ("few", 32, 4000, thousand),
    "1,000 readings, Markov": ("markov", 32, 4000, thousand_counts),
}


def compare_polls(server):
    """Each round writes once to every stream, polls them all, and polls them all again."""
    polls = [request("GET", f"/v1/streams/many{n}/pdf") for n in range(2000)]
    rounds = []
    for _ in range(15):
        post = microseconds_each(server, writes("many", 2000, 20_000, one))
        rounds.append(
            [post, microseconds_each(server, polls), microseconds_each(server, 5 * polls)]
        )
    post, changed, unchanged = np.mean(rounds, axis=0)
    print(f"{'':34} {'poll':>7} {'POST':>7}")
    for name, cost in ("a pdf that has just changed", changed), ("an unchanged pdf", unchanged):
        print(f"{name:34} {cost:7.1f} {post:7.1f} {cost / post:6.2f}")


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data")) as ours,
        peer() as theirs,
    ):
        for n in range(32):
            ours.http.put(f"/v1/streams/markov{n}", json={"states": list(range(21))})
        for server in ours, theirs:
            send(server.port, writes("many", 2000, 4000, thousand))
        print(f"{'Server CPU a request, µs':34} {'Densio':>7} {'peer':>7} {'ratio':>6}")
        for name, case in CASES.items():
            ours.restart()  # so that no case pays for the snapshots of another
            ours.http.get("/v1/events")
            rounds = []
            for _ in range(ROUNDS):
                requests = writes(*case)
                rounds.append([microseconds_each(server, requests) for server in (ours, theirs)])
            mine, peers = np.mean(rounds, axis=0)
            print(f"{name:34} {mine:7.1f} {peers:7.1f} {mine / peers:6.2f}")
        compare_polls(ours)


if __name__ == "__main__":
    main()
