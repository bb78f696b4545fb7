"""Incidents: how they open, escalate and close, what they say, and maintenance."""

import json
import math
import signal
import time

import numpy as np
import pytest

from densio_service import Client, limits
from densio_service.cli import main
from densio_service.core.assets import Assets
from densio_service.core.codec import encode
from densio_service.core.commands import Alert, Declare, Delete, Point, Reset
from densio_service.core.incidents import Incidents, IncidentsSnapshot
from densio_service.core.messages import Wording
from densio_service.core.reports import describe_incident
from densio_service.core.saving import snapshot_of
from densio_service.core.windows import Schedule
from densio_service.schema.events import StoredEvent, Transition
from densio_service.schema.incidents import Window
from tests.runtime import NOW, noise, running, seconds_before, with_runtime
from tests.service.test_runtime import live

CALM = noise(200, 20, seed=1)
"""An incident closes within so many calm readings."""


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


async def incidents(runtime):
    await runtime.source.publisher.publish()
    held = runtime.local.state.incidents
    return list(map(describe_incident, [*held.closed.values(), *held.open.values()]))


async def told(runtime):
    return [([e.kind for e in each.events], each.ending) for each in await incidents(runtime)]


async def schedule(runtime, start, end, prefix="s"):
    await runtime.committer.set_window("w", Window("w", prefix, start, end))


def test_an_incident_opens_escalates_and_closes_and_is_the_status(client, name):
    client.declare(name, limits=[None, 80], unit="°C", timezone="Asia/Tokyo")
    client.write(name, noise(900, 20))
    assert (client.summary(name).status, client.incidents(stream=name)) == (["normal"], [])
    client.write(name, 35)
    (opened,) = client.incidents("open", prefix=name)
    assert (opened.kind, opened.closed, client.summary(name).status) == (
        "outlier",
        None,
        ["outlier"],
    )
    client.write(name, 99)
    (escalated,) = client.incidents("open", prefix=name, severity="critical")
    assert (escalated.id, [event.value for event in escalated.events]) == (opened.id, [35, 99])
    assert escalated.message.startswith("99 °C is 19 °C above the limit of 80 °C, at ")
    assert escalated.message.endswith(" JST.")
    assert [(s.name, s.severity) for s in client.streams(name, status="limit")] == [
        (name, "critical")
    ]
    client.write(name, CALM)
    (closed,) = client.incidents(prefix=name, start="-1m")
    assert (closed.id, closed.status, closed.ending) == (opened.id, "closed", "recovered")
    assert closed.opened < closed.closed <= time.time()
    assert (client.summary(name).status, client.summary(name).severity) == (["normal"], None)
    assert client.incidents("open", prefix=name) == client.incidents(stream=name, end="-1m") == []
    assert len(client.events(name)) == len(client.fleet_events(stream=name).events) == 2


def test_limits_hold_from_the_first_reading_and_the_list_pages(client, http, name):
    client.set_defaults(name, limits=[0, None])
    client.write_many({f"{name}{n}": [-1.0] for n in range(5)})
    page, ids = {"next": f"/v1/incidents?prefix={name}&limit=2"}, []
    while page["next"]:
        page = http.get(page["next"]).json()
        ids[:0] = [incident["id"] for incident in page["incidents"]]
    assert ids == sorted(ids) == [incident.id for incident in client.incidents(prefix=name)]
    assert (len(ids), client.summary(f"{name}0").status) == (5, ["limit", "warming_up"])
    for bad in [1], [2, 1], ["low", 1]:
        assert http.put(f"/v1/streams/{name}0", json={"limits": bad}).status_code == 422


def test_an_incident_follows_a_rename_and_ends_with_its_stream(client, name):
    client.set_defaults(name, limits=[None, 80])
    client.write_many({name + suffix: [99.0] for suffix in ("deleted", "reset", "old", "replaced")})
    export = client.export_stream(f"{name}old")
    client.incidents()
    client.delete(f"{name}deleted")
    client.reset(f"{name}reset")
    assert client.rename(f"{name}old", f"{name}new").status[0] == "limit"
    for suffix in "replaced", "copy":
        assert client.import_stream(name + suffix, export, replace=True).severity is None

    def endings():
        return {each.stream[len(name) :]: each.ending for each in client.incidents(prefix=name)}

    removed = dict.fromkeys(["deleted", "reset", "old", "replaced"], "removed")
    assert endings() == removed | {"new": None}
    client.write(f"{name}new", CALM)
    client.write(f"{name}copy", 99)
    assert endings() == removed | {"new": "recovered", "copy": None}


