"""What a stream may declare of its sensor, at any time."""

import signal

import numpy as np
import pytest

from densio_service.core.commands import Declare
from tests.runtime import NOW, noise, seconds_before, with_runtime


@pytest.mark.parametrize("model", [{}, {"edges": [0]}, {"states": [1, 3]}])
def test_a_declared_missing_value_is_kept_in_history_and_left_out_of_all_else(http, stream, model):
    http.put(stream, json={"missing": [-999]} | model)
    http.post(f"{stream}/observations", json={"values": [1, 3] * 20})
    reply = http.post(f"{stream}/observations", json={"value": -999}).json()
    assert (reply["accepted"], reply["missing"], reply["count"]) == (0, 1, 40)
    assert http.get(stream).json()["value"] is None
    assert http.get(f"{stream}/observations?limit=1").json()["values"] == [-999]
    assert http.get(f"{stream}/observations?points=1").json()["min"] == [1]
    assert http.get(f"{stream}/pdf?from=-1h").json()["mean"] == pytest.approx(2)
    assert http.get(f"{stream}/pdf?x=0").json()["cdf"] == [0]


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({"timezone": "Europe/Atlantis"}, "no time zone 'Europe/Atlantis'"),
        ({"timezone": "../../etc/passwd"}, "no time zone"),
        ({"bounds": [5, 1]}, "low below high"),
        ({"bounds": [0]}, "bounds"),
        ({"wraps": -360}, "wraps"),
        ({"wraps": 1e300}, "length of a turn"),
        ({"missing": list(range(33))}, "32"),
    ],
)
def test_a_bad_declaration_is_refused_by_its_cause(embedded, stream, declaration, cause):
    reply = embedded.http.put(stream, json=declaration)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_a_default_for_numbers_leaves_labels_alone(http, name):
    fields = {"timezone": "Asia/Tokyo", "bounds": [0, None], "missing": [0], "wraps": 0}
    http.put("/v1/defaults", params={"prefix": name}, json=fields)
    reply = http.post(f"/v1/streams/{name}/observations", json={"values": ["on", "off", "on"]})
    assert reply.json()["accepted"] == 3
    assert http.get(f"/v1/streams/{name}/pdf?from=-1h").json()["count"] == 3
    http.delete("/v1/defaults", params={"prefix": name})


def test_the_servers_zone_is_the_weakest_default_and_follows_the_setting(start):
    def zone(server, name):
        summary = server.http.get(f"/v1/streams/{name}").json()
        return (summary["defaults"] | summary["declaration"]).get("timezone")

    server = start(timezone="Europe/Berlin")
    server.http.put("/v1/defaults?prefix=ny/", json={"timezone": "America/New_York"})
    server.http.post("/v1/observations", json=[{"stream": s, "value": 1} for s in ("a", "ny/a")])
    assert [zone(server, "a"), zone(server, "ny%2Fa")] == ["Europe/Berlin", "America/New_York"]
    server.stop(signal.SIGKILL)
    server = start()
    server.http.post("/v1/streams/a/observations", json={"value": 2})
    assert [zone(server, "a"), zone(server, "ny%2Fa")] == [None, "America/New_York"]


@with_runtime
async def test_history_knows_which_times_were_the_senders(runtime):
    await runtime.write(noise(700), seconds_before(NOW, 700))
    await runtime.write(noise(300))
    await runtime.archive()
    await runtime.write([1.0])
    await runtime.write([2.0], [NOW + 10])
    assert len((await runtime.stream()).history.manifest) == 1
    is_timed = ~np.isnan((await runtime.history()).given_times)
    assert is_timed.tolist() == [True] * 700 + [False] * 301 + [True]


@with_runtime
async def test_no_model_sees_a_time_of_arrival_even_when_it_relearns(runtime):
    for value in noise(100):
        runtime.seconds += 10
        await runtime.write([value])
    first = (await runtime.stream()).learner
    await runtime.submit(Declare("s", {"timezone": "Asia/Tokyo"}))
    await runtime.settle()
    second = (await runtime.stream()).learner
    assert second is not first
    assert (second.model.count, first.model.cadence, second.model.cadence) == (100, None, None)


@with_runtime
async def test_a_zone_declared_later_gives_the_model_of_one_declared_first(runtime):
    await runtime.submit(Declare("first", {"timezone": "Asia/Kolkata"}))
    for name in "first", "s":
        await runtime.write(noise(2000), seconds_before(NOW, 2000, 600), name=name)
    await runtime.submit(Declare("s", {"timezone": "Asia/Kolkata"}))
    await runtime.settle()
    first, later = await runtime.stream("first"), await runtime.stream()
    assert later.model.cadence == 600
    np.testing.assert_equal(later.model.arrays(), first.model.arrays())
