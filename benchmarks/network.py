"""`densio.Network`: its cost, and its false events on steady noise.

With --data, also the faults that it catches on real machines, beside a `Monitor` for each column.
The folder has a file for each run, named SET_RUN.npz, with rows `X`, labels `y`, the first scored
row `start`, and perhaps `blame`: rows of a fault's first row, its last, and a mask of columns.
Every third file of each set was kept aside while the network was designed.

An event within QUIET rows of the last is not counted. A fault is caught by an event in its first
LATE rows, so an alarm that is always on catches nothing. Events outside faults are false.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import densio

SETS = {
    "skab": "Pump",
    "te": "Chemical plant",
    "asd": "App servers",
    "smd": "Machines",
    "swap": "Swapped sensor",
}

QUIET, LATE = 32, 120

SLACK = 3
"""The rows by which a label may be off."""

OUTAGE = 30
"""The rows for which a sensor has been dead, when its estimate is judged."""


class Run(NamedTuple):
    kind: str
    rows: np.ndarray
    start: int
    faults: list
    """Each one's first row, its end, and a mask of the sensors to blame or None."""
    aside: bool

    def faulty(self, before=0, after=0):
        mask = np.zeros(len(self.rows), bool)
        for first, end, _ in self.faults:
            mask[first - before : end + after] = True
        return mask


def load(folder):
    history = np.load(folder / "history_te.npz")["X"].astype(float)
    for kind in "skab", "te", "asd", "smd":
        for number, path in enumerate(sorted(folder.glob(f"{kind}_*.npz"))):
            file, aside = dict(np.load(path)), number % 3 == 2
            rows, skip = file["X"].astype(float), len(history) if kind == "te" else 0
            start, faults = int(file["start"]), []
            for first, end in np.flatnonzero(np.diff(np.r_[0, file["y"] > 0, 0])).reshape(-1, 2):
                masks = [b[2:] for b in file.get("blame", []) if b[0] <= end and b[1] >= first]
                if end > start:
                    blame = np.any(masks, axis=0) if masks else None
                    faults.append((skip + max(first, start), skip + end, blame))
            rows = np.vstack([history, rows]) if skip else rows
            yield Run(kind, rows, skip + start, faults, aside)
            if kind == "asd":
                yield swapped(path.stem, rows[:6000], 3000, range(3200, 5900, 450), aside)
            if kind == "te":
                yield swapped(path.stem, history, 960, (1020, 1300), aside)


def swapped(name, truth, start, onsets, aside, length=100):
    """A sensor that follows another replays a stretch of its past that joins at both ends."""
    rng, rows, faults = np.random.default_rng(list(name.encode())), truth.copy(), []
    standard, width = (truth - truth.mean(0)) / (truth.std(0) + 1e-12), truth.shape[1]
    related = (abs(standard.T @ standard / len(truth)) - np.eye(width)).max(1) > 0.7
    for first in onsets:
        j, end = rng.choice(np.flatnonzero(related)), first + length
        sources, own = rng.integers(1, first - 2 * length, 50), truth[:, j]
        seams = abs(own[sources - 1] - own[first - 1]) + abs(own[sources + length] - own[end])
        rows[first:end, j] = own[sources[seams.argmin()] :][:length]
        faults.append((first, end, np.arange(width) == j))
    return Run("swap", rows, start, faults, aside)


def network(rows):
    """The first suspect at each row that raised an event."""
    return {event.position: event.suspects[0] for event in densio.Network().update(rows)[1]}


def monitors(rows):
    return {
        event.position: j
        for j, column in enumerate(rows.T)
        for event in densio.Monitor(densio.Adaptive()).update(column)[1]
    }


def tally(run, suspects):
    events = np.array(sorted(t for t in suspects if t >= run.start), int)
    events = events[np.diff(events, prepend=-np.inf) > QUIET]
    calm = ~run.faulty(SLACK, QUIET)
    counts = Counter(faults=len(run.faults), false=calm[events].sum(), calm=calm[run.start :].sum())
    for first, end, blame in run.faults:
        inside = events[(events >= first - SLACK) & (events < min(end + SLACK, first + LATE))]
        counts["caught"] += len(inside) > 0
        if len(inside) and blame is not None:
            counts.update(blamed=1, right=int(blame[suspects[inside[0]]]))
    return counts


