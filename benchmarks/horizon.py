"""Paths of `densio.Adaptive` on real timed series: their loss, their coverage and their cost.

    python -m benchmarks.horizon FOLDER [loss] [crossing] [week] [speed]

FOLDER holds tables with a `time` column, as *.csv.gz, and chronos-2.json: the pinball losses of
that pretrained model at the same origins. Every third series was kept aside during the design.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, stats

import densio

DECILES = np.arange(1, 10) / 10
LEADS = {"1": (0, 1), "2-12": (1, 12), "13-48": (12, 48)}
FARTHEST = 48
ORIGINS = 20
DAY = 86400


def read_series(folder):
    series = {}
    for path in sorted(folder.glob("*.csv.gz")):
        table = pd.read_csv(path)
        since = pd.to_datetime(table.pop("time"), utc=True) - pd.Timestamp(0, tz="UTC")
        for column, values in table.items():
            times = since.dt.total_seconds()[values.notna()].to_numpy()
            name = f"{path.name.removesuffix('.csv.gz')}/{column}"
            series[name] = times, values.dropna().to_numpy(float)
    return series


def groups(series):
    aside = list(series)[2::3]
    designed = [name for name in series if name not in aside]
    return {"all": list(series), "designed on": designed, "kept aside": aside}


def cadence_of(times):
    intervals, counts = np.unique(np.diff(times), return_counts=True)
    return intervals[(counts * (intervals > 0)).argmax()]


def replay(times, values, origins, seen=None):
    """The model as it is at each origin, having learned the rows that are `seen`."""
    model, done = densio.Adaptive(), 0
    for origin in origins:
        rows = np.arange(done, done := origin + 1)
        rows = rows if seen is None else rows[seen[rows]]
        model.update(values[rows], times[rows])
        yield origin, model


def pinball(truth, deciles):
    errors = truth[:, None] - deciles
    return np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(axis=1)


def losses(times, values, is_gappy):
    """The mean loss in each range of leads, and the coverage of the 80% band."""
    rng, size, cadence = np.random.default_rng(0), len(times), cadence_of(times)
    late = np.arange(int(0.6 * size), size - FARTHEST - 1)
    origins, seen, rows = np.sort(rng.choice(late, ORIGINS, replace=False)), None, []
    if is_gappy:
        seen = rng.random(size) > 0.1
        for start in rng.integers(0, size, 6):
            seen[start : start + rng.integers(5, 40)] = False
        seen[origins] = True
    for origin, model in replay(times, values, origins, seen):
        leads = np.rint((times - times[origin]) / cadence)
        if (ahead := (leads >= 1) & (leads <= FARTHEST)).any():
            truth, deciles = values[ahead], model.path(at=times[ahead]).quantiles(DECILES)
            held = (deciles[:, 0] <= truth) & (truth <= deciles[:, -1])
            rows.append((leads[ahead], pinball(truth, deciles), held))
    leads, loss, held = np.hstack(rows)
    means = {name: loss[(leads > a) & (leads <= b)].mean() for name, (a, b) in LEADS.items()}
    return means | {"coverage": held.mean()}


def report_loss(series, folder):
    peer = pd.DataFrame(json.loads((folder / "chronos-2.json").read_text())).T
    print("Loss ÷ Chronos-2's at", *LEADS, "| worst at 13-48 | 80% coverage error, points")
    for form in "recorded", "gappy":
        ours = pd.DataFrame({name: losses(*s, form == "gappy") for name, s in series.items()}).T
        for group, names in groups(series).items():
            ratios = (ours[list(LEADS)] / peer).loc[names]
            miss = 100 * (ours.loc[names, "coverage"] - 0.8).abs().mean()
            means = " ".join(f"{mean:.3f}" for mean in stats.gmean(ratios))
            print(f"  {form:8} {group:11} {means} | {ratios['13-48'].max():.2f} | {miss:.1f}")


def crossings(times, values):
    """Pairs of the chance of crossing a limit within 48 cadences, and whether it was crossed."""
    origins = np.linspace(0.4 * len(times), len(times) - FARTHEST - 1, ORIGINS).astype(int)
    for origin, model in replay(times, values, origins):
        path = model.path(FARTHEST)
        coming = values[origin + 1 : times.searchsorted(path.times[-1], "right")]
        if len(coming) >= 0.9 * FARTHEST:  # With rows absent, a crossing could go unseen.
            low, lower, upper, high = np.quantile(
                values[origin - 500 : origin], [0.01, 0.15, 0.85, 0.99]
            )
            yield from ((path.crossing(above=x)[-1], coming.max() > x) for x in (upper, high))
            yield from ((path.crossing(below=x)[-1], coming.min() < x) for x in (low, lower))


def report_crossing(series, _):
    pairs = {name: list(crossings(*s)) for name, s in series.items()}
    print("Mean chance of crossing / share that crossed (cases), and the Brier score")
    for group, names in groups(series).items():
        chances, crossed = np.array([pair for name in names for pair in pairs[name]]).T
        bins = np.digitize(chances, [0.05, 0.25, 0.5, 0.75, 0.95])
        cells = [(chances[bins == k], crossed[bins == k]) for k in np.unique(bins)]
        shares = "  ".join(f"{p.mean():.2f}/{x.mean():.2f} ({len(p)})" for p, x in cells)
        print(f"  {group:11} {shares}  {np.mean((chances - crossed) ** 2):.3f}")


def made_up_load(cadence, weeks=6):
    """A building's load: office hours, a daily swing, weather that lasts days, and noise."""
    rng, times = np.random.default_rng(0), np.arange(0.0, weeks * 7 * DAY, cadence)
    hours, keep = times % DAY / 3600, np.exp(-cadence / (2 * DAY))
    is_open = ((times // DAY + 3) % 7 < 5) * np.clip(5.5 - abs(hours - 13), 0, 1)
    weather = signal.lfilter([(1 - keep**2) ** 0.5], [1, -keep], rng.normal(size=len(times)))
    swing = 4 * np.sin((hours - 9) * np.pi / 12)
    return times, 30 + 20 * is_open + swing + 2 * weather + 2 * rng.normal(size=len(times))


def against_last_week(times, values, days):
    """The median's absolute error ÷ that of the reading a week before, and the 80% coverage."""
    first, last = times.searchsorted([times[0] + 14 * DAY, times[-1] - days * DAY])
    ours, naive, held = [], [], []
    for origin, model in replay(times, values, np.linspace(first, last - 1, ORIGINS).astype(int)):
        end = times.searchsorted(times[origin] + days * DAY, "right")
        ahead = np.linspace(times.searchsorted(times[end - 1] - DAY / 4), end - 1, 24).astype(int)
        low, median, high = model.path(at=times[ahead]).quantiles([0.1, 0.5, 0.9]).T
        ours.append(abs(values[ahead] - median))
        naive.append(abs(values[ahead] - values[times.searchsorted(times[ahead] - 7 * DAY)]))
        held.append((low <= values[ahead]) & (values[ahead] <= high))
    return np.mean(ours) / np.mean(naive), np.mean(held)


def report_week(series, _):
    long = {n: s for n, s in series.items() if cadence_of(s[0]) == 300 and np.ptp(s[0]) > 25 * DAY}
    long |= {f"made up, every {cadence} s": made_up_load(cadence) for cadence in (10, 300)}
    print("Error ÷ that of the same time last week, and 80% coverage: a day ahead, a week ahead")
    for name, (times, values) in long.items():
        figures = (against_last_week(times, values, days) for days in (1, 7))
        print(f"  {name:44}", *(f"{ratio:.2f} {held:.2f}   " for ratio, held in figures))


def report_speed(series, _):
    jobs = {
        "path(48).quantiles": lambda model: model.path(48).quantiles(DECILES),
        "path(48).crossing": lambda model: model.path(48).crossing(above=model.forecast().mean()),
        "path(48).rvs(1000)": lambda model: model.path(48).rvs(1000),
        "path(10_000).quantiles": lambda model: model.path(10_000).quantiles(DECILES),
        "path(10_000).crossing": lambda model: model.path(10_000).crossing(above=0),
        "forecast(12)": lambda model: model.forecast(12),
    }
    print("CPU after a new reading, ms: the mean over the series, and the most")
    for name, job in jobs.items():
        spent = []
        for times, values in series.values():
            rounds = []
            for _, model in replay(times, values, len(times) - np.array([3, 2, 1])):
                start = time.process_time()
                job(model)
                rounds.append(1000 * (time.process_time() - start))
            spent.append(np.median(rounds))
        print(f"  {name:24} {np.mean(spent):6.1f} {max(spent):6.1f}")


REPORTS = {
    "loss": report_loss,
    "crossing": report_crossing,
    "week": report_week,
    "speed": report_speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("reports", nargs="*", default=list(REPORTS))
    options = parser.parse_args()
    series = read_series(options.folder)
    for report in options.reports:
        REPORTS[report](series, options.folder)


if __name__ == "__main__":
    main()
