"""Each feature through each interface that has it, beside the bare library call.

A cell is the median elapsed time at the caller, and its ratio to the library's. The library's
streams are watched, as the server's are. A pdf is polled just after a write, so no cache has it.
The library has no history: it reads a Parquet file with pandas. Where it has nothing, REST counts.
"""

import argparse
import tempfile
import time
import uuid
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.callers import (
    BUCKET,
    STEPS,
    Command,
    File,
    Library,
    Lines,
    Python,
    Rest,
    Socket,
    by_channel,
)
from densio_service import Client
from tests.machines import machine
from tests.server import Server

SECONDS_A_CELL, FEWEST_RUNS, ASSET_ROWS = 0.15, 1, 4000


def new_name():
    return f"s{uuid.uuid4().hex}"


class Cases:
    """Each method gives an interface fresh input, and returns the call to time."""

    def __init__(self, rng, library, client):
        self.rng, self.library, self.client = rng, library, client
        self.fleet = self.warm_streams(1000)
        self.table, self.machine = cache(self.table), cache(self.machine)
        self.history, self.file = cache(self.history), cache(self.file)
        self.in_trouble = cache(self.in_trouble)

    def series(self, size):
        return (20 + np.sin(np.arange(size) / 20) + self.rng.gamma(3, size=size)).round(4)

    def warm_streams(self, count):
        columns = {BUCKET + new_name(): self.series(500) for _ in range(count)}
        self.library.write(columns)()
        self.client.write_many(columns)
        return list(columns)

    def write_one(self, interface, streams):
        return interface.write({name: self.series(1) for name in self.fleet[:streams]})

    def write_batch(self, interface, size):
        return interface.write({self.fleet[-1]: self.series(size)})

    def events(self, interface, size):
        return interface.events(*self.warm_streams(1), np.append(self.series(size - 1), 500))

    def poll(self, steps, interface, points):
        return interface.poll(*self.warm_streams(1), steps, points)

    def fit(self, kind, interface, size):
        return interface.job(kind, self.series(size))

    def separate(self, interface, size):
        mixed = self.rng.laplace(size=(size, 4)) @ self.rng.normal(size=(4, 4))
        return interface.job("separate", mixed.round(4))

    def fit_joint(self, interface, size):
        return interface.job("fit_joint", machine(size, 3, self.rng.integers(10**6)).round(4))

    def table(self, size):
        index = pd.date_range(end="2026-01-01", periods=size, freq="min", name="time")
        return pd.DataFrame({"value": self.series(size)}, index)

    def file(self, suffix, size):
        file, table = self.library.folder / f"{size}{suffix}", self.table(size)
        (table.to_parquet if suffix == ".parquet" else table.to_csv)(file)
        return file

    def upload(self, suffix, interface, size):
        return interface.upload(self.file(suffix, size), new_name())

    def history(self, size):
        self.client.write(name := new_name(), self.table(size)["value"])
        self.table(size).to_parquet(self.library.folder / name)
        return name

    def read(self, method, interface, size):
        return getattr(interface, method)(self.history(size))

    def path(self, above, interface, steps):
        return interface.path(*self.warm_streams(1), steps, above)

    def in_trouble(self, streams):
        self.client.set_defaults(prefix := new_name(), limits=(0, 1))
        self.client.write_many({f"{prefix}/{n}": [2] for n in range(streams)})
        return prefix

    def watch(self, method, interface, streams):
        return getattr(interface, method)(self.in_trouble(streams))

    def machine(self, sensors):
        """The name of an asset that is yet to be declared, and its members' rows."""
        rows = machine(ASSET_ROWS, sensors, self.rng.integers(10**6)).round(4)
        self.client.write_many(
            by_channel(rows), self.table(ASSET_ROWS).index, prefix=(name := new_name())
        )
        return name, rows

    def declare(self, interface, sensors):
        for (
            asset
        ) in self.client.assets():  # So each is declared, and separated, for the first time.
            self.client.delete_asset(asset.name)
        return interface.declare(*self.machine(sensors))

    def ask_asset(self, method, interface, sensors):
        self.declare(self.library if interface is self.library else Python(self.client), sensors)()
        return getattr(interface, method)(*self.machine(sensors))

    def all(self):
        """The feature, the method that an interface needs for it, the case, its sizes and unit."""
        rows, sensors = ((1000, 200_000), "rows"), ((4, 32), "sensors")
        return [
            ("write one", "write", self.write_one, (1, 1000), "stream(s)"),
            ("write a batch", "write", self.write_batch, (100, 200_000), "readings"),
            ("events", "events", self.events, (100, 200_000), "readings"),
            ("Parquet", "upload", partial(self.upload, ".parquet"), *rows),
            ("zip", "upload", partial(self.upload, ".csv.zip"), *rows),
            ("history", "readings", partial(self.read, "readings"), *rows),
            ("span", "span", partial(self.read, "span"), *rows),
            ("pdf", "poll", partial(self.poll, None), (200, 10_000), "points"),
            ("forecast", "poll", partial(self.poll, STEPS), (200, 10_000), "points"),
            ("path", "path", partial(self.path, None), (STEPS, 10_000), "steps"),
            ("crossing", "path", partial(self.path, 30), (STEPS, 10_000), "steps"),
            ("incidents", "incidents", partial(self.watch, "incidents"), (1, 1000), "open"),
            ("maintenance", "maintenance", partial(self.watch, "maintenance"), (1000,), "streams"),
            ("new asset", "declare", self.declare, *sensors),
            ("asset", "asset", partial(self.ask_asset, "asset"), *sensors),
            ("live sources", "sources", partial(self.ask_asset, "sources"), *sensors),
            ("fit", "job", partial(self.fit, "fit"), (500, 200_000), "values"),
            ("transition", "job", partial(self.fit, "fit_transition"), (500, 50_000), "values"),
            ("joint fit", "job", self.fit_joint, (500, 20_000), "rows"),
            ("separation", "job", self.separate, (1000, 100_000), "rows"),
        ]


def seconds(prepare):
    """The first run warms up, and does not count."""
    times, deadline = [], time.monotonic() + SECONDS_A_CELL
    while len(times) <= FEWEST_RUNS or time.monotonic() < deadline:
        call, start = prepare(), time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return np.median(times[1:])


def brief(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def print_table(cases, interfaces, only):
    print(f"{'ms (× the library)':32}", *(f"{title:>16}" for title in interfaces))
    for feature, method, case, sizes, unit in cases.all():
        for size in sizes if not only or feature in only else ():
            times = [
                seconds(partial(case, interface, size)) if hasattr(interface, method) else None
                for interface in interfaces.values()
            ]
            base = next(filter(None, times))
            cells = (f"{brief(t * 1000)} ({brief(t / base)})" if t else "-" for t in times)
            print(f"{f'{feature}, {size:,} {unit}':32}", *(f"{c:>16}" for c in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=time.time_ns() % 10**6, help="else a fresh one")
    parser.add_argument("--only", nargs="+", metavar="FEATURE")
    options = parser.parse_args()
    print("Seed:", options.seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data")) as server,
        server.socket("/v1/ws", max_size=None, max_queue=None) as socket,
        Client(server.url) as client,
    ):
        interfaces = {
            "library": Library(Path(folder)),
            "REST": Rest(server),
            "WebSocket": Socket(socket),
            "line protocol": Lines(server),
            "file": File(server),
            "client": Python(client),
            "command": Command(server),
        }
        cases = Cases(np.random.default_rng(options.seed), interfaces["library"], client)
        print_table(cases, interfaces, options.only)


if __name__ == "__main__":
    main()
