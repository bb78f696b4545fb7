"""How long a small write takes while the server does something large."""

import multiprocessing
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

import httpx
import msgspec
import numpy as np

from benchmarks.fleet import metric, path, warm
from tests.server import Server

SECONDS_BETWEEN_WRITES = 0.005
rng = np.random.default_rng(0)


def post(url, body, media_type, times=1):
    for n in range(times):
        headers = {"content-type": media_type}
        reply = httpx.post(
            url.format(n), content=body, headers=headers, timeout=600, trust_env=False
        )
        reply.raise_for_status()


def latencies(server, is_busy):
    """Writes are due at a steady pace, and each counts from when it was due.

    So a stall counts for every write that it holds up, and not just for one.
    """
    found, due = [], time.perf_counter()
    connection = HTTPConnection("127.0.0.1", server.port)
    while is_busy():
        connection.request("POST", path(0), f'{{"value": {rng.normal()}}}')
        assert connection.getresponse().read().startswith(b'{"accepted":1')
        found.append(time.perf_counter() - due)
        due += SECONDS_BETWEEN_WRITES
        time.sleep(max(due - time.perf_counter(), 0))
    return np.array(found) * 1000


def beside(server, target, *arguments):
    process = multiprocessing.Process(target=target, args=arguments)
    process.start()
    found = latencies(server, process.is_alive)
    assert process.exitcode == 0
    return found


def until_log_is_cut(server):
    with httpx.Client(base_url=server.url, trust_env=False) as server.http:
        while metric(server, "densio_log_bytes") > 5e7:
            time.sleep(0.5)


def cases(server):
    values = rng.normal(size=1_000_000)
    table = "time,value\n" + "".join(f"{1.7e9 + n:.0f},{x:.4f}\n" for n, x in enumerate(values))
    streams = f"{server.url}/v1/streams/%s{{}}/observations"
    mixed = (rng.laplace(size=(500_000, 16)) @ rng.normal(size=(16, 16))).astype(np.float32)
    with tempfile.TemporaryFile() as file:
        np.save(file, mixed)
        file.seek(0)
        recording = file.read()
    return {
        "nothing": (time.sleep, 3),
        "CSV files of 1,000,000 rows": (post, streams % "csv", table.encode(), "text/csv", 3),
        "JSON batches of 1,000,000": (
            post,
            streams % "json",
            msgspec.json.encode({"values": values.tolist()}),
            "application/json",
            3,
        ),
        "separations of 32 MB": (
            post,
            f"{server.url}/v1/separations?wait=600",
            recording,
            "application/x-npy",
            2,
        ),
    }


def main():
    def report(name, found):
        print(
            f"{name:32} {np.median(found):7.1f} {np.quantile(found, 0.99):7.1f} {found.max():7.1f}"
        )

    print(f"{'A write, in ms, beside':32} {'median':>7} {'99%':>7} {'most':>7}")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        server.http.post("/v1/fits?wait=170", json={"values": [1, 2, 3]})
        for name, (target, *arguments) in cases(server).items():
            report(name, beside(server, target, *arguments))
        server.restart()
        for _ in range(2):  # The second round takes the log past the point of snapshots.
            warm(server, 10_000)
        report("snapshots of 10,000 streams", beside(server, until_log_is_cut, server))


if __name__ == "__main__":
    main()
