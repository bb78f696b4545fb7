"""Each feature through each interface that has it, beside the bare library call.

A cell is the median elapsed time at the caller, and its ratio to the library's. Each method of an
interface prepares its input, untimed, and returns the call to time. The library's streams are
watched for events, as the server's are. A pdf is polled just after a write, so no cache has it.
The library has no history: it reads a Parquet file with pandas. Where it has nothing, REST counts.
"""

import argparse
import http.client
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np
import pandas as pd

import densio
from densio_service import Client
from tests.machines import machine
from tests.server import DENSIO, Server, environment

SECONDS_A_CELL, FEWEST_RUNS, STEPS, ASSET_ROWS = 0.15, 1, 12, 4000
BUCKET = "bench/m/"
"""Begins every name, since line protocol must have a bucket and a measurement."""

LEVELS = 0.05, 0.25, 0.5, 0.75, 0.95
PANDAS_CSV = partial(pd.read_csv, index_col="time", parse_dates=True)

to_json = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


def to_csv(columns):
    rows = np.column_stack(list(columns.values())).tolist()
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows)]).encode()


def by_channel(values):
    return {f"c{n}": column for n, column in enumerate(values.reshape(len(values), -1).T)}


def new_name():
    return f"s{uuid.uuid4().hex}"


def both(first, second):
    return lambda: (first(), second())


class Library:
    def __init__(self, folder):
        self.folder, self.networks = folder, {}
        self.monitors = defaultdict(lambda: densio.Monitor(densio.Adaptive()))

    def write(self, columns):
        return lambda: [self.monitors[name].update(values) for name, values in columns.items()]

    def events(self, name, values):
        return self.write({name: values})

    def poll(self, name, steps, points):
        model = self.monitors[name].model
        return lambda: (model.forecast(steps) if steps else model.current()).curves(points)

    def job(self, kind, values):
        return partial(getattr(densio, kind), values)

    def upload(self, file, name):
        read = pd.read_parquet if file.suffix == ".parquet" else PANDAS_CSV
        return lambda: self.monitors[name].update(read(file)["value"])

    def readings(self, name):
        return partial(pd.read_parquet, self.folder / name)

    def span(self, name):
        return lambda: densio.Empirical(self.readings(name)()["value"]).curves(200)

    def path(self, name, steps, above):
        def call():
            path = self.monitors[name].model.path(steps)
            return path.quantiles(LEVELS), above and path.crossing(above=above)

        return call

    def declare(self, asset, rows):
        self.networks[asset] = network = densio.Network()
        return partial(network.update, rows)

    def asset(self, asset, rows):
        network, columns = self.networks[asset], range(rows.shape[1])
        return lambda: (network.dependencies(), [network.expected(n).ppf(LEVELS) for n in columns])

    def sources(self, _, rows):
        return lambda: densio.separate_recent(rows).transform(rows[-500:])


class Http:
    """Python's plainest client, so that the time is mostly the server's."""

    def __init__(self, server):
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def ask(self, path, body=None, media_type="application/json", method=None):
        method = method or ("POST" if body else "GET")
        self.connection.request(method, path, body, {"content-type": media_type})
        reply = self.connection.getresponse()
        content = reply.read()
        assert reply.status in (200, 201, 204), content
        return msgspec.json.decode(content) if content.startswith(b"{") else content

    def events(self, name, values):
        return both(self.write({name: values}), partial(self.ask, route(name, "events")))

    def run(self, kind, body, media_type):
        """A separation is of use only with its sources."""
        if kind != "separate":
            method = "transition" if kind == "fit_transition" else "auto"
            return self.ask(f"/v1/fits?wait=600&method={method}", body, media_type)
        job = self.ask("/v1/separations?wait=600", body, media_type)
        return self.ask(f"/v1/jobs/{job['id']}/sources?format=npy")


def route(name, resource):
    return f"/v1/streams/{quote(name, safe='')}/{resource}"


def rows(columns):
    return [{"stream": name, "value": value} for name, (value,) in columns.items()]


class Rest(Http):
    def write(self, columns):
        if len(columns) > 1:
            return partial(self.ask, "/v1/observations", to_json(rows(columns)))
        ((name, values),) = columns.items()
        body = {"values": values} if len(values) > 1 else {"value": values[0]}
        return partial(self.ask, route(name, "observations"), to_json(body))

    def poll(self, name, steps, points):
        view = f"forecast?steps={steps}&" if steps else "pdf?"
        return partial(self.ask, route(name, f"{view}points={points}"))

    def job(self, kind, values):
        return partial(self.run, kind, to_json({"values": values}), "application/json")

    def readings(self, name):
        def call():
            following = route(name, "observations?from=0")
            while following:
                following = self.ask(following)["next"]

        return call

    def span(self, name):
        return partial(self.ask, route(name, "pdf?from=0"))

    def path(self, name, steps, above):
        return partial(
            self.ask, route(name, f"path?steps={steps}" + f"&above={above}" * bool(above))
        )

    def incidents(self, prefix):
        return partial(self.ask, f"/v1/incidents?prefix={prefix}&status=open&limit=1000")

    def maintenance(self, prefix):
        return partial(self.ask, "/v1/maintenance", to_json({"prefix": prefix, "to": "1s"}))

    def declare(self, asset, _):
        return partial(self.ask, f"/v1/assets/{asset}", to_json({"prefix": asset}), method="PUT")

    def asset(self, asset, _):
        return partial(self.ask, f"/v1/assets/{asset}")

    def sources(self, asset, _):
        return partial(self.ask, f"/v1/assets/{asset}/sources")