def test_incidents_and_windows_survive_kills_and_are_backed_up(start, tmp_path, capsys):
    server = start()

    def run(*arguments):
        assert main([*arguments, "--url", server.url]) == 0
        return capsys.readouterr().out

    with Client(server.url) as client:
        client.set_defaults("", limits=[None, 80])
        (window,) = json.loads(run("maintenance", "serviced", "--to", "2h", "--json"))["windows"]
        client.write_many({"closes": np.r_[99, CALM], "stays": [99.0], "serviced": [99.0]})
        server.restart(signal.SIGKILL)
        before = client.incidents()
        assert {i.stream: i.status for i in before} == {"closes": "closed", "stays": "open"}
        server.restart(signal.SIGTERM)
        assert client.incidents() == before
        assert ("stays" in run("incidents"), "closes" in run("incidents")) == (True, False)
        assert "Back to normal" in run("incidents", "clo", "--closed")
        client.write("stays", CALM)
        assert client.incidents("open") == []
        run("backup", str(tmp_path / "saved"))
        for _ in "ends", "removes":
            run("maintenance", "--delete", window["id"])
        assert client.maintenance(ended=True) == []
        for _ in range(2):
            run("restore", str(tmp_path / "saved"))
        assert client.get("/v1/maintenance") == {"windows": [window]}
        assert window["id"] in run("maintenance")


@with_runtime
async def test_a_stream_is_not_normal_before_it_is_watched(runtime):
    await runtime.submit(Declare("off", {"false_events": 0}))
    await runtime.write(noise(500), name="off")
    assert (await runtime.summary("off")).status == ["unwatched"]
    for value in noise(500, 20):
        await runtime.write([value])
        if (status := (await runtime.summary()).status) != ["warming_up"]:
            break
    await runtime.write([99])
    assert (status, await told(runtime)) == (["normal"], [(["outlier"], None)])


@with_runtime
async def test_a_silence_is_an_incident_that_says_how_long_it_lasted(runtime):
    await live(runtime, 10, "s")
    await live(runtime, 89)
    (silence,) = await incidents(runtime)
    assert (
        silence.message == "No readings since 2027-01-15 08:00:10 UTC, where the usual gap is 1 s."
    )
    await runtime.write([1.0], [NOW - 9000])
    assert await incidents(runtime) == [silence]
    await live(runtime, 1, "s")
    (ended,) = await incidents(runtime)
    assert ended.message.endswith("08:01:40 UTC, after a silence of 1 min 30 s.")


@with_runtime
async def test_a_silence_escalates_an_incident_and_what_still_holds_opens_another(runtime):
    await runtime.submit(Declare("s", {"limits": [None, 0]}))
    await live(runtime, 10, "s")
    await live(runtime, 10)
    assert (await runtime.summary()).severity == "critical"
    await live(runtime, 1, "s")
    assert await told(runtime) == [(["limit", "silent"], "resumed"), (["limit"], None)]


@pytest.mark.parametrize(("goes_on", "expected"), [(99, [(["limit"], None)]), (20, [])])
@with_runtime
async def test_history_opens_no_incident_until_a_live_reading_bears_it_out(
    runtime, goes_on, expected
):
    await runtime.submit(Declare("s", {"limits": [None, 80]}))
    await runtime.write([*noise(600, 20), 99], seconds_before(NOW - 1000, 601))
    assert (await told(runtime), (await runtime.summary()).status) == ([], ["normal"])
    await runtime.write([goes_on])
    assert await told(runtime) == expected


@with_runtime
async def test_an_hourly_batch_that_ends_past_a_limit_opens_an_incident(runtime):
    await runtime.submit(Declare("s", {"limits": [None, 80]}))
    await runtime.write(np.r_[noise(10, 20), noise(50, 99)], seconds_before(NOW, 60, 60))
    assert await told(runtime) == [(["limit"], None)]


