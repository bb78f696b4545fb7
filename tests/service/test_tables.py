"""Tables and gzipped bodies over HTTP."""

import gzip
import json
import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

import densio
from densio_service.formats.tables import TableOptions
from densio_service.schema.writes import TableReport
from tests.nats import until
from tests.programs import program

CURL = {"content-type": "application/x-www-form-urlencoded"}
GZIP = {"content-encoding": "gzip"}
MANUAL = (Path(__file__).parents[2] / "docs" / "files.md").read_text("utf-8")
START = 1_700_000_000


def table(header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows]) + "\n"


def counts(response):
    return [response.json()[key] for key in ("accepted", "duplicate", "stale", "count")]


@pytest.mark.parametrize("kind", ["text/csv; charset=utf-8", "application/octet-stream", CURL, {}])
def test_one_column_goes_to_the_stream_in_the_url(http, stream, name, kind):
    headers = {"content-type": kind} if isinstance(kind, str) else kind
    body = table("timestamp,value", [START + 1, START], [2.5, 1.5])
    reply = http.post(f"{stream}/observations", content=body, headers=headers).json()
    assert reply["table"].keys() == TableReport.__required_keys__
    assert (reply["accepted"], reply["table"]["streams"]) == (2, [name])
    recent = http.get(f"{stream}/observations").json()
    assert (recent["times"], recent["values"]) == ([START, START + 1], [1.5, 2.5])


@pytest.mark.parametrize(
    "body",
    [
        '{"value":\n1',
        '{\n"values": [\n1,\n2,\n]\n}',
        '"value": 1,\n"time": 2}',
        "'{value:\n1}'",
        '// a reading\n{"value": 1}',
        '{"value": 1}\n{"value": ',
        "[1,\n2",
        "value=1\ntime=2",
        "21.5",
    ],
)
def test_malformed_json_is_no_table(http, stream, body):
    assert http.post(f"{stream}/observations", content=body, headers=CURL).status_code == 422
    assert http.get(stream).status_code == 404


def test_a_large_file_is_learned_in_time_order_and_only_once(http, stream):
    values = np.random.default_rng(0).integers(5, size=50_000).astype(float)
    times = START + np.arange(len(values)) // 7  # with equal readings at equal times
    body, model = table("time,value", times[::-1], values[::-1]), densio.Adaptive()
    first = http.post(f"{stream}/observations?scores=true", content=body)
    assert counts(first) == [50_000, 0, 0, 50_000]
    tails = np.array(first.json()["tail"], dtype=float)
    np.testing.assert_array_equal(tails[::-1], model.update(values))
    assert counts(http.post(f"{stream}/observations", content=body)) == [0, 50_000, 0, 50_000]


def test_last_years_file_fills_in_the_past_unless_the_history_is_full(http, stream):
    def send(start):
        body = table("time,value", start + 3600 * np.arange(3000), np.arange(3000) % 24)
        return http.post(f"{stream}/observations", content=body)

    year = 365 * 86_400
    assert counts(send(START)) == [3000, 0, 0, 3000]
    assert counts(send(START - year)) == [3000, 0, 0, 6000]
    times = http.get(f"{stream}/observations?from=0").json()["times"]
    assert times == [start + 3600 * n for start in (START - year, START) for n in range(3000)]
    http.put(stream, json={"keep": 6000})
    older = send(START - 2 * year)
    assert (older.status_code, older.json()["table"]["rows"]) == (409, 3000)
    assert counts(older) == [0, 0, 3000, 6000]


@pytest.mark.parametrize("rows", [2, 20_000, 20_001, 20_004])
def test_a_timed_file_sent_again_with_a_fresh_key_doubles_nothing(http, stream, rows):
    """The longest leave nothing for the last chunk but readings of the newest time."""
    body = table("time,value", START + np.arange(rows).clip(max=20_000), np.arange(rows) % 2)
    for key, expected in ("first", [rows, 0, 0, rows]), ("second", [0, rows, 0, rows]):
        reply = http.post(f"{stream}/observations", content=body, headers={"idempotency-key": key})
        assert counts(reply) == expected


def test_a_file_of_one_row_is_learned_once_under_any_key(http, name):
    def send(**headers):
        body = table("time,a,b", [START], [1], [2])
        return counts(http.post(f"/v1/observations?prefix={name}", content=body, headers=headers))

    assert send(**{"idempotency-key": "first"}) == [2, 0, 0, 2]
    assert send(**{"idempotency-key": "first"}) == send() == [0, 2, 0, 2]
    assert send(**{"idempotency-key": "second"}) == [0, 2, 0, 2]


def test_a_key_makes_an_untimed_file_safe_to_send_again(http, stream):
    def send(values):
        headers = {"idempotency-key": "k" * 200}
        return http.post(f"{stream}/observations", content=table("v", values), headers=headers)

    values = [1.5] * 45_000
    assert counts(send(values)) == [45_000, 0, 0, 45_000]
    assert counts(send(values)) == [0, 45_000, 0, 45_000]
    assert "idempotency key" in send([*values, 2]).json()["detail"]
    assert http.get(stream).json()["count"] == 45_000


def test_rejections_are_named_by_line(http, name):
    body = "time,a,b\n\n2024-01-13,1,2\n2024-01-14,3,oops\n2024-01-32,5,6\n2024-01-16,NA,8\n"
    reply = http.post(f"/v1/observations?prefix={name}/", content=body).json()
    assert [reply[key] for key in ("accepted", "missing", "rejected")] == [4, 1, 3]
    assert [(r["index"], r["line"], r["stream"][-1]) for r in reply["rejections"]] == [
        (3, 4, "b"),
        (4, 5, "a"),
        (5, 5, "b"),
    ]
    assert reply["rejections"][1]["reason"] == "Line 5: '2024-01-32' cannot be read as a time."


