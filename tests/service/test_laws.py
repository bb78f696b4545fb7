import json

import numpy as np
import pytest

import densio
from densio.density import Histogram
from densio_service.distributions import Law, Where, describe, to_json


def learned(model, values):
    model.update(values)
    return model


RNG = np.random.default_rng(0)
LAWS = {
    "density": lambda: learned(densio.Adaptive(), RNG.lognormal(size=500)).current(),
    "counts": lambda: learned(densio.Adaptive(), RNG.poisson(3, 500)).forecast(),
    "both": lambda: learned(densio.Adaptive(), RNG.normal(size=500).clip(min=0)).current(),
    "labels": lambda: learned(densio.Markov(), ["an", "aus", "läuft"]).current(),
    "needle": lambda: densio.Distribution(Histogram(np.array([0, 1e-320]), np.ones(1))),
}


@pytest.mark.parametrize("where", [Where(), Where(x="3,-1e308,0", q="0.5"), Where(points=2)])
@pytest.mark.parametrize("name", LAWS)
def test_both_forms_are_the_same_strict_json(name, where):
    law = LAWS[name]()
    described = describe(law, where)
    assert json.loads(to_json(law, where, {"count": 3})) == {"count": 3} | described
    Law.model_validate_json(json.dumps(described, allow_nan=False), strict=True)
