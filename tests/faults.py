"""Retrying writers against a cluster that is being broken. The tests run it, and a benchmark."""

import random
import signal

from tests.nats import at_once, until
from tests.writers import Writers

SHARDS = "0/2", "0/2", "1/2", "1/2"


class Trial:
    """Each fault returns the seconds from its last step until every writer has got through."""

    def __init__(self, nats, replicas, writers):
        self.nats, self.replicas = nats, replicas
        self.servers = replicas.start(*SHARDS, snapshot_bytes=1)
        self.writers = Writers(writers, self.servers)

    def __enter__(self):
        self.writers.__enter__()
        return self

    def __exit__(self, *_):
        self.writers.__exit__()

    def kill_replicas(self):
        """Kill one replica of each shard."""
        victims = random.choice(self.servers[:2]), random.choice(self.servers[2:])
        for victim in victims:
            victim.stop(signal.SIGKILL)
        seconds = self.writers.progress()
        self._restart(victims)
        return seconds

    def kill_leader(self):
        self.nats.leader(f"{self.replicas.prefix}_log").kill()
        seconds = self.writers.progress()
        self.nats.start()
        return seconds

    def pause_replica(self):
        """Pause one until the log has been purged past it, so that it must load snapshots."""
        victim, paused_at = random.choice(self.servers), self.replicas.stored("log")["last_seq"]
        victim.process.send_signal(signal.SIGSTOP)
        seconds = self.writers.progress()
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
        return self.writers.progress()

    def _restart(self, servers):
        at_once(*(server.start for server in servers))

    def verify(self):
        """Every replica, and a cold one of another layout, holds exactly what was acknowledged."""
        everyone = [*self.servers, *self.replicas.start("0/1")]
        for server in everyone:
            until(lambda server=server: server.http.get("/healthz").is_success)
        for writer in self.writers:
            writer.verify(everyone)
        published = everyone[0].http.get("/v1/events?after=0&limit=1000").json()
        for server in everyone[1:]:
            events = server.http.get("/v1/events?after=0&limit=1000").json()["events"]
            assert [e["message"] for e in events[: len(published["events"])]] == [
                e["message"] for e in published["events"]
            ]
        raised = [(e["stream"], e["kind"], e["index"], e["raised"]) for e in published["events"]]
        assert len(set(raised)) == len(raised)
        return sum(len(writer.sent) for writer in self.writers)
