"""`densio.fit_transition` against statsmodels' conditional KDE, on simulated series.

The error is the Kullback-Leibler divergence from the true conditional, in nats a reading,
averaged over fresh previous values. statsmodels runs with its rule-of-thumb bandwidths and with
cross-validated ones, and is credited with the better of the two on each process.
"""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats
from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

import densio

FRESH_VALUES = 100
LEVELS = (np.arange(200) + 0.5) / 200
"""The divergence is integrated over these quantiles of the next value, so it has little noise."""

WORST_LOG_DENSITY = -20.0
"""The floor under each log density, so that one underflow does not decide a comparison."""


class Part(NamedTuple):
    """With probability `weight`, the next value is location + scale × a draw from `noise`."""

    weight: float
    noise: object
    location: float
    scale: float


class Process:
    """A Markov series. `rule(previous)` lists the fields of one or two parts."""

    def __init__(self, rule):
        self.rule = rule

    def parts(self, previous):
        return [Part(*fields) for fields in self.rule(previous)]

    def simulate(self, length, rng, burn_in=100):
        noises = [part.noise.rvs(length + burn_in, random_state=rng) for part in self.parts(1.0)]
        series = [1.0]
        for k, draw in enumerate(rng.random(length + burn_in)):
            parts = self.parts(series[-1])
            chosen = int(draw > parts[0].weight)
            series.append(parts[chosen].location + parts[chosen].scale * noises[chosen][k])
        return np.array(series[-length:])

    def outcomes(self, previous):
        """Next values that stand for the whole distribution, and their weights."""
        parts = self.parts(previous)
        values = [part.location + part.scale * part.noise.ppf(LEVELS) for part in parts]
        return np.concatenate(values), np.repeat([part.weight for part in parts], len(LEVELS))

    def logpdf(self, previous, following):
        densities = [
            weight * noise.pdf((following - location) / scale) / scale
            for weight, noise, location, scale in self.parts(previous)
        ]
        return np.log(sum(densities))


NORMAL, EXPONENTIAL = stats.norm(), stats.expon()
STUDENT, LOGNORMAL = stats.t(4), stats.lognorm(0.5)
PROCESSES = {
    "independent, normal": Process(lambda x: [(1, NORMAL, 0, 1)]),
    "independent, exponential": Process(lambda x: [(1, EXPONENTIAL, 0, 1)]),
    "independent, two modes": Process(lambda x: [(0.3, NORMAL, -2, 0.5), (0.7, NORMAL, 1, 1)]),
    "AR(1), 0.3": Process(lambda x: [(1, NORMAL, 0.3 * x, 1)]),
    "AR(1), 0.9": Process(lambda x: [(1, NORMAL, 0.9 * x, 1)]),
    "AR(1), exponential noise": Process(lambda x: [(1, EXPONENTIAL, 0.7 * x, 1)]),
    "AR(1), Student noise": Process(lambda x: [(1, STUDENT, 0.7 * x, 1)]),
    "AR(1) of the logarithm": Process(lambda x: [(1, LOGNORMAL, 0, x**0.8)]),
    "sine map": Process(lambda x: [(1, NORMAL, 2 * np.sin(2 * x), 0.3)]),
    "chaotic map, little noise": Process(lambda x: [(1, NORMAL, np.cos(3.5 * x), 0.03)]),
    "changing variance": Process(lambda x: [(1, NORMAL, 0, np.sqrt(0.3 + 0.6 * x * x))]),
    "two regimes": Process(
        lambda x: [(0.9, NORMAL, 2 * np.sign(x), 0.5), (0.1, NORMAL, -2 * np.sign(x), 0.5)]
    ),
    "two branches": Process(lambda x: [(0.5, NORMAL, 0.9 * x, 0.4), (0.5, NORMAL, -0.9 * x, 0.4)]),
}


def ours(series):
    fit = densio.fit_transition(series)
    return lambda x, ys: fit.given(x).pdf(ys)


def conditional_kde(bandwidth):
    def estimate(series):
        with warnings.catch_warnings(action="ignore"):
            kde = KDEMultivariateConditional(series[1:], series[:-1], "c", "c", bw=bandwidth)
        return lambda x, ys: kde.pdf(ys, np.full(len(ys), x))

    return estimate


def divergence(estimate, process, size, seed):
    """The estimator's error on one series, and the CPU seconds that fitting took."""
    rng = np.random.default_rng([seed, size])
    series, fresh = process.simulate(size, rng), process.simulate(10 * FRESH_VALUES, rng)
    start = time.process_time()
    pdf = estimate(series)
    spent = time.process_time() - start
    errors = []
    for previous in fresh[::10]:
        following, weights = process.outcomes(previous)
        with np.errstate(all="ignore"):
            logs = np.fmax(np.log(pdf(previous, following)), WORST_LOG_DENSITY)
        errors.append(np.average(process.logpdf(previous, following) - logs, weights=weights))
    return np.mean(errors), spent


def mean_divergence(estimate, process, arguments):
    runs = [divergence(estimate, process, arguments.size, seed) for seed in range(arguments.seeds)]
    return np.mean(runs, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="readings in each series")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    ours(np.random.default_rng(0).normal(size=100))  # Compiling is not timed.
    print(f"{'':28}  Densio    rule   cross-validated   ratio   Densio ms   cross-validated ms")
    for name, process in PROCESSES.items():
        error, spent = mean_divergence(ours, process, arguments)
        rule, _ = mean_divergence(conditional_kde("normal_reference"), process, arguments)
        validated, their_time = mean_divergence(conditional_kde("cv_ml"), process, arguments)
        errors = f"{error:8.3f}{rule:8.3f}{validated:18.3f}{error / min(rule, validated):8.2f}"
        print(f"{name:28}{errors}{1e3 * spent:12.0f}{1e3 * their_time:21.0f}", flush=True)


if __name__ == "__main__":
    main()
