"""Events through the service: listed, pushed, grouped, and the same after a kill."""

import json
import signal
import time
from dataclasses import asdict

import numpy as np

import densio
from tests.nats import until


def steady(size=900, seed=0):
    return np.random.default_rng(seed).normal(20, 1, size).tolist()


def write(http, name, **body):
    return http.post(f"/v1/streams/{name}/observations", json=body).raise_for_status()


def events_of(http, name):
    return http.get(f"/v1/streams/{name}/events").json()["events"]


def subscribe(socket, **options):
    socket.send(json.dumps({"type": "subscribe", "view": "events"} | options))
    return json.loads(socket.recv(30))["last"]


def test_a_streams_events_are_the_librarys_however_it_is_written(http, name):
    values = [*steady(), 60, *steady(200, 1), *np.add(steady(100, 2), 2)]
    _, expected = densio.Monitor(densio.Adaptive()).update(values)
    write(http, name, values=values[:890])
    for value in values[890:920]:
        write(http, name, value=value)
    write(http, name, values=values[920:])
    outlier, shift = found = events_of(http, name)
    for event, theirs in zip(found, expected, strict=True):
        same = asdict(theirs).keys() - {"time", "since_time", "expected"}
        assert {k: getattr(theirs, k) for k in same & event.keys()}.items() <= event.items()
    assert (outlier["kind"], outlier["index"], outlier["live"]) == ("outlier", 900, True)
    assert outlier["expected"][0] < 20 < outlier["expected"][1] < 30
    assert outlier["message"].startswith("60 where 1")
    assert (shift["change"], round(shift["since"], -2)) == ("level", 1100)
    assert http.get(f"/v1/streams/{name}").json()["last_event"] == shift


def test_a_lone_reading_is_pushed_unasked_and_a_reconnect_fetches_what_it_missed(server, name):
    http = server.http
    for suffix in "ab":
        write(http, name + suffix, values=steady())
    with server.socket("/v1/ws") as socket:
        subscribe(socket, prefix=name)
        write(http, f"{name}a", value=99)
        first = json.loads(socket.recv(30))
    write(http, f"{name}b", value=-99)
    with server.socket("/v1/ws") as socket:
        subscribe(socket, prefix=name, after=first["last"])
        second = json.loads(socket.recv(30))
    assert [event["value"] for event in first["events"] + second["events"]] == [99, -99]
    listed = http.get(f"/v1/events?prefix={name}&after={first['last']}").json()
    assert ([event["value"] for event in listed["events"]], listed["missed"]) == ([-99], False)
    assert http.get("/v1/events?after=99999999").json()["missed"]


def test_no_live_event_is_lost_to_a_reset_or_to_their_number(http, name):
    write(http, name, values=steady())
    write(http, name, value=99)
    http.post(f"/v1/streams/{name}/reset")
    assert [event["value"] for event in http.get(f"/v1/events?stream={name}").json()["events"]] == [
        99
    ]
    values = steady(100_000, 3)
    times = [time.time()] * len(values)
    _, expected = densio.Monitor(densio.Adaptive(), false_events=1000).update(values, times)
    http.put(f"/v1/streams/{name}b", json={"false_events": 1000})
    write(http, f"{name}b", values=values, times=times)
    published = http.get(f"/v1/events?stream={name}b&limit=1000").json()["events"]
    assert [event["index"] for event in published] == [event.index for event in expected][-1000:]
    assert len(published) > len(events_of(http, f"{name}b")) == 100


def test_history_raises_no_live_event(http, name):
    values = [*steady(1500), 99, *steady(50)]
    write(http, f"{name}timed", values=values, times=list(range(len(values))))
    write(http, f"{name}untimed", values=values)
    write(http, f"{name}file", value=20)
    http.post(f"/v1/streams/{name}file/observations", content="\n".join(map(str, values)))
    export = http.get(f"/v1/streams/{name}untimed/export").content
    http.post(f"/v1/streams/{name}copy/import", content=export)
    for suffix in "timed", "untimed", "file", "copy":
        assert [(e["kind"], e["live"]) for e in events_of(http, name + suffix)] == [
            ("outlier", False)
        ]
    assert http.get(f"/v1/events?prefix={name}").json()["events"] == []


def test_the_list_sorts_by_surprise_and_a_stream_can_opt_out(http, name):
    http.put(f"/v1/streams/{name}c", json={"false_events": 0})
    for suffix, last in ("a", 20), ("b", 40), ("c", 24):
        write(http, name + suffix, values=steady())
        write(http, name + suffix, value=last)
    page, order = {"next": f"/v1/streams?prefix={name}&sort=surprise&limit=2"}, []
    while page["next"]:
        page = http.get(page["next"]).json()
        order += [(summary["name"][-1], summary["value"]) for summary in page["streams"]]
    assert order == [("b", 40), ("c", 24), ("a", 20)]
    write(http, f"{name}c", value=999)
    assert events_of(http, f"{name}c") == []


def test_events_and_groups_survive_kills_and_stops_with_their_ids(start):
    server, names = start(), [f"hall-{n}" for n in range(8)]
    for name in names:
        write(server.http, name, values=steady())
    server.http.post("/v1/observations", json=[{"stream": n, "value": 99} for n in names])
    server.restart(signal.SIGKILL)  # most likely before they were published
    published = server.http.get("/v1/events").json()
    assert [(event["id"], event["group"]) for event in published["events"]] == [
        (n, 1) for n in range(1, 9)
    ]
    assert [(group["size"], group["prefix"]) for group in published["groups"]] == [(8, "hall-")]
    for how in signal.SIGKILL, signal.SIGTERM:
        server.restart(how)
        assert server.http.get("/v1/events").json() == published


def test_a_replay_uses_the_sensitivity_that_was_logged(start):
    server = start(false_events=0)
    write(server.http, "s", values=[*steady(), 99, *steady(100)])
    server.settings = {}
    server.restart(signal.SIGKILL)
    assert events_of(server.http, "s") == []
    write(server.http, "s", value=999)
    assert [event["value"] for event in events_of(server.http, "s")] == [999]


def test_a_silence_is_listed_and_has_a_series_until_the_next_reading(start):
    http, pauses = start().http, [0.75] * 6
    for pause in [0, *pauses]:
        time.sleep(pause)
        write(http, "stops", value=1)
    (event,) = until(lambda: http.get("/v1/events").json()["events"])
    assert (event["stream"], event["kind"]) == ("stops", "silent")
    assert http.get("/v1/streams/stops").json()["silent"]
    assert 'densio_stream_silent_since_seconds{stream="stops"}' in http.get("/metrics").text
    write(http, "stops", value=1)
    assert not http.get("/v1/streams/stops").json()["silent"]
