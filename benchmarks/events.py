"""False events and delays of `densio.Monitor`, beside River's ADWIN.

With --data, also the planted faults that each catches in real series, their events on those series
untouched, their score on the Numenta Anomaly Benchmark (NAB), and what each score of the monitor
adds. A third of the series were kept aside while the monitor was tuned.
"""

import argparse
import json
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from river import drift
from scipy import signal

import densio
from benchmarks import faults
from densio.online.monitor import pipeline, state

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

TIMED_ASIDE = range(1, 29, 3)
NAB_ASIDE = (0, 2, 4, 8, 11, 14, 20, 22)
"""The series that were kept aside, in the order of their files and columns."""

ABLATIONS = {
    "reading": [state.HIGH, state.LOW],
    "mean": [state.MEAN_HIGH, state.MEAN_LOW],
    "slow": [state.SLOW_HIGH, state.SLOW_LOW],
    "clock": [state.CLOCK_HIGH, state.CLOCK_LOW],
    "jump": [state.JUMP],
    "residual": [state.RESIDUAL],
    "rough": [state.ROUGH, state.SMOOTH],
    "stuck": [state.STUCK],
    "window": [state.STEP_UP, state.STEP_DOWN, state.SCATTER],
    "CUSUM": [state.CUSUM],
}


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
    "AR(0.99)": lambda rng, n: autoregressive(rng, n, 0.99),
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


def events(values, false_events=1.0, times=None):
    model = densio.Markov() if values.dtype.kind == "U" else densio.Adaptive()
    return densio.Monitor(model, false_events).update(values, times)[1]


def monitor(values, false_events=1.0, times=None):
    return [event.position for event in events(values, false_events, times)]


def adwin(values, times=None):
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


def is_caught_in_cycle(rng, onset, size):
    period, height = rng.choice([24, 60]), rng.choice([10, 30])
    wave = height * np.sin(2 * np.pi * (np.arange(onset + 1) / period + rng.random()))
    return onset in monitor(wave + np.r_[rng.normal(size=onset), -size * np.sign(wave[-1])])


def report_spikes(rng):
    print("\nSpikes reported as outliers: on noise, and within the range of a cycle of 24 or 60")
    for onset in ONSETS:
        for size in 6, 8, 10:
            hits = [onset in monitor(np.r_[rng.normal(size=onset), size]) for _ in range(TRIALS)]
            within = [is_caught_in_cycle(rng, onset, size) for _ in range(TRIALS)]
            print(f"{size:2} sd after {onset:4}: {np.mean(hits):4.0%} {np.mean(within):4.0%}")


def timed_series(folder):
    """The Unix times and the values of each column of each table."""
    for path in sorted(folder.glob("timed/*.csv.gz")):
        table = pd.read_csv(path)
        times = seconds(table.pop("time"))
        for _, values in table.items():
            yield times[values.notna()], values.dropna().to_numpy(float)


def nab_series(folder):
    """Each one's times and values, and the first and the last position of each labelled window."""
    windows = json.loads((folder / "series/nab_windows.json").read_text())
    for path in sorted(folder.glob("series/nab/*.csv")):
        table = pd.read_csv(path, parse_dates=["timestamp"])
        stamps = table["timestamp"]
        spans = [np.flatnonzero(stamps.between(*span))[[0, -1]] for span in windows[path.name]]
        yield seconds(stamps), table["value"].to_numpy(float), spans


def seconds(stamps):
    since_1970 = pd.to_datetime(stamps, utc=True) - pd.Timestamp(0, tz="UTC")
    return since_1970.dt.total_seconds().to_numpy()


def nab_credit(position):
    """For an event this many window lengths after a window's end."""
    return 2 / (1 + np.exp(5 * min(position, 4))) - 1


def nab_points(alarms, length, spans):
    """By NAB's standard profile: up to 1 for a window, -1 for a miss, to -0.11 for other events."""
    alarms, points = [at for at in alarms if at >= min(0.15 * length, 750)], 0.0
    for first, last in spans:
        hits = [(at - last - 1) / (last - first + 1) for at in alarms if first <= at <= last]
        points += nab_credit(hits[0]) / nab_credit(-1) if hits else -1
    for at in alarms:
        if not any(first <= at <= last for first, last in spans):
            lates = [(at - last) / (last - first) for first, last in spans if last < at]
            points += 0.11 * (nab_credit(min(lates)) if lates else -1)
    return points


def score(detect, timed, nab):
    """`detect` maps values and times to the positions of events."""
    hits = defaultdict(list)
    for _, _, trials in timed:
        for name, times, values, first in trials:
            hits[name].append(max(detect(values, times=times), default=-1) >= first)
    caught = {fault.__name__: 100 * np.mean(hits[fault.__name__]) for fault in faults.FAULTS}
    untouched = sum(len(detect(values, times=times)) for times, values, _ in timed)
    points = sum(nab_points(detect(x, times=times), len(x), spans) for times, x, spans in nab)
    return caught | {
        "mean caught, %": np.mean(list(caught.values())),
        "events in 10,000": 1e4 * untouched / sum(len(values) for _, values, _ in timed),
        "NAB score": 50 + 50 * points / sum(len(spans) for _, _, spans in nab),
    }


def muted(causes):
    return mock.patch.object(pipeline, "ALL_CAUSES", ~sum(2 ** int(cause) for cause in causes))


def split(series, aside):
    """Those that were tuned on, and those that were kept aside."""
    return ([one for k, one in enumerate(series) if (k in aside) == kept] for kept in (False, True))


def report_real(folder):
    timed = [(*series, list(faults.planted(*series))) for series in timed_series(folder)]
    nab = list(nab_series(folder))
    tuned, aside = zip(split(timed, TIMED_ASIDE), split(nab, NAB_ASIDE), strict=True)
    columns = {"all": (timed, nab), "tuned on": tuned, "kept aside": aside}
    table = {name: score(monitor, *series) for name, series in columns.items()}
    table["ADWIN, kept aside"] = score(adwin, *aside)
    print(f"\nReal series\n{pd.DataFrame(table).round(1)}")
    ablation = {"nothing": table["kept aside"]}
    for name, causes in ABLATIONS.items():
        with muted(causes):
            ablation[name] = score(monitor, *aside)
    print(f"\nKept aside, without\n{pd.DataFrame(ablation).round(1).to_string()}")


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
    parser.add_argument("--only", choices=["false_events", "shifts", "spikes", "cost", "real"])
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    for report in report_false_events, report_shifts, report_spikes, report_cost:
        if arguments.only in (None, report.__name__.removeprefix("report_")):
            report(rng)
    if arguments.data and arguments.only in (None, "real"):
        report_real(arguments.data)


if __name__ == "__main__":
    main()
