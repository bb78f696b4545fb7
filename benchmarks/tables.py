"""A large CSV file over HTTP, against `pandas.read_csv` with dates plus the library's update."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import densio
from tests.server import Server

ISO, GERMAN = "%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S"
SHORT = {"float_format": "%.4f"}

CASES = {  # columns of readings, the dates' format, the dialect, the order of the rows
    "time, value": (1, ISO, SHORT, 1),
    "17 digits": (1, ISO, {}, 1),
    "newest first": (1, ISO, SHORT, -1),
    "time, 4 columns": (4, ISO, SHORT, 1),
    "day first, decimal commas": (1, GERMAN, SHORT | {"sep": ";", "decimal": ","}, 1),
}


def write_file(path, rows, columns, dates, dialect, step):
    values = np.random.default_rng(0).normal(20, 2, (rows, columns))
    times = pd.date_range("2024-01-01", periods=rows, freq="10s", name="time")
    frame = pd.DataFrame(values, times).add_prefix("sensor")
    frame[::step].to_csv(path, date_format=dates, **dialect)


def by_hand(path, dates, dialect):
    """Seconds of CPU, with pandas told the dialect and the format."""
    dialect = {key: dialect[key] for key in dialect.keys() - SHORT}
    start = time.process_time()
    frame = pd.read_csv(path, parse_dates=["time"], date_format=dates, **dialect)
    for column in frame.columns[1:]:
        densio.Adaptive().update(frame[column].to_numpy())
    return time.process_time() - start


def by_upload(server, path, prefix, readings):
    """Seconds of the server's CPU and of waiting, with the server told nothing."""
    process = psutil.Process(server.process.pid)
    cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
    with path.open("rb") as file:
        reply = server.http.post("/v1/observations", params={"prefix": prefix}, content=file)
    assert reply.json()["accepted"] == readings, reply.text
    return sum(process.cpu_times()[:2]) - cpu, time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        path = Path(folder, "table.csv")
        write_file(path, 1000, *CASES["time, value"])
        by_hand(path, ISO, {})  # Both sides load their code.
        by_upload(server, path, "warm/", 1000)
        print(f"{'Seconds':28} {'waited':>7} {'CPU':>7} {'pandas':>7} {'ratio':>6}")
        for name, (columns, dates, dialect, step) in CASES.items():
            write_file(path, options.rows, columns, dates, dialect, step)
            readings = options.rows * columns
            rounds = [
                (*by_upload(server, path, f"{name}/{n}/", readings), by_hand(path, dates, dialect))
                for n in range(options.rounds)
            ]
            cpu, waited, theirs = np.median(rounds, axis=0)
            print(f"{name:28} {waited:7.2f} {cpu:7.2f} {theirs:7.2f} {cpu / theirs:6.2f}")


if __name__ == "__main__":
    main()
