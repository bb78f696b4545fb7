"""What each version of the models and the monitor stored, and what it answered.

A recording holds a stream, the `arrays()` part of the way through it, and the answers. Its name
gives the model's version and the monitor's. Those ending in -1-1 were made by the first release.
After raising a version, add its recordings with `python -m tests.estimators.recordings`, and
delete those of versions that were never released.
"""

import dataclasses
import json
from functools import partial
from pathlib import Path

import numpy as np

import densio

FOLDER = Path(__file__).parent

LENGTH = 3000

SAVED_AT = 2005
"""Just after an outlier, so that the monitor is saved in the middle of an incident."""

LEVELS = [0.001, 0.05, 0.3, 0.5, 0.7, 0.95, 0.999]


def with_faults(rng, values, size):
    """A spike, gaps, a jump just before the save, and then a wider spread."""
    values[700] += 2 * size
    values[2600:] *= 2.5
    values[rng.integers(LENGTH - 1100, size=40)] = values[2300:2305] = np.nan
    values[2000:] += size
    return values


def noise(rng):
    return with_faults(rng, rng.normal(size=LENGTH), 12).astype(np.float16)


def wandering_cycle(rng):
    drift = rng.normal(size=LENGTH).cumsum() / 10
    values = 5 * np.sin(np.arange(LENGTH) * np.pi / 12) + drift + rng.normal(size=LENGTH) / 2
    return with_faults(rng, values, 40).astype(np.float16)


def counts(rng):
    return with_faults(rng, rng.poisson(2, LENGTH).astype(float), 18).round().clip(max=39)


def modes(rng):
    """An empty label stands for a missing reading."""
    states = np.cumsum(rng.random(LENGTH) < 0.2) % 4
    states[2000], states[2400:] = 4, rng.choice([0, 3], LENGTH - 2400)
    states[rng.integers(LENGTH, size=40)] = 5
    return np.array(["idle", "läuft", "a,b", "停止", "fault", ""])[states]


def uptime(rng):
    return np.array([f"3 days, {n // 720}:{n // 12 % 60:02}" for n in range(LENGTH)])


CASES = {
    "adaptive_noise": (densio.Adaptive, noise),
    "adaptive_cycle": (densio.Adaptive, wandering_cycle),
    "adaptive_counts": (densio.Adaptive, counts),
    "markov_numbers": (partial(densio.Markov, range(40)), counts),
    "markov_bins": (partial(densio.Markov, edges=range(-4, 16, 2), half_life=12), noise),
    "markov_declared": (partial(densio.Markov, ["fault", "停止", "idle", "a,b", "läuft"]), modes),
    "markov_labels": (partial(densio.Markov, half_life=300), modes),
    "markov_free_text": (densio.Markov, uptime),
}
"""What builds the model, and what makes its stream."""


def build(case):
    return densio.Monitor(CASES[case][0](), false_events=10)


def path_of(case):
    """Where the recording of today's versions belongs."""
    return FOLDER / f"{case}-{build(case).model.VERSION}-{densio.Monitor.VERSION}.npz"


def answers(monitor, readings):
    """Give the readings to the monitor, and return all that a user would see of it."""
    values = [label or None for label in readings] if readings.dtype.kind == "U" else readings
    tails, events = monitor.update(values, stamps=np.arange(len(values)) / 4)
    model = monitor.model
    return {
        "tails": tails[::7].tolist(),
        "events": [list(np.hstack(_fields(event), dtype=object)) for event in events],
        "surprise": monitor.surprise,
        "states": model.chain().states,
        "probabilities": model.chain().probabilities.tolist(),
        "distributions": [_summary(model, model.current())]
        + [_summary(model, model.forecast(steps)) for steps in (1, 9)],
    }


def _fields(event):
    return [np.array(field, dtype=object) for field in dataclasses.astuple(event)]


def _summary(model, distribution):
    if model.labelled:
        return distribution.pmf(model.chain().states).tolist()
    return [*distribution.ppf(LEVELS).tolist(), distribution.mean(), distribution.std()]


def record(case, path):
    monitor, readings = build(case), CASES[case][1](np.random.default_rng(0))
    before = answers(monitor, readings[:SAVED_AT])
    saved = {f"model.{name}": array for name, array in monitor.model.arrays().items()}
    saved |= {f"monitor.{name}": array for name, array in monitor.arrays().items()}
    text = json.dumps({"before": before, "after": answers(monitor, readings[SAVED_AT:])})
    np.savez_compressed(path, readings=readings, answers=np.array(text.encode()), **saved)


def load(path):
    """The readings, the answers before and after the save, and the arrays by their owner."""
    with np.load(path) as file:
        saved = {"model": {}, "monitor": {}}
        for key in file:
            owner, _, name = key.partition(".")
            if name:
                saved[owner][name] = file[key]
        return file["readings"], json.loads(file["answers"].item()), saved
