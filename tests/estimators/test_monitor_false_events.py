"""Steady streams raise no more events than the sensitivity allows."""

import numpy as np
import pytest

import densio
from tests.estimators.monitoring import (
    MODELS,
    autoregressive,
    events,
    named,
    room,
    switching,
)

STEADY = {
    "normal": lambda rng, n: rng.normal(size=n),
    "autoregressive": lambda rng, n: autoregressive(rng.normal(size=n)),
    "cycle": lambda rng, n: 5 * np.sin(np.arange(n) * 2 * np.pi / 50) + rng.normal(size=n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "heavy tails": lambda rng, n: rng.standard_t(3, n),
}


@pytest.mark.parametrize("process", STEADY)
@pytest.mark.parametrize(("false_events", "n"), [(10, 300_000), (100, 100_000)])
def test_the_sensitivity_is_the_rate_of_false_events(process, false_events, n):
    found = events(STEADY[process](np.random.default_rng(0), n), false_events=false_events)
    assert (0.05 if process == "cycle" else 0.15) < len(found) / (false_events * n / 100_000) < 1.3


UNEVENTFUL = {
    **STEADY,
    "constant": lambda rng, n: np.full(n, 0.3),
    "rounding": lambda rng, n: rng.choice([0.3, 0.1 + 0.2], n, p=[0.999, 0.001]),
    "on and off": lambda rng, n: np.cumsum(rng.random(n) < 0.05) % 2,
    "rain": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "exact ramp": lambda rng, n: np.arange(n) / 10,
    "exact sine": lambda rng, n: np.sin(np.arange(n) / 7),
    "trend": lambda rng, n: np.arange(n) / 10 + rng.normal(size=n),
    "counter": lambda rng, n: rng.poisson(3, n).cumsum(),
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "gaps": lambda rng, n: np.where(np.arange(n) % 900 > 700, np.nan, rng.normal(0, 1, n).cumsum()),
}


@pytest.mark.parametrize("process", UNEVENTFUL)
def test_uneventful_streams_are_quiet(process):
    found = events(UNEVENTFUL[process](np.random.default_rng(1), 30_000))
    assert sum(event.opens for event in found) <= (4 if process in ("walk", "gaps") else 1)


YOUNG = {
    "rounded": room,
    "showers": lambda rng, n: switching(rng, n, 2, 0.97) * rng.exponential(size=n),
    "on and off": lambda rng, n: switching(rng, n, 2, 0.99),
    "two levels": lambda rng, n: rng.normal(10 * switching(rng, n, 2, 0.98)),
    "slow cycle": lambda rng, n: rng.normal(5 * np.sin(np.arange(n) / 230)),
    "rare counts": lambda rng, n: rng.poisson(0.2, n),
    "labels": lambda rng, n: named(switching(rng, n, 4, 0.95)),
}


@pytest.mark.parametrize("process", YOUNG)
def test_young_streams_are_quiet(process):
    rng, build = np.random.default_rng(3), densio.Markov if process == "labels" else MODELS["bins"]
    found = sum(len(events(YOUNG[process](rng, 5000), build)) for _ in range(200))
    most = {"two levels": 100, "showers": 50, "on and off": 50, "slow cycle": 50}.get(process, 20)
    assert found <= most  # The setting allows 10 on average.


def test_a_ramp_is_quiet_although_its_steps_differ_in_their_last_bits():
    for slope in np.random.default_rng(0).uniform(0.01, 3, 20):
        assert events(slope * np.arange(20_000), MODELS["bins"]) == []


def test_the_first_sight_of_each_of_many_labels_is_no_event():
    assert events(named(range(200)), densio.Markov) == []


def test_labels_that_are_often_new_are_no_events():
    values = [str(min(rank, 250)) for rank in np.random.default_rng(0).zipf(1.5, 20_000)]
    assert len(events(values, densio.Markov)) <= 1
