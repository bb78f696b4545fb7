"""`densio.fit` against KDEpy, scipy and scikit-learn.

accuracy  Integrated squared error and CPU time on known densities, as ratios to KDEpy's.
          The held_out suite is the headline: nothing was tuned on it.
real      Held-out log-likelihood on the samples in FOLDER/samples, given --data FOLDER.
large     Time and memory for ten million values.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from KDEpy import FFTKDE
from KDEpy.bw_selection import improved_sheather_jones
from scipy import stats
from sklearn.mixture import GaussianMixture

import densio

from . import density_suites as suites

REPEATS = {200: 20, 2000: 10, 100_000: 3}
"""For each size, the number of samples of each density."""

SUITES = {suite.__name__: suite for suite in (suites.held_out, suites.development, suites.tuned)}

SLOW_PEERS_LIMIT = 2000
"""Past this size scipy and scikit-learn take minutes, and run only with --slow."""

FOLDS = 10
SHUFFLES = 5
WORST_LOG_PROBABILITY = -20.0
"""The floor under each held-out value, since KDEpy's density is zero off its grid."""


def ours(x, method="auto"):
    return densio.fit(x, method).pdf


def kdepy(x):
    """KDEpy at its best. Its ISJ bandwidth depends on the unit, so the range is first made 12."""
    unit = np.ptp(x) / 12
    bandwidth = 2 * unit * float(improved_sheather_jones(x[:, None] / unit))
    grid, pdf = FFTKDE(bw=bandwidth).fit(x).evaluate(4096)
    return partial(np.interp, xp=grid, fp=pdf, left=0, right=0)


def mixture_by_bic(x):
    """One more component at a time, until two in a row fail to lower the BIC."""
    mean, std, models = x.mean(), x.std(), []
    z = (x[:, None] - mean) / std
    while not models or len(models) - np.argmin([bic for bic, _ in models]) <= 2:
        model = GaussianMixture(len(models) + 1, random_state=0).fit(z)
        models.append((model.bic(z), model))
    best = min(models, key=lambda entry: entry[0])[1]
    return lambda at: np.exp(best.score_samples((at[:, None] - mean) / std)) / std


FAST = {
    "KDEpy": kdepy,
    "auto": ours,
    "kernel": partial(ours, method="kernel"),
    "mlp": partial(ours, method="mlp"),
}
SLOW = {"scipy": stats.gaussian_kde, "scikit-learn": mixture_by_bic}


def timed(estimate, x):
    """The pdf, and the CPU time to fit it and evaluate it at 1,024 points."""
    start = time.process_time()
    pdf = estimate(x)
    pdf(np.linspace(x.min(), x.max(), 1024))
    return pdf, time.process_time() - start


def error_and_time(estimate, truth, samples):
    runs = [timed(estimate, x) for x in samples]
    return np.mean([(truth.squared_error(pdf), spent) for pdf, spent in runs], axis=0)


def accuracy(arguments):
    print(f"{'':35}   error       worst    time   (geometric means of ratios to KDEpy)")
    for suite in [SUITES[arguments.suite]] if arguments.suite else SUITES.values():
        for size, repeats in REPEATS.items():
            estimators = FAST | (SLOW if arguments.slow or size <= SLOW_PEERS_LIMIT else {})
            rng, rows = np.random.default_rng([arguments.seed, size]), []
            for estimate in estimators.values():  # Compiling and importing are not timed.
                timed(estimate, np.random.default_rng(0).gamma(3, size=500))
            for truth in suite().values():
                samples = [truth.sample(size, rng) for _ in range(repeats)]
                rows.append([error_and_time(each, truth, samples) for each in estimators.values()])
            ratios = np.array(rows) / np.array(rows)[:, :1]
            for name, (errors, times) in zip(estimators, ratios.transpose(1, 2, 0), strict=True):
                figures = f"{stats.gmean(errors):8.3f}{errors.max():12.2f}{stats.gmean(times):8.2f}"
                print(f"{suite.__name__:12}n={size:<9}{name:12}{figures}", flush=True)


def interval_masses(name, train, values, step):
    """The probability of each value's rounding interval. Densio's includes its atoms."""
    if name in ("auto", "kernel", "mlp"):
        fit = densio.fit(train, name)
        return fit.cdf(values + step / 2) - fit.cdf(values - step / 2)
    points = values[:, None] + step * np.linspace(-0.4, 0.4, 5)
    return step * (FAST | SLOW)[name](train)(points.ravel()).reshape(points.shape).mean(axis=1)


def cross_validated(name, x, step):
    """The mean log-probability of a value under a fit that has not seen it."""
    masses = [
        interval_masses(name, np.delete(x, fold), x[fold], step)
        for shuffle in range(SHUFFLES)
        for fold in np.array_split(np.random.default_rng(shuffle).permutation(len(x)), FOLDS)
    ]
    return np.log(np.maximum(np.concatenate(masses), np.exp(WORST_LOG_PROBABILITY))).mean()


def real(arguments):
    if arguments.data is None:
        print("Skipped: no --data FOLDER.")
        return
    estimators = FAST | SLOW
    print(f"{'nats a value':16}", *(f"{name:>13}" for name in estimators), sep="")
    for path in sorted((arguments.data / "samples").glob("*.txt")):
        x, step = np.loadtxt(path), float(path.read_text().split()[1].removeprefix("step="))
        scores = (cross_validated(name, x, step) for name in estimators)
        print(f"{path.stem:16}", *(f"{score:13.3f}" for score in scores), sep="", flush=True)


def large(_):
    truth = suites.tuned()["marron_wand_10"]
    x = truth.sample(10_000_000, np.random.default_rng(0))
    print(f"{'':8}{'seconds':>9}{'peak MB':>9}{'error':>10}   (the sample itself is 80 MB)")
    for name, estimate in FAST.items():
        timed(estimate, x[:500])
        pdf, spent = timed(estimate, x)
        tracemalloc.start()
        estimate(x)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{name:8}{spent:9.2f}{peak:9.0f}{truth.squared_error(pdf):10.1e}")


def main():
    parts = {part.__name__: part for part in (accuracy, real, large)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--suite", choices=SUITES, help="run one suite of the accuracy part")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--slow", action="store_true", help="run every peer at every size")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        print(f"\n{name}")
        parts[name](arguments)


if __name__ == "__main__":
    main()
