"""False events and delays of `densio.Monitor`, beside River's ADWIN.

With --data, also their events on real series, and the labelled windows of the Numenta Anomaly
Benchmark (NAB) that each catches. The monitor was tuned on NAB, the pump and the office.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river import drift
from scipy import signal

import densio

STREAMS = 20
"""Of each steady process. ADWIN and the higher sensitivities get fewer."""

LENGTH = 100_000
YOUNG_STREAMS = 400
YOUNG_LENGTH = 5000

SENSITIVITIES = {0.1: 2 * STREAMS, 1: STREAMS, 10: STREAMS // 2, 100: STREAMS // 10}
"""Each setting of `false_events`, and its number of streams."""

TRIALS = 200

ONSETS = (500, 5000)
"""The readings before a change."""

READINGS_AFTER = 1000
"""How long a change is waited for."""

TIMED_READINGS = 1_000_000


def cycle(rng, n):
    period, height = rng.choice([24, 50, 100, 288]), rng.choice([2, 5, 10])
    return height * np.sin(2 * np.pi * np.arange(n) / period) + rng.normal(size=n)


def autoregressive(rng, n, r):
    return signal.lfilter([1], [1, -r], rng.normal(size=n))


def switching(rng, n, states, stay):
    """Keeps its state with probability `stay`, and otherwise takes any other."""
    return np.cumsum((rng.random(n) > stay) * rng.integers(1, states, n)) % states


STEADY = {
    "normal": lambda rng, n: rng.normal(size=n),
    "AR(0.9)": lambda rng, n: autoregressive(rng, n, 0.9),
    "noisy cycle": cycle,
    "Poisson(4)": lambda rng, n: rng.poisson(4, n).astype(float),
    "Student's t(3)": lambda rng, n: rng.standard_t(3, n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "Poisson(0.2)": lambda rng, n: rng.poisson(0.2, n).astype(float),
    "rounded AR(0.98)": lambda rng, n: (20 + autoregressive(rng, n, 0.98) / 20).round(1),
    "rain": lambda rng, n: switching(rng, n, 2, 0.97) * rng.exponential(size=n),
    "on and off": lambda rng, n: switching(rng, n, 2, 0.99).astype(float),
    "two noisy levels": lambda rng, n: rng.normal(10 * switching(rng, n, 2, 0.98)),
    "cycle of 1,440": lambda rng, n: rng.normal(5 * np.sin(2 * np.pi * np.arange(n) / 1440)),
    "four labels": lambda rng, n: switching(rng, n, 4, 0.95).astype(str),
}


def bimodal(mode):
    """Normal parts at ±mode, with mean 0 and variance 1 in all."""
    return lambda rng, n: rng.normal(rng.choice([-mode, mode], n), (1 - mode**2) ** 0.5)


CHANGES = {
    "mean moves 1 sd": ("level", lambda rng, n: rng.normal(1, 1, n)),
    "sd doubles": ("spread", lambda rng, n: rng.normal(0, 2, n)),
    "turns bimodal": ("shape", bimodal(0.9)),
    "barely bimodal": ("shape", bimodal(0.8)),
    "sd halves": ("spread", lambda rng, n: rng.normal(0, 0.5, n)),
    "mean jumps 10 sd": ("level", lambda rng, n: rng.normal(10, 1, n)),
}
"""What follows standard normal readings, and its right name."""


def events(values, false_events=1.0):
    model = densio.Markov() if values.dtype.kind == "U" else densio.Adaptive()
    return densio.Monitor(model, false_events).update(values)[1]


def monitor(values, false_events=1.0):
    return [event.index for event in events(values, false_events)]


def adwin(values):
    detector, alarms = drift.ADWIN(), []
    for index, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(index)
    return alarms


def false_rate(detect, draw, streams, rng, length=LENGTH):
    alarms = sum(len(detect(draw(rng, length))) for _ in range(streams))
    return alarms / (streams * length) * 100_000


def report_false_events(rng):
    print(
        f"{'False events per 100,000':26}", *(f"{s:>7}" for s in ("ADWIN", "young", *SENSITIVITIES))
    )
    for name, draw in STEADY.items():
        rates = [np.nan if "labels" in name else false_rate(adwin, draw, 1, rng)]
        rates.append(false_rate(monitor, draw, YOUNG_STREAMS, rng, YOUNG_LENGTH))
        for sensitivity, streams in SENSITIVITIES.items():
            rates.append(false_rate(partial(monitor, false_events=sensitivity), draw, streams, rng))
        print(f"{name:26}", *(f"{rate:7.2f}" for rate in rates))


def delay(alarms, onset):
    return next((index - onset for index in alarms if index >= onset), np.inf)


def report_shifts(rng):
    print(f"\n{'Median delay':18} after  ADWIN  Densio  named  onset off by  events")
    for name, (change, draw) in CHANGES.items():
        for onset in ONSETS:
            trials = [
                np.r_[rng.normal(size=onset), draw(rng, READINGS_AFTER)] for _ in range(TRIALS)
            ]
            found = [[event for event in events(x) if event.index >= onset] for x in trials]
            shifts = [[event for event in some if event.kind == "shift"] for some in found]
            firsts = [some[0] for some in shifts if some]
            ours = np.median([delay([event.index for event in some], onset) for some in shifts])
            theirs = np.median([delay(adwin(x), onset) for x in trials[: TRIALS // 5]])
            named = np.mean([event.change == change for event in firsts])
            off = np.median([abs(event.since - onset) for event in firsts])
            count = np.mean([len(some) for some in found])
            delays = f"{name:18} {onset:5} {theirs:6.0f} {ours:7.0f}"
            print(f"{delays} {named:6.0%} {off:13.0f} {count:7.2f}")


def report_spikes(rng):
    print("\nSpikes reported as outliers")
    for onset in ONSETS:
        for size in 6, 8, 10:
            hits = [onset in monitor(np.r_[rng.normal(size=onset), size]) for _ in range(TRIALS)]
            print(f"{size:2} sd after {onset:4}: {np.mean(hits):4.0%}")


def labelled_series(folder):
    """Each NAB series, and for each of its windows which readings lie in it."""
    windows = json.loads((folder / "nab_windows.json").read_text())
    for path in sorted(folder.glob("nab/*.csv")):
        table = pd.read_csv(path, parse_dates=["timestamp"])
        inside = [table["timestamp"].between(*window) for window in windows[path.name]]
        yield np.array(table["value"], float), np.array(inside, bool).reshape(-1, len(table))


def columns(table):
    return [np.array(table[name].dropna(), float) for name in table]


def held_out_series(folder):
    """The columns of all timed tables that are not from NAB. No rule or constant has seen them."""
    for path in sorted(folder.glob("timed/*.csv.gz")):
        if not (folder / "series/nab" / path.stem).exists():
            yield from columns(pd.read_csv(path).drop(columns="time"))


def report_windows(title, series):
    print(f"\n{title}: {len(series)} series")
    readings, windows = (sum(map(len, part)) for part in zip(*series, strict=True))
    detectors = {
        "ADWIN": adwin,
        **{f"Densio at {s}": partial(monitor, false_events=s) for s in (1, 10)},
    }
    for name, detect in detectors.items():
        hits = [inside[:, detect(values)] for values, inside in series]
        caught = sum(some.any(axis=1).sum() for some in hits)
        others = sum((~some.any(axis=0)).sum() for some in hits) / readings * 10_000
        share = f"{caught}/{windows} windows, {caught / windows:.0%}"
        print(f"{name:13} {share}; {others:.1f} other events per 10,000")


def report_real(folder):
    report_windows("NAB, in-sample", list(labelled_series(folder / "series")))
    pump = pd.read_csv(folder / "series/pump_skab.csv", sep=";", index_col=0)
    office = pd.read_csv(folder / "series/office_occupancy.csv").drop(columns="date")
    groups = {"pump, in-sample": columns(pump), "office, in-sample": columns(office)}
    groups["held out"] = list(held_out_series(folder))
    print("\nEvents per 10,000 readings, without labels")
    for name, series in groups.items():
        readings = sum(map(len, series))
        ours, theirs = (sum(len(f(x)) for x in series) / readings * 1e4 for f in (monitor, adwin))
        size = f"{len(series):3} series, {readings:7} readings"
        print(f"{name:18} {size}  ADWIN {theirs:5.1f}  Densio {ours:4.1f}")


def nanoseconds_a_reading(update, batches):
    spent = []
    for batch in batches:
        start = time.process_time()
        update(batch)
        spent.append((time.process_time() - start) / len(batch) * 1e9)
    return np.median(spent)


def report_cost(rng):
    print("\nns a reading          alone  with a monitor")
    cases = {
        "Markov, 21 states": (
            partial(densio.Markov, range(21)),
            rng.integers(21, size=TIMED_READINGS),
        ),
        "Adaptive, normal": (densio.Adaptive, STEADY["normal"](rng, TIMED_READINGS)),
        "Adaptive, AR(0.9)": (densio.Adaptive, STEADY["AR(0.9)"](rng, TIMED_READINGS)),
    }
    for name, (build, readings) in cases.items():
        batches = readings.astype(float).reshape(100, -1)
        alone = nanoseconds_a_reading(build().update, batches)
        watched = nanoseconds_a_reading(densio.Monitor(build()).update, batches)
        print(f"{name:18} {alone:8.0f} {watched:8.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds series/ and timed/")
    parser.add_argument(
        "--seed", type=int, default=15_151, help="the default was not used in tuning"
    )
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    for report in report_false_events, report_shifts, report_spikes, report_cost:
        report(rng)
    if arguments.data:
        report_real(arguments.data)


if __name__ == "__main__":
    main()
