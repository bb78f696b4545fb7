import gzip
import math
import re
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from densio_service.formats.line_protocol import parse

T = 1_699_999_200  # a whole hour


def read(text, precision="s"):
    lines = parse(text.encode(), "b", precision)
    assert not lines.faults
    return dict(zip(lines.rows.streams, lines.rows.values, strict=True))


def streams_of(http, bucket):
    page = http.get("/v1/streams", params={"prefix": f"{bucket}/"}).json()
    return {each["name"].removeprefix(f"{bucket}/"): each for each in page["streams"]}


def test_every_field_type():
    line = r'm a=-1.5e3,b=7i,c=8u,d=.5,e=t,f=FALSE,g="say \"hi\", x=1 \\",h="21.5" 5'
    assert list(read(line).values()) == [
        -1500,
        7,
        8,
        0.5,
        "true",
        "false",
        'say "hi", x=1 \\',
        21.5,
    ]


def test_names_sort_tags_and_drop_escapes_that_are_not_needed():
    assert read("m,z=1,a=2 v=1") == read("m,a=2,z=1 v=1") == {"b/m,a=2,z=1/v": 1}
    assert read(r"my\ pump,id=ns\=3;s\=A\ B flow\ rate=1") == {
        "b/my pump,id=ns=3;s=A B/flow rate": 1
    }
    lookalikes = [r"m,a=1\,b\=2 v=1", "m,a=1,b=2 v=1", "m,a=x/y v=1", "m,a=x y/v=1"]
    lookalikes += [f"m,a={'x' * 300}{n} v=1" for n in range(2)]
    names = read("\n".join(lookalikes))
    assert (len(names), max(map(len, names))) == (6, 200)


