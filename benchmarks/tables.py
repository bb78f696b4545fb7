"""A large CSV file over HTTP, against `pandas.read_csv` with dates plus the library's update."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import densio
from benchmarks.load import cpu_seconds
from tests.server import Server

ISO, GERMAN = "%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S"
SHORT = {"float_format": "%.4f"}

rng = np.random.default_rng(0)


def timed(rows, **columns):
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=rows, freq="10s", name="time"))


def numbers(rows, columns=1):
    return timed(rows, **{f"sensor{n}": rng.normal(20, 2, rows) for n in range(columns)})


def long_form(rows):
    return (
        numbers(rows // 20, 20).rename_axis(columns="sensor").stack().reset_index(1, name="value")
    )


def labels(rows):
    return timed(rows, mode=rng.choice(["idle", "running", "fault"], rows))


CASES = {  # the table, the dates' format, the dialect
    "time, value": (numbers, ISO, SHORT),
    "17 digits": (numbers, ISO, {}),
    "newest first": (lambda rows: numbers(rows)[::-1], ISO, SHORT),
    "time, 4 columns": (lambda rows: numbers(rows, 4), ISO, SHORT),
    "day first, decimal commas": (numbers, GERMAN, SHORT | {"sep": ";", "decimal": ","}),
    "long form, 20 names": (long_form, ISO, SHORT),
    "time, label": (labels, ISO, {}),
}


def write_file(path, rows, make, dates, dialect):
    """Returns the number of readings."""
    frame = make(rows)
    frame.to_csv(path, date_format=dates, **dialect)
    return frame.drop(columns="sensor", errors="ignore").size


def by_hand(path, dates, dialect):
    """Seconds of CPU, with pandas told the dialect and the format."""
    dialect = {key: dialect[key] for key in dialect.keys() - SHORT}
    start = time.process_time()
    frame = pd.read_csv(path, index_col="time", parse_dates=True, date_format=dates, **dialect)
    for name, column in frame.groupby("sensor")["value"] if "sensor" in frame else frame.items():
        model = densio.Markov() if name == "mode" else densio.Adaptive()
        model.update(column.to_numpy())
    return time.process_time() - start


def by_upload(server, path, prefix, readings):
    """Seconds of the server's CPU and of waiting, with the server told nothing."""
    cpu, start = cpu_seconds(server.process.pid), time.perf_counter()
    with path.open("rb") as file:
        reply = server.http.post("/v1/observations", params={"prefix": prefix}, content=file)
    assert reply.json()["accepted"] == readings, reply.text
    return cpu_seconds(server.process.pid) - cpu, time.perf_counter() - start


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
        for name, (make, dates, dialect) in CASES.items():
            readings = write_file(path, options.rows, make, dates, dialect)
            rounds = [
                (*by_upload(server, path, f"{name}/{n}/", readings), by_hand(path, dates, dialect))
                for n in range(options.rounds)
            ]
            cpu, waited, theirs = np.median(rounds, axis=0)
            print(f"{name:28} {waited:7.2f} {cpu:7.2f} {theirs:7.2f} {cpu / theirs:6.2f}")


if __name__ == "__main__":
    main()