@with_runtime
async def test_relearning_neither_closes_an_incident_nor_opens_one(runtime):
    await runtime.submit(Declare("s", {"limits": [None, 80]}))
    await runtime.write([*noise(600, 20), 99], seconds_before(NOW, 601))
    before, learner = await incidents(runtime), (await runtime.stream()).learner
    await runtime.write([97, 98], [NOW - 400.5, NOW - 300.5])
    await runtime.settle()
    assert (await runtime.stream()).learner is not learner
    await runtime.write([99.5])
    assert await incidents(runtime) == before
    await runtime.write(CALM)
    assert await told(runtime) == [(["limit"], "recovered")]


@with_runtime
async def test_maintenance_raises_nothing_and_teaches_nothing(runtime):
    await runtime.write(noise(900, 20))
    await schedule(runtime, NOW + 10, NOW + 100)
    runtime.seconds += 20
    await runtime.write(np.r_[noise(100, 0), noise(300, 20)])
    assert (await runtime.summary()).status == ["maintenance"]
    await runtime.write([0], name="other")
    assert "maintenance" not in (await runtime.summary("other")).status
    runtime.seconds += 100
    await runtime.write(CALM)
    assert (await runtime.stream()).learner.events == []
    await runtime.write([0])
    assert await told(runtime) == [(["outlier"], None)]


@with_runtime
async def test_what_outlasts_maintenance_is_raised_when_it_ends(runtime):
    await runtime.submit(Declare("s hot", {"limits": [None, 0]}))
    await schedule(runtime, NOW, NOW + 60.5)
    await live(runtime, 10, "s hot", "s quiet")
    await live(runtime, 50, "s hot")
    assert await told(runtime) == []
    await live(runtime, 1, "s hot")
    assert await told(runtime) == [(["limit"], None)]
    await live(runtime, 7, "s hot")
    assert await told(runtime) == [(["limit"], None), (["silent"], None)]


@with_runtime
async def test_past_maintenance_covers_history_and_relearning(runtime):
    values, times = noise(900, 20), seconds_before(NOW - 1000, 900)
    values[[500, 800]] = 99, 90
    await schedule(runtime, times[500], times[500])
    await runtime.write(values[1:], times[1:])
    await runtime.write(values[:1], times[:1])
    for _ in range(2):
        assert [event.time for event in (await runtime.stream()).learner.events] == [times[800]]
        await runtime.settle()


@pytest.mark.parametrize("seed", range(3))
@with_runtime
async def test_batching_changes_nothing_across_history_and_maintenance(runtime, seed):
    rng, times = np.random.default_rng(seed), seconds_before(NOW, 900, 2)
    values = noise(900, 20, seed) + 70 * np.repeat(rng.random(30) < 0.4, 30)
    await runtime.committer.set_default("", {"limits": [None, 80]})
    await schedule(runtime, *np.sort(rng.choice(times[400:], 2)).tolist(), prefix="")
    await runtime.write(values, times, name="whole")
    for part in np.split(np.arange(900), np.unique(rng.integers(1, 900, 200))):
        await runtime.write(values[part], times[part], name="parts")
    whole, parts = [snapshot_of(await runtime.stream(name)) for name in ("whole", "parts")]
    assert whole.events
    for field in "events", "outbox", "incident", "monitor":
        assert encode(getattr(whole, field)) == encode(getattr(parts, field))


@pytest.mark.parametrize("command", [Delete, Reset])
@with_runtime
async def test_an_incident_closes_although_a_crash_followed_its_streams_end(runtime, command):
    await runtime.submit(Declare("s", {"limits": [None, 0]}))
    await runtime.submit(Point("s", 1.0, math.nan))
    assert await told(runtime) == [(["limit"], None)]
    await runtime.submit(command("s"))
    await runtime.checkpointer.save()
    await runtime.storage.aclose()
    async with running(runtime.folder) as restarted:
        assert await told(restarted) == [(["limit"], "removed")]


