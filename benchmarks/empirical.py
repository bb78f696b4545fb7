"""The pdf of a span, against the streams' kernel estimate and a fit: L1 error and CPU time."""

import time

import numpy as np
from scipy import stats

import densio
from densio.online.adaptive import sample


def normals(means, stds, weights=None):
    parts = [
        stats.Normal(mu=m, sigma=s) for m, s in zip(*np.broadcast_arrays(means, stds), strict=True)
    ]
    return stats.Mixture(parts, weights=weights)


LAWS = {
    "normal": stats.Normal(),
    "uniform": stats.Uniform(a=0, b=1),
    "lognormal": stats.exp(2 * stats.Normal()),
    "two modes": normals([-2.0, 2], [1, 0.3]),
    "12 modes": normals(np.arange(12.0), 0.12),
    "outliers": normals([20, 1e9], [1, 1e7], [0.999, 0.001]),
}
ESTIMATORS = {
    "Empirical": densio.Empirical,
    "streams' kernels": lambda x: sample.distribution(
        x, x.argsort(), np.ones(len(x)), 1.0, 0.0, None
    ),
    "fit": densio.fit,
}
LEVELS = np.linspace(0, 1, 1500)[1:-1]


def error(found, law, values):
    edges = np.union1d(np.quantile(values, LEVELS), found.ppf(LEVELS))
    return np.abs(np.diff(found.cdf(edges) - law.cdf(edges), prepend=0, append=0)).sum()


def main():
    rng = np.random.default_rng(0)
    print(f"{'':25}", *(f"{name:>9}" for name in [*LAWS, "ms"]))
    for size in 1000, 60_480:
        samples = [law.sample(size, rng=rng) for law in LAWS.values()]
        for name, estimate in ESTIMATORS.items():
            estimate(samples[0])
            start = time.process_time()
            found = list(map(estimate, samples))
            milliseconds = 1000 * (time.process_time() - start) / len(samples)
            errors = map(error, found, LAWS.values(), samples)
            print(f"{size:7,} {name:17}", *(f"{e:9.3f}" for e in errors), f"{milliseconds:9.1f}")


if __name__ == "__main__":
    main()
