"""Each stated limit, at it and far past it, on a server that has little memory and CPU to spare."""

import base64
import gzip
import http.client
import io
import json
import sys
import uuid
from contextlib import closing

import numpy as np
import psutil
import pytest

from densio_service import limits
from densio_service.core.chunks import MAX_CHUNK_READINGS, Readings, compress
from densio_service.core.exports import MAX_READINGS
from densio_service.formats.tables import limits as table_limits
from densio_service.settings import Settings
from tests.nats import until
from tests.server import Server
from tests.workbooks import sheet, workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Caps another process's memory.")

SPARE_BYTES, SPARE_CPU_SECONDS = 2**30, 300
BODY_BYTES, UPLOAD_BYTES = 2**26, 2**27
JSON, CSV, FLOAT64 = "application/json", "text/csv", "application/octet-stream"
MANY, LINES = "/v1/observations", "/write?db=limits"
RNG = np.random.default_rng(0)


class UnforkedServer(Server):
    """The cap is measured from the address space of a server that started as a user's does."""

    fork = None


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with UnforkedServer(
        tmp_path_factory.mktemp("capped") / "data", max_upload_bytes=UPLOAD_BYTES
    ) as server:
        server.http.post("/v1/streams/warm/observations", json={"values": [*RNG.normal(size=500)]})
        server.http.request(**post(MANY, b"warm\n1\n", CSV))  # Arrow loads with the first table.
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + SPARE_BYTES,) * 2)
        process.rlimit(psutil.RLIMIT_CPU, (int(process.cpu_times().user) + SPARE_CPU_SECONDS,) * 2)
        yield server
    assert "Traceback" not in server.log.read_text()


def fresh(resource="/observations"):
    return f"/v1/streams/{uuid.uuid4().hex}{resource}"


def get(url):
    return {"method": "GET", "url": url}


