"""How soon a notice arrives, what a storm makes, and what a stalled receiver costs the writers."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.nats import until
from tests.receiver import Webhook
from tests.server import Server

STREAMS = 1000


def write(server, names, value):
    rows = [{"stream": name, "value": value} for name in names]
    server.http.post("/v1/observations", json=rows).raise_for_status()


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def lone_notice(server, webhook, name):
    known = len(webhook.taken)
    write(server, [name], 99)
    until(lambda: len(webhook.taken) > known)


def storm(server, webhook, prefix, lasting):
    """The messages that tell of STREAMS incidents, which open evenly over so many seconds."""
    known = len(webhook.taken)
    for numbers in np.array_split(np.arange(STREAMS), 5 * lasting or 1):
        write(server, [f"{prefix}{n}" for n in numbers], 99)
        time.sleep(0.2)
    until(lambda: 'waiting{receiver="1 (json)"} 0' in server.http.get("/metrics").text)
    return len(webhook.taken) - known


def write_seconds(server):
    return statistics.median(seconds(lambda: write(server, ["calm"], 20)) for _ in range(1000))


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Webhook() as webhook,
        Server(Path(folder, "data"), notify=webhook.url, false_events=0) as server,
    ):
        server.http.put("/v1/defaults", json={"limits": [None, 80]})
        delays = [seconds(lambda n=n: lone_notice(server, webhook, f"lone{n}")) for n in range(9)]
        print(f"From a reading to its notice: {statistics.median(delays):.2f} s")
        free = write_seconds(server)
        webhook.gate.clear()
        write(server, ["stalls"], 99)
        until(lambda: len(webhook.arrived) > len(webhook.taken))
        print(f"A write while the receiver stalls, as a ratio: {write_seconds(server) / free:.2f}")
        webhook.gate.set()
        for lasting in 0, 60:
            time.sleep(11)  # The storm before has to end.
            count = storm(server, webhook, f"storm{lasting}/", lasting)
            print(f"Messages for {STREAMS:,} incidents in {lasting} s: {count}")
        for path in "/v1/incidents?limit=10", "/v1/incidents", "/metrics":
            taken = min(seconds(lambda path=path: server.http.get(path)) for _ in range(5))
            print(f"GET {path}, with {2 * STREAMS:,} open: {1000 * taken:.0f} ms")


if __name__ == "__main__":
    main()