@pytest.mark.parametrize(
    ("precision", "stamp"),
    [
        ("ns", T * 10**9),
        ("u", T * 10**6),
        ("ms", T * 1000),
        ("s", T),
        ("m", T // 60),
        ("h", T // 3600),
        ("µ", T * 10**6),
        ("second", T),
        ("millisecond", T * 1000),
        ("microsecond", T * 10**6),
        ("nanosecond", T * 10**9),
        *(("auto", T * 1000**power) for power in range(4)),
    ],
)
def test_every_precision(precision, stamp):
    assert parse(b"m v=1 %d" % stamp, "b", precision).rows.times == [pytest.approx(T, abs=1e-6)]


@pytest.mark.parametrize(
    "bad",
    ["m", "m v", "m v=", "m v=1x", "m v=tru", "m v=1,", "m v=1 5x", 'm v="open', "m,a v=1",
     "m,a= v=1", "m =1", ",a=1 v=1", "m,a=1,a=2 v=1", "m\x01 v=1", "m v=nan", "m a=1,=2"],
)  # fmt: skip
def test_a_bad_line_is_located_and_its_neighbours_are_kept(bad):
    lines = parse(f'# note\r\n\r\nm s="two\nlines"\r\n{bad}\nm v=2\n'.encode(), "b", "s")
    assert lines.rows.values == ["two\nlines", 2]
    assert [lines.locate(record) for record in lines.faults] == [(5, bad)]


words = st.text('ab ,="é#', min_size=1, max_size=6).filter(lambda text: not text.startswith("#"))


@settings(max_examples=200)
@given(words, words, words, words, st.floats(allow_nan=False, allow_infinity=False))
def test_what_the_official_client_writes_is_read(measurement, tag, tag_value, key, value):
    line = Point(measurement).tag(tag, tag_value).field(key, value).time(T, "s").to_line_protocol()
    ((name, found),) = read(line).items()
    assert (name.replace("\\", ""), found) == (f"b/{measurement},{tag}={tag_value}/{key}", value)


@settings(max_examples=300)
@given(st.text('m1 ,=\\"\n\rti.-#', max_size=30))
def test_any_text_gives_readings_or_located_faults(text):
    lines = parse(text.encode(), "b", "s")
    assert len({len(column) for column in lines.rows}) == 1
    assert not any(map(math.isinf, lines.rows.times))
    assert all(1 <= lines.locate(record)[0] <= text.count("\n") + 1 for record in lines.faults)


def test_the_official_client_changes_only_the_url_and_token(start):
    server = start(token="secret")
    points = [
        Point("boiler")
        .tag("site", "north")
        .field("heat", n / 2)
        .field("on", n > 9)
        .time(T + n, "s")
        for n in range(50)
    ]
    with InfluxDBClient(server.url, "secret", org="any", enable_gzip=True) as client:
        assert client.ping()
        assert client.version()
        writer = client.write_api(SYNCHRONOUS)
        for _ in range(2):
            writer.write("plant", record=points)
        with pytest.raises(ApiException, match="Line 2, 'oops'") as refusal:
            writer.write("plant", record="boiler,site=north heat=3\noops")
    assert refusal.value.status == 400
    server.http.headers["authorization"] = "Token secret"
    found = streams_of(server.http, "plant")
    assert {name: (each["kind"], each["count"]) for name, each in found.items()} == {
        "boiler,site=north/heat": ("numbers", 51),
        "boiler,site=north/on": ("labels", 50),
    }


def test_telegrafs_v1_conversation(http, name):
    assert http.post("/query", data={"q": f'CREATE DATABASE "{name}"'}).status_code == 200
    assert http.get("/query?q=SELECT").status_code == 400
    assert (http.head("/ping").status_code, http.get("/health").json()["status"]) == (204, "pass")
    for second in range(70):
        body = gzip.compress(f"m a={second},b=1i {T + second}\n".encode())
        response = http.post(
            f"/write?db={name}&precision=s&consistency=any",
            content=body,
            headers={"content-encoding": "gzip"},
        )
        assert (response.status_code, response.content) == (204, b"")
    assert [each["count"] for each in streams_of(http, name).values()] == [70, 70]


def test_a_gateways_backlog_is_kept_after_its_first_live_reading(http, name):
    lines = [f"m v={n} {T + n}" for n in range(10_801)]
    backlog = [lines[start : start + 500] for start in range(0, 10_800, 500)]
    for batch in lines[-1:], *backlog, backlog[3]:
        reply = http.post(f"/write?db={name}&precision=s", content="\n".join(batch))
        assert reply.status_code == 204
    kept = http.get(f"/v1/streams/{name}%2Fm%2Fv/observations?from={T}").json()
    assert (kept["count"], kept["values"]) == (10_801, [*range(10_801)])
    assert streams_of(http, name)["m/v"]["value"] == 10_800


def test_a_string_that_is_not_utf8_fails_only_its_line(http, name):
    reply = http.post(f"/write?db={name}", content=b'm unit="\xb0C"\nm v=1').json()
    assert (reply["status"], reply["line"], reply["accepted"]) == (400, 1, 1)


def test_any_space_in_a_tag_is_text(http, name):
    places = ["Halle\u00a01", "10\u202fkV", "東\u3000京", "می\u200cشود"]
    body = "\n".join(f"m,place={place} v=1" for place in places)
    assert http.post(f"/write?db={name}", content=body).status_code == 204
    assert streams_of(http, name).keys() == {f"m,place={place}/v" for place in places}
    assert http.get("/v1/streams/" + quote(f"{name}/m,place={places[0]}/v", "")).is_success
    for control in "\u2028", "\u202e", "\x85":
        assert http.post(f"/write?db={name}", content=f"m,a=b{control} v=1").status_code == 400


def test_ping_answers_200_when_asked_to_be_verbose(embedded):
    for query, status in ("", 204), ("?verbose=false", 204), ("?verbose=true&u=a&p=b", 200):
        for method in "HEAD", "GET":
            reply = embedded.http.request(method, f"/ping{query}")
            assert (reply.status_code, reply.headers["x-influxdb-version"][0]) == (status, "2")
    assert reply.json() == {"version": reply.headers["x-influxdb-version"]}


def test_v3_guesses_the_precision_of_each_line(http, name):
    body = "\n".join(f"m v={power} {(T + power) * 1000**power}" for power in range(4))
    assert http.post(f"/api/v3/write_lp?db={name}&no_sync=true", content=body).status_code == 204
    times = http.get(f"/v1/streams/{name}%2Fm%2Fv/observations").json()["times"]
    assert times == pytest.approx([T, T + 1, T + 2, T + 3], abs=1e-6)


def test_v3_without_accept_partial_writes_nothing_of_an_unreadable_body(http, name):
    url = f"/api/v3/write_lp?db={name}&precision=second"
    reply = http.post(f"{url}&accept_partial=false", content="m v=1\noops").json()
    assert (reply["status"], reply["line"], streams_of(http, name)) == (400, 2, {})
    assert http.post(url, content="m v=1\noops").json()["accepted"] == 1
    reply = http.post(f"{url}&accept_partial=false", content="m v=2\nm v=1e999").json()
    assert (reply["status"], reply["accepted"], reply["rejected"]) == (400, 1, 1)


def rejected_total(http):
    return float(
        re.search(r'readings_total{outcome="rejected"} (.+)', http.get("/metrics").text)[1]
    )


@pytest.mark.parametrize("route", ["/write?db=", "/api/v2/write?bucket=", "/api/v3/write_lp?db="])
def test_free_text_fails_no_batch_and_its_rejections_are_counted(embedded, name, route):
    """Telegraf's `system` input sends a new `uptime_format` each minute."""
    http, before = embedded.http, rejected_total(embedded.http)
    lines = [f'system load={n},uptime_format="{n} min" {(T + 60 * n) * 10**9}' for n in range(300)]
    for batch in lines[:290], lines[290:299], lines[299:]:
        assert http.post(route + name, content="\n".join(batch)).status_code == 204
    found = {field: (s["count"], s["rejected"]) for field, s in streams_of(http, name).items()}
    assert found == {"system/load": (300, 0), "system/uptime_format": (256, 44)}
    assert rejected_total(http) - before == 44
    assert http.post(route + name, content=lines[-1]).status_code == 204  # a retry


def test_a_batch_of_which_every_reading_is_refused_is_an_error(http, name):
    url = f"/write?db={name}&precision=s"
    http.put(f"/v1/streams/{name}%2Fm%2Fv", json={"states": [1, 2], "keep": 1})
    reply = http.post(url, content="# note\nm v=3\nm v=4").json()
    assert (reply["status"], reply["line"], reply["rejected"]) == (400, 2, 2)
    assert reply["error"].startswith("partial write")
    assert http.post(url, content=f"m v=1 {T}\nm v=2 {T + 1}").status_code == 204
    assert http.post(url, content=f"m v=1 {T - 1}").status_code == 409


def test_a_stream_past_the_limit_is_an_error_however_many_rejections_precede_it(start):
    http = start(max_streams=1).http
    reply = http.post("/write?db=a", content="m v=1\n" + "m v=1e999\n" * 20 + "new v=1").json()
    assert (reply["status"], reply["accepted"], reply["rejected"]) == (400, 1, 21)
    assert "1 for new streams beyond --max-streams" in reply["error"]