class Lines(Http):
    def write(self, columns):
        fields = ((name.removeprefix(BUCKET), values.tolist()) for name, values in columns.items())
        body = "".join(f"m {field}={value}\n" for field, values in fields for value in values)
        return partial(self.ask, "/write?db=bench", body.encode(), "text/plain")


class File(Http):
    def write(self, columns):
        return partial(self.ask, "/v1/observations", to_csv(columns), "text/csv")

    def job(self, kind, values):
        return partial(self.run, kind, to_csv(by_channel(values)), "text/csv")

    def upload(self, file, name):
        return partial(self.ask, route(name, "observations"), file.read_bytes(), "text/csv")

    def readings(self, name):
        return partial(self.ask, route(name, "observations?format=csv"))


class Socket:
    def __init__(self, socket):
        self.socket = socket

    def ask(self, text, *awaited):
        self.socket.send(text, text=True)
        missing = set(awaited)
        while missing:
            message = msgspec.json.decode(self.socket.recv(60))
            assert message["type"] != "error", message
            missing.discard(message["type"])

    def write(self, columns):
        if len(columns) > 1:
            return partial(self.ask, to_json({"observations": rows(columns)}), "ack")
        ((name, values),) = columns.items()
        body = {"values": values} if len(values) > 1 else {"value": values[0]}
        return partial(self.ask, to_json({"stream": name} | body), "ack")

    def events(self, name, values):
        """Until they are pushed, which the server does a few times a second."""
        self.ask(to_json({"type": "subscribe", "view": "events", "stream": name}), "subscribed")
        return partial(self.ask, to_json({"stream": name, "values": values}), "ack", "events")

    def poll(self, name, steps, points):
        view = "forecast" if steps else "pdf"
        wanted = {"stream": name, "view": view, "steps": steps or 1, "points": points}
        return partial(self.ask, to_json({"type": "subscribe"} | wanted), "subscribed", view)


class Python:
    def __init__(self, client):
        self.client = client

    def write(self, columns):
        return partial(self.client.write_many, columns)

    def events(self, name, values):
        return both(self.write({name: values}), partial(self.client.events, name))

    def poll(self, name, steps, points):
        if steps:
            return partial(self.client.forecast, name, steps, points=points)
        return partial(self.client.pdf, name, points=points)

    def job(self, kind, values):
        return partial(getattr(self.client, kind), values)

    def upload(self, file, name):
        return partial(self.client.upload, file, name)

    def readings(self, name):
        return partial(self.client.readings, name)

    def span(self, name):
        return partial(self.client.pdf, name, 0)

    def path(self, name, steps, above):
        return partial(self.client.path, name, steps, above=above)

    def incidents(self, prefix):
        return partial(self.client.incidents, "open", prefix=prefix)

    def maintenance(self, prefix):
        return partial(self.client.add_maintenance, prefix, end="1s")

    def declare(self, asset, _):
        return partial(self.client.declare_asset, asset, prefix=asset)

    def asset(self, asset, _):
        return partial(self.client.asset, asset)

    def sources(self, asset, _):
        return partial(self.client.asset_sources, asset)


class Command:
    def __init__(self, server):
        self.file = server.folder.with_name("input.csv")
        # An installed package has its bytecode on disk.
        self.environment = environment(url=server.url) | {"PYTHONDONTWRITEBYTECODE": ""}

    def call(self, *words):
        command = [DENSIO, *map(str, words)]
        return partial(subprocess.check_output, command, env=self.environment)

    def write(self, columns):
        self.file.write_bytes(to_csv(columns))
        return self.call("send", self.file)

    def events(self, name, values):
        return both(self.write({name: values}), self.call("show", name))

    def poll(self, name, steps, _):
        """It chooses its own number of points."""
        return self.call("show", name, *(["--steps", steps] if steps else []))

    def job(self, kind, values):
        self.file.write_bytes(to_csv(by_channel(values)))
        if kind == "separate":
            return self.call("separate", self.file, "-o", self.file.with_suffix(".npy"))
        method = "transition" if kind == "fit_transition" else "auto"
        return self.call("fit", self.file, "--method", method)

    def upload(self, file, name):
        return self.call("send", file, "--stream", name)

    def readings(self, name):
        return self.call("readings", name)

    def span(self, name):
        return self.call("show", name, "--from", 0)

    def path(self, name, steps, above):
        return self.call("show", name, "--steps", steps, *(["--above", above] if above else []))

    def incidents(self, prefix):
        return self.call("incidents", prefix)

    def maintenance(self, prefix):
        return self.call("maintenance", prefix, "--to", "1s")

    def declare(self, asset, _):
        return self.call("asset", asset, "--prefix", asset)

    def asset(self, asset, _):
        return self.call("asset", asset)

    def sources(self, asset, _):
        return self.call("asset", asset, "--sources")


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