def test_a_fault_on_the_last_line_changes_nothing(http, stream):
    body = "date,v\n" + "13/01/2024,1\n" * 30_000 + "01/14/2024,1\n"
    assert "Line 30002" in http.post(f"{stream}/observations", content=body).json()["detail"]
    assert http.get(stream).status_code == 404


def test_table_options_are_refused_for_other_bodies(http):
    for path in "/v1/observations", "/v1/fits":
        response = http.post(f"{path}?dayfirst=true", content='{"values": [1]}', headers=CURL)
        assert "dayfirst: It is an option for tables" in response.json()["detail"]


def test_limits(start):
    http = start(max_body_bytes=2000, max_upload_bytes=100_000, max_streams=2).http

    def send(body, path="/v1/streams/a/observations", headers=GZIP):
        return http.post(path, content=body, headers=headers).status_code

    assert send(gzip.compress(b'{"value": 1}')) == 200
    assert send(gzip.compress(b'{"value": 1}' + b" " * 2000)) == 413
    assert send(gzip.compress(b"v\n" + b"1\n" * 20_000) + gzip.compress(b"2\n")) == 200
    assert send(gzip.compress(b"v\n" + b"1\n" * 50_000)) == 413
    assert send(gzip.compress(b"v\n1\n2\n")[:-4]) == send(b"v\n1\n") == 400
    assert send(b"v\n1\n", headers={"content-encoding": "br"}) == 415
    assert send(b"b,c\n1.5,2\n", "/v1/observations", {}) == 409
    assert [(s["name"], s["count"]) for s in http.get("/v1/streams").json()["streams"]] == [
        ("a", 20_002)
    ]


def test_uploads_share_the_disk_space(start):
    server = start(max_spooled_bytes=3 * 10**6)

    def send(rows, path="/v1/streams/a/observations", inflated=False):
        body = b"v\n" + b"1\n" * rows
        body, headers = (gzip.compress(body), GZIP) if inflated else (body, {})
        return server.http.post(path, content=body, headers=headers)

    def spooled():
        return sum(file.stat().st_size for file in server.folder.rglob("upload"))

    with closing(HTTPConnection("127.0.0.1", server.port)) as stalled:
        headers = {"content-type": "text/csv", "content-length": "9000000"}
        stalled.request("POST", "/v1/observations", b"1\n" * 10**6, headers)
        until(lambda: spooled() > 1_900_000)
        too_large = send(10**6), send(10**6, inflated=True)
        too_large_once_read = send(50_000), send(50_000, "/v1/fits")
        for refused in *too_large, *too_large_once_read:
            assert (refused.status_code, "retry-after" in refused.headers) == (503, True)
            assert "--max-spooled-bytes" in refused.json()["detail"]
        assert send(20_000).json()["count"] == 20_000
    until(lambda: spooled() == 0)
    assert send(100_000).json()["count"] == 120_000  # One that is alone always fits.


@pytest.mark.parametrize("headers", [{}, {"idempotency-key": "k"}])
def test_one_row_for_many_streams(http, name, headers):
    cells = [*range(450), "on", "NA", "inf"]
    body = table(",".join(f"c{n}" for n in range(453)) + ",time", *zip([*cells, START]))
    for expected in [451, 1, 1, 0], [0, 0, 1, 452]:
        reply = http.post(f"/v1/observations?prefix={name}", content=body, headers=headers).json()
        assert [reply[key] for key in ("accepted", "missing", "rejected", "duplicate")] == expected
        assert reply["rejections"][0]["stream"] == f"{name}c452"
    assert [http.get(f"/v1/streams/{name}c{n}").json()["value"] for n in (321, 450)] == [321, "on"]


def test_a_fit_takes_a_column(http):
    values = np.random.default_rng(0).normal(5, size=200)
    body = table("a,b", values, -values)
    refusal = http.post("/v1/fits?kernels=2", content=body).json()
    assert "Choose one with `value`" in refusal["detail"]
    job = http.post("/v1/fits?wait=170&method=kernel&value=b", content=body, headers=CURL).json()
    assert (job["table"]["columns"], job["options"]) == (["b"], {"method": "kernel"})
    assert job["result"]["mean"] == pytest.approx(-5, abs=0.2)


def test_a_separation_and_its_transform_take_tables(http):
    mixed = np.random.default_rng(0).laplace(size=(500, 2)) @ [[1, 0.5], [0.3, 1]]
    body = table("time,left,right,state", START + np.arange(500), *mixed.T, ["ok"] * 500)
    job = http.post("/v1/separations?wait=170", content=body).json()
    assert job["table"]["streams"] == ["left", "right"]
    sources = http.get(f"/v1/jobs/{job['id']}/sources").json()
    again = http.post(f"/v1/jobs/{job['id']}/transform", content=body)
    assert json.loads(again.headers["densio-table"])["rows"] == 500
    assert again.json()["times"] == sources["times"]
    np.testing.assert_allclose(again.json()["sources"], sources["sources"], atol=1e-9)


def test_the_manual_has_every_option_and_its_example_runs(server, tmp_path):
    program("curl")
    assert all(f"| `{option}` |" in MANUAL for option in TableOptions.model_fields)
    script, reply = re.findall(r"^```(?:sh|json)\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)[:2]
    script = script.replace("localhost:8000", server.url).replace("curl ", "curl --noproxy '*' ")
    result = subprocess.run(["bash", "-ec", script], capture_output=True, check=True, cwd=tmp_path)
    assert json.loads(result.stdout) == json.loads(reply)
