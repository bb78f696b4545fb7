"""Server CPU per reading for 1,000 lines to 1,000 streams, against a single-reading POST."""

import tempfile
from pathlib import Path

from benchmarks.load import microseconds_each, request
from benchmarks.service import clock, one_timed, rng, writes
from tests.server import Server

STREAMS = 1000
BATCHES = 3200  # enough to include the learning, and several checkpoints


def batch():
    stamp = next(clock) * 10**9
    values = enumerate(rng.normal(20, 2, STREAMS))
    lines = (f"climate,site=north,sensor=s{n} temperature={x:.3f} {stamp}\n" for n, x in values)
    return request("POST", "/api/v2/write?bucket=plant", "".join(lines).encode())


def cost(requests, connections):
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        return microseconds_each(server, requests, connections)


def main():
    line = cost([batch() for _ in range(BATCHES)], connections=1) / STREAMS
    post = cost(writes("single", STREAMS, 300_000, one_timed), connections=32)
    print(f"A line {line:.2f} µs, a POST {post:.1f} µs, ratio {line / post:.3f}")


if __name__ == "__main__":
    main()
