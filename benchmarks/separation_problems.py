"""Mixtures with known sources, and the measures of how well they were separated."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import linear_sum_assignment

from .density_suites import HELD_OUT


class Problem(NamedTuple):
    X: np.ndarray
    sources: np.ndarray
    mixing: np.ndarray
    fisher: np.ndarray | None = None
    """The Fisher information of each source, at unit variance."""


class Source:
    """A mixture of shifted and scaled copies of one scipy distribution, at unit variance."""

    def __init__(self, base, weights=(1,), shifts=(0,), scales=(1,)):
        self.base, self.weights = base, np.divide(weights, sum(weights))
        self.shifts, self.scales = np.array(shifts), np.array(scales)
        means = self.shifts + self.scales * base.mean()
        self.mean = self.weights @ means
        self.std = np.sqrt(self.weights @ (self.scales**2 * base.var() + (means - self.mean) ** 2))
        self.fisher = self._fisher()

    def draw(self, rows, rng):
        part = rng.choice(len(self.weights), rows, p=self.weights)
        values = self.shifts[part] + self.scales[part] * self.base.rvs(rows, random_state=rng)
        return (values - self.mean) / self.std

    def _fisher(self):
        """4 ∫ (√p)′², which is infinite if the density jumps."""
        if np.isfinite(self.base.support()).any():
            return np.inf
        x, step = np.linspace(-30, 30, 60_001, retstep=True)
        pdf = self.base.pdf((x[:, None] - self.shifts) / self.scales) / self.scales @ self.weights
        return 4 * np.square(np.diff(np.sqrt(pdf))).sum() / step * self.std**2


NORMAL = stats.norm()
BACH_JORDAN = [
    Source(stats.t(3)),
    Source(stats.laplace()),
    Source(stats.uniform()),
    Source(stats.t(5)),
    Source(stats.expon()),
    Source(stats.laplace(), [1, 1], [-1, 1], [0.125**0.5] * 2),
    Source(NORMAL, [1, 1], [-0.5, 0.5], [0.15] * 2),
    Source(NORMAL, [1, 1], [-0.5, 0.5], [0.4] * 2),
    Source(NORMAL, [1, 1], [-0.5, 0.5], [0.5] * 2),
    Source(NORMAL, [1, 3], [-0.5, 0.5], [0.15] * 2),
    Source(NORMAL, [1, 2], [-0.7, 0.5], [0.4] * 2),
    Source(NORMAL, [1, 2], [-0.7, 0.5], [0.5] * 2),
    Source(NORMAL, [1, 2, 2, 1], [-1, -0.33, 0.33, 1], [0.16] * 4),
    Source(NORMAL, [1, 2, 2, 1], [-1, -0.2, 0.2, 1], [0.2, 0.3, 0.3, 0.2]),
    Source(NORMAL, [1, 2, 2, 1], [-0.7, -0.2, 0.2, 0.7], [0.2, 0.3, 0.3, 0.2]),
    Source(NORMAL, [1, 1, 2, 1], [-1, 0.3, -0.3, 1.1], [0.2] * 4),
    Source(NORMAL, [1, 3, 2, 0.5], [-1, -0.2, 0.3, 1], [0.2, 0.3, 0.2, 0.2]),
    Source(NORMAL, [1, 2, 2, 1], [-0.8, -0.2, 0.2, 0.5], [0.22, 0.3, 0.3, 0.2]),
]
"""Bach and Jordan's 18 distributions, with the parameters of the R package ica."""

DISTORTIONS = [
    np.tanh,
    np.cbrt,
    lambda z: z**3,
    lambda z: z + 0.3 * z**3,
    lambda z: np.exp(0.8 * z),
    lambda z: np.tanh(2 * z) + 0.1 * z,
]


def mixed(sources, rng):
    """Through a random matrix with singular values from 1 to 2."""
    count = sources.shape[1]
    left, _, right = np.linalg.svd(rng.normal(size=(count, count)))
    mixing = left * rng.uniform(1, 2, count) @ right
    return Problem(sources @ mixing.T, sources, mixing)


def bach_jordan(count, rows, seed):
    rng = np.random.default_rng([count, rows, seed])
    chosen = rng.choice(BACH_JORDAN, count)
    problem = mixed(np.column_stack([source.draw(rows, rng) for source in chosen]), rng)
    return problem._replace(fisher=np.array([source.fisher for source in chosen]))


