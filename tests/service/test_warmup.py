"""A function that the start does not compile would be compiled in a request, stalling all."""

import subprocess
import sys

SCRIPT = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher
from densio import Empirical
from densio_service.distributions import GridOptions, describe
from densio_service.readings import Batch, batch_of
from densio_service.core.declaration import Declaration
from densio_service.core.commands import Context, Write
from densio_service.runtime.warmup import warm_up
from densio_service.core.reports import summarise
from densio_service.core.saving import restored, snapshot_of
from densio_service.core.stream import Stream

def entered():
    jitted = (each for each in gc.get_objects() if isinstance(each, Dispatcher))
    return {(k.py_func.__module__, k.__name__, len(k.signatures)) for k in jitted if k.signatures}

warm_up()
before, rng, n = entered(), np.random.default_rng(1), 3000
noise, counts = rng.normal(size=n), rng.poisson(3, n).astype(float)
for declared, batch in [
    *(({}, Batch(values)) for values in (
        np.append(noise, 99), noise[:1], noise[:5], np.ones(n), counts,
        noise.round(1), noise.cumsum(), np.exp(3 * noise),
        noise.clip(min=1), noise + 9 * np.sin(np.arange(n) / 8), noise + 9 * (np.arange(n) > 2000),
        np.where(counts > 6, np.nan, noise), np.arange(n) % 2.0,
    )),
    ({}, Batch(noise, rng.permutation(n).astype(float))),
    ({}, batch_of([f"mode {count}" for count in counts], None)),
    ({"hold": True, "bounds": [0.0, None]}, Batch(counts, np.sort(rng.uniform(0, 5000, n)))),
    ({"wraps": 360.0, "timezone": "Europe/Berlin"}, Batch(noise % 360, np.arange(n) * 900.0 - 9e6)),
    ({"discrete": True}, Batch(noise)),
    ({"discrete": False}, Batch(counts)),
    ({"states": [0, 1, 2], "half_life": 9.0}, Batch(counts)),
]:
    stream = Stream(Declaration(**declared).given(), {}, Context(0, 0.0, 1.0))
    stream.write(Write("", batch, scores=True), Context(1, 5000.0, 1.0))
    model = restored(snapshot_of(stream)).model
    for distribution in model.current(), model.forecast(), model.forecast(3), model.forecast(500):
        describe(distribution, GridOptions())
        describe(distribution, GridOptions(x=(1.0,), q=(0.5,)))
    if not batch.labels:
        describe(Empirical(batch.values, times=batch.times), GridOptions())
        model.path(300).quantiles([0.5]), model.path(3).crossing(below=0)
    model.chain(), summarise("", stream, Context(1, 0.0, 1.0))
print(*sorted(entered() - before), sep="\\n", end="")
"""


def test_the_start_compiles_all_that_a_request_can_run():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("", "")
