"""Makes the folder of a new format: snapshots, a log with every command, a job and a backup."""

import gzip
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from tests.nats import until
from tests.server import DENSIO, Server, environment
from tests.stored import T, answers, go_on, noise, write

DECLARED = {
    "states": {"states": [1, 2, 3], "half_life": 50},
    "bins": {"edges": [-1, 0, 1], "keep": 50},
    "gears": {"states": ["N", "1", "2"]},
}


def write_readings(http, part):
    cycle = 20 + 3 * np.sin(np.arange(720) * np.pi / 12) + 0.3 * noise(720, part)
    write(http, "cycle", cycle, start=T + 60 * 720 * part)
    write(http, "rounded", [*(20 + noise(500, part + 2)).round(1), None, 60.0 + 200 * part])
    write(http, "counts", np.random.default_rng(part).poisson(3, 400))
    write(http, "states", np.random.default_rng(part).integers(1, 4, 300))
    write(http, "bins", noise(100, part + 4))
    write(http, "modes", np.random.default_rng(part).choice(["idle", "run", f"fault {part}"], 60))
    write(http, "gears", ["N", 1, 2, 2, 1, "R"] * 8)
    for value in 20.5, 19.5:
        write(http, "rounded", [value])


def change_kinds(http):
    """Writes whose outcomes depend on the format's rule for numbers and labels."""
    for name, writes in {
        "long boot": [["ERR"] * 40, [21.5], [21.6], [21.7, 21.8]],
        "short boot": [["ERR"], [21.5], ["ERR"]],
        "stray": [["idle", "run"] * 5, [404], ["idle"]],
        "to labels": [[0], ["idle"] * 20, ["run"] * 20],
    }.items():
        for values in writes:
            write(http, name, values)


def manage(http):
    write(http, "states", [2, None, 1], key="in the log")
    http.delete("/v1/streams/deleted")
    http.post("/v1/streams/reset/reset")
    http.post("/v1/streams/copy/import", content=http.get("/v1/streams/cycle/export").content)
    http.put("/v1/streams/copy", json={"frozen": True})
    http.put("/v1/defaults?prefix=c", json={"unit": "°C"})
    write(http, "cycle", 20 + noise(30, 8), start=T - 6000)
    until(lambda: not http.get("/v1/streams/cycle").json()["late"])
    until(lambda: http.get("/v1/streams/quiet").json()["silent"])


def fill(server):
    for name, declaration in DECLARED.items():
        server.http.put(f"/v1/streams/{name}", json=declaration)
    write(server.http, "cycle", [20.0], start=T - 60, key="in a snapshot")
    write_readings(server.http, 0)
    for name in "deleted", "reset", *["quiet"] * 8:
        write(server.http, name, [1.5])
        time.sleep(1)
    server.http.get("/v1/events")
    server.restart()
    write_readings(server.http, 1)
    change_kinds(server.http)
    manage(server.http)
    write(server.http, "one too many", [1.0])


def make(folder, scratch):
    with Server(scratch / "data", max_streams=14) as server:
        fill(server)
        http = server.http
        fit = http.post("/v1/fits?wait=120", json={"values": noise(200, 9).tolist()}).json()
        expected = {
            "events": http.get("/v1/events").json(),
            "streams": answers(http),
            "fit": {"id": fit["id"], "mean": fit["result"]["mean"]},
        }
        folder.mkdir()
        backup = [DENSIO, "backup", folder / "streams.densio"]
        subprocess.run(backup, env=environment(url=server.url), check=True)
        export = http.get("/v1/streams/cycle/export").content
        (folder / "export.json.gz").write_bytes(gzip.compress(export))
        server.stop(signal.SIGKILL)
        with closing(sqlite3.connect(server.folder / "densio.db")) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copytree(server.folder, folder / "data", ignore=shutil.ignore_patterns("*.lock"))
        server.start()
        expected["later"] = go_on(server.http)
    (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))


with tempfile.TemporaryDirectory() as scratch:
    make(Path(__file__).with_name(f"format_{sys.argv[1]}"), Path(scratch))