def post(url, content, media_type=JSON, **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    headers["content-type"] = media_type
    return {"method": "POST", "url": url, "content": content, "headers": headers}


def put(url, **fields):
    return {"method": "PUT", "url": url, "json": fields}


def declare(**fields):
    return put(fresh(""), **fields)


def levels(count):
    return ",".join(f"{(n + 1) / (count + 1):.5f}" for n in range(count))


def repeated(text, count):
    return ",".join([text] * count)


def npy(shape):
    np.save(file := io.BytesIO(), RNG.integers(100, size=shape, dtype=np.int8))
    return file.getvalue()


def wide_table(columns):
    header = ",".join(f"c{n}" for n in range(columns))
    return f"{header}\n" + f"{repeated('1.5', columns)}\n" * 2


AT_AND_PAST = {  # the limit, a request of a given size, how far past to go, and the cause
    "JSON readings": (
        limits.BATCH_LENGTH,
        lambda n: post(fresh(), f'{{"values": [{repeated("1", n)}]}}'),
        30,
        "1,000,000",
    ),
    "float64 readings": (
        limits.BATCH_LENGTH,
        lambda n: post(fresh(), bytes(8 * n), FLOAT64),
        8,
        "1,000,000",
    ),
    "JSON rows": (
        limits.BATCH_LENGTH,
        lambda n: post(MANY, "[" + repeated('{"stream":"r","value":1}', n) + "]"),
        2,
        "1,000,000",
    ),
    "lines": (
        limits.BATCH_LENGTH,
        lambda n: post(LINES, "m v=1\n" * n, "text/plain"),
        10,
        ",000,000",
    ),
    "body": (BODY_BYTES, lambda n: post(fresh(), '{"value": 1}'.ljust(n)), 2, "67,108,864"),
    "name": (
        200,
        lambda n: post(f"/v1/streams/{'n' * n}/observations", '{"value": 1}'),
        100,
        "200",
    ),
    "label": (200, lambda n: post(fresh(), json.dumps({"value": "l" * n})), 100_000, "200"),
    "key": (200, lambda n: post(fresh(), '{"value": 1}', idempotency_key="k" * n), 100, "200"),
    "states": (256, lambda n: declare(states=[*range(n)]), 400, "256"),
    "edges": (255, lambda n: declare(edges=[*range(n)]), 400, "255"),
    "keep": (limits.MAX_KEEP, lambda n: declare(keep=n), 10**20, "10000000"),
    "readings on a page": (
        100_000,
        lambda n: get(f"/v1/streams/warm/observations?limit={n}"),
        10**20,
        "100000",
    ),
    "bins of a chart": (
        10_000,
        lambda n: get(f"/v1/streams/warm/observations?points={n}"),
        10**20,
        "10000",
    ),
    "path": (10_000, lambda n: get(f"/v1/streams/warm/path?steps={n}&above=3"), 10**20, "10000"),
    "numbers in a path": (
        limits.PATH_NUMBERS // 1000,
        lambda n: get(f"/v1/streams/warm/path?steps=1000&q={levels(n)}"),
        20,
        "100,000",
    ),
    "unit": (limits.UNIT_LENGTH, lambda n: declare(unit="u" * n), 1000, "40"),
    "missing values": (limits.MISSING_VALUES, lambda n: declare(missing=[*range(n)]), 1000, "32"),
    "prefix": (200, lambda n: put(f"/v1/defaults?prefix={'p' * n}", keep=9), 100, "200"),
    "members": (
        limits.ASSET_MEMBERS,
        lambda n: put("/v1/assets/wide", streams=[f"m{k}" for k in range(n)]),
        1000,
        "64",
    ),
    "incidents on a page": (1000, lambda n: get(f"/v1/incidents?limit={n}"), 10**20, "1000"),
    "false events": (1000, lambda n: declare(false_events=n), 10**20, "1000"),
    "steps": (10_000, lambda n: get(f"/v1/streams/warm/forecast?steps={n}"), 10**20, "10000"),
    "points": (10_000, lambda n: get(f"/v1/streams/warm/pdf?points={n}"), 10**20, "10000"),
    "x": (10_000, lambda n: get(f"/v1/streams/warm/pdf?x={repeated('1', n)}"), 3, "10000"),
    "q": (10_000, lambda n: get(f"/v1/streams/warm/pdf?q={repeated('.5', n)}"), 2, "10000"),
    "streams on a page": (10_000, lambda n: get(f"/v1/streams?limit={n}"), 10**20, "10000"),
    "jobs on a page": (10_000, lambda n: get(f"/v1/jobs?limit={n}"), 10**20, "10000"),
    "events on a page": (1000, lambda n: get(f"/v1/events?limit={n}"), 10**20, "1000"),
    "wait": (600, lambda n: post(f"/v1/fits?wait={n}", '{"stream": "warm"}'), 10**20, "600"),
    "columns": (table_limits.COLUMNS, lambda n: post(MANY, wide_table(n), CSV), 25, "4,000"),
    "line of a table": (
        table_limits.LINE_BYTES,
        lambda n: post(fresh(), "level\n1.5\n" + "#" * n + "\n2.5\n", CSV),
        100,
        "line",
    ),
    "channels": (256, lambda n: post("/v1/separations", npy((2560, n))), 10, "256"),
    "kernels": (
        64,
        lambda n: post(f"/v1/fits?wait=170&kernels={n}", '{"stream": "warm"}'),
        10**20,
        "1 to 64",
    ),
}
LIMITS_OF_SIZE = {
    "JSON readings",
    "float64 readings",
    "JSON rows",
    "lines",
    "body",
    "columns",
    "line of a table",
}


@pytest.mark.parametrize("limit", AT_AND_PAST)
def test_a_request_at_a_limit_is_served_and_one_past_it_is_told_why_not(capped, limit):
    most, request, factor, cause = AT_AND_PAST[limit]
    served = capped.http.request(**request(most))
    assert served.is_success, served.text
    if "location" in served.headers:
        capped.http.delete(served.headers["location"])
    for size in most + 1, most * factor:
        refused = capped.http.request(**request(size))
        assert refused.status_code == (413 if limit in LIMITS_OF_SIZE else 422)
        assert cause in refused.json()["detail"]
        assert len(refused.content) < 2000


@pytest.mark.parametrize(("size", "status"), [(limits.URL_BYTES, 200), (limits.URL_BYTES + 1, 414)])
def test_the_longest_url(capped, size, status):
    with closing(http.client.HTTPConnection("127.0.0.1", capped.port)) as connection:
        connection.request("GET", "/v1/streams?search=".ljust(size, "s"))
        reply = connection.getresponse()
        assert (reply.status, b"65,535" in reply.read()) == (status, status == 414)


def test_a_socket_refuses_too_many_readings_and_stays_open(capped):
    with capped.socket(fresh("/ws?rate=0")) as socket:
        for message in f'{{"values": [{repeated("1", 3 * 10**7)}]}}', bytes(6 * 10**7):
            socket.send(message)
            assert "1,000,000" in json.loads(socket.recv(60))["detail"]
        socket.send('{"value": 1}')
        assert json.loads(socket.recv(60))["count"] == 1


JSON_ROUTES = [
    ("POST", "/v1/streams/s/observations", "values"),
    ("POST", MANY, None),
    ("PUT", "/v1/streams/s", "states"),
    ("POST", "/v1/streams/s/import", "declaration"),
    ("POST", "/v1/fits", "values"),
    ("POST", "/v1/separations", "values"),
]


@pytest.mark.parametrize(("method", "url", "field"), JSON_ROUTES)
@pytest.mark.parametrize("shape", ["deep lists", "deep objects", "empty lists", "long number"])
def test_json_that_is_costly_to_parse_is_refused(capped, method, url, field, shape):
    text = {
        "deep lists": lambda: "[" * 10**7 + "]" * 10**7,
        "deep objects": lambda: '{"a":' * 10**6 + "1" + "}" * 10**6,
        "empty lists": lambda: f"[{repeated('[]', 2 * 10**7)}]",
        "long number": lambda: f"[{'9' * 10**7}]",
    }[shape]()
    request = post(url, f'{{"{field}": {text}}}' if field else text) | {"method": method}
    refused = capped.http.request(**request)
    if method == "PUT":
        status, cause = 413, f"{limits.DECLARATION_BYTES:,} bytes"
    elif shape.endswith("lists"):
        status, cause = 413, f"{limits.JSON_ITEMS:,} commas"
    else:
        status, cause = 422, "cannot be loaded" if url.endswith("import") else "Invalid JSON"
    assert refused.status_code == status
    assert cause in refused.json()["detail"]
    assert len(refused.json()["detail"]) < 1000


@pytest.mark.parametrize(
    ("url", "media_type", "limit"),
    [
        (fresh(), JSON, BODY_BYTES),
        (fresh(), FLOAT64, BODY_BYTES),
        (LINES, "text/plain", BODY_BYTES),
        (fresh("/import"), JSON, UPLOAD_BYTES),
        (MANY, CSV, UPLOAD_BYTES),
        ("/v1/fits", CSV, UPLOAD_BYTES),
    ],
    ids=["JSON", "float64", "lines", "import", "table", "job"],
)
def test_gzip_that_inflates_to_gigabytes_is_refused(capped, url, media_type, limit):
    body = gzip.compress(b"1\n" * 2**21) * 2000
    refused = capped.http.request(**post(url, body, media_type, content_encoding="gzip"))
    assert refused.status_code == 413
    assert f"{limit:,}" in refused.json()["detail"]


CELL = b"<c><v>1</v></c>"
WORKBOOKS = {
    "inflates hugely": ([b" " * 2**20] * 300, 413, "inflate"),
    "one far row": (
        [b'<row r="1">%b</row><row r="2000000000">%b</row>' % (CELL, CELL)],
        422,
        "damaged",
    ),
    "one far column": ([b'<row>%b<c r="XFD1"><v>1</v></c></row>' % CELL], 413, "4,000"),
    "one endless row": ([b"<row>", *[CELL * 10**5] * 150, b"</row>"], 413, "inflate"),
}


@pytest.mark.parametrize("name", WORKBOOKS)
def test_a_small_workbook_that_stands_for_a_huge_one_is_refused(capped, name):
    rows, status, cause = WORKBOOKS[name]
    refused = capped.http.request(**post(MANY, workbook(sheet(*rows)), CSV))
    assert refused.status_code == status
    assert cause in refused.json()["detail"]


def test_an_array_that_claims_to_be_huge_is_refused(capped):
    layout = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), layout)
    refused = capped.http.request(**post("/v1/separations", file.getvalue() + bytes(1000)))
    assert (refused.status_code, ".npy" in refused.json()["detail"]) == (422, True)


