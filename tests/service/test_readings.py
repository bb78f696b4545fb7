"""The rules for readings, through REST."""

import time
from urllib.parse import quote

import numpy as np
import pytest

import densio

OUTCOMES = "accepted", "duplicate", "missing", "stale", "rejected"
BYTES = {"content-type": "application/octet-stream"}
T = 1_700_000_000


@pytest.fixture
def write(http, stream):
    def write(values, times=None, status=200, **request):
        body = {"values": values, "times": times}
        response = http.post(f"{stream}/observations", json=body, **request)
        assert response.status_code == status, response.text
        return response.json()

    return write


def tally(reply):
    return {outcome: reply[outcome] for outcome in OUTCOMES if reply[outcome]}


def test_plain_curl_works(http, stream):
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert http.put(stream, content='{"states": [1, 2]}', headers=form).status_code == 201
    reply = http.post(f"{stream}/observations", content='{"value": 1}', headers=form).json()
    assert reply == dict.fromkeys(OUTCOMES, 0) | {"accepted": 1, "count": 1}


@pytest.mark.parametrize(
    ("declaration", "build"),
    [
        ({}, lambda: densio.Adaptive()),
        ({"edges": [-1, 0, 1]}, lambda: densio.Markov(edges=[-1, 0, 1])),
    ],
)
def test_json_and_bytes_give_what_the_library_gives(http, stream, write, declaration, build):
    values, model = np.random.default_rng(0).normal(size=600), build()
    tails = model.update(values)
    http.put(stream, json=declaration)
    write(values[:300].tolist())
    reply = http.post(
        f"{stream}/observations?scores=true", content=values[300:].tobytes(), headers=BYTES
    )
    assert reply.json()["tail"] == tails[300:].tolist()
    for view, distribution in ("pdf", model.current()), ("forecast?steps=3", model.forecast(3)):
        served = http.get(f"{stream}/{view}").json()
        assert served["cdf"] == distribution.cdf(served["x"]).tolist()
        assert (served["mean"], served["quantiles"]["0.95"]) == (
            distribution.mean(),
            distribution.ppf(0.95),
        )
        assert np.trapezoid(served["pdf"], served["x"]) == pytest.approx(1, abs=0.03)
    chain = model.chain()
    assert http.get(f"{stream}/states").json()["probabilities"] == chain.probabilities.tolist()
    assert http.get(f"{stream}/transitions").json()["matrix"] == chain.matrix.tolist()


def test_every_spelling_of_a_time_is_the_same_time(http, stream, write):
    write([1], ["2023-11-14T22:13:20Z"])
    spellings = [
        T,
        str(T),
        "2023-11-15T00:13:20+02:00",
        "2023-11-14 22:13:20",
        "2023-11-14t22:13:20z",
    ]
    assert tally(write([1] * 5, spellings)) == {"duplicate": 5}
    assert tally(write([1], [T * 10**9], params={"precision": "ns"})) == {"duplicate": 1}
    pair = np.array([T * 1000.0, 1]).tobytes()
    reply = http.post(f"{stream}/observations?timed=true&precision=ms", content=pair, headers=BYTES)
    assert tally(reply.json()) == {"duplicate": 1}


@pytest.mark.parametrize(
    "leap", ["2016-12-31T23:59:60Z", "2016-12-31 15:59:60.000-08:00", "20161231t235960z"]
)
def test_a_leap_second_is_the_first_of_the_next_minute(http, name, stream, write, leap):
    assert tally(write([1, 2], [leap, "2016-12-31T23:60:59Z"])) == {"accepted": 1, "rejected": 1}
    http.post(f"{stream}/observations", json={"value": 3, "time": leap})
    http.post("/v1/observations", json=[{"stream": name, "value": 4, "time": leap}])
    assert http.get(f"{stream}/observations").json()["times"] == [1_483_228_800] * 3


def test_integers_of_any_size_are_read_as_floats(http, stream, write):
    assert tally(write([-7, 2**53 + 1, -(10**30), 10**400])) == {"accepted": 3, "rejected": 1}
    assert http.get(f"{stream}/observations").json()["values"] == [-7, 2.0**53, -1e30]


def test_a_batch_is_learned_in_time_order_and_scored_in_the_order_sent(http, stream, write):
    values = np.random.default_rng(0).normal(size=3000)
    times = T + np.arange(3000.0)
    reply = write(values[::-1].tolist(), times[::-1].tolist(), params={"scores": True})
    assert tally(reply) == {"accepted": 3000}
    assert reply["tail"][:100] == densio.Adaptive().update(values)[::-1][:100].tolist()
    assert http.get(f"{stream}/observations").json()["times"] == times[-1024:].tolist()
    assert http.get(f"{stream}/observations?limit=2").json()["times"] == times[-2:].tolist()


