"""A saved joint fit that loads can be evaluated, sampled and conditioned."""

import functools
import json
from contextlib import suppress

import numpy as np

import densio
from tests.fuzz.documents import edited
from tests.fuzz.target import refusing, target

RNG = np.random.default_rng(0)
ROWS = np.c_[RNG.laplace(size=150), RNG.normal(size=150).clip(0), RNG.poisson(1, 150)]


@functools.cache
def saved(is_network):
    fit = densio.fit_joint(ROWS[:, :2], "mlp") if is_network else densio.fit_joint(ROWS)
    return fit.to_json()


@target(b"\0", b"\1", b"\0\x20\0\1", b"\1\x50\0\5", quick_runs=60)
@np.errstate(over="ignore")  # An edit may describe a law that is wider than floats are.
def joint_fit(data):
    """A byte chooses the fit, and the rest are edits of its JSON."""
    text = edited(saved(sum(data[:1]) % 2), data[1:])
    with refusing():
        fit = densio.JointFit.from_json(text)
    json.dumps(fit.summary(), allow_nan=False)
    assert not np.isnan(fit.logpdf(ROWS[:5, : len(fit.columns)])).any()
    assert not np.isnan(fit.rvs(5, random_state=0)).any()
    with suppress(ValueError):  # The value may be one that the column never has.
        assert not np.isnan(fit.given({0: 0.5}).rvs(2, random_state=0)).any()