def test_the_largest_export_is_within_the_limits_of_an_import():
    noise = RNG.bytes(16 * MAX_CHUNK_READINGS)
    chunk = compress(
        Readings(*np.frombuffer(noise).reshape(2, -1), np.zeros(1, int), np.ones(1, bool))
    )
    chunks = MAX_READINGS / MAX_CHUNK_READINGS
    assert chunks * len(base64.b64encode(chunk)) + 2**25 < limits.EXPORT_BYTES
    assert Settings().max_upload_bytes >= limits.EXPORT_BYTES


def test_an_export_may_be_larger_than_other_bodies(start):
    http, values = start(max_body_bytes=50_000).http, RNG.normal(size=20_000)
    for part in np.split(values, 4):
        http.request(**post("/v1/streams/a/observations", part.tobytes(), FLOAT64))
    until(lambda: http.get("/v1/streams/a").json()["history"]["bytes"] > 100_000)
    export = http.get("/v1/streams/a/export").content
    assert http.post("/v1/streams/b/import", content=export).status_code == 201
    assert http.get("/v1/streams/b/observations?from=0").json()["values"] == values.tolist()


def test_labels_past_the_limit_are_rejected_and_the_rest_learned(capped):
    labels = [f"label {n}" for n in range(100_000)]
    reply = capped.http.post(fresh(), json={"values": labels}).json()
    assert (reply["accepted"], len(reply["rejections"])) == (256, 10)
    assert "256" in reply["rejections"][0]["reason"]


def test_a_table_with_too_many_names_is_refused(capped):
    rows = "".join(f"s{n},1.5\n" for n in range(3 * table_limits.DISTINCT_TEXTS))
    refused = capped.http.request(**post(f"{MANY}?name=sensor", f"sensor,value\n{rows}", CSV))
    assert refused.status_code == 413
    assert "100,000" in refused.json()["detail"]
