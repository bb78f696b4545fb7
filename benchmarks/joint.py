"""`densio.fit_joint` against scipy, statsmodels and scikit-learn, and at a million rows.

The error is the Kullback-Leibler divergence from a known law, in nats, on fresh rows. Time is CPU
time for the fit and those rows. Columns are standardised first, which helps the peers.
"""

import argparse
import json
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats
from sklearn.datasets import load_breast_cancer
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import densio
from benchmarks.joint_laws import SUITES, bananas

FRESH_ROWS = 4000

LEAST_ERROR = 0.005
"""A smaller divergence is lost in the noise of the fresh rows."""

TABLES = {
    "tuned": {
        "pump": ("skab_valve*", 9, 8),
        "server": ("asd_*", 1, 6),
        "chemical plant": ("te_*", 5, 16),
        "machine": ("smd_*", 2, 12),
    },
    "held_out": {
        "other pump runs": ("skab_other*", 9, 8),
        "other server": ("asd_omi-5*", 1, 12),
        "other machine": ("smd_machine-3*", 1, 5),
        "other plant runs": ("te_1[5-9]*", 4, 14),
    },
}
"""The pattern of each real table's files, how many to join, and how many columns to keep."""


def scipy_kde(rows):
    return lambda fresh: stats.gaussian_kde(rows.T).logpdf(fresh.T)


def statsmodels_kde(rows):
    """With cross-validated bandwidths, where those take only seconds. Its own pdf underflows."""
    if rows.size > 1000:
        return lambda fresh: np.full(1, -np.inf)
    widths = np.abs(KDEMultivariate(rows, "c" * rows.shape[1], bw="cv_ml").bw)
    return lambda fresh: special.logsumexp(
        stats.norm.logpdf(fresh[:, None], rows, widths).sum(2), 1, b=1 / len(rows)
    )


def mixture_by_bic(rows):
    """It stops after three sizes without a gain."""
    scores, models = [], []
    for size in 1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48:
        models.append(GaussianMixture(size, random_state=0).fit(rows))
        scores.append(models[-1].bic(rows))
        if np.argmin(scores) < len(scores) - 3:
            break
    return models[np.argmin(scores)].score_samples


def bayesian_mixture(rows):
    size = 10 if len(rows) < 2000 else 24
    return BayesianGaussianMixture(n_components=size, random_state=0).fit(rows).score_samples


def ours(rows, method="auto"):
    return densio.fit_joint(rows, method).logpdf


PEERS = scipy_kde, statsmodels_kde, mixture_by_bic, bayesian_mixture


def measure(fit, rows, fresh):
    """The mean log density of the fresh rows, and the seconds."""
    mean, std, start = rows.mean(0), rows.std(0), time.process_time()
    logs = fit((rows - mean) / std)((fresh - mean) / std)
    return float(logs.mean() - np.log(std).sum()), time.process_time() - start


def against_peers(case, rows, fresh, cache):
    """Our log density, the best peer's, our seconds, and those of the search by BIC."""
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if case not in known:
        known[case] = max(measure(f, rows, fresh)[0] for f in PEERS if f is not mixture_by_bic)
        if cache:
            cache.write_text(json.dumps(known))
    (own, seconds), (bic, bic_seconds) = (measure(f, rows, fresh) for f in (ours, mixture_by_bic))
    return own, max(known[case], bic), seconds, bic_seconds


def simulate(law, count, width, seed):
    rows, truth = law(np.random.default_rng([seed, count, width]), count + FRESH_ROWS, width)
    return rows[:count], rows[count:], truth[count:].mean()


def error_ratio(truth, own, other):
    return max(truth - own, LEAST_ERROR) / max(truth - other, LEAST_ERROR)


def laws(args):
    print("Error ÷ the best peer's (geometric mean, then each law), and time ÷ the search by BIC")
    for count in args.rows:
        for width in args.columns:
            ratios, times = [], []
            for law in SUITES[args.suite]:
                rows, fresh, truth = simulate(law, count, width, args.seed)
                case = f"{law.__name__} {count} {width} {args.seed}"
                own, peer, *seconds = against_peers(case, rows, fresh, args.cache)
                ratios.append(error_ratio(truth, own, peer))
                times.append(seconds)
            slowness = np.divide(*np.sum(times, axis=0))
            shown = f"{stats.gmean(ratios):.3f} {np.round(ratios, 2)} time {slowness:.2f}"
            print(f"{count:6} × {width}: {shown}", flush=True)


def network(args):
    ratios, seconds = [], []
    for law in SUITES[args.suite]:
        rows, fresh, truth = simulate(law, 5000, 2, args.seed)
        own, spent = measure(partial(ours, method="mlp"), rows, fresh)
        ratios.append(error_ratio(truth, own, measure(scipy_kde, rows, fresh)[0]))
        seconds.append(spent)
    shown = f"{stats.gmean(ratios):.3f} {np.round(ratios, 2)}, {np.mean(seconds):.1f} s"
    print(f"mlp on 5000 × 2, error ÷ scipy's: {shown}")


def real_tables(args):
    """Noise of 2% of each column's deviation keeps a peer from scoring infinity on ties."""
    tables = {"cancer": load_breast_cancer().data[:, :8]} if args.suite == "tuned" else {}
    for name, (pattern, files, width) in TABLES[args.suite].items() if args.data else ():
        rows = np.vstack([np.load(path)["X"] for path in sorted(args.data.glob(pattern))[:files]])
        most_varied = np.argsort([-len(np.unique(column)) for column in rows.T], kind="stable")
        tables[name] = rows[:, np.sort(most_varied[:width])].astype(float)
    print("Nats a row ahead of the best peer, on the last third of the rows")
    rng = np.random.default_rng(args.seed)
    for name, rows in tables.items():
        for order, some in ("shuffled", rng.permutation(rows)[:8000]), ("in order", rows[:8000]):
            noisy = some + 0.02 * some.std(0) * rng.normal(size=some.shape)
            parts = np.split(noisy, [len(noisy) * 2 // 3])
            own, peer, *seconds = against_peers(f"{name} {order} {args.seed}", *parts, args.cache)
            print(f"{name}, {order}: {own - peer:+.2f}, time {np.divide(*seconds):.2f}", flush=True)


def million(args):
    for width in args.columns:
        rows, fresh, truth = simulate(bananas, 1_000_000, width, args.seed)
        tracemalloc.start()
        start = time.process_time()
        joint = densio.fit_joint(rows)
        fitted, peak = time.process_time(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        error = truth - joint.logpdf(fresh).mean()
        per_row = (time.process_time() - fitted) / FRESH_ROWS
        print(
            f"A million × {width}: {fitted - start:.1f} s, {peak / 1e6:.0f} MB beside the rows,"
            f" error {error:.3f}, logpdf {per_row * 1e6:.1f} µs a row",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (laws, network, real_tables, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of machines' .npz files")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--suite", choices=SUITES, default="held_out")
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 10_000])
    parser.add_argument("--columns", nargs="+", type=int, default=[2, 4, 8])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the slow peers' scores")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for fit in ours, mixture_by_bic:  # Imports and compiling are not timed.
        measure(fit, *simulate(bananas, 100, 2, 0)[:2])
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
