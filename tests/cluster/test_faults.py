"""Streams while replicas and NATS nodes fail."""

import json
import signal
from functools import partial

from tests.faults import Trial
from tests.nats import at_once, until
from tests.replicas import Replicas
from tests.writers import HastyServer


def test_no_acknowledged_reading_is_lost_or_doubled(nats, tmp_path):
    with Replicas(nats, tmp_path, HastyServer) as replicas:
        with Trial(nats, replicas, writers=6) as trial:
            trial.writers.progress(10)
            trial.kill_replicas()
            trial.kill_leader()
            trial.pause_replica()
            trial.kill_everything()
            trial.writers.until(lambda: trial.writers[0].has_merged_chunks(trial.servers[0].http))
        assert trial.verify() > 50_000


def test_without_a_quorum_it_says_why_and_resumes_unaided(nats, tmp_path):
    with Replicas(nats, tmp_path) as replicas:
        (server,) = replicas.start("0/1")
        http, write = server.http, {"url": "/v1/streams/s/observations", "json": {"value": 1}}
        keyed = write | {"headers": {"idempotency-key": "first"}}
        assert http.post(**write).json()["count"] == 1
        for node in nats.nodes[:2]:
            node.kill()
        doubtful = http.post(**keyed)
        certain, *reads = at_once(
            partial(http.post, **write),
            partial(http.get, "/healthz"),
            partial(http.get, "/v1/streams/s/pdf"),
        )
        for reply in doubtful, certain, *reads:
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
            assert "quorum" in reply.json()["detail"]
        assert "may have been stored" in doubtful.json()["detail"]
        assert "Nothing was changed" in certain.json()["detail"]
        with server.socket("/v1/streams/s/ws?rate=0") as socket:
            socket.send('{"value": 1}')
            assert json.loads(socket.recv(60))["status"] == 503
        nats.start()
        until(lambda: http.get("/healthz").is_success)
        assert http.post(**keyed).json()["count"] == 2
        server.restart(signal.SIGKILL)
        assert server.http.get("/v1/streams/s").json()["count"] == 2
