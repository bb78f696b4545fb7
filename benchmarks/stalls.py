"""How long a small write takes beside the heaviest form of each other kind of request."""

import argparse
import io
import multiprocessing
import tempfile
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import httpx
import msgspec
import numpy as np
import pandas as pd

from benchmarks.fleet import path
from densio.online.model import MAX_STEPS
from densio_service import limits
from tests.machines import machine
from tests.server import Server
from tests.workbooks import SHEET, archive, workbook

SECONDS_BETWEEN_WRITES = 0.005
SECONDS_A_CASE = 1
SECONDS_BETWEEN_REPEATS = 0.1
"""A request is repeated, with rests so that the writes that one held up need not meet the next."""

MILLION, JSON_READINGS, STREAMS = 1_000_000, 100_000, 2000
JSON, FLOAT64 = "application/json", "application/octet-stream"

rng = np.random.default_rng(0)
to_json = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode

TIMES = time.time() // 1 - 60 * np.arange(MILLION, 0, -1)
VALUES = (20 + 5 * np.sin(TIMES * 2 * np.pi / 86_400) + rng.normal(size=MILLION)).round(4)


def ask(http, method, address, body=None, media_type=JSON):
    """`{}` in the address stands for a name that is new each time."""
    address = address.format(time.time_ns())
    reply = http.request(method, address, content=body, headers={"content-type": media_type})
    assert reply.is_success, reply.text
    return reply


def get(address):
    return lambda http: ask(http, "GET", address)


def post(address, body=None, media_type=JSON):
    return lambda http: ask(http, "POST", address, body, media_type)


def post_readings(name, times, values):
    body = np.column_stack((times, values)).tobytes()
    return post(f"/v1/streams/{name}/observations?timed=true", body, FLOAT64)


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def joined(numbers):
    return ",".join(f"{number:.4f}" for number in numbers)


