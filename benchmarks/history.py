"""What history costs: disk, a backfill, a week's pdf and chart, and memory."""

import argparse
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from benchmarks.fleet import resident
from benchmarks.load import request, send
from densio_service.core.compaction import MIN_CHUNK_READINGS
from tests.nats import until
from tests.server import Server

MILLION = 1_000_000
STEP_SECONDS = 10
WEEK_READINGS = 7 * 86_400 // STEP_SECONDS
SMALL_WRITE = 16
BACKFILL_WRITE = 10_000
WARM_STREAMS = 150, 650

TIMES = time.time() // 1 - STEP_SECONDS * np.arange(MILLION, 0, -1)
NOISE = np.random.default_rng(0).normal(size=MILLION)
VALUES = (20 + 5 * np.sin(TIMES * 2 * np.pi / 86_400) + NOISE).round(2)
WEEK = f"from={TIMES[-WEEK_READINGS]:.0f}&to={TIMES[-1]:.0f}"


@contextmanager
def new_server():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        yield server


def writes(name, values, times, size):
    parts = (slice(start, start + size) for start in range(0, len(values), size))
    bodies = ({"values": values[part].tolist(), "times": times[part].tolist()} for part in parts)
    path = f"/v1/streams/{name}/observations"
    return [request("POST", path, msgspec.json.encode(body)) for body in bodies]


def summary(server, name):
    return server.http.get(f"/v1/streams/{name}").raise_for_status().json()


def stored_bytes(server):
    listed = server.http.get("/v1/streams?limit=10000").json()["streams"]
    return {each["name"]: each["history"]["bytes"] for each in listed}


def read_series(folder):
    """Each column of each table, cut to whole chunks. A table's first column is the time."""
    for path in sorted(folder.glob("*.csv*")):
        table = pd.read_csv(path, index_col=0)
        times = pd.to_datetime(table.index, utc=True).as_unit("s").astype("int64").to_numpy()
        size = len(table) - len(table) % MIN_CHUNK_READINGS
        for number, column in enumerate(table):
            values = table[column].to_numpy(float)
            yield f"{path.name.split('.')[0]}-{number}", values[:size], times[:size]


def disk(folder):
    """Each chunk is awaited, so it is as small as a slow sensor's."""
    series = list(read_series(folder))
    with new_server() as server:
        for start in range(0, max(len(values) for _, values, _ in series), MIN_CHUNK_READINGS):
            part, before = slice(start, start + MIN_CHUNK_READINGS), stored_bytes(server)
            going = [(name, x[part], t[part]) for name, x, t in series if len(x) > start]
            for each in going:
                send(server.port, writes(*each, SMALL_WRITE), connections=1)
            due = {(name, before.get(name, 0)) for name, _, _ in going}
            until(lambda due=due: due.isdisjoint(stored_bytes(server).items()), 30)
        sizes = stored_bytes(server)
        server.stop()
        with closing(sqlite3.connect(server.folder / "densio.db")) as db:
            query = "SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%blobs%'"
            (pages,) = db.execute(query).fetchone()
        whole = sum(path.stat().st_size for path in server.folder.glob("densio.*"))
    each = [sizes[name] / len(values) for name, values, _ in series]
    readings = sum(len(values) for _, values, _ in series)
    print(f"Bytes for a reading with its time, over {len(series)} series of {readings:,} in all")
    print(f"  chunks: {sum(sizes.values()) / readings:.2f}", end=" ")
    print(f"(by series: median {np.median(each):.2f}, {min(each):.2f} to {max(each):.2f})")
    print(f"  their pages in SQLite, with the index: {pages / readings:.2f}")
    print(
        f"  beside that, for models and free pages: {(whole - pages) / len(series):,.0f} a stream"
    )


def seconds_to_settle(server, name, requests):
    start = time.perf_counter()
    send(server.port, requests, connections=1)
    until(lambda: not summary(server, name)["late"])
    assert summary(server, name)["count"] == MILLION
    return time.perf_counter() - start


def backfill(server):
    def in_order(name):
        return writes(name, VALUES, TIMES, BACKFILL_WRITE)

    def newest_first(name):
        newest = writes(name, VALUES[-1:], TIMES[-1:], 1)
        return newest + writes(name, VALUES[:-1], TIMES[:-1], BACKFILL_WRITE)

    seconds = {in_order: [], newest_first: []}
    for turn in range(3):
        for order, found in seconds.items():
            name = f"{order.__name__}{turn}"
            found.append(seconds_to_settle(server, name, order(name)))
        time.sleep(10)  # The server rests after relearning.
    ordered, late = map(statistics.median, seconds.values())
    print(f"A million readings until settled: {ordered:.2f} s in order, {late:.2f} s late,", end="")
    print(f" ratio {late / ordered:.2f}")


def week(server, name):
    path = server.folder.with_name("week.parquet")
    columns = {"time": pd.to_datetime(TIMES, unit="s"), "value": VALUES}
    pd.DataFrame(columns)[-WEEK_READINGS:].to_parquet(path, index=False)

    def get(route):
        return server.http.get(f"/v1/streams/{name}/{route}{WEEK}").raise_for_status().json()

    assert get("pdf?")["count"] == sum(get("observations?points=1000&")["counts"]) == WEEK_READINGS
    calls = {
        "Parquet and np.histogram": lambda: np.histogram(pd.read_parquet(path)["value"], 200),
        "pdf": lambda: get("pdf?"),
        "chart of 1,000 points": lambda: get("observations?points=1000&"),
    }
    seconds = {label: [] for label in calls}
    for _ in range(40):
        for label, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[label].append(time.perf_counter() - start)
    medians = {label: statistics.median(found) for label, found in seconds.items()}
    print(f"{f'A week, {WEEK_READINGS:,} readings':32} {'ms':>7} {'ratio':>7}")
    for label, median in medians.items():
        print(f"  {label:30} {1000 * median:7.1f} {median / next(iter(medians.values())):7.2f}")


def memory(readings):
    """What more streams add after a restart, each with the most unarchived readings."""
    archived, held = slice(-readings, 1 - MIN_CHUNK_READINGS), slice(1 - MIN_CHUNK_READINGS, None)
    with new_server() as server:
        send(server.port, writes("s", VALUES[archived], TIMES[archived], readings))
        until(lambda: summary(server, "s")["history"]["bytes"])
        send(server.port, writes("s", VALUES[held], TIMES[held], readings))
        export, sizes = server.http.get("/v1/streams/s/export").content, []
        for start, end in pairwise([0, *WARM_STREAMS]):
            for n in range(start, end):
                server.http.post(f"/v1/streams/{n}/import", content=export).raise_for_status()
            server.restart()
            server.http.get("/v1/streams?sort=count&limit=1").raise_for_status()  # It loads all.
            sizes.append(resident(server))
    each = (sizes[1] - sizes[0]) / (end - start) / 1000
    print(f"Resident memory for a warm stream of {readings:,} readings: {each:.1f} KB")


def main(folder):
    if folder:
        disk(folder)
    for readings in 4096, MILLION:
        memory(readings)
    with new_server() as server:
        backfill(server)
        week(server, "in_order0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="CSV files of real series, for disk")
    main(parser.parse_args().folder)
