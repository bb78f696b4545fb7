"""Where the stream has just been: the regression's features."""

import numpy as np

from densio.arrays import Floats
from densio.compiled import leaf
from densio.online.adaptive.numeric import Record, clip, record

LAGS = 10
RATES = (0.3, 0.06, 0.01)
DRIFT_RATE = 0.02
FEATURES = LAGS + len(RATES) + 3
REACH = 20.0
SPIKE = 3.0
KEEP_EXCESS = 0.5

PATH = record(
    ("length", np.int64),
    ("last", np.float64),
    ("drift", np.float64),
    ("excess", np.float64),
    ("excess2", np.float64),
    ("lags", np.float64, LAGS),
    ("means", np.float64, len(RATES)),
)


@leaf
def start(path: Record, value: float) -> None:
    path.last = value
    for k in range(LAGS):
        path.lags[k] = value
    for k in range(len(RATES)):
        path.means[k] = value


@leaf
def follow(path: Record, value: float, stride: float, error: float, scale: float) -> None:
    path.length += 1
    limit, least_rate = REACH * stride, 1 / path.length
    for k in range(LAGS - 1, 0, -1):
        path.lags[k] = path.lags[k - 1]
    path.lags[0] = path.last
    move = clip(value - path.last, limit)
    path.drift += max(DRIFT_RATE, least_rate) * (move - path.drift)
    path.drift = clip(path.drift, limit)
    for k in range(len(RATES)):
        gap = path.means[k] - path.last - move
        path.means[k] = value + (1 - max(RATES[k], least_rate)) * clip(gap, 5 * limit)
    path.excess2 = path.excess
    path.excess = clip(error - clip(error, SPIKE * scale), limit)
    path.last = value


@leaf
def describe(path: Record, stride: float, features: Floats) -> None:
    limit = REACH * stride
    for k in range(LAGS):
        features[k] = clip(path.lags[k] - path.last, limit)
    for k in range(len(RATES)):
        features[LAGS + k] = path.means[k] - path.last
    features[FEATURES - 3] = path.drift
    features[FEATURES - 2] = path.excess
    features[FEATURES - 1] = path.excess2