def test_retries_change_nothing(http, stream, write):
    values, times = [1, 1, None, 2, 3], [T, T, T + 1, T + 2, T + 3]
    assert tally(write(values, times)) == {"accepted": 4, "missing": 1}
    before = http.get(f"{stream}/export").json()["arrays"]
    assert tally(write(values, times)) == {"duplicate": 5}
    assert http.get(f"{stream}/export").json()["arrays"] == before
    assert tally(write([9, 2], [T, T + 2])) == {"accepted": 1, "duplicate": 1}
    assert tally(http.get(stream).json()) == {"accepted": 5, "duplicate": 6, "missing": 1}


def test_readings_older_than_a_full_history_are_stale(http, stream, write):
    http.put(stream, json={"keep": 3})
    write([0, 1, 2, 3, 4], [T, T + 10, T + 20, T + 30, T + 40])
    assert "`keep`" in write([7], [T + 10], status=409)["detail"]
    assert tally(write([7, 7, 4], [T, T + 21, T + 40])) == {
        "stale": 1,
        "accepted": 1,
        "duplicate": 1,
    }
    http.put(stream, json={"keep": 1})
    write([3], [T + 30], status=409)


def test_a_fast_clock_blocks_nothing(http, stream, write):
    http.put(stream, json={"keep": 2})
    write([1, 2, 3], [time.time() + 3600 + n for n in range(3)])
    assert tally(write([4], [time.time() + 0.01])) == {"accepted": 1}


def test_a_long_batch_from_a_fast_clock_is_known_again(write):
    values, times = list(range(3000)), (time.time() + 3600 + np.arange(3000)).tolist()
    write(values, times)
    for headers in {}, {"idempotency-key": "new"}:
        assert tally(write(values, times, headers=headers)) == {"duplicate": 3000}


@pytest.mark.parametrize(
    ("query", "body"),
    [("", b'{"value": 21.55}'), ("", b"\x93NUMPY\x01\x00"), ("?timed", bytes(16)), ("", bytes(7))],
)
def test_bytes_are_not_misread(http, stream, query, body):
    assert http.post(f"{stream}/observations{query}", content=body, headers=BYTES).is_client_error


def test_a_future_time_is_rejected_with_the_likely_cause(write):
    reply = write([1, 2, 3, 4], [T, T * 1000, time.time() + 3 * 86400, "yesterday"])
    assert tally(reply) == {"accepted": 1, "rejected": 3}
    for rejection, cause in zip(
        reply["rejections"], ["precision=ms", "clock", "3339"], strict=True
    ):
        assert cause in rejection["reason"]


def test_untimed_readings_need_a_key_to_be_duplicates(write):
    key = {"idempotency-key": "first"}
    assert [tally(write([1, 2], headers=key)) for _ in range(2)] == [
        {"accepted": 2},
        {"duplicate": 2},
    ]
    assert "key" in write([1, 3], headers=key, status=422)["detail"]
    assert write([1, 2])["count"] == 4


def test_missing_values_are_counted_and_break_the_chain(http, stream):
    http.put(stream, json={"states": [1, 2]})
    body = '{"values": [1, null, "2", NaN, "", "NA", " unknown", "Unavailable", "1.0", 1]}'
    reply = http.post(f"{stream}/observations", content=body).json()
    assert tally(reply) == {"accepted": 4, "missing": 6}
    assert http.get(f"{stream}/transitions").json()["counts"] == [[1, 0], [0, 0]]


def test_a_rejected_reading_never_fails_the_rest(http, stream, write):
    http.put(stream, json={"states": [1, 2]})
    reply = write([1, 7, "ERR", "inf", 2, True])
    assert tally(reply) == {"accepted": 2, "rejected": 4}
    assert [rejection["index"] for rejection in reply["rejections"]] == [1, 2, 3, 5]
    assert "7 is not one of" in write([7], status=422)["detail"]


def test_labels_need_no_declaration_and_have_a_limit(http, stream, write):
    write(["idle", "running"] * 20 + [True], list(range(T, T + 41)))
    assert tally(write(["idle", "stop"], [T, T + 50])) == {"duplicate": 1, "accepted": 1}
    distribution = http.get(f"{stream}/pdf").json()
    assert {atom["value"] for atom in distribution["atoms"]} == {"idle", "running", "true", "stop"}
    assert (distribution["mean"], distribution["x"]) == (None, [])
    assert tally(write([5, "x" * 201, "a\nb", "idle"])) == {"accepted": 1, "rejected": 3}
    assert tally(write([f"note {n}" for n in range(300)])) == {"accepted": 252, "rejected": 48}


