"""What only shows with several replicas. tests/service runs the whole API against them too."""

import asyncio
import json
import signal
import time
import uuid
from functools import partial

import numpy as np
import pytest
from nats.errors import NoRespondersError

import densio
from densio_service import Client
from densio_service.asset_names import address_of
from densio_service.cluster.nats.broker import connect
from densio_service.core.learner import CHUNK_READINGS
from densio_service.core.shards import PARTITIONS, Shard, partition_of, shard_of
from densio_service.settings import Settings
from densio_service.storage.protocol import FORMAT
from tests.machines import machine
from tests.nats import Nats, until
from tests.replicas import Replicas
from tests.writers import HastyServer, Writers

NAMES = [f"s{n}" for n in range(24)]
rng = np.random.default_rng(0)


@pytest.fixture
def replicas(shared_nats, tmp_path):
    with Replicas(shared_nats, tmp_path) as replicas:
        yield replicas


@pytest.fixture(scope="module")
def servers(shared_nats, tmp_path_factory):
    """One replica of shard 0 and two of shard 1, for tests that keep to names of their own."""
    with Replicas(shared_nats, tmp_path_factory.mktemp("replicas")) as replicas:
        yield replicas.start("0/2", "1/2", "1/2")


def write_all(server, size=50):
    rows = [{"stream": name, "value": x} for name in NAMES for x in rng.normal(size=size)]
    assert server.http.post("/v1/observations", json=rows).json()["accepted"] == len(rows)


def exports(server):
    names = [summary["name"] for summary in server.http.get("/v1/streams").json()["streams"]]
    return {name: server.http.get(f"/v1/streams/{name}/export").content for name in names}


def held(server):
    lines = server.http.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("densio_streams "))


def name_in(shard, shards):
    """A new name that this shard holds."""
    while shard_of(name := uuid.uuid4().hex, shards) != shard:
        pass
    return name


@pytest.mark.parametrize("count", range(1, PARTITIONS + 1))
def test_shards_divide_the_partitions(count):
    shards = [Shard(number, count) for number in range(count)]
    assert [p for shard in shards for p in shard.partitions] == list(range(PARTITIONS))
    assert all(partition_of(n) in shards[shard_of(n, count)].partitions for n in NAMES)
    assert [shard.overlaps(shards[0]) for shard in shards] == [True] + [False] * (count - 1)


def test_any_replica_reads_what_any_other_acknowledged(servers):
    names, before = (name_in(0, 2), name_in(1, 2)), list(map(held, servers))
    for count in range(1, 61):
        writer, reader = rng.choice(servers, 2, replace=False)
        for name in names:
            writer.http.post(f"/v1/streams/{name}/observations", json={"value": count % 7})
            assert reader.http.get(f"/v1/streams/{name}/pdf").json()["count"] == count
    assert [held(server) for server in servers] == [count + 1 for count in before]


def test_changing_the_number_of_shards_loses_nothing(replicas):
    log = partial(replicas.stored, "log")
    two = replicas.start("0/2", "1/2", snapshot_bytes=1)
    until(lambda: write_all(two[0], 1000) or log()["first_seq"] > 1)
    two[1].http.delete("/v1/streams/s0")
    three = replicas.start("0/3", "1/3", "2/3", snapshot_bytes=1)
    for server in two[0], three[2]:  # Both layouts serve at once.
        write_all(server)
    three[0].http.delete("/v1/streams/s1")
    before = exports(two[0])
    assert exports(three[1]) == before
    assert sum(map(held, three)) == len(before) == len(NAMES) - 1 > max(map(held, three))
    for server in two:
        server.stop(signal.SIGKILL)
    end = log()["last_seq"]
    filler = {"url": "/v1/streams/s1/observations", "json": {"values": [1] * 200_000}}
    until(lambda: three[0].http.post(**filler).raise_for_status() and log()["first_seq"] > end)
    three[0].http.delete("/v1/streams/s1")
    for server in three:
        server.stop(signal.SIGKILL)
    assert exports(replicas.start("0/1")[0]) == before


def test_histories_outlast_a_change_of_layout_under_writers(shared_nats, tmp_path):
    with Replicas(shared_nats, tmp_path, HastyServer, snapshot_bytes=1) as replicas:
        two = replicas.start("0/2", "1/2")
        with Writers(4, two) as writers:
            (one,) = replicas.start("0/1")
            writers.urls.append(one.url)
            writers.progress(30)
            del writers.urls[:2]
            for server in two:
                server.stop(signal.SIGKILL)
            writers.progress(10)
        for writer in writers:
            assert one.http.get(writer.path).json()["history"]["bytes"]
            writer.verify([one])


def test_all_shards_keep_to_one_budget(replicas):
    """Each shard's history is within it alone."""
    front, _ = replicas.start("0/2", "1/2", max_history_bytes=10**6)
    sizes = {name_in(0, 2): 110_000, name_in(1, 2): 110_000, name_in(1, 2): 5000}
    for name, size in sizes.items():
        values = rng.normal(size=size).tolist()
        front.http.post(f"/v1/streams/{name}/observations", json={"values": values})

    def histories():
        return [front.http.get(f"/v1/streams/{name}").json()["history"] for name in sizes]

    def is_within_budget():
        stored = [history["bytes"] for history in histories()]
        return all(stored) and sum(stored) <= 10**6

    until(is_within_budget, 60)
    until(lambda: replicas.stored("history")["bytes"] < 1.02 * 10**6, 60)
    assert [history["readings"] for history in histories()] == [55_000, 55_000, 5000]


