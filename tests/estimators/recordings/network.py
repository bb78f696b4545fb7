"""What a `Network` stored in the middle of an incident, and what it answered afterwards.

After raising its version, run `python -m tests.estimators.recordings.network`.
"""

import dataclasses
from pathlib import Path

import numpy as np
from scipy import signal

import densio

PATH = Path(__file__).parents[1] / "saved" / f"network-{densio.Network.VERSION}.npz"

SAVED_AT = 2030


def machine(rows, sensors=6, kick_at=None):
    """Sensors that follow one slow load, of sd 2.3, each with a noise of sd 0.1."""
    rng = np.random.default_rng(sensors)
    gains = rng.uniform(0.7, 1.3, sensors) * rng.choice([-1, 1], sensors)
    noise = rng.normal(size=(rows, 1 + sensors))
    if kick_at:
        noise[kick_at, 0] = 25
    load = signal.lfilter([0.3], [1, -0.99], noise[:, :1], axis=0)
    return 10 + load * gains + noise[:, 1:] / 10


def rows():
    """With gaps, a break, a dead sensor, a spike and an offset."""
    table = machine(2600)
    table[np.random.default_rng(0).random(table.shape) < 0.01] = np.nan
    table[700] = table[1900:2300, 5] = np.nan
    table[1200, 0] = 30
    table[2000:2200, 3] += 2
    return table


def described(reports):
    """Without the positions, which depend on batching."""
    return [dataclasses.replace(report, position=0) for report in reports]


def answers(network, table):
    surprises, reports = network.watch(table[SAVED_AT:])
    quantiles = [network.expected(j).ppf([0.01, 0.5, 0.9]) for j in range(table.shape[1])]
    strengths = [edge.strength for edge in network.dependencies()]
    return np.hstack([surprises, [report.index for report in reports], *quantiles, strengths])


def record():
    network, table = densio.Network(), rows()
    network.update(table[:SAVED_AT])
    arrays = network.arrays()
    np.savez_compressed(PATH, stream=table, answers=answers(network, table), **arrays)


if __name__ == "__main__":
    record()
