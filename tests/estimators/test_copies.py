"""A copied or pickled model learns on as the original does, and apart from it."""

import copy
import pickle

import numpy as np
import pytest

import densio
from tests.machines import machine

ROWS, TIMES = machine(1500, 5), 1.7e9 + 60 * np.arange(1500)
MODELS = {
    "adaptive": (densio.Adaptive, ROWS[:, 0]),
    "bins": (lambda: densio.Markov(edges=np.quantile(ROWS[:, 0], [0.3, 0.6])), ROWS[:, 0]),
    "labels": (densio.Markov, ROWS.argmax(axis=1).astype(str)),
    "monitor": (lambda: densio.Monitor(densio.Adaptive(timezone="Asia/Tokyo")), ROWS[:, 0]),
    "network": (densio.Network, ROWS),
}


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize(("build", "readings"), MODELS.values(), ids=MODELS)
def test_a_copy_learns_on_alike(build, readings, clone):
    original = build()
    original.update(readings[:700], TIMES[:700])
    twin = clone(original)
    for model in twin, original:
        model.update(readings[700:], TIMES[700:])
    np.testing.assert_equal(twin.arrays(), original.arrays())
