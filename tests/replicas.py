"""Real replicas on a real NATS, for tests and benchmarks."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.server import Server


class Replicas:
    """Starts the replicas of one Densio, which has a prefix of its own, and stops them all."""

    def __init__(self, nats, folder, kind=Server, /, **settings):
        self.kind = kind
        self.nats, self.folder, self.started = nats, Path(folder), []
        self.settings = {"nats": nats.url, "nats_prefix": uuid.uuid4().hex, "workers": 1} | settings
        self.prefix = self.settings["nats_prefix"]

    def start(self, *shards, **settings):
        """Start a replica of each of these shards, all at once."""

        def start(shard):
            folder = self.folder / uuid.uuid4().hex
            server = self.kind(folder, shard=shard, **self.settings | settings)
            self.started.append(server)
            return server

        with ThreadPoolExecutor() as pool:
            return list(pool.map(start, shards))

    def stored(self, part):
        """The state of one of their JetStream streams, such as "log"."""
        return self.nats.state(f"{self.prefix}_{part}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.started:
            server.process.send_signal(signal.SIGCONT)
            server.process.terminate()
        for server in self.started:
            server.stop()
