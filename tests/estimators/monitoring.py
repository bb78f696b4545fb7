"""The streams and models that the tests of the monitor share."""

import numpy as np
import pytest
from scipy import signal

import densio

MODELS = {
    "adaptive": densio.Adaptive,
    "bins": lambda: densio.Markov(edges=[-1, 0, 1], half_life=300),
}


each_model = pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def autoregressive(shocks):
    return signal.lfilter([1], [1, -0.9], shocks)


def events(values, build=densio.Adaptive, false_events=1.0):
    return densio.Monitor(build(), false_events).update(values)[1]


def story(found):
    return [(event.change or event.kind) for event in found]


def eventful():
    """A spike, a jump, a wider noise, dependence, and gaps."""
    values = np.r_[noise(1200), 10 + noise(600, 1), 10 + 3 * noise(600, 2)]
    values = np.r_[values, autoregressive(noise(900, 3))]
    values[np.random.default_rng(4).random(len(values)) < 0.03] = np.nan
    values[600] = 20
    return values


def labels(n, seed=0, p=(0.6, 0.3, 0.1)):
    return np.random.default_rng(seed).choice(["a", "b", "c"], n, p=p).tolist()


def switching(rng, n, states, stay):
    return np.cumsum((rng.random(n) > stay) * rng.integers(1, states, n)) % states


def named(states):
    return [f"s{state}" for state in states]


def room(rng, n):
    return (20 + signal.lfilter([1], [1, -0.98], rng.normal(size=n)) / 20).round(1)