def test_declared_labels_may_look_like_numbers(http, stream, write):
    http.put(stream, json={"states": ["N", "1", 2]})
    assert tally(write(["N", 1, "1", "2.0", 3])) == {"accepted": 4, "rejected": 1}
    assert http.get(f"{stream}/observations").json()["values"] == ["N", "1", "1", "2"]


@pytest.mark.parametrize(
    ("writes", "kind", "count"),
    [
        ([["ERR"]] * 32 + [[21.5], [21.6], ["ERR"], [21.7]], "numbers", 2),
        ([["ERR"] * 50 + [21.5, 21.6]], "numbers", 2),
        ([["ok"] * 9, ["404"], ["ok"]], "labels", 10),
        ([[0], ["idle", "running"] * 20], "labels", 40),
        ([["idle", "running"] * 20, list(range(99))], "labels", 40),
        ([list(range(40)), ["ERR"] * 99], "numbers", 40),
    ],
)
def test_the_kind_follows_the_readings_until_it_is_established(http, stream, writes, kind, count):
    for values in writes:
        http.post(f"{stream}/observations", json={"values": values})
    summary = http.get(stream).json()
    assert (summary["kind"], summary["count"], summary["accepted"]) == (kind, count, count)
    assert sum(tally(summary).values()) == sum(map(len, writes))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"values": [1, 2', "JSON"),
        ("", "JSON"),
        ("[1, 2]", "object"),
        ("{}", "value"),
        ('{"value": 1, "values": [1]}', "either"),
        ('{"value": 1, "timestamp": 5}', "timestamp"),
        ('{"values": [1, {}]}', "values.1"),
        ('{"values": [1], "times": []}', "0 times for 1 values"),
        ('{"values": ' + "[" * 100_000, "JSON"),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_write_names_the_cause_and_changes_nothing(http, stream, body, cause):
    response = http.post(f"{stream}/observations", content=body)
    assert (response.status_code, response.json()["status"]) == (422, 422)
    assert response.headers["content-type"] == "application/problem+json"
    assert cause in response.json()["detail"]
    assert http.get(stream).status_code == 404


def test_one_write_reaches_many_streams(http, name):
    rows = [
        {"stream": f"{name}/a", "value": 2, "time": T + 1},
        {"stream": f"{name}/b", "value": "on"},
        {"stream": "..", "value": 1},
        {"stream": f"{name}/a", "value": 1, "time": T},
        {"stream": f"{name}/a", "value": "ERR"},
    ]
    key = {"idempotency-key": "k"}
    reply = http.post("/v1/observations?scores=true", json=rows, headers=key).json()
    assert (tally(reply), reply["count"]) == ({"accepted": 3, "rejected": 2}, 3)
    assert ([each["index"] for each in reply["rejections"]], reply["tail"]) == ([2, 4], [None] * 5)
    assert http.post("/v1/observations", json=rows, headers=key).json()["accepted"] == 0
    assert http.post("/v1/observations", json=rows[:2], headers=key).status_code == 422
    assert http.get(f"/v1/streams/{name}%2Fa/observations").json()["values"] == [1, 2]


@pytest.mark.parametrize("suffix", ["/pdf", " 50% ü?#", "%2F", "/ws", "<b>'\";"])
def test_any_printable_name_is_its_own_stream(http, name, suffix):
    path = "/v1/streams/" + quote(name + suffix, safe="")
    http.post(f"{path}/observations", json={"value": 1})
    assert (
        http.get(path).json()["name"] == http.get(f"{path}/pdf").json()["stream"] == name + suffix
    )
    assert http.get(f"/v1/streams/{name}").status_code == 404


@pytest.mark.parametrize("segment", ["%2E", "%2E%2E", "a%00", "a%0A", "%FF", "x" * 201])
def test_other_names_are_refused(http, segment):
    assert http.post(f"/v1/streams/{segment}/observations", json={"value": 1}).status_code == 422
    assert http.put(f"/v1/streams/{segment}", json={}).status_code == 422


def test_a_stream_of_only_missing_readings_has_an_empty_chain(http, stream):
    http.post(f"{stream}/observations", json={"values": [None]})
    assert http.get(f"{stream}/transitions").json()["matrix"] == []
