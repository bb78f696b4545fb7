"""Whether memory and the data folder level off under a plant's steady work.

All that is bounded is made to reach its bound early: histories are short and begin full, the lists
of events and incidents are filled, one of two receivers refuses all notices, jobs expire after a
minute, and snapshots come as often as the server allows. The last lines say what was exercised.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import sys
import tempfile
import time
from collections import Counter, deque
from pathlib import Path

import httpx
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families
from websockets.asyncio.client import connect

from densio_service import limits
from tests.machines import machine
from tests.receiver import Webhook
from tests.server import Server

SUBSCRIBERS, ASSETS, MEMBERS, KEEP = 50, 10, 5, 2000
SETTINGS = {"false_events": limits.FALSE_EVENTS, "job_expiry_seconds": 60, "snapshot_bytes": 2**20}
SETTINGS |= {"notify_severity": "info"}
FLOAT64 = {"content-type": "application/octet-stream"}

TOLERANCE = 0.03
"""Level means that the last third of the run peaks no more than this above the middle third."""

rng = np.random.default_rng(0)


class Plant:
    """Each method is one piece of work, which `soak` repeats."""

    def __init__(self, http, size):
        self.http, self.size, self.done = http, size, Counter()
        self.rows = itertools.cycle(machine(50_000, MEMBERS).tolist())
        self.names = (f"plant/{n}" for n in itertools.count())
        self.sensors, self.passing = deque(), deque()
        self.template, self.log_bytes = b"", 0

    async def ask(self, method, path, **options):
        return (await self.http.request(method, path, **options)).raise_for_status()

    async def fill(self):
        await self.ask("PUT", "/v1/defaults", json={"keep": KEEP})
        await self.write("template", 50_000)
        self.template = (await self.ask("GET", route("template", "/export"))).content
        for _ in range(self.size):
            await self.add_sensor()
        for number in range(ASSETS):
            await self.replace_asset(number)
        await self.run_machines(KEEP)
        for name in itertools.cycle(self.sensors):
            await self.write(name, 20_000)
            if await self.metric("densio_notices_waiting") > 1.1 * limits.NOTICES:
                return

    async def metric(self, name):
        """The largest of its series."""
        families = text_string_to_metric_families((await self.ask("GET", "/metrics")).text)
        return max(sample.value for f in families if f.name == name for sample in f.samples)

    async def write(self, name, count):
        content = rng.normal(size=count).tobytes()
        await self.ask("POST", route(name, "/observations"), content=content, headers=FLOAT64)

    async def add_sensor(self):
        name = next(self.names)
        await self.ask("POST", route(name, "/import"), content=self.template)
        self.sensors.append(name)

    def any_sensor(self):
        """But not one that is about to be replaced."""
        return self.sensors[int(rng.integers(self.size // 10, self.size - 1))]

    async def report(self):
        """A reading from each sensor. The oldest have fallen silent."""
        now, heard = time.time(), list(self.sensors)[self.size // 50 :]
        pairs = zip(heard, rng.normal(size=len(heard)).tolist(), strict=True)
        rows = [{"stream": name, "value": value, "time": now} for name, value in pairs]
        await self.ask("POST", "/v1/observations", json=rows)
        self.done["readings"] += len(rows)

    async def run_machines(self, count=4):
        """The members of each asset send these rows, four to a second."""
        times = (time.time() - np.arange(count)[::-1] / 4).tolist()
        readings = [
            {"stream": f"machine/{number}/{member}", "value": value, "time": moment}
            for number in range(ASSETS)
            for moment in times
            for member, value in enumerate(next(self.rows))
        ]
        await self.ask("POST", "/v1/observations", json=readings)
        self.done["readings"] += len(readings)

    async def replace_asset(self, number):
        await self.http.delete(f"/v1/assets/{number}")
        await self.ask("PUT", f"/v1/assets/{number}", json={"prefix": f"machine/{number}/"})

    async def operate(self):
        """What people do: look back, look at an asset, and maintain a sensor."""
        name, number = self.any_sensor(), int(rng.integers(ASSETS))
        await self.ask("GET", route(name, "/observations?from=-1h&points=100"))
        await self.ask("GET", route(name, "/pdf?from=-1h"))
        await self.ask("GET", f"/v1/assets/{number}/sources")
        await self.ask("GET", "/v1/incidents?limit=100")
        await self.ask("POST", "/v1/maintenance", json={"prefix": name, "to": "5s"})
        if rng.random() < 0.1:
            await self.replace_asset(number)
            self.done["assets replaced"] += 1

    async def churn(self):
        """Replace the oldest sensor, and a stream that came from a file."""
        await self.ask("DELETE", route(self.sensors.popleft()))
        await self.add_sensor()
        name, table = next(self.names), "level\n" + "\n".join(map(str, rng.normal(size=200)))
        await self.ask("POST", route(name, "/observations"), content=table)
        self.passing.append(name)
        if len(self.passing) > 10:
            await self.ask("DELETE", route(self.passing.popleft()))
        self.done["streams replaced"] += 2

    async def poll(self):
        """A write with a key, which the stream remembers, and an answer, which the server does."""
        headers = {"idempotency-key": str(self.done["polls"])}
        await self.ask("POST", route("keyed", "/observations"), json={"value": 1}, headers=headers)
        view = rng.choice(["/pdf", "/forecast"])
        await self.ask("GET", route(self.any_sensor(), view), params={"q": rng.uniform(0.1, 0.9)})
        self.done["polls"] += 1

    async def subscribe(self):
        """Listen for up to a minute. Half leave without a goodbye."""
        uri = str(self.http.base_url.copy_with(scheme="ws", path="/v1/ws"))
        wanted = {"stream": self.any_sensor()} if rng.random() < 0.9 else {"view": "events"}
        async with connect(uri, proxy=None, max_size=None) as socket:
            await socket.send(json.dumps({"type": "subscribe"} | wanted))
            try:
                async with asyncio.timeout(rng.uniform(1, 60)):
                    while True:
                        await socket.recv()
                        self.done["pushes"] += 1
            except TimeoutError:
                if rng.random() < 0.5:
                    socket.transport.abort()
        self.done["subscribers"] += 1

    async def run_job(self):
        mixed = rng.laplace(size=(2000, 2)) @ [[1, 0.5], [0.3, 1]]
        path, body = [
            ("/v1/fits", {"stream": self.any_sensor()}),
            ("/v1/fits", {"stream": self.any_sensor(), "method": "transition"}),
            ("/v1/separations", {"values": mixed.tolist()}),
        ][self.done["jobs"] % 3]
        job = (await self.ask("POST", path, params={"wait": 300}, json=body)).json()
        assert job["status"] == "done", job
        self.done["jobs"] += 1

    async def scrape(self):
        """The log shrinks only when snapshots have been taken."""
        size = await self.metric("densio_log_bytes")
        self.done["rounds of snapshots"] += size < self.log_bytes
        self.log_bytes = size

    async def bounds(self):
        raised = (await self.ask("GET", "/v1/events?limit=1")).json()["last"]
        jobs = (await self.ask("GET", "/v1/jobs?limit=1000")).json()["jobs"]
        closed = (await self.ask("GET", "/v1/incidents?status=closed&limit=1")).json()["total"]
        return (
            f"The fleet raised {raised:,} events and keeps {limits.FLEET_EVENTS:,}, and {closed:,}"
            f" closed incidents. {await self.metric('densio_notices_waiting'):,.0f} notices wait."
            f" {self.done['jobs'] - len(jobs)} jobs expired."
        )


def route(name, resource=""):
    return f"/v1/streams/{name.replace('/', '%2F')}{resource}"


async def every(seconds, work):
    while True:
        await asyncio.gather(work(), asyncio.sleep(seconds))


def megabytes(server):
    process = psutil.Process(server.process.pid)
    workers = sum(child.memory_info().rss for child in process.children(recursive=True))
    folder = 0
    for path in server.folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # A job has just expired.
            folder += path.stat().st_size
    return np.array([process.memory_info().rss, workers, folder]) / 1e6


async def soak(server, minutes, sensors):
    """The sizes at the end of each minute."""
    async with httpx.AsyncClient(base_url=server.url, timeout=400, trust_env=False) as http:
        plant, sizes = Plant(http, sensors), []
        await plant.fill()
        schedule = [(1, plant.report), (1, plant.churn), (0.1, plant.poll), (5, plant.run_job)]
        schedule += [(1, plant.run_machines), (2, plant.operate)]
        schedule += [(5, plant.scrape), *[(0, plant.subscribe)] * SUBSCRIBERS]
        print(f"{'minute':>6} {'server, MB':>12} {'workers, MB':>12} {'folder, MB':>12}")
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(every(*entry)) for entry in schedule]
            for minute in range(1, minutes + 1):
                await asyncio.sleep(60)
                sizes.append(megabytes(server))
                print(f"{minute:6}", *(f"{size:12.1f}" for size in sizes[-1]), flush=True)
            for task in tasks:
                task.cancel()
        print(", ".join(f"{count:,} {what}" for what, count in plant.done.items()) + ".")
        print(await plant.bounds())
    return np.array(sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="at least 3")
    parser.add_argument("--sensors", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Webhook() as working, Webhook() as refusing:
        refusing.status, notify = 500, f"{working.url} {refusing.url}"
        with Server(Path(folder, "data"), notify=notify, **SETTINGS) as server:
            sizes = asyncio.run(soak(server, max(options.minutes, 3), options.sensors))
        lines = server.log.read_text().splitlines()
    log = "\n".join(line for line in lines if "Notices wait for receiver 2" not in line)
    print(f"The working receiver took {len(working.taken):,} messages.")
    _, middle, last = (third.max(axis=0) for third in np.array_split(sizes, 3))
    growths = last / middle - 1
    for part, growth in zip(("Server", "Workers", "Folder"), growths, strict=True):
        verdict = "GROWS" if growth > TOLERANCE else "level"
        print(f"{part}: {verdict}, {growth:+.1%} from the middle third's peak to the last's.")
    print(log or "The server logged no fault.")
    sys.exit(bool(log) or bool(growths.max() > TOLERANCE))


if __name__ == "__main__":
    main()