def test_a_closing_that_comes_again_closes_no_later_incident_and_all_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "CLOSED_INCIDENTS", 2)
    held = Incidents(IncidentsSnapshot())

    def changed(event):
        return [(each.id, each.status) for each in held.apply(Alert("s", event), Assets({}), 0)]

    def event(n, opens):
        return Transition("outlier", n, NOW + n, NOW + n, True, severity="info", opens=opens)

    closing = event(0, True).closing("recovered", NOW, NOW)
    assert changed(event(0, True)) + changed(closing) == [(1, "open"), (1, "closed")]
    assert changed(event(1, True)) + changed(closing) == [(2, "open")]
    assert changed(event(2, True)) == [(2, "closed"), (3, "open")]
    for n in range(3, 50):
        changed(event(n, opens=n == 3))
    assert [*held.closed] == [2, 3]
    assert [each.index for each in held.open["s"].events] == [3, *range(31, 50)]


def test_a_schedule_covers_what_its_windows_do_and_drops_the_oldest(monkeypatch):
    monkeypatch.setattr(limits, "WINDOWS", 30)
    rng, schedule, times = np.random.default_rng(0), Schedule(), np.arange(200.0)
    for n, start in enumerate(np.sort(rng.integers(0, 190, 40)).tolist()):
        prefix = ["", "a", "ab", "b"][n % 4]
        schedule = schedule.changed(str(n), Window(str(n), prefix, start, start + n % 7))
    assert (len(schedule.windows), "0" in schedule.windows) == (30, False)
    for name in "a", "abc", "c":
        windows = [w for w in schedule.windows.values() if name.startswith(w.prefix)]
        expected = [any(w.start <= t <= w.end for w in windows) for t in times]
        assert schedule.spans_of(name).cover(times).tolist() == expected


def test_maintenance_is_listed_ended_and_checked(client, http, name):
    later = client.add_maintenance(name, start="1h", end="2h")
    now = client.add_maintenance(name, end="30m")
    assert (round(now.end - now.start), round(later.start - now.end)) == (1800, 1800)
    client.declare(name, limits=[None, 0])
    client.write(name, 1)
    assert [w for w in client.maintenance() if w.prefix == name] == [now, later]
    assert [summary.name for summary in client.streams(name, status="maintenance")] == [name]
    for window in now, later:
        client.delete_maintenance(window.id)
    assert [w.id for w in client.maintenance(ended=True) if w.prefix == name] == [now.id]
    assert (
        [w for w in client.maintenance() if w.prefix == name] == client.incidents(stream=name) == []
    )
    client.write(name, 1)
    assert len(client.incidents(stream=name)) == 1
    assert http.delete(f"/v1/maintenance/{later.id}").status_code == 404
    for field, bad in ("to", "-1h"), ("to", None), ("from", "soon"), ("prefix", "\n"), ("til", 1):
        refused = http.post("/v1/maintenance", json={"prefix": name, "to": "1h", field: bad})
        assert (refused.status_code, field in refused.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        (
            "outlier",
            {"value": 9.0, "expected": (17.04, 23.0)},
            "9 kPa where 17 to 23 kPa was expected: 8.04 kPa too low, at {at}.",
        ),
        ("outlier", {"value": "jam"}, "'jam' was not expected, at {at}."),
        (
            "limit",
            {"value": 1000.25, "expected": (1000.5, None)},
            "1000.25 kPa is 0.25 kPa below the limit of 1000.5 kPa, at {at}.",
        ),
        (
            "shift",
            {"change": "level", "before": 65.2, "after": 14.0},
            "The level fell by 51.2 kPa, from 65.2 to 14 kPa, at about {since}.",
        ),
        (
            "shift",
            {"change": "level", "before": 50.0, "after": 10.0, "expected": (45.0, 55.0)},
            "The level is 10 kPa, 40 kPa below the 50 kPa that is usual at this hour,"
            " since {since}.",
        ),
        ("stuck", {"value": 21.5}, "Stuck at 21.5 kPa for 1 h 30 min, since {since}."),
        ("code", {"value": -999.0}, "The error code -999 in place of readings, since {since}."),
    ],
)
def test_a_message_has_the_size_the_unit_and_the_local_time(kind, fields, message):
    event = StoredEvent(kind, 0, NOW, NOW, True, since_time=NOW - 5400, **fields)
    clock = {"at": "2027-01-15 09:00:00 CET", "since": "2027-01-15 07:30:00 CET"}
    assert Wording("kPa", "Europe/Berlin").event(event) == message.format(**clock)
