"""Whether cost grows in step: the server's CPU seconds at a tenth of each limit, and at it.

The server may take 4 GiB more of addresses than it starts with, and 30 minutes of CPU. Linux only.
"""

import io
import tempfile
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv, parquet

from densio_service import limits
from tests.machines import machine
from tests.receiver import Webhook
from tests.server import Server

SPARE_BYTES, CPU_SECONDS, MEMBERS, ROWS = 2**32, 1800, 10, 2_000_000
FLOAT64, FILE = {"content-type": "application/octet-stream"}, {"content-type": "text/csv"}
ONE_MORE = [
    ("PUT", "/v1/defaults?prefix=more", {}),
    ("PUT", "/v1/assets/more", {"prefix": "more"}),
    ("POST", "/v1/maintenance", {"prefix": "more", "to": "1h"}),
]
rng = np.random.default_rng(0)


class Trial:
    def __init__(self, server, share):
        self.http, self.share, self.seconds = server.http, share, {}
        self.http.timeout = CPU_SECONDS
        self.process = process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + SPARE_BYTES,) * 2)
        process.rlimit(psutil.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    def ask(self, method, path, **options):
        return self.http.request(method, f"/v1/{path}", **options).raise_for_status()

    def of(self, limit):
        return round(limit * self.share)

    @contextmanager
    def timing(self, what):
        start = sum(self.process.cpu_times()[:4])  # Those of ended children are among them.
        yield
        self.seconds[what] = sum(self.process.cpu_times()[:4]) - start

    def spans_and_paths(self):
        self.ask("PUT", "streams/long", json={"keep": limits.MAX_KEEP})
        for _ in range(10):
            content = rng.normal(size=self.of(limits.BATCH_LENGTH)).round(2).tobytes()
            self.ask("POST", "streams/long/observations", content=content, headers=FLOAT64)
        with self.timing("The pdf of a span of 10,000,000"):
            self.ask("GET", "streams/long/pdf?from=0")
        with self.timing("Its chart"):
            self.ask("GET", f"streams/long/observations?from=0&points={self.of(limits.POINTS)}")
        self.ask("GET", path := "streams/long/path?above=3&q=.1,.2,.3,.4,.5,.6,.7,.8,.9,.99")
        with self.timing("A path of 100,000 numbers"):
            self.ask("GET", f"{path}&steps={self.of(limits.PATH_NUMBERS // 10)}")
        self.ask("DELETE", "streams/long")

    def files(self):
        self.ask("POST", "observations", content="first\n1\n", headers=FILE)  # It loads Arrow.
        times = 1_700_000_000 + np.arange(self.of(ROWS))
        table = pa.table({"time": times, "level": rng.normal(size=len(times)).round(2)})
        parquet.write_table(table, columns := io.BytesIO())
        with (
            zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as opened,
            opened.open("level.csv", "w") as inner,
        ):
            csv.write_csv(table, inner)
        for what, file in ("Parquet", columns), ("Zipped CSV", archive):
            with self.timing(f"{what} of {ROWS:,} rows"):
                self.ask("POST", "observations", content=file.getvalue(), headers=FILE)
            self.ask("DELETE", "streams/level")

    def large_asset(self):
        for column, values in enumerate(machine(self.of(limits.ASSET_ROWS), 64).T):
            body = {"values": values.tolist(), "times": [*range(len(values))]}
            self.ask("POST", f"streams/wide{column}/observations", json=body)
        self.ask("PUT", "assets/wide", json={"streams": ["wide0", "wide1"]})  # It loads its code.
        with self.timing("An asset of 64 members and 16,384 rows"):
            self.ask("PUT", "assets/wide", json={"prefix": "wide"})
        self.ask("DELETE", "assets/wide")

    def fleet(self):
        """Each step leaves what it made, so the last has all limits reached at once."""
        prefixes = [f"m{n}/" for n in range(self.of(limits.ASSETS))]

        def write(value):
            names = (f"{prefix}{n}" for n in range(MEMBERS) for prefix in prefixes)
            self.ask("POST", "observations", json=[{"stream": n, "value": value} for n in names])
            self.ask("GET", "incidents")

        with self.timing("1,000 defaults"):
            for prefix in prefixes[: self.of(limits.DEFAULTS) - 1]:
                self.ask("PUT", f"defaults?prefix={prefix}", json={"unit": "bar"})
        with self.timing("1,000 maintenance windows"):
            for prefix in prefixes[: self.of(limits.WINDOWS)]:
                self.ask("POST", "maintenance", json={"prefix": prefix, "from": "1d", "to": "2d"})
        with self.timing("20,000 streams under them"):
            write(20)
        with self.timing("A default for all"):
            self.ask("PUT", "defaults", json={"limits": [None, 80]})
        with self.timing("2,000 assets"):
            for number, prefix in enumerate(prefixes):
                self.ask("PUT", f"assets/{number}", json={"prefix": prefix})
        with self.timing("A row for each"):
            write(21)
        with self.timing("20,000 incidents"):
            write(99)
        if self.share == 1:
            for method, path, body in ONE_MORE:
                assert self.http.request(method, path, json=body).status_code == 409, path
        time.sleep(10)  # Their notices wait for the assets.
        with self.timing("10 s with 20,000 notices waiting"):
            time.sleep(10)


def run(share):
    with tempfile.TemporaryDirectory() as folder, Webhook() as refusing:
        refusing.status = 500
        with Server(Path(folder, "data"), notify=refusing.url) as server:
            trial = Trial(server, share)
            for step in trial.spans_and_paths, trial.files, trial.large_asset, trial.fleet:
                step()
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return trial.seconds | {
                "Peak memory, GB": int(status.split("VmHWM:")[1].split()[0]) / 1e6
            }


def main():
    tenth, whole = run(0.1), run(1)
    print(f"{'':40} {'a tenth':>8} {'all':>8} {'ratio':>6}")
    for what, cost in whole.items():
        print(f"{what:40} {tenth[what]:8.2f} {cost:8.2f} {cost / max(tenth[what], 0.01):6.1f}")


if __name__ == "__main__":
    main()
