"""Managing many streams: defaults by prefix, units and renaming."""

import signal

import numpy as np

from tests.nats import until


def write(http, name, values):
    return http.post(f"/v1/streams/{name}/observations", json={"values": values}).json()


def summary(http, name):
    return http.get(f"/v1/streams/{name}").json()


def put_default(http, prefix, **fields):
    return http.put("/v1/defaults", params={"prefix": prefix}, json=fields).raise_for_status()


def test_the_longest_prefix_wins_by_field_and_a_streams_own_over_all(http, name):
    for suffix in "a1", "a2", "a3", "b":
        write(http, name + suffix, [1, 2, 3])
    http.put(f"/v1/streams/{name}a2", json={"keep": 7})
    put_default(http, f"{name}a", keep=2)
    put_default(http, name, keep=50)
    put_default(http, name, unit="°C")
    write(http, f"{name}a4", [1])
    found = [summary(http, name + suffix) for suffix in ("a1", "a2", "a3", "a4", "b")]
    assert [(each["keep"], each["unit"]) for each in found] == [(n, "°C") for n in (2, 7, 2, 2, 50)]
    assert http.get(f"/v1/streams/{name}a1/observations").json()["values"] == [2, 3]
    listed = http.get("/v1/defaults").json()["defaults"]
    assert {"prefix": name, "declaration": {"keep": 50, "unit": "°C"}} in listed
    statuses = [http.delete(f"/v1/defaults?prefix={name}a").status_code for _ in range(2)]
    assert (statuses, summary(http, f"{name}a1")["keep"]) == ([204, 404], 50)


def test_a_default_model_is_for_new_and_reset_streams(http, name):
    write(http, f"{name}old", [1.5])
    put_default(http, name, edges=[0], half_life=9)
    put_default(http, f"{name}gear", states=[1, 2])
    assert write(http, f"{name}gear", [1, 3])["rejected"] == 1
    write(http, f"{name}new", [1.5])
    assert http.put(f"/v1/streams/{name}own", json={"model": "adaptive"}).status_code == 201
    models = [summary(http, name + suffix)["model"] for suffix in ("old", "new", "own")]
    assert (models, summary(http, f"{name}old")["count"]) == (["adaptive", "markov", "adaptive"], 1)
    assert http.post(f"/v1/streams/{name}old/reset").json()["model"] == "markov"


def test_defaults_survive_a_kill_and_a_stop(start):
    server = start()
    write(server.http, "hall-before", [1, 2, 3])
    put_default(server.http, "hall", keep=2, edges=[0])
    write(server.http, "hall-after", [1, 2, 3])
    before = server.http.get("/v1/streams").json()
    for how in signal.SIGKILL, signal.SIGTERM:
        server.restart(how)
        assert server.http.get("/v1/streams").json() == before
    write(server.http, "hall-later", [1])
    assert summary(server.http, "hall-later")["keep"] == 2


def test_a_renamed_or_imported_stream_has_all_its_history(http, name):
    values = np.random.default_rng(0).normal(size=40_000).tolist()
    write(http, name, values)
    until(lambda: summary(http, name)["history"]["bytes"])
    write(http, name, [1.5])
    pdf = http.get(f"/v1/streams/{name}/pdf").json()["pdf"]
    export = http.get(f"/v1/streams/{name}/export").json()
    assert http.post(f"/v1/streams/{name}copy/import", json=export).status_code == 201
    assert http.post(f"/v1/streams/{name}/rename?to={name}copy").status_code == 409
    old = name
    for new in f"{name}a", f"{name}b", f"{name}d":
        assert http.post(f"/v1/streams/{old}/rename?to={new}").json()["name"] == new
        assert http.get(f"/v1/streams/{old}").status_code == 404
        old = new
    for each in old, f"{name}copy":
        found = http.get(f"/v1/streams/{each}/observations?limit=100000").json()
        assert found["values"] == [*values, 1.5]
        assert http.get(f"/v1/streams/{each}/pdf").json()["pdf"] == pdf
    for chunks in [], export["chunks"][::-1], ["AAAA"] * len(export["chunks"]):
        refused = http.post(f"/v1/streams/{name}bad/import", json=export | {"chunks": chunks})
        assert refused.status_code == 422


def test_a_stream_that_leaves_a_prefix_keeps_its_long_history(start):
    http = start().http
    put_default(http, "long", keep=2_000_000, edges=[0])
    for _ in range(2):
        headers = {"content-type": "application/octet-stream"}
        http.post("/v1/streams/long/observations", content=bytes(8 * 600_000), headers=headers)
    moved = http.post("/v1/streams/long/rename?to=other").json()
    assert (moved["keep"], moved["history"]["readings"]) == (2_000_000, 1_200_000)