def held_out(count, rows, seed):
    """Sources of families that the separation was not tuned on."""
    rng = np.random.default_rng([count, rows, seed])
    names = rng.choice(list(HELD_OUT), count)
    sources = np.column_stack([HELD_OUT[name].rvs(rows, random_state=rng) for name in names])
    return mixed(stats.zscore(sources), rng)


def real_series(places, count, rows, seed):
    """A stretch of one series from each of `count` places, so that the sources are unrelated."""
    rng, sources = np.random.default_rng(seed), []
    for place in rng.choice(len(places), count, replace=False):
        series = places[place][rng.integers(len(places[place]))]
        start = rng.integers(len(series) - rows)
        sources.append(series[start : start + rows])
    return mixed(stats.zscore(np.column_stack(sources)), rng)


def example_3(seed):
    """The MLP paper does not give the sine's frequency, so it is drawn."""
    rng = np.random.default_rng(seed)
    sine = np.sin(rng.uniform(0.03, 0.3) * np.arange(2000))
    sources = np.column_stack([sine, rng.uniform(-1, 1, 2000)])
    mixing = np.array([[-2.29, 0.49], [1.84, 0.41]])
    return Problem(sources @ mixing.T, sources, mixing)


def in_one_channel(shape, rng):
    """Spikes of ±1 in 1% of the rows, each in one channel."""
    spikes, rows = np.zeros(shape), rng.choice(shape[0], shape[0] // 100, replace=False)
    channels = rng.integers(shape[1], size=len(rows))
    spikes[rows, channels] = rng.choice([-1, 1], len(rows))
    return spikes


def in_whole_rows(shape, rng):
    """Normal spikes in every channel of 1% of the rows."""
    spikes, rows = np.zeros(shape), rng.choice(shape[0], shape[0] // 100, replace=False)
    spikes[rows] = rng.normal(size=(len(rows), shape[1]))
    return spikes


def in_any_value(shape, rng):
    """Spikes of ±1 in 1% of all the values, so that more channels spoil more rows."""
    return (rng.random(shape) < 0.01) * rng.choice([-1, 1], shape)


def in_a_tenth(shape, rng):
    """Normal spikes in a tenth of the first channel."""
    spikes = np.zeros(shape)
    spikes[:, 0] = (rng.random(shape[0]) < 0.1) * rng.normal(size=shape[0])
    return spikes


def with_drift(problem, seed):
    """A random walk on each channel, which wanders over a few times the sources' range."""
    steps = np.random.default_rng(seed).normal(0, 0.1, problem.X.shape)
    return problem._replace(X=problem.X + steps.cumsum(axis=0))


def with_spikes(problem, pattern, height, seed):
    """One of the patterns above, scaled to this many standard deviations."""
    spikes = pattern(problem.X.shape, np.random.default_rng(seed))
    return problem._replace(X=problem.X + height * problem.X.std() * spikes)


def with_distortion(problem, seed):
    bends = np.random.default_rng(seed).choice(DISTORTIONS, problem.X.shape[1])
    channels = [bend(x / x.std()) for bend, x in zip(bends, problem.X.T, strict=True)]
    return problem._replace(X=np.column_stack(channels))


def amari(unmixing, problem):
    """The Amari error: 0 if each output is one source alone."""
    gains = np.abs(unmixing @ problem.mixing)
    gains /= np.linalg.norm(gains, axis=1, keepdims=True)
    leaks = [(gains.sum(axis) / gains.max(axis) - 1).sum() for axis in (0, 1)]
    return sum(leaks) / (2 * len(gains))


def amari_floor(problem):
    """The expected Amari error at the Cramér-Rao bound, which takes the densities as known."""
    own, other = problem.fisher[:, None], problem.fisher
    deviations = (len(problem.X) * (own - 1 / other)) ** -0.5
    np.fill_diagonal(deviations, 0)
    return np.sqrt(2 / np.pi) * deviations.sum() / len(other)


def sir(unmixing, problem):
    """The signal-to-interference ratio of each source, in dB."""
    power = (unmixing @ problem.mixing * problem.sources.std(axis=0)) ** 2
    return _matched_decibels(power.T / power.sum(axis=1))


def sir_of_outputs(outputs, problem):
    """The same from correlations, so that distortion counts as interference."""
    count = outputs.shape[1]
    return _matched_decibels(np.corrcoef(problem.sources.T, outputs.T)[:count, count:] ** 2)


def _matched_decibels(shares):
    best = shares[linear_sum_assignment(-shares)]
    return 10 * np.log10(best / np.maximum(1 - best, 1e-16))
