"""`Adaptive.current()` against rolling estimates, on streams whose distribution is known.

The score is the total variation distance to the true distribution, averaged over times and seeds.
For a dependent stream, the truth is the marginal distribution of one reading.
"""

import argparse

import numpy as np
from scipy import signal, stats

import densio

WINDOWS = (50, 200, 1000, 3000)

BEFORE = 3500
"""Readings before the scoring starts, which is when a change comes."""

SCORED = 1000
"""Readings during the scoring."""

EVERY = 25
"""Readings between two scores."""

TIMES = np.arange(BEFORE + SCORED)
NORMAL = stats.norm()


def independent(before, after=None):
    after = after or before

    def stream(rng):
        parts = before.rvs(size=BEFORE, random_state=rng), after.rvs(size=SCORED, random_state=rng)
        return np.concatenate(parts).astype(float), lambda t: after

    return stream


def autoregression(coefficient, shift=0.0):
    def stream(rng):
        shocks = rng.normal(size=len(TIMES)) * np.sqrt(1 - coefficient**2)
        values = signal.lfilter([1], [1, -coefficient], shocks) + shift * (TIMES >= BEFORE)
        return values, lambda t: stats.norm(shift)

    return stream


def tabulated(means, deviation):
    """An equal mixture of normal distributions."""
    edges = np.linspace(min(means) - 5 * deviation, max(means) + 5 * deviation, 1001)
    cdf = NORMAL.cdf((edges[:, None] - means) / deviation).mean(axis=1)
    return stats.rv_histogram((np.diff(cdf), edges), density=False)


def cycle(period, wave=np.sin, shift=0.0):
    def stream(rng):
        shape = 3 * wave(2 * np.pi * (np.arange(period) / period + rng.random()))
        values = shape[TIMES % period] + rng.normal(size=len(TIMES)) + shift * (TIMES >= BEFORE)
        truth = tabulated(shape + shift, 1.0)
        return values, lambda t: truth

    return stream


def drift(rate):
    return lambda rng: (rate * TIMES + rng.normal(size=len(TIMES)), lambda t: stats.norm(rate * t))


CONTINUOUS = {
    "normal": independent(NORMAL),
    "uniform": independent(stats.uniform()),
    "exponential": independent(stats.expon()),
    "lognormal": independent(stats.lognorm(1)),
    "two narrow modes": independent(tabulated(np.array([0, 0, 10]), 0.5)),
    "shift by 1 sd": independent(NORMAL, stats.norm(1)),
    "shift by 5 sd": independent(NORMAL, stats.norm(5)),
    "spread × 3": independent(NORMAL, stats.norm(0, 3)),
    "spread ÷ 3": independent(NORMAL, stats.norm(0, 1 / 3)),
    "drift, 1 sd in 1,000": drift(0.001),
    "drift, 10 sd in 1,000": drift(0.01),
    "AR(1) 0.9": autoregression(0.9),
    "AR(1) 0.99": autoregression(0.99),
    "AR(1) 0.9, shift by 5 sd": autoregression(0.9, shift=5),
    "sine of 24": cycle(24),
    "sine of 288": cycle(288),
    "sine of 1,440": cycle(1440),
    "square wave of 400": cycle(400, signal.square),
    "sine of 100, shift by 6": cycle(100, shift=6),
}
COUNTS = {
    "Poisson 3": independent(stats.poisson(3)),
    "Poisson 3 → 10": independent(stats.poisson(3), stats.poisson(10)),
    "Poisson 10 → 3": independent(stats.poisson(10), stats.poisson(3)),
    "flag 2% → 30%": independent(stats.bernoulli(0.02), stats.bernoulli(0.3)),
}


def continuous_distances(truth, ours, windows):
    """½ ∫ |f - g| = 1 - ∫ min(f, g), taken over the true distribution's quantiles."""
    points = truth.ppf((np.arange(100) + 0.5) / 100)
    estimates = [ours.pdf(points), *(stats.gaussian_kde(window)(points) for window in windows)]
    return 1 - np.minimum(estimates / truth.pdf(points), 1).mean(axis=1)


def count_distances(truth, ours, windows):
    points = np.arange(50)
    shares = [np.bincount(window.astype(int), minlength=50) / len(window) for window in windows]
    return 1 - np.minimum([ours.pmf(points), *shares], truth.pmf(points)).sum(axis=1)


def mean_distances(stream, distances, seeds, every):
    """Ours, then each window's."""
    found = []
    for seed in range(seeds):
        values, truth_at = stream(np.random.default_rng(seed))
        model = densio.Adaptive()
        for seen in range(BEFORE + 1 + seed % every, len(values) + 1, every):
            model.update(values[model.count : seen])
            windows = [values[seen - window : seen] for window in WINDOWS]
            found.append(distances(truth_at(seen), model.current(), windows))
    return np.mean(found, axis=0)


def report(title, streams, distances, seeds, every):
    print(f"{title:28} Adaptive" + "".join(f"{window:8}" for window in WINDOWS))
    rows = {name: mean_distances(s, distances, seeds, every) for name, s in streams.items()}
    table = np.array(list(rows.values()))
    rows |= {"mean": table.mean(axis=0), "geometric mean": stats.gmean(table)}
    for name, row in rows.items():
        print(f"  {name:27}" + "".join(f"{distance:8.3f}" for distance in row))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    report("Against scipy's KDE", CONTINUOUS, continuous_distances, seeds, EVERY)
    report("Against frequencies", COUNTS, count_distances, 2 * seeds, every=5)


if __name__ == "__main__":
    main()
