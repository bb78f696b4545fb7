"""What the job system adds to a small fit, and what running jobs do to the latency of writes."""

import io
import tempfile
import time
from pathlib import Path

import numpy as np

import densio
from tests.server import Server

rng = np.random.default_rng(0)


def milliseconds(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def small_fits(http):
    def served(sample):
        assert http.post("/v1/fits?wait=170", json={"values": sample.tolist()}).status_code == 200

    for size in 200, 2000:
        samples = rng.gamma(3, size=(41, size))
        times = [[milliseconds(fit, x) for fit in (served, densio.fit)] for x in samples][1:]
        request, library = np.median(times, axis=0)
        print(f"{size} values: {request:.1f} ms by request, {library:.1f} ms in the library")


def write_latency(http, while_):
    times, deadline = [], time.monotonic() + 5
    while time.monotonic() < deadline:
        reading = {"value": rng.normal()}
        times.append(milliseconds(http.post, "/v1/streams/s/observations", json=reading))
        time.sleep(0.002)
    median, slow = np.percentile(times, [50, 99])
    print(f"A write while {while_}: median {median:.2f} ms, 99th percentile {slow:.2f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        http = server.http
        small_fits(http)
        write_latency(http, "no job runs")
        recording = io.BytesIO()
        np.save(recording, rng.laplace(size=(200_000, 16)) @ rng.normal(size=(16, 16)))
        for _ in range(8):
            http.post("/v1/separations?solver=steepest", content=recording.getvalue())
        write_latency(http, "two jobs run")
        assert len(http.get("/v1/jobs?status=running").json()["jobs"]) == 2


if __name__ == "__main__":
    main()
