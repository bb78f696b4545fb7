"""Assets on real servers."""

import json
import signal
import time

import numpy as np
import pytest

import densio
from densio_service import Client
from densio_service.cli import main
from tests.machines import machine
from tests.nats import until
from tests.receiver import Webhook

CALM = 1500


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


def send(client, prefix, rows, times):
    for column, values in enumerate(rows.T):
        client.write(f"{prefix}/{column}", values, times=times)


def recent_times(count):
    return time.time() // 1 - np.arange(count, 0, -1) / 4


def test_it_learns_history_at_once_and_follows_as_the_library_does(client, http, name):
    rows, times = machine(900), recent_times(900)
    send(client, name, rows[:700], times[:700])
    client.write(f"{name}/state", ["on", "off"])
    client.declare(f"{name}/heading", wraps=360)
    client.write(f"{name}/heading", [359, 1])
    declared = client.declare_asset(name, prefix=f"{name}/")
    assert (declared.members, declared.count) == ([f"{name}/{n}" for n in range(5)], 700)
    assert declared.left_out == 1
    send(client, name, rows[700:], times[700:])
    view, network = client.asset(name), densio.Network()
    network.update(rows)
    assert (view.count, view.time, view.status) == (900, times[-1], "normal")
    assert [sensor.value for sensor in view.sensors] == rows[-1].tolist()
    assert view.sensors[2].expected == network.expected(2).ppf(0.5)
    assert view.dependences[0].strength == network.dependencies()[0].strength
    expected = http.get(f"/v1/assets/{name}/expected", params={"stream": f"{name}/2"}).json()
    assert expected["std"] == network.expected(2).std()
    assert name in [asset.name for asset in client.assets()]
    client.delete_asset(name)
    assert http.get(f"/v1/assets/{name}").status_code == 404
    assert client.summary(f"{name}/0").count == 900


def test_a_sensor_that_leaves_the_others_is_the_first_suspect(client, name):
    rows, times = machine(CALM + 400), recent_times(CALM + 400)
    rows[CALM : CALM + 60, 3] = rows[100:160, 3]
    client.declare(f"{name}/3", unit="bar")
    client.set_defaults(name, false_events=0)  # The members raise nothing of their own.
    send(client, name, rows[:CALM], times[:CALM])
    client.declare_asset(name, [f"{name}/{n}" for n in range(5)])
    send(client, name, rows[CALM : CALM + 60], times[CALM : CALM + 60])
    (incident,) = client.incidents(prefix=name)
    assert (incident.asset, incident.status) == (name, "open")
    first = incident.suspects[0]
    assert (first.stream, first.unit) == (f"{name}/3", "bar")
    assert first.value in rows[CALM:, 3]
    assert f"{name}/3 read" in incident.message
    assert client.fleet_events(prefix=name).events[-1].asset == name
    send(client, name, rows[CALM + 60 :], times[CALM + 60 :])
    assert [each.status for each in client.incidents(prefix=name)] == ["closed"]
    client.delete_defaults(name)
    client.delete_asset(name)


