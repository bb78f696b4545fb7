"""Server CPU per reading for 1,000 lines to 1,000 streams, against a single-reading POST."""

import tempfile
from pathlib import Path

from benchmarks.load import microseconds_each, request
from benchmarks.service import clock, one_timed, rng, writes
from tests.server import Server

STREAMS, ROUNDS = 1000, 3
BATCHES = 640  # enough to take in the learning of every backlog, and the snapshots


def batch():
    stamp = next(clock) * 10**9
    values = enumerate(rng.normal(20, 2, STREAMS))
    lines = (f"climate,site=north,sensor=s{n} temperature={x:.3f} {stamp}\n" for n, x in values)
    return request("POST", "/api/v2/write?bucket=plant", "".join(lines).encode())


def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        for turn in range(ROUNDS):
            line = microseconds_each(server, [batch() for _ in range(BATCHES)], 1) / STREAMS
            post = microseconds_each(server, writes("single", STREAMS, 100_000, one_timed))
            age = f"readings {turn * BATCHES}-{(turn + 1) * BATCHES} of each stream"
            print(f"{age:34} a line {line:.2f} µs, a POST {post:.1f} µs, ratio {line / post:.3f}")


if __name__ == "__main__":
    main()