def report_faults(label, runs, tallies):
    print(f"\n{label}: caught, false events in 10,000 rows, first suspect right")
    rates = []
    for kind, name in SETS.items():
        total = sum((t for r, t in zip(runs, tallies, strict=True) if r.kind == kind), Counter())
        rates.append((total["caught"] / total["faults"], 1e4 * total["false"] / total["calm"]))
        right = f"{total['right'] / total['blamed']:5.0%}" if total["blamed"] else ""
        print(f"  {name:15} {rates[-1][0]:5.0%} {rates[-1][1]:5.1f} {right}")
    print("  Mean           {:6.1%} {:5.1f}".format(*np.mean(rates, axis=0)))


def report_pump(runs):
    """A row is in alarm if its surprise is above 1."""
    runs = [run for run in runs if run.kind == "skab"]
    alarm = np.hstack([densio.Network().update(run.rows)[0][run.start :] > 1 for run in runs])
    faulty = np.hstack([run.faulty()[run.start :] for run in runs])
    f1 = 2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum())
    print(f"  Pump: F1 {f1:.2f}, with {alarm[~faulty].mean():.1%} of normal rows in alarm")


def report_coverage(runs):
    """Of `expected` on normal rows, for sensors of more than 20 values: live, and dead."""
    rng = np.random.default_rng(0)
    for kind in list(SETS)[:-1]:
        levels = []
        for run in (run for run in runs if run.kind == kind):
            model, twin, faulty = densio.Network(), densio.Network(), run.faulty(0, OUTAGE + QUIET)
            columns = [j for j, column in enumerate(run.rows.T) if len(np.unique(column)) > 20]
            normal = np.flatnonzero(~faulty[400:]) + 400
            for t in np.sort(rng.choice(normal, 80, replace=False)):
                model.update(run.rows[model.count : t - OUTAGE])
                j, arrays, pair = int(rng.choice(columns)), model.arrays(), []
                for reading in 0.0, np.nan:
                    twin.restore(arrays)
                    rows = run.rows[t - OUTAGE : t + 1].copy()
                    rows[:, j] += reading
                    twin.update(rows)
                    pair.append(twin.expected(j).cdf(run.rows[t, j]))
                levels.append(pair)
        held = [(abs(np.array(levels) - 0.5) <= band / 2).mean(0) for band in (0.5, 0.9, 0.99)]
        live, dead = (" ".join(f"{share:.0%}" for share in shares) for shares in np.transpose(held))
        print(f"  {SETS[kind]}: the 50, 90 and 99% bands hold {live}; when dead, {dead}")


def report_noise(streams=20, length=20_000):
    print("\nFalse events in 10,000 rows of t(3) noise, 8 sensors")
    for rate in 1, 100, 1000:
        noises = (np.random.default_rng(s).standard_t(3, (length, 8)) for s in range(streams))
        events = sum(len(densio.Network(rate).update(rows)[1]) for rows in noises)
        print(f"  false_events={rate}: {1e4 * events / streams / length:.2f}")


def report_cost(length=20_000):
    print("CPU for a row, in µs: in batches, with a dead sensor, and one at a time; and the state")
    for sensors in 8, 64:
        rng, model, costs = np.random.default_rng(0), densio.Network(), []
        rows = rng.normal(size=(4 * length, sensors)) @ rng.normal(size=(sensors, sensors))
        warm, whole, dead, single = np.split(rows, 4)
        dead[:, 0] = np.nan
        model.update(warm)
        for batches in [whole], [dead], single[:2000, None]:
            began = time.process_time()
            count = sum(len(model.update(batch)[0]) for batch in batches)
            costs.append(f"{1e6 * (time.process_time() - began) / count:5.1f}")
        size = sum(array.nbytes for array in model.arrays().values())
        print(f"  {sensors:2} sensors", *costs, f"{size / 1000:.0f} KB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--monitors", action="store_true", help="also a monitor for each column")
    arguments = parser.parse_args()
    report_cost()
    report_noise()
    if not arguments.data:
        return
    runs = list(load(arguments.data))
    if arguments.monitors:
        report_faults("Monitors, all", runs, [tally(run, monitors(run.rows)) for run in runs])
    tallies = [tally(run, network(run.rows)) for run in runs]
    for label, wanted in ("Designed on", [False]), ("Kept aside", [True]), ("All", [False, True]):
        at = [i for i, run in enumerate(runs) if run.aside in wanted]
        some = [runs[i] for i in at]
        report_faults(label, some, [tallies[i] for i in at])
        report_pump(some)
        if len(wanted) == 1:
            report_coverage(some)


if __name__ == "__main__":
    main()