def test_a_released_replica_finds_no_peer_that_it_could_not_understand(servers):
    async def discover(suffix):
        settings = Settings(**{key: servers[0].settings[key] for key in ("nats", "nats_prefix")})
        async with connect(settings) as broker:
            return await broker.client.request(f"{broker.prefix}.shard.0.2{suffix}", timeout=30)

    assert b".replica." in asyncio.run(discover(f".format{FORMAT}")).data
    with pytest.raises(NoRespondersError):
        asyncio.run(discover(""))


def test_a_reused_key_is_refused_by_the_shard_that_knows_it(servers):
    front, name = servers[0], name_in(1, 2)

    def write(value):
        rows = [{"stream": name, "value": value}]
        return front.http.post("/v1/observations", json=rows, headers={"idempotency-key": "k"})

    assert [write(value).status_code for value in (1, 1, 2)] == [200, 200, 422]


def test_a_missing_shard_refuses_only_its_own_streams(replicas):
    (first,) = replicas.start("0/2")
    names = name_in(0, 2), name_in(1, 2)
    here, there = (f"/v1/streams/{name}/observations" for name in names)
    refused = first.http.post(there, json={"value": 1})
    assert refused.status_code == 503
    assert refused.json()["detail"].startswith("No replica of shard 1/2 answers. Nothing was")
    assert first.http.post(here, json={"value": 1}).is_success
    assert first.http.get("/v1/streams").status_code == 503
    both = [{"stream": name, "value": 1} for name in names]
    assert "may have been stored" in first.http.post("/v1/observations", json=both).json()["detail"]
    table = {"content": "v\n1\n2\n", "headers": {"content-type": "text/csv"}}
    assert [first.http.post(path, **table).status_code for path in (here, there)] == [200, 503]
    assert first.http.get(here.removesuffix("/observations")).json()["count"] == 4
    replicas.start("1/2")
    assert first.http.post(there, json={"value": 1}).json()["count"] == 1


def test_pushes_and_events_reach_a_socket_on_another_shard_once(servers):
    front, *owners = servers
    name = name_in(1, 2)
    write = f"/v1/streams/{name}/observations"
    owners[0].http.post(write, json={"values": rng.normal(size=900).tolist()})
    with front.socket(f"/v1/streams/{name}/ws") as pdfs, front.socket("/v1/ws") as events:
        events.send(json.dumps({"type": "subscribe", "view": "events"}))
        assert json.loads(events.recv(30))["type"] == "subscribed"
        assert json.loads(pdfs.recv(30))["count"] == 900
        owners[1].http.post(write, json={"value": 1000})
        assert json.loads(pdfs.recv(30))["count"] == 901
        pushed = (
            each
            for text in iter(partial(events.recv, 30), None)
            for each in json.loads(text)["events"]
        )
        event = next(each for each in pushed if each["stream"] == name)
    assert (event["stream"], event["kind"], event["index"]) == (name, "outlier", 900)
    for server in front, *owners:
        events = server.http.get("/v1/events").json()["events"]
        assert [each for each in events if each["stream"] == name] == [event]


def test_one_nats_node_is_enough_and_large_things_pass(tmp_path):
    with Nats(tmp_path / "nats", nodes=1) as nats, Replicas(nats, tmp_path) as replicas:
        front, owner = replicas.start("0/2", "1/2")
        stream, values = f"/v1/streams/{name_in(1, 2)}", rng.normal(size=300_000)
        front.http.put(stream, json={"keep": 100_000})
        reply = front.http.post(
            f"{stream}/observations?scores=true",
            content=values.tobytes(),
            headers={"content-type": "application/octet-stream"},
        )
        assert len(reply.json()["tail"]) == len(values)
        owner.restart(signal.SIGKILL)
        recent = front.http.get(f"{stream}/observations?limit=100000").json()["values"]
        assert recent == values[-100_000:].tolist()


def test_a_large_batch_is_scored_whole_by_either_shard(servers):
    server = servers[0]
    values = rng.normal(size=80 * CHUNK_READINGS)
    for shard in 0, 1:
        path = f"/v1/streams/{name_in(shard, 2)}/observations?scores=true"
        tails = server.http.post(path, json={"values": values.tolist()}).json()["tail"]
        np.testing.assert_equal(np.array(tails, float), densio.Adaptive().update(values))


def test_an_asset_is_watched_while_the_shard_of_a_member_is_down(replicas):
    own, other = replicas.start("0/2", "1/2")
    asset = next(name for name in NAMES if shard_of(address_of(name), 2) == 0)
    members = [name_in(shard, 2) for shard in (0, 0, 0, 0, 1)]
    rows, times = machine(820), time.time() - np.arange(820, 0, -1) / 4
    rows[800:, 1] += 3
    with Client(own.url) as client:
        for name, values in zip(members, rows.T, strict=True):
            client.write(name, values[:700], times=times[:700])
        client.declare_asset(asset, members)
        other.stop()
        for name, values in zip(members[:4], rows.T, strict=False):
            client.write(name, values[700:], times=times[700:])
        until(lambda: client.asset(asset).count == 820)
        view = client.asset(asset)
    assert (view.members, view.sensors[4].value) == (members, None)
    assert (view.last_event.live, view.last_event.suspects[0].stream) == (True, members[1])
