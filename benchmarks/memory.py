"""The resident memory that one more warm stream adds to a server, when it holds all that it can.

Each stream has a full index of idempotency keys, and the most readings that are not yet archived.
"""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.fleet import resident
from benchmarks.load import request, send
from densio_service import limits
from densio_service.core.compaction import MIN_CHUNK_READINGS
from densio_service.runtime.archiver import DELAY_SECONDS
from tests.server import Server

STREAMS, FLEETS = 1000, 5
ARCHIVED = 4096
rng = np.random.default_rng(0)
keys = itertools.count()


def rows(names):
    body = [{"stream": name, "value": round(rng.normal(), 2)} for name in names]
    return request("POST", "/v1/observations", body, {"Idempotency-Key": next(keys)})


def warm(server, names):
    body = {"values": rng.normal(size=ARCHIVED).round(2).tolist()}
    send(server.port, (rows(names) for _ in range(limits.KEYS)), 1)
    send(server.port, (request("POST", f"/v1/streams/{n}/observations", body) for n in names), 1)
    time.sleep(3 * DELAY_SECONDS)
    send(server.port, (rows(names) for _ in range(MIN_CHUNK_READINGS - 1)), 1)


def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        sizes = [resident(server)]
        for fleet in range(FLEETS):
            warm(server, [f"plant{fleet}.sensor{n}" for n in range(STREAMS)])
            sizes.append(resident(server))
        server.restart()
        server.http.get("/v1/streams?sort=count&limit=1").raise_for_status()  # It loads all.
        restarted = resident(server)
    print("Streams:     ", *(f"{STREAMS * n:6,}" for n in range(FLEETS + 1)))
    print("Resident, MB:", *(f"{size / 1e6:6.0f}" for size in sizes))
    each = np.polyfit(STREAMS * np.arange(1, FLEETS + 1), sizes[1:], 1)[0]
    print(f"One more stream adds {each / 1000:.1f} KB.")
    each = (restarted - sizes[0]) / (STREAMS * FLEETS)
    print(f"After a restart, each takes {each / 1000:.1f} KB beyond an empty server.")


if __name__ == "__main__":
    main()
