"""Jobs on several replicas, while replicas and NATS nodes fail."""

import asyncio
import io
import json
import signal
import time
import uuid
from functools import partial

import msgspec
import numpy as np
import psutil
import pytest

from densio_service.cluster.jobs.queue import CONSUMER, HEARTBEAT_SECONDS
from densio_service.cluster.jobs.records import Records
from densio_service.cluster.nats.broker import connect
from densio_service.jobs.store import JobRecord
from densio_service.settings import Settings
from tests.nats import at_once, until
from tests.replicas import Replicas

SAMPLE = {"values": np.random.default_rng(0).gamma(3, size=300).tolist()}


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where the replicas put their temporary files."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def replicas(nats, prefix, temporary, tmp_path):
    """Starts `count` replicas, with a worker each."""
    with Replicas(nats, tmp_path, nats_prefix=prefix) as group:
        yield lambda count, **settings: group.start(*["0/1"] * count, **settings)


def stall(replica):
    """Pause its worker, so that it cannot finish a job."""
    (worker,) = psutil.Process(replica.process.pid).children()
    worker.suspend()
    return worker


def submit(replica, then=None):
    job = replica.http.post("/v1/fits", json=SAMPLE).headers["location"]
    until(lambda: then in (None, replica.http.get(job).json()["status"]))
    return job


def messages(nats, prefix):
    """How many records, queued ids and chunks NATS holds."""
    parts = "jobs", "job_queue", "job_files"
    records, *others = (nats.state(f"{prefix}_{part}")["messages"] for part in parts)
    return [records - 1, *others]  # One is the barrier that reads write.


async def shorten_ack_wait(nats, prefix):
    """Have JetStream redeliver a silent replica's job after two missed heartbeats, not seven."""
    async with connect(Settings(nats=nats.url)) as broker:
        stream = f"{prefix}_job_queue"
        config = (await broker.js.consumer_info(stream, CONSUMER)).config
        await broker.js.add_consumer(stream, config, ack_wait=2.5 * HEARTBEAT_SECONDS)


def test_any_replica_takes_any_request_and_nothing_is_left(nats, prefix, temporary, replicas):
    a, b = replicas(2, max_queued_jobs=1)
    workers = stall(a), stall(b)
    first, second = submit(a, "running"), submit(a, "running")  # So one is on the other replica.
    queued = submit(b)
    assert a.http.post("/v1/fits", json=SAMPLE).status_code == 429
    assert b.http.delete(queued).json()["status"] == "cancelled"
    assert a.http.get(queued).json()["status"] == "cancelled"
    with a.socket(f"{first}/ws") as on_a, b.socket(f"{first}/ws") as on_b:
        assert b.http.delete(second).json()["status"] == "cancelled"
        until(lambda: not all(worker.is_running() for worker in workers))
        next(worker for worker in workers if worker.is_running()).resume()
        for socket in on_a, on_b:
            while "result" not in (pushed := json.loads(socket.recv(timeout=170))):
                assert pushed["status"] == "running"

    rng = np.random.default_rng(0)
    sources, file = rng.laplace(size=(200_000, 2)), io.BytesIO()  # 3 MB, or several messages
    np.save(file, sources @ [[1, 0.5], [0.3, 1]])
    large = a.http.post("/v1/separations", content=file.getvalue()).headers["location"]
    assert b.http.get(f"{large}?wait=170").json()["status"] == "done"
    for replica in a, b:
        found = np.load(io.BytesIO(replica.http.get(f"{large}/sources?format=npy").content))
        assert np.abs(np.corrcoef(found.T, sources.T)[:2, 2:]).max(axis=0).min() > 0.999

    jobs = [large, queued, second, first]
    while jobs:
        assert [f"/v1/jobs/{job['id']}" for job in b.http.get("/v1/jobs").json()["jobs"]] == jobs
        assert a.http.delete(gone := jobs.pop()).status_code == 204
        assert b.http.get(gone).status_code == 404
    until(lambda: messages(nats, prefix) == [0, 0, 0])
    assert list(temporary.glob("densio-replica-*/*")) == []
    assert a.log.read_text() + b.log.read_text() == ""


def test_the_jobs_of_a_dead_and_a_paused_replica_finish_once_elsewhere(
    nats, prefix, temporary, replicas
):
    dead, paused = replicas(2)
    workers = stall(dead), stall(paused)
    jobs = [submit(dead, "running"), submit(dead, "running")]
    dead.stop(signal.SIGKILL)
    paused.process.send_signal(signal.SIGSTOP)
    for worker in workers:
        worker.resume()  # The paused replica will wake to a finished computation.
    (heir,) = replicas(1)
    assert len(list(temporary.glob("densio-replica-*"))) == 2
    asyncio.run(shorten_ack_wait(nats, prefix))
    reports = [heir.http.get(f"{job}?wait=170").json() for job in jobs]
    assert [report["status"] for report in reports] == ["done", "done"]

    paused.process.send_signal(signal.SIGCONT)
    heir.stop()
    last = until(lambda: paused.http.post("/v1/fits?wait=170", json=SAMPLE).json().get("result"))
    assert [paused.http.get(job).json() for job in jobs] == reports
    assert last == reports[0]["result"]
    for job in paused.http.get("/v1/jobs").json()["jobs"]:
        paused.http.delete(f"/v1/jobs/{job['id']}")
    until(lambda: messages(nats, prefix) == [0, 0, 0])


def test_a_stopping_replica_hands_its_job_on_and_a_lost_quorum_gives_503(nats, replicas):
    (leaving,) = replicas(1)
    stall(leaving)
    job = submit(leaving, "running")
    leaving.stop()
    (replica,) = replicas(1)
    assert replica.http.get(f"{job}?wait=170").json()["status"] == "done"
    worker = stall(replica)
    job = submit(replica, "running")

    for node in nats.nodes[:2]:
        node.kill()
    worker.resume()
    read, write = (
        partial(replica.http.get, job),
        partial(replica.http.post, "/v1/fits", json=SAMPLE),
    )
    for refused in at_once(read, write):
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
    nats.start()
    until(lambda: replica.http.get(f"{job}?wait=170").json()["status"] == "done")
    assert replica.http.post("/v1/fits?wait=170", json=SAMPLE).json()["status"] == "done"
    assert len(replica.http.get("/v1/jobs").json()["jobs"]) == 3


def test_what_a_replica_left_half_done_is_repaired(nats, prefix, replicas):
    """It died after recording one job but before queuing it, and while storing two others."""
    job = JobRecord(uuid.uuid4().hex, "fit", {}, time.time())

    async def die_halfway():
        async with connect(Settings(nats=nats.url, nats_prefix=prefix)) as broker:
            files, values = await broker.ensure_objects("job_files"), io.BytesIO()
            np.save(values, SAMPLE["values"])
            for stem in f"{job.id}-{job.created:.0f}", "old-1", f"recent-{job.created:.0f}":
                await files.put(f"{stem}-given-values", values.getvalue())
            await Records(broker).ensure()
            await broker.js.publish(f"{prefix}.jobs.{job.id}", msgspec.json.encode(job))

    asyncio.run(die_halfway())
    (replica,) = replicas(1)
    assert replica.http.get(f"/v1/jobs/{job.id}?wait=170").json()["status"] == "done"
    replica.http.delete(f"/v1/jobs/{job.id}")
    until(lambda: messages(nats, prefix) == [0, 0, 1])  # The recent one may still get its record.
