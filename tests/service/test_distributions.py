import msgspec
import numpy as np
import pytest

import densio
from densio.distributions import Histogram
from densio_service.distributions import GridOptions, describe


def learned(model, values):
    model.update(values)
    return model


RNG = np.random.default_rng(0)
DISTRIBUTIONS = {
    "density": lambda: learned(densio.Adaptive(), RNG.lognormal(size=500)).current(),
    "counts": lambda: learned(densio.Adaptive(), RNG.poisson(3, 500)).forecast(),
    "both": lambda: learned(densio.Adaptive(), RNG.normal(size=500).clip(min=0)).current(),
    "labels": lambda: learned(densio.Markov(), ["an", "aus", "läuft"]).current(),
    "needle": lambda: densio.Distribution(Histogram(np.array([0, 1e-320]), np.ones(1))),
}


GRIDS = [GridOptions(), GridOptions(x="3,-1e308,0", q="0.5"), GridOptions(points=2)]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_description_is_exact_and_survives_json(name, grid):
    distribution = DISTRIBUTIONS[name]()
    described = describe(distribution, grid)
    # An infinity or a NaN would be encoded as null, and fail here.
    assert msgspec.json.decode(msgspec.json.encode(described), type=type(described)) == described
    assert {atom.value: atom.probability for atom in described.atoms} == distribution.atoms
    if distribution.is_numeric:
        assert described.cdf == pytest.approx(distribution.cdf(described.x), abs=1e-9)
        assert described.quantiles["0.5"] == distribution.ppf(0.5)


def test_served_curves_have_no_shelf_beside_a_far_outlier(embedded, stream):
    values = np.insert(np.random.default_rng(0).normal(21, 0.5, 3000), 2900, 850)
    body, http = {"values": values.tolist()}, embedded.http
    http.post(f"{stream}/observations", json=body).raise_for_status()
    job = http.post("/v1/fits?wait=170", json=body).json()
    paths = f"{stream}/pdf", f"{stream}/forecast", f"/v1/jobs/{job['id']}/pdf"
    for curve in job["result"], *(http.get(path).json() for path in paths):
        assert len(curve["x"]) == 200
        assert np.trapezoid(curve["pdf"], curve["x"]) == pytest.approx(1, abs=0.02)