def test_one_fault_gives_one_notice_and_outlives_a_kill(start):
    rows, times = machine(CALM + 400), recent_times(CALM + 400)
    rows[CALM : CALM + 5] += 40 * rows.std(axis=0)
    with Webhook() as webhook:
        server = start(notify=webhook.url)
        with Client(server.url) as client:
            client.set_defaults("", false_events=0)  # so that chance raises none in the calm
            send(client, "pump", rows[:CALM], times[:CALM])
            client.delete_defaults("")
            client.declare_asset("pump", prefix="pump/")
            send(client, "pump", rows[CALM : CALM + 5], times[CALM : CALM + 5])
            until(lambda: webhook.taken)
            (incident,), before = client.incidents(), client.asset("pump")
        assert {event.stream for event in incident.events} == {"pump", *before.members}
        for how in signal.SIGKILL, signal.SIGTERM:
            server.restart(how)
            with Client(server.url) as client:
                assert (client.incidents(), client.asset("pump")) == ([incident], before)
        with Client(server.url) as client:
            send(client, "pump", rows[CALM + 5 :], times[CALM + 5 :])
        until(lambda: webhook.taken[-1]["message"].startswith("Closed"))
    notices = {(body["title"], body["message"].split(",")[0]) for body in webhook.taken}
    assert notices == {(f"pump: incident {incident.id}", what) for what in ("Opened", "Closed")}


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({}, "either `prefix` or `streams`"),
        ({"streams": ["a"]}, "at least 2"),
        ({"streams": ["a", "a"]}, "once"),
        ({"streams": ["a", "\tb"]}, "printable"),
        ({"streams": [str(n) for n in range(65)]}, "64"),
    ],
)
def test_a_bad_declaration_is_refused_by_its_cause(embedded, name, declaration, cause):
    reply = embedded.http.put(f"/v1/assets/{name}", json=declaration)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_a_full_asset_keeps_its_members(client, http, name):
    def add(*numbers):
        http.post("/v1/observations", json=[{"stream": f"{name}/{n}", "value": 1} for n in numbers])

    add(*range(100, 164))
    members = client.declare_asset(name, prefix=f"{name}/").members
    add(0)
    assert (client.asset(name).members, client.asset(name).left_out) == (members, 1)
    reply = http.put(f"/v1/assets/{name}", json={"prefix": f"{name}/"})
    assert reply.status_code == 422
    assert "matches 65" in reply.json()["detail"]
    client.delete_asset(name)


def test_sources_keep_their_place_and_are_pushed(client, server, name):
    rng = np.random.default_rng(1)
    truth = np.column_stack([np.sin(np.arange(1200) / 5), rng.laplace(size=1200)])
    rows, times = truth @ [[1, 0.6], [0.5, -1]], recent_times(1200)
    send(client, name, rows[:-1], times[:-1])
    client.declare_asset(name, prefix=f"{name}/")
    found = client.asset_sources(name, limit=300)
    correlations = np.corrcoef(np.array(found.sources).T, truth[-301:-1].T)[:2, 2:]
    assert np.abs(correlations).max(axis=0).min() > 0.99
    views = client.subscribe_assets(name, rate=100)
    assert next(views).count == 1199
    with server.socket("/v1/ws") as socket:
        socket.send(json.dumps({"type": "subscribe", "asset": name, "view": "sources"}))
        pushed = next(m for m in map(json.loads, socket) if m["type"] == "sources")
    np.testing.assert_allclose(pushed["mixing"], found.mixing)
    send(client, name, rows[-1:], times[-1:])
    assert next(views).count == 1200
    views.close()
    client.delete_asset(name)


def test_the_command_line_declares_shows_backs_up_and_restores(start, tmp_path, capsys):
    def run(*arguments):
        assert main([*arguments, "--url", server.url]) == 0
        return capsys.readouterr().out

    server, backup = start(), str(tmp_path / "backup")
    with Client(server.url) as client:
        client.set_defaults("", keep=100)  # Too few to relearn from.
        client.declare_asset("a/b", prefix="p/")
        rows, times = machine(400), recent_times(400)
        for part in np.split(np.arange(400), 4):
            send(client, "p", rows[part], times[part])
            before = client.asset("a/b")
        assert before.count == 400
        assert "goes with" in run("asset", "a/b")
        assert "source 0" in run("asset", "pair", "p/0", "p/1", "--sources")
        run("backup", backup)
        run("asset", "a/b", "--delete")
        assert "a/b" not in run("asset")
        run("restore", backup)
        assert client.asset("a/b") == before
        export = json.loads(client.export_asset("a/b"))
    progress, arrays = export["state"]["progress"], export["state"]["arrays"]
    for damage in (
        {"progress": progress | {"members": progress["members"][1:]}},
        {"arrays": arrays | {"centre": arrays["unit"]}},
    ):
        damaged = export | {"state": export["state"] | damage}
        reply = server.http.post("/v1/assets/c/import", json=damaged)
        assert (reply.status_code, server.http.get("/v1/assets/c").status_code) == (422, 404)
