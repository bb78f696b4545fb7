"""Forecasts of `densio.Adaptive` against baselines, scored before each reading is learned.

A model maps (x, probes) to an array whose [t, j] is its cdf at probes[t, j], given x[:t]. The
CRPS is integrated over log-spaced probes around x[t], the same for every model.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numba import njit
from river import proba, utils
from scipy import signal, stats

import densio

LONGEST = 10_000
BURN_IN = 100

STRATA = 28
"""Probes on each side of a reading."""

FAR = 12
"""The horizon of the far forecast."""

FAR_EVERY = 5
"""Readings between the far forecasts that are scored."""


def real_series(folder):
    series = {path.stem: pd.read_csv(path)["value"] for path in sorted(folder.glob("nab/*.csv"))}
    pump = pd.read_csv(folder / "pump_skab.csv", sep=";", index_col=0)
    office = pd.read_csv(folder / "office_occupancy.csv")
    series |= pump.add_prefix("pump ").items()
    series |= office[["Temperature", "Humidity", "Light", "CO2"]].add_prefix("office ").items()
    return {name: np.array(values, float)[:LONGEST] for name, values in series.items()}


def held_out_series(folder):
    """Every column of the timed tables, but for those that `real_series` has too."""
    tuned_on, series = {path.stem for path in folder.glob("series/nab/*.csv")}, {}
    for path in sorted(folder.glob("timed/*.csv.gz")):
        if (name := path.name.removesuffix(".csv.gz")) not in tuned_on:
            series |= pd.read_csv(path).drop(columns="time").add_prefix(f"{name} ").items()
    return {name: np.array(values.dropna(), float)[:LONGEST] for name, values in series.items()}


def synthetic_series(size=5000):
    rng = np.random.default_rng(0)
    noise, t = rng.normal(size=(7, size)), np.arange(size)
    return {
        "normal": noise[0],
        "AR(1)": signal.lfilter([1], [1, -0.9], noise[1]),
        "walk": noise[2].cumsum(),
        "ramp": t + noise[3],
        "daily pattern": rng.normal(0, 3, 1440)[t % 1440] + noise[4],
        "on and off": 10 * (np.cumsum(rng.random(size) < 0.03) % 2) + noise[5],
        "shifts": rng.normal(0, 30, size)[t // 500] + noise[6],
        "counts": rng.poisson(6 + 5 * np.sin(2 * np.pi * t / 288)).astype(float),
        "rain": rng.exponential(size=size) * (rng.random(size) < 0.3),
    }


def chosen_series(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="holds series/; without it, series are made up")
    parser.add_argument("--held-out", action="store_true", help="take timed/ in place of series/")
    options = parser.parse_args()
    if not options.data:
        return synthetic_series()
    return (
        held_out_series(options.data) if options.held_out else real_series(options.data / "series")
    )


def probes_around(x):
    """Columns: the ends of the cell that holds x[t], probes below, probes above. Also widths."""
    moves, values = np.abs(np.diff(x)), np.unique(x)
    typical = np.median(moves[moves > 0])
    edges, last = [values[0] - (values[1] - values[0]) / 2 - typical / 200], values[0]
    for low, high in np.column_stack((values[:-1], values[1:])):
        if high - last >= typical / 100 and high - low > typical * 1e-6:
            edges.append((low + high) / 2)
            last = high
    edges = np.array([*edges, values[-1] + (values[-1] - values[-2]) / 2 + typical / 200])
    cell = np.searchsorted(edges, x) - 1
    unit = min(typical, moves.mean()) / 4
    knots = unit * np.sinh(np.linspace(0, np.arcsinh(3 * np.ptp(x) / unit), STRATA + 1))
    widths = np.diff(knots)
    reach = knots[:-1] + widths * np.random.default_rng(0).random((len(x), STRATA))
    columns = edges[cell], edges[cell + 1], x[:, None] - reach, x[:, None] + reach
    return np.column_stack(columns), widths


def score(cdf, widths):
    """The mean CRPS, and how often the central 90% and 99% intervals held the reading."""
    crps = (cdf[:, 2 : 2 + STRATA] ** 2 + (1 - cdf[:, 2 + STRATA :]) ** 2) @ widths
    within = np.maximum(cdf[:, 1] - cdf[:, 0], 0) * np.random.default_rng(1).random(len(cdf))
    off_centre = abs(cdf[:, 0] + within - 0.5)
    return crps.mean(), np.mean(off_centre <= 0.45), np.mean(off_centre <= 0.495)


def adaptive(x, probes, steps=1, every=1):
    """Only the scored rows, unlike the baselines."""
    model, rows = densio.Adaptive(), []
    for seen in range(BURN_IN, len(x) - steps + 1, every):
        model.update(x[model.count : seen])
        rows.append(model.forecast(steps).cdf(probes[seen + steps - 1]))
    return np.array(rows)


@njit
def paper(x, probes, conditional, bins=21):
    """The paper's rule on equal bins, told the series' range: P(k), or the last state's row."""
    low, width = x.min(), (x.max() - x.min()) / bins
    counts, state = np.full((bins, bins), 1e-2 / bins), np.full(bins, 1 / bins)
    cdf, totals, previous = np.zeros(probes.shape), counts.sum(1), 0
    for t in range(len(x)):
        masses = counts[previous] / totals[previous] if conditional else state
        below = np.cumsum(masses) - masses
        for j in range(probes.shape[1]):
            place = min(max((probes[t, j] - low) / width, 0.0), bins - 1e-9)
            cdf[t, j] = below[int(place)] + masses[int(place)] * (place - int(place))
        now = min(int((x[t] - low) / width), bins - 1)
        if t:
            counts[previous, now] += 1
            totals[previous] += 1
        previous, state = now, (state / totals) @ counts
    return cdf


