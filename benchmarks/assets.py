"""What 250 assets of 8 sensors cost the server, beside the same 2,000 streams without them."""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import cpu_seconds
from tests.machines import machine
from tests.server import Server

ASSETS, SENSORS, HISTORY, SECONDS = 250, 8, 2000, 20
ROWS = [machine(HISTORY + 3 * SECONDS, SENSORS, seed) for seed in range(ASSETS)]


def follow(server, start, first):
    """A reading a second from each sensor. Returns the share of a core, and write times."""
    cpu, began, waits = cpu_seconds(server.process.pid), time.monotonic(), []
    for second in range(first, first + SECONDS):
        for some in np.array_split(np.arange(ASSETS), 10):
            rows = [
                {"stream": f"m{n}/{column}", "value": value, "time": start + second}
                for n in some.tolist()
                for column, value in enumerate(ROWS[n][second].tolist())
            ]
            sent = time.monotonic()
            server.http.post("/v1/observations", json=rows).raise_for_status()
            waits.append(time.monotonic() - sent)
            time.sleep(max(began + len(waits) / 10 - time.monotonic(), 0))
    return (cpu_seconds(server.process.pid) - cpu) / (time.monotonic() - began), waits


def report(server, case, start, first):
    share, waits = follow(server, start, first)
    memory = psutil.Process(server.process.pid).memory_info().rss / 1e6
    print(f"{case:16} {share:5.1%} of a core, {memory:4.0f} MB,", end=" ")
    print(f"99% of writes of 200 readings in {np.quantile(waits, 0.99) * 1000:.0f} ms")


def main():
    start = time.time() // 1 - HISTORY
    times = (start + np.arange(HISTORY)).tolist()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        for n, rows in enumerate(ROWS):
            for column, values in enumerate(rows[:HISTORY].T):
                body = {"values": values.tolist(), "times": times}
                server.http.post(f"/v1/streams/m{n}%2F{column}/observations", json=body)
        server.http.put("/v1/assets/m0", json={"prefix": "m0/"})  # It loads the compiled code.
        time.sleep(10)  # for the history to be archived
        report(server, "Without assets", start, HISTORY)
        began = time.monotonic()
        for n in range(ASSETS):
            server.http.put(f"/v1/assets/m{n}", json={"prefix": f"m{n}/"}).raise_for_status()
        print(f"Declaring one, on {HISTORY:,} rows: {(time.monotonic() - began) / ASSETS:.3f} s")
        report(server, "With assets", start, HISTORY + SECONDS)
        counts = [asset["count"] for asset in server.http.get("/v1/assets").json()["assets"]]
        print(f"The furthest behind: {HISTORY + 2 * SECONDS - min(counts)} rows")


if __name__ == "__main__":
    main()
