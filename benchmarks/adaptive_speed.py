"""The time and memory that `densio.Adaptive` takes, and its batch update against River's."""

import copy
import time
import tracemalloc
from functools import partial

import numpy as np
from msgspec.json import encode
from river import sketch

import densio
from densio_service.distributions import GridOptions, describe

READINGS = 100_000
ROUNDS = 9


def microseconds(job, calls=1):
    """The least CPU time of a call, over several rounds."""
    job()
    spent = []
    for _ in range(ROUNDS):
        start = time.process_time()
        for _ in range(calls):
            job()
        spent.append(time.process_time() - start)
    return min(spent) / calls * 1e6


def one_by_one(model, readings):
    for reading in readings:
        model.update(reading)


def compare_batches(name, values, times=None):
    listed = values.tolist()
    ours = microseconds(lambda: densio.Adaptive().update(values, times)) / READINGS
    theirs = microseconds(lambda: one_by_one(sketch.Histogram(), listed)) / READINGS
    print(f"  {name:8} {ours:.2f} µs, River's histogram {theirs:.2f} µs: {ours / theirs:.2f}")


def push(model, reading, grid):
    """What the service does for a subscriber whose stream has changed."""
    model.update(reading)
    return encode(describe(model.current(), grid))


def bytes_a_model(values, models=200):
    tracemalloc.start()
    kept = [densio.Adaptive() for _ in range(models)]
    for model in kept:
        model.update(values)
        model.current(), model.forecast()
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return used / models


def main():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=READINGS)
    print("Batch update, a reading")
    compare_batches("normal", noise)
    compare_batches("counts", rng.poisson(4, READINGS).astype(float))
    compare_batches("walk", noise.cumsum())
    compare_batches("cycle", noise + np.resize(noise[:1440], READINGS))
    compare_batches("timed", noise, 60.0 * np.arange(READINGS))
    compare_batches("gappy", noise, 60.0 * rng.geometric(0.9, READINGS).cumsum())

    model, singles, points = densio.Adaptive(), list(noise[:, None]), np.linspace(-4, 4, 200)
    single = microseconds(lambda: one_by_one(model, singles)) / READINGS
    print(f"{'update of one reading':32} {single:6.1f} µs")
    grid, watched, fresh = (
        GridOptions(),
        copy.deepcopy(model),
        iter(rng.normal(size=(READINGS, 1))),
    )
    jobs = {
        "the same, then current() as JSON": lambda: push(watched, next(fresh), grid),
        "Adaptive()": densio.Adaptive,
        "arrays()": model.arrays,
        "restore(arrays)": partial(densio.Adaptive().restore, model.arrays()),
        "current().pdf at 200 points": lambda: model.current().pdf(points),
        "forecast().pdf at 200 points": lambda: model.forecast().pdf(points),
        "forecast() as JSON": lambda: encode(describe(model.forecast(), grid)),
        "forecast(12)": lambda: model.forecast(12),
        "forecast(10_000)": lambda: model.forecast(10_000),
        "path(48).quantiles": lambda: model.path(48).quantiles([0.05, 0.95]),
        "chain()": model.chain,
    }
    for name, job in jobs.items():
        print(f"{name:32} {microseconds(job, calls=20):6.1f} µs")
    print(f"A model holds {bytes_a_model(noise[:4000]):,.0f} bytes")


if __name__ == "__main__":
    main()
