"""A model answers soundly, whatever it has read and whatever arrays it agreed to restore."""

import functools
import json
import struct

import msgspec
import numpy as np

import densio
from densio_service.distributions import GridOptions, describe
from tests.fuzz.target import refusing, target

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=3000)
COUNTS = RNG.poisson(3, 1500)
STREAMS = [
    (densio.Adaptive, NOISE),
    (densio.Adaptive, COUNTS),
    (densio.Adaptive, NOISE + 9 * (np.arange(3000) % 50 < 5)),
    (densio.Adaptive, NOISE[:5]),
    (densio.Adaptive, [2.0] * 40),
    (functools.partial(densio.Markov, range(20)), COUNTS),
    (functools.partial(densio.Markov, edges=[-1, 0, 1], half_life=2), NOISE),
]
"""What builds a model, and its readings."""

ODD = [0, 1, -1, 2, 0.5, 31, 32, 1e-303, 1e-320, 1e-30, 1e9, 2**31, 2**62, 1e303, -1e303, 1e307]
EDIT = struct.Struct("<BHBB")
"""Which array, where in it, which odd number, and in what way."""


def check_answers(model):
    for answer in (model.current(), model.forecast(), model.forecast(7)) if model.count else ():
        described = describe(answer, GridOptions(points=30))
        json.dumps(msgspec.to_builtins(described), allow_nan=False)
        assert np.all(np.diff([0, *described.cdf, 1]) >= 0)
        assert np.all(np.array(described.pdf) >= 0)
    chain = model.chain()
    assert np.isfinite(chain.matrix).all()
    assert np.isfinite([chain.probabilities, chain.occupancy]).all()


def check_use(model, readings):
    check_answers(model)
    tails = model.update(readings)
    assert not np.any((tails < 0) | (tails > 1))
    check_answers(model)


@functools.cache
def saved(stream):
    build, readings = STREAMS[stream]
    model = build()
    model.update(readings)
    return model.arrays()


def damaged(arrays, edits):
    arrays, edits = {name: array.copy() for name, array in arrays.items()}, edits[: 8 * EDIT.size]
    for which, at, odd, way in EDIT.iter_unpack(edits[: len(edits) // EDIT.size * EDIT.size]):
        numbers = list(arrays.values())[which % len(arrays)].reshape(-1)
        place = slice(None) if way % 2 or not len(numbers) else at % len(numbers)
        with np.errstate(all="ignore"):
            factor = numbers[place].astype(float) if way // 2 % 2 else np.float64(1)
            numbers[place] = (factor * ODD[odd % len(ODD)]).astype(numbers.dtype)
    return arrays


def edited(stream, name, odd, way=1):
    return bytes([stream]) + EDIT.pack(
        list(STREAMS[stream][0]().arrays()).index(name), 0, ODD.index(odd), way
    )


@target(
    edited(0, "walk_means", 1e307),
    edited(1, "regression_coefficients", 1e307, way=3),
    edited(2, "cycle_packing_reach", 1e307),
    edited(3, "levels_gain", 1e-320),
    edited(4, "levels_visits", 32),
    edited(5, "transitions", 2, way=3),
    edited(5, "visits", 1e-320, way=3),
    edited(6, "gap_exits", 1e-320),
    quick_runs=600,
)
def restore(data):
    """A byte chooses the stream, and the rest are edits of its model's arrays."""
    build, readings = STREAMS[stream := sum(data[:1]) % len(STREAMS)]
    model = build()
    with refusing():
        model.restore(damaged(saved(stream), data[1:]))
    check_use(model, np.r_[readings[:3], np.nan])
    check_use(model, readings[:600])


@target(NOISE[:40].tobytes(), np.resize(ODD, 60).astype(float).tobytes(), quick_runs=500)
def any_readings(data):
    """What a model has learned, it can also restore."""
    readings = np.frombuffer(data[: len(data) // 8 * 8])
    readings = np.where(np.isfinite(readings), readings, np.nan)
    model = densio.Adaptive(discrete=[None, None, True, False][len(data) % 4])
    check_use(model, readings)
    check_use(model, np.tile(readings, 4))
    densio.Adaptive().restore(model.arrays())
