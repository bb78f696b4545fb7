"""Writers that retry through any fault, and know what their streams must hold afterwards."""

import base64
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import httpx
import msgspec
import numpy as np

from densio_service.core.chunks import MANIFEST
from densio_service.core.compaction import MERGED_CHUNKS, MIN_CHUNK_READINGS
from densio_service.core.declaration import Declaration
from densio_service.core.snapshot import pack
from tests.nats import until
from tests.server import Server

HABITS = {
    "keyed": {},  # The others make their retries harmless with times, and resend old readings.
    "late": {},
    "trimmed": {"keep": 3000},
    "timed": {},
    "binned": {"edges": [-1, 0, 1], "half_life": 50},
    "labelled": {"model": "markov"},
}
"""Each with its stream's declaration."""

PLENTY = 80_000
"""From here on batches are small, so that one answer holds a whole history."""

HASTY = """
from densio_service.cli import main
from densio_service.runtime import archiver, relearner

archiver.DELAY_SECONDS = relearner.QUIET_SECONDS = 0
relearner.REST_PER_CPU_SECOND = 1
main()
"""


class HastyServer(Server):
    """It archives and relearns without waiting, so that a fault finds it at work."""

    program = sys.executable, "-c", HASTY


class Writer:
    """Sends batches to one stream, each to any of the servers, until it is acknowledged."""

    def __init__(self, number, urls):
        self.habit, self.declaration = list(HABITS.items())[number % len(HABITS)]
        self.name = f"{self.habit}/{number}"
        self.path, self.urls = f"/v1/streams/{quote(self.name, safe='')}", urls
        self.rng = np.random.default_rng(number)
        self.sent = []  # A reading's time is its place here.
        self.count = self.batches = 0

    def run(self, stop):
        with httpx.Client(trust_env=False, timeout=httpx.Timeout(2, pool=None)) as self.http:
            self.request("PUT", "", json=self.declaration).raise_for_status()
            withheld = []
            while not stop.is_set():
                withheld.append(self.make_batch())
                if self.habit != "late" or self.rng.random() < 0.9:
                    while withheld:
                        self.write(withheld.pop(), is_new=True)
                    if self.habit != "keyed" and self.rng.random() < 0.2:
                        start = self.rng.integers(len(self.sent))
                        self.write(range(len(self.sent))[start:][:300], is_new=False)
                time.sleep(0.02)
            for batch in withheld:
                self.write(batch, is_new=True)

    def make_batch(self):
        size = self.rng.choice([1, 7, 200, 1000][: 4 if len(self.sent) < PLENTY else 2])
        values = self.rng.normal(size=size).round(3)
        values[0] += 50 * (self.rng.random() < 0.02)  # an outlier, to raise events
        is_labelled = self.habit == "labelled"
        self.sent += [f"level {x:.0f}" for x in values] if is_labelled else (values + 0).tolist()
        return range(len(self.sent) - size, len(self.sent))

    def write(self, times, is_new):
        body, headers = {"values": self.sent[times.start : times.stop], "times": list(times)}, {}
        if self.habit == "keyed":
            headers["idempotency-key"] = str(body.pop("times")[0])
        reply = self.request("POST", "/observations", json=body, headers=headers)
        self.count += len(times) * is_new
        if reply.status_code == 409:  # It is stale.
            assert times.start < self.count - self.declaration["keep"], reply.text
        else:
            assert reply.raise_for_status().json()["count"] == self.count, (self.name, self.count)
        self.batches += 1

    def request(self, method, route, **options):
        def attempt():
            with suppress(httpx.TransportError):
                url = random.choice(self.urls) + self.path + route
                reply = self.http.request(method, url, **options)
                if reply.status_code != 503:
                    return reply
                assert reply.headers["retry-after"]
            return None

        return until(attempt, 120)

    def has_merged_chunks(self, http):
        history = http.get(f"{self.path}/export").json().get("history")
        rows = base64.b64decode(history["manifest"]["data"]) if history else b""
        largest = np.frombuffer(rows, MANIFEST)["count"].max(initial=0)
        return largest >= (MERGED_CHUNKS - 1) * MIN_CHUNK_READINGS

    def verify(self, servers):
        """Each server has the history that was sent, and the model that it gives in time order."""
        until(partial(self._has_settled, servers), 60)
        declaration = Declaration(**self.declaration)
        model = declaration.build(declaration.model or "adaptive")
        model.update(self.sent, None if self.habit == "keyed" else np.arange(len(self.sent)))
        expected = msgspec.json.decode(msgspec.json.encode(pack(model.arrays())))
        assert servers[0].http.get(f"{self.path}/export").json()["arrays"] == expected, self.name
        kept = range(len(self.sent))[-self.declaration.get("keep", 0) :]
        for server in servers:
            history = server.http.get(f"{self.path}/observations?limit=100000").json()
            assert history["values"] == self.sent[kept.start :], self.name
            assert self.habit == "keyed" or history["times"] == list(kept), self.name

    def _has_settled(self, servers):
        exports = {server.http.get(f"{self.path}/export").content for server in servers}
        return len(exports) == 1 and not servers[0].http.get(self.path).json()["late"]


class Writers(list):
    """They write for as long as the block lasts."""

    def __init__(self, count, servers):
        self.urls = [server.url for server in servers]  # They all follow a change of it.
        super().__init__(Writer(number, self.urls) for number in range(count))
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor(count)

    def __enter__(self):
        self._writing = [self._pool.submit(writer.run, self._stop) for writer in self]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writing in self._writing:
            writing.result()

    def until(self, condition):
        def holds():
            for writing in self._writing:
                assert not writing.done(), writing.result()
            return condition()

        until(holds, 120)

    def progress(self, batches=2):
        """Seconds until each has this many more batches through. One may have been on its way."""
        start, goals = time.monotonic(), {writer: writer.batches + batches for writer in self}
        self.until(lambda: all(writer.batches >= goal for writer, goal in goals.items()))
        return time.monotonic() - start
