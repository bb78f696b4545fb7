"""A caller for each interface. Each method prepares its input, and returns the call to time."""

import http.client
import subprocess
from collections import defaultdict
from functools import partial
from urllib.parse import quote

import msgspec
import numpy as np
import pandas as pd

import densio
from tests.server import DENSIO, environment

STEPS = 12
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
