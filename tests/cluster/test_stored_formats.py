"""What a cluster of each format stored in NATS must open, whole. Never remake these folders.

nats.json.gz has each JetStream stream as two shards left it when they were killed: its
configuration, its durable consumers, and its messages as [subject, base64]. They hold snapshots, a
log with every kind of message and command, finished jobs, and jobs that were running or queued.
expected.json has what the API answered just before.
"""

import asyncio
import base64
import gzip
import json
from pathlib import Path

import pytest

from densio_service import limits
from densio_service.cluster.nats.broker import connect
from densio_service.settings import Settings
from densio_service.storage.protocol import OLDEST_FORMAT
from tests.nats import Nats
from tests.replicas import Replicas
from tests.stored import assert_alike

PREFIX = "densio"


async def publish(url, streams):
    async with connect(Settings(nats=url)) as broker:
        for stream in streams:
            name = stream["config"]["name"]
            await call(broker, f"STREAM.CREATE.{name}", stream["config"])
            for subject, data in stream["messages"]:
                await broker.js.publish(subject, base64.b64decode(data))
            for consumer in stream["consumers"]:
                request = {"stream_name": name, "config": consumer}
                await call(broker, f"CONSUMER.CREATE.{name}.{consumer['name']}", request)


async def call(broker, method, request):
    reply = await broker.client.request(f"$JS.API.{method}", json.dumps(request).encode(), 60)
    assert "error" not in json.loads(reply.data)


@pytest.fixture(scope="module", params=[OLDEST_FORMAT])
def reopened(request, tmp_path_factory):
    """A client of a new replica on the stored messages, and the answers that it should give."""
    stored = Path(__file__).parents[1] / "stored" / f"cluster_{request.param}"
    streams = json.loads(gzip.decompress((stored / "nats.json.gz").read_bytes()))
    folder = tmp_path_factory.mktemp("stored")
    with (
        Nats(folder / "nats", nodes=1) as nats,
        Replicas(nats, folder, nats_prefix=PREFIX, job_expiry_seconds=1e10) as replicas,
    ):
        asyncio.run(publish(nats.url, streams))
        (replica,) = replicas.start("0/1")
        yield replica.http, json.loads((stored / "expected.json").read_text())
    assert replica.log.read_text() == ""


def test_streams_and_events_come_back_whole_and_go_on(reopened):
    http, expected = reopened
    for summary in expected["streams"]:  # `keep` takes its new default.
        history = http.get(f"/v1/streams/{summary['name']}").json()["history"]
        assert history["readings"] == min(summary["accepted"] + summary["missing"], summary["keep"])
        summary["keep"], _ = limits.KEEP, summary["declaration"].pop("keep", None)
    assert_alike(http.get("/v1/streams").json()["streams"], expected["streams"])
    assert_alike(http.get("/v1/events").json()["events"], expected["events"])
    for path, mean in expected["means"].items():
        assert http.get(path).json()["mean"] == pytest.approx(mean, rel=1e-9)
    retry = {"json": {"values": [2, None, 1]}, "headers": {"idempotency-key": "in the log"}}
    assert http.post("/v1/streams/markov/observations", **retry).json()["duplicate"] == 3
    assert http.post("/v1/streams/adaptive/observations", json={"value": 20}).json()["count"] == 703


def test_finished_jobs_keep_their_results_and_the_others_finish(reopened):
    http, expected = reopened
    separation = expected["separation"]
    assert http.get(separation["path"]).json()["result"]["mixing"] == separation["mixing"]
    found = http.get(f"{separation['path']}/sources").json()
    assert [found["times"][-1], found["sources"][-1]] == separation["last"]
    for job, mean in expected["unfinished"].items():
        fit = http.get(f"{job}?wait=170").json()["result"]
        assert (fit["mean"], fit["fit"]["count"]) == pytest.approx((mean, 100), abs=0.1)