def river_gaussian(x, probes):
    model, moments = utils.Rolling(proba.Gaussian, window_size=100), np.zeros((len(x), 2))
    for t, value in enumerate(x.tolist()):
        moments[t] = model.mu, np.real(model.sigma)
        model.update(value)
    return stats.norm.cdf(probes, moments[:, :1], np.maximum(moments[:, 1:], 1e-12))


@njit
def running_mean(x, rate):
    means, mean = np.zeros(len(x)), x[0]
    for t in range(len(x)):
        means[t] = mean
        mean += max(rate, 1 / (t + 1)) * (x[t] - mean)
    return means


@njit
def autoregression(x, probes, order=12, window=1000):
    """The strongest baseline: a forgetting AR(12), with its scaled errors as they came."""
    level, centre = running_mean(x, 0.01), np.concatenate((x[:1], x[:-1]))
    gram, cross = np.zeros((order, order)), np.zeros(order)
    for t in range(order + 1, len(x)):
        lags = x[t - order : t] - level[t]
        if t > 4 * order:
            ridge = np.trace(gram) / order * 1e-3 + 1e-30
            centre[t] += lags @ np.linalg.solve(gram + ridge * np.eye(order), cross)
        gram, cross = 0.999 * gram + np.outer(lags, lags), 0.999 * cross + lags * (x[t] - x[t - 1])
    scale = running_mean(np.abs(x - centre), 0.05) + 1e-12
    errors, cdf = (x - centre) / scale, np.zeros(probes.shape)
    for t in range(BURN_IN, len(x)):
        seen = np.sort(errors[max(t - window, 0) : t])
        cdf[t] = np.interp((probes[t] - centre[t]) / scale[t], seen, np.linspace(0, 1, len(seen)))
    return cdf


BASELINES = {
    "the paper's P(k)": partial(paper, conditional=False),
    "the paper's row": partial(paper, conditional=True),
    "River's rolling Gaussian": river_gaussian,
    "AR(12)": autoregression,
}


def measure(x):
    probes, widths = probes_around(x)
    crps, held_90, held_99 = score(adaptive(x, probes), widths)
    far_90 = score(adaptive(x, probes, FAR, FAR_EVERY), widths)[1]
    ratios = {
        name: crps / score(model(x, probes)[BURN_IN:], widths)[0]
        for name, model in BASELINES.items()
    }
    misses = {"90%": held_90 - 0.9, "99%": held_99 - 0.99, f"90% at {FAR} steps": far_90 - 0.9}
    return ratios | {name: 100 * miss for name, miss in misses.items()}


def main():
    table = pd.DataFrame({name: measure(x) for name, x in chosen_series(__doc__).items()}).T
    print(table.to_string(float_format="{:.3f}".format), end="\n\n")
    for name, column in table.items():
        if name in BASELINES:
            print(f"CRPS ÷ {name:26} {stats.gmean(column):.3f}, at worst {column.max():.3f}")
        else:
            print(f"Coverage error, {name:17} {column.abs().mean():.2f} points")


if __name__ == "__main__":
    main()
