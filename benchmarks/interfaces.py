"""Each feature through each interface that has it, beside the bare library call.

A cell is the median elapsed time at the caller, and its ratio to the library's. Each method of an
interface prepares its input, untimed, and returns the call to time. The library's streams are
watched for events, as the server's are. A pdf is polled just after a write, so no cache has it.
"""

import argparse
import http.client
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from functools import partial
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np

import densio
from densio_service import Client
from tests.server import DENSIO, Server, environment

SECONDS_A_CELL, FEWEST_RUNS, STEPS = 0.3, 2, 12
BUCKET = "bench/m/"
"""Begins every name, since line protocol must have a bucket and a measurement."""

to_json = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


def to_csv(columns):
    rows = np.column_stack(list(columns.values())).tolist()
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows)]).encode()


def by_channel(values):
    return {f"c{n}": column for n, column in enumerate(values.reshape(len(values), -1).T)}


def both(first, second):
    return lambda: (first(), second())


class Library:
    def __init__(self):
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


class Http:
    """Python's plainest client, so that the time is mostly the server's."""

    def __init__(self, server):
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def ask(self, path, body=None, media_type="application/json"):
        self.connection.request("POST" if body else "GET", path, body, {"content-type": media_type})
        reply = self.connection.getresponse()
        content = reply.read()
        assert reply.status in (200, 204), content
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
        return self.call("fit", self.file, "--method", "auto" if kind == "fit" else "transition")


class Cases:
    """Each method gives an interface fresh input, and returns the call to time."""

    def __init__(self, rng, library, client):
        self.rng, self.library, self.client = rng, library, client
        self.fleet = self.warm_streams(1000)

    def series(self, size):
        return (20 + np.sin(np.arange(size) / 20) + self.rng.gamma(3, size=size)).round(4)

    def warm_streams(self, count):
        columns = {f"{BUCKET}s{uuid.uuid4().hex}": self.series(500) for _ in range(count)}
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

    def all(self):
        """The feature, the method that an interface needs for it, the case, its sizes and unit."""
        return [
            ("write one", "write", self.write_one, (1, 1000), "stream(s)"),
            ("write a batch", "write", self.write_batch, (100, 200_000), "readings"),
            ("events", "events", self.events, (100, 200_000), "readings"),
            ("pdf", "poll", partial(self.poll, None), (200, 10_000), "points"),
            ("forecast", "poll", partial(self.poll, STEPS), (200, 10_000), "points"),
            ("fit", "job", partial(self.fit, "fit"), (500, 200_000), "values"),
            ("transition", "job", partial(self.fit, "fit_transition"), (500, 50_000), "values"),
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


def print_table(cases, interfaces):
    print(f"{'ms (× the library)':32}", *(f"{title:>16}" for title in interfaces))
    for feature, method, case, sizes, unit in cases.all():
        for size in sizes:
            times = [
                seconds(partial(case, interface, size)) if hasattr(interface, method) else None
                for interface in interfaces.values()
            ]
            cells = (f"{brief(t * 1000)} ({brief(t / times[0])})" if t else "-" for t in times)
            print(f"{f'{feature}, {size:,} {unit}':32}", *(f"{c:>16}" for c in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=time.time_ns() % 10**6, help="else a fresh one")
    print("Seed:", seed := parser.parse_args().seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data")) as server,
        server.socket("/v1/ws", max_size=None, max_queue=None) as socket,
        Client(server.url) as client,
    ):
        interfaces = {
            "library": Library(),
            "REST": Rest(server),
            "WebSocket": Socket(socket),
            "line protocol": Lines(server),
            "file": File(server),
            "client": Python(client),
            "command": Command(server),
        }
        print_table(Cases(np.random.default_rng(seed), interfaces["library"], client), interfaces)


if __name__ == "__main__":
    main()