def until_at_rest(http):
    """Until the streams are archived, relearned and saved. The timed writes add a little still."""
    state, before = None, ()
    while state != before:
        time.sleep(1.5)
        names = "densio_history_bytes ", "densio_log_bytes "
        lines = [line for line in http.get("/metrics").text.splitlines() if line.startswith(names)]
        state, before = [float(line.split()[1]) // 1e5 for line in lines], state


def reads(http):
    stream, span = "/v1/streams/long", "from=0"
    post_readings("long", TIMES, VALUES)(http)
    labels = rng.integers(256, size=JSON_READINGS).astype(str)
    post("/v1/streams/modes/observations", to_json({"values": "mode " + labels}))(http)
    until_at_rest(http)
    levels = joined(np.linspace(0.01, 0.99, limits.PATH_NUMBERS // MAX_STEPS))
    grid = f"points={limits.POINTS}&q={joined(np.linspace(0.001, 0.999, 8000))}"
    yield "nothing", lambda _: time.sleep(SECONDS_A_CASE)
    yield "the farthest forecast", get(f"{stream}/forecast?steps={MAX_STEPS}&{grid}")
    yield "the farthest crossing", get(f"{stream}/path?steps={MAX_STEPS}&q={levels}&above=30")
    yield "the transitions of 256 labels", get("/v1/streams/modes/transitions")
    yield "their farthest forecast", get(f"/v1/streams/modes/forecast?steps={MAX_STEPS}")
    yield "the pdf of a million", get(f"{stream}/pdf?{span}&{grid}")
    yield "a chart of a million", get(f"{stream}/observations?{span}&points={limits.POINTS}")
    yield "a page of 100,000", get(f"{stream}/observations?{span}")
    yield "a million as CSV", get(f"{stream}/observations?{span}&format=csv")
    yield "an export of a million", get(f"{stream}/export")


def changes(http):
    post_readings("old", TIMES, VALUES)(http)
    until_at_rest(http)
    export = get("/v1/streams/old/export")(http).content

    def on_a_copy(method, resource, body=None):
        def change(http):
            post("/v1/streams/copy/import?replace=true", export)(http)
            ask(http, method, f"/v1/streams/copy{resource}", body)

        return change

    def redeclare(http):
        ask(http, "PUT", "/v1/streams/old", to_json({"bounds": [-rng.random(), None]}))
        time.sleep(2)

    def fill_in(http):
        post_readings("old", TIMES - 60 * rng.random(), VALUES)(http)
        while get("/v1/streams/old")(http).json()["late"]:
            time.sleep(0.1)

    yield "an import of a million", post("/v1/streams/{}/import", export)
    yield "that, and a new name", on_a_copy("POST", "/rename?to={}")
    yield "that, and a reset", on_a_copy("POST", "/reset")
    yield "that, and a deletion", on_a_copy("DELETE", "")
    yield "a declaration that relearns", redeclare
    yield "a million readings again", post_readings("old", TIMES, VALUES)
    yield "a million late readings", fill_in


def bodies(_):
    yield "a million as float64", post_readings("{}", TIMES, VALUES)
    times, values = TIMES[-JSON_READINGS:], VALUES[-JSON_READINGS:]
    dates = np.datetime_as_string(times.astype("M8[s]"), timezone="UTC")
    write = partial(post, "/v1/streams/{}/observations")
    yield "JSON, 100,000 values", write(to_json({"values": values, "times": times}))
    yield "JSON, 100,000 dates", write(to_json({"values": values, "times": dates}))
    yield "JSON, 100,000 labels", write(to_json({"values": "at " + values.astype(int).astype(str)}))
    rows = [{"stream": f"row{n % 100}", "value": x} for n, x in enumerate(values.tolist())]
    yield "JSON, 100,000 rows", post("/v1/observations", to_json(rows))
    pairs = enumerate(zip(VALUES.tolist(), TIMES.astype(int).tolist(), strict=True))
    lines = "".join(f"m,host=h{n % 100} x={value} {stamp}\n" for n, (value, stamp) in pairs)
    yield "a million lines of InfluxDB", post("/write?db={}&precision=s", lines.encode())


def files(http):
    frame = pd.DataFrame({"time": TIMES.astype("M8[s]"), "value": VALUES})
    table = saved(partial(frame.to_csv, index=False))
    upload = partial(post, "/v1/observations?prefix={}/", media_type="text/csv")
    cells = "".join(f"<row><c><v>{x}</v></c></row>" for x in VALUES[: MILLION // 4].tolist())
    sheet = f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
    yield "a CSV file of a million", upload(table)
    yield "that in a zip file", upload(archive({"table.csv": table}))
    yield "that as Parquet", upload(saved(frame.to_parquet))
    yield "a workbook of 250,000", upload(workbook({SHEET: sheet}))
    (again := post("/v1/observations", table, "text/csv"))(http)
    yield "a CSV file of duplicates", again
    wide = pd.DataFrame(VALUES[:200_000].reshape(-1, 2000), frame["time"][:100]).add_prefix("c")
    yield "a CSV file of 2,000 columns", upload(saved(wide.to_csv))


def jobs(http):
    for column, values in enumerate(machine(MILLION // 4, 4).T):
        post_readings(f"column{column}", TIMES[-len(values) :], values)(http)
    names = to_json({"streams": [f"column{column}" for column in range(4)]})
    mixed = (rng.laplace(size=(500_000, 16)) @ rng.normal(size=(16, 16))).astype(np.float32)
    recording = saved(lambda file: np.save(file, mixed))
    separate = post("/v1/separations?wait=600", recording, "application/x-npy")
    fit = post("/v1/fits?wait=600", to_json({"values": VALUES[:JSON_READINGS]}))
    until_at_rest(http)
    yield "a fit of 100,000 in JSON", fit
    yield "a million draws from it", get(f"/v1/jobs/{fit(http).json()['id']}/samples?n={MILLION}")
    yield "a joint fit of 4 streams", post("/v1/fits?wait=600", names)
    yield "a separation of 32 MB", separate
    yield "its sources as CSV", get(f"/v1/jobs/{separate(http).json()['id']}/sources?format=csv")


def assets(http):
    for column, values in enumerate(machine(limits.ASSET_ROWS, limits.ASSET_MEMBERS).T):
        post_readings(f"pump-{column}", TIMES[-len(values) :], values)(http)
    until_at_rest(http)

    def declare(http):
        http.delete("/v1/assets/pump")
        ask(http, "PUT", "/v1/assets/pump", to_json({"prefix": "pump-"}))

    yield "declaring an asset of 64", declare
    yield "its view", get("/v1/assets/pump")
    yield "its live sources", get(f"/v1/assets/pump/sources?limit={limits.SOURCE_ROWS}")
    export = get("/v1/assets/pump/export")(http).content
    yield "its import", post("/v1/assets/pump/import?replace=true", export)


def fleet(http):
    rows = to_json(
        [{"stream": f"fleet{n}", "value": x} for n, x in enumerate(VALUES[:STREAMS].tolist())]
    )

    def declare(http):
        ask(
            http, "PUT", "/v1/defaults?prefix=fleet", to_json({"limits": [None, 99 + rng.random()]})
        )

    def delete(http):
        http.delete(http.delete("/v1/streams?prefix=fleet").json()["confirm"]).raise_for_status()

    yield "a reading to 2,000 new streams", post("/v1/observations", rows)
    for n in range(STREAMS):
        post(f"/v1/streams/fleet{n}/observations", VALUES[:2500].tobytes(), FLOAT64)(http)
    yield "their archiving and snapshots", until_at_rest
    yield "a reading to each of them", post("/v1/observations", rows)
    yield "listing them", get(f"/v1/streams?limit={STREAMS}&sort=surprise&tally=true")
    yield "their metrics", get("/metrics?prefix=fleet")
    yield "a default for them", declare
    ask(http, "PUT", "/v1/defaults?prefix=fleet", to_json({"limits": [None, 0]}))
    post("/v1/observations", rows)(http)
    yield "their 2,000 incidents", get(f"/v1/incidents?limit={limits.INCIDENT_PAGE}")
    yield "their events", get(f"/v1/events?limit={limits.EVENT_PAGE}")
    yield "deleting them", delete


GROUPS = {group.__name__: group for group in (reads, changes, bodies, files, jobs, assets, fleet)}


def latencies(server, is_busy):
    """Writes are due at a steady pace, and each counts from when it was due.

    So a stall counts for every write that it holds up, and not just for one.
    """
    found, due = [], time.perf_counter()
    connection = HTTPConnection("127.0.0.1", server.port)
    while is_busy():
        connection.request("POST", path(0), f'{{"value": {rng.normal()}}}')
        assert connection.getresponse().read().startswith(b'{"accepted":1')
        found.append(time.perf_counter() - due)
        due += SECONDS_BETWEEN_WRITES
        time.sleep(max(due - time.perf_counter(), 0))
    return np.array(found) * 1000


def repeat(url, request):
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as http:
        deadline = time.monotonic() + SECONDS_A_CASE
        while time.monotonic() < deadline:
            request(http)
            time.sleep(SECONDS_BETWEEN_REPEATS)


def beside(server, request):
    process = multiprocessing.get_context("fork").Process(target=repeat, args=(server.url, request))
    process.start()
    found = latencies(server, process.is_alive)
    assert process.exitcode == 0
    return found


def report(name, found):
    figures = (f"{figure:7.1f}" for figure in np.quantile(found, [0.5, 0.99, 1]))
    print(f"{name:32}", *figures, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    groups = parser.parse_args().only
    print(f"{'A write, in ms, beside':32} {'median':>7} {'99%':>7} {'most':>7}")
    for group in groups:
        with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
            for name, request in GROUPS[group](server.http):
                report(name, beside(server, request))


if __name__ == "__main__":
    main()
