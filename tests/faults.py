"""Retrying writers against a cluster that is being broken. The tests run it, and a benchmark."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx
import msgspec
import numpy as np

import densio
from densio_service.core.snapshot import pack
from tests.nats import at_once, until

SHARDS = "0/2", "0/2", "1/2", "1/2"


class Writer:
    """Sends batches to one stream, each to any replica, until it is acknowledged."""

    def __init__(self, number, urls):
        self.name, self.path = f"sensor/{number}", f"/v1/streams/sensor%2F{number}"
        self.urls, self.rng = urls, np.random.default_rng(number)
        self.is_keyed = number % 2 == 0  # The others make their retries harmless with times.
        self.sent, self.batches = [], 0

    def run(self, stop):
        with httpx.Client(trust_env=False, timeout=httpx.Timeout(2, pool=None)) as http:
            while not stop.is_set():
                values = self.rng.normal(size=self.rng.choice([1, 1, 7, 200])).tolist()
                values[0] += 50 * (self.rng.random() < 0.02)  # an outlier, to raise events
                count = until(partial(self.try_to_write, http, values), 120)
                self.sent += values
                assert count == len(self.sent), f"{self.name} has {count} of {len(self.sent)}"
                self.batches += 1
                time.sleep(0.02)

    def try_to_write(self, http, values):
        body, headers = {"values": values}, {"idempotency-key": str(len(self.sent))}
        if not self.is_keyed:
            body["times"], headers = list(range(len(self.sent), len(self.sent) + len(values))), {}
        with suppress(httpx.TransportError):
            url = f"{random.choice(self.urls)}{self.path}/observations"
            reply = http.post(url, json=body, headers=headers)
            if reply.status_code != 503:
                return reply.raise_for_status().json()["count"]
            assert reply.headers["retry-after"]
        return None

    def expected_arrays(self):
        model = densio.Adaptive()
        model.update(self.sent)
        return msgspec.json.decode(msgspec.json.encode(pack(model.arrays())))


class Trial:
    """Each fault returns the seconds from its last step until every writer has got through."""

    def __init__(self, nats, replicas, writers):
        self.nats, self.replicas = nats, replicas
        self.servers = replicas.start(*SHARDS, snapshot_bytes=1)
        self.writers = [Writer(n, [server.url for server in self.servers]) for n in range(writers)]
        self._stop, self._pool = threading.Event(), ThreadPoolExecutor(writers)

    def __enter__(self):
        self._writing = [self._pool.submit(writer.run, self._stop) for writer in self.writers]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writing in self._writing:
            writing.result()

    def recovery(self):
        """Seconds until each writer has two more batches through. One may have been on its way."""
        start, goals = time.monotonic(), {writer: writer.batches + 2 for writer in self.writers}

        def has_recovered():
            for writing in self._writing:
                assert not writing.done(), writing.result()
            return all(writer.batches >= goal for writer, goal in goals.items())

        until(has_recovered, 120)
        return time.monotonic() - start

    def kill_replicas(self):
        """Kill one replica of each shard."""
        victims = random.choice(self.servers[:2]), random.choice(self.servers[2:])
        for victim in victims:
            victim.stop(signal.SIGKILL)
        seconds = self.recovery()
        self._restart(victims)
        return seconds

    def kill_leader(self):
        self.nats.leader(f"{self.replicas.prefix}_log").kill()
        seconds = self.recovery()
        self.nats.start()
        return seconds

    def pause_replica(self):
        """Pause one until the log has been purged past it, so that it must load snapshots."""
        victim, paused_at = random.choice(self.servers), self.replicas.stored("log")["last_seq"]
        victim.process.send_signal(signal.SIGSTOP)
        seconds = self.recovery()
        other = next(server for server in self.servers if server is not victim)

        def is_purged_past_its_last_pull():
            for _ in range(50):  # Each adds an empty entry, while writers wait for the victim.
                other.http.get("/healthz")
            return self.replicas.stored("log")["first_seq"] > paused_at + 300

        until(is_purged_past_its_last_pull)
        victim.process.send_signal(signal.SIGCONT)
        return seconds

    def kill_everything(self):
        for server in self.servers:
            server.process.kill()
        self.nats.kill()
        for server in self.servers:
            server.stop()
        self.nats.start()
        self._restart(self.servers)
        return self.recovery()

    def _restart(self, servers):
        at_once(*(server.start for server in servers))

    def verify(self):
        """Every replica, and a cold one of another layout, holds exactly what was acknowledged."""
        everyone = [*self.servers, *self.replicas.start("0/1")]
        for server in everyone:
            until(lambda server=server: server.http.get("/healthz").is_success)
        for writer in self.writers:
            exports = [server.http.get(f"{writer.path}/export").json() for server in everyone]
            assert exports[0]["arrays"] == writer.expected_arrays(), writer.name
            assert all(export == exports[0] for export in exports), writer.name
        published = everyone[0].http.get("/v1/events?after=0&limit=1000").json()
        for server in everyone[1:]:
            events = server.http.get("/v1/events?after=0&limit=1000").json()["events"]
            assert [e["message"] for e in events[: len(published["events"])]] == [
                e["message"] for e in published["events"]
            ]
        raised = [(e["stream"], e["kind"], e["index"], e["raised"]) for e in published["events"]]
        assert len(set(raised)) == len(raised)
        return sum(len(writer.sent) for writer in self.writers)
