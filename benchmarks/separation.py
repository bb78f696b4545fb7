"""densio.separate beside FastICA and Picard: error, time, spikes, distortion and real signals.

Nothing was tuned on the part held_out, nor on every third place of real_series.
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from picard import picard
from scipy.io import wavfile
from sklearn.decomposition import FastICA

import densio

from . import separation_problems as problems

SIZES = [(2, 1000, 400), (4, 1000, 200), (8, 2000, 80), (16, 4000, 30), (32, 100_000, 3)]
"""Sources, rows and seeds."""

ECG_RATE = 250
"""Samples a second."""


def picard_unmixing(X):
    whitening, rotation, _ = picard(X.T, ortho=True, extended=True, random_state=0)
    return rotation @ whitening


METHODS = {
    "Densio": lambda X: densio.separate(X).unmixing,
    "FastICA": lambda X: FastICA(random_state=0).fit(X).components_,
    "FastICA cube": lambda X: FastICA(fun="cube", random_state=0).fit(X).components_,
    "Picard": picard_unmixing,
}


def compare(cases, measure):
    """Densio's measures over the cases, each peer's, and Densio's CPU time over FastICA's."""
    measures, seconds = {name: [] for name in METHODS}, dict.fromkeys(METHODS, 0.0)
    for case in cases:
        for name, method in METHODS.items():
            start = time.process_time()
            unmixing = method(case.X)
            seconds[name] += time.process_time() - start
            measures[name].append(measure(unmixing, case))
    ours, *peers = map(np.array, measures.values())
    return ours, peers, seconds["Densio"] / seconds["FastICA"]


def report_amari(title, cases):
    ours, peers, time_ratio = compare(cases, problems.amari)
    print(
        f"{title}: Amari error / best peer, mean {ours.mean() / np.mean(peers, axis=1).min():.2f}, "
        f"median {np.median(ours) / np.median(peers, axis=1).min():.2f}; "
        f"median error {np.median(ours):.3f}; time / FastICA {time_ratio:.2f}"
    )


def held_out(_):
    for count, rows, seeds in SIZES[:-1]:
        cases = [problems.held_out(count, rows, seed) for seed in range(seeds)]
        report_amari(f"Held-out families, {count} x {rows:,}", cases)


def real_series(data):
    if data is None:
        print("Real series need --data.")
        return
    places = []
    for path in sorted((data / "timed").glob("*.csv.gz")):
        columns = [x.dropna().to_numpy() for _, x in pd.read_csv(path, index_col="time").items()]
        if long_enough := [x for x in columns if len(x) >= 4000]:
            places.append(long_enough)
    kept_aside = places[2::3]
    tuned_on = [place for number, place in enumerate(places) if number % 3 != 2]
    for title, chosen in ("all", places), ("tuned on", tuned_on), ("kept aside", kept_aside):
        cases = [problems.real_series(chosen, 4, 3000, seed) for seed in range(100)]
        report_amari(f"Real series, 4 x 3,000, {title}", cases)


def tuned(_):
    for count, rows, seeds in SIZES:
        cases = [problems.bach_jordan(count, rows, seed) for seed in range(seeds)]
        ours, peers, time_ratio = compare(cases, problems.amari)
        floor = np.mean([problems.amari_floor(case) for case in cases])
        print(
            f"Tuned on, {count:2} x {rows:<7,} Amari error / best peer "
            f"{ours.mean() / np.mean(peers, axis=1).min():.2f}  / floor {ours.mean() / floor:.2f}  "
            f"time / FastICA {time_ratio:.2f}"
        )


def report_sir(title, cases):
    ours, peers, time_ratio = compare(cases, problems.sir)
    print(
        f"{title}: median SIR {np.median(ours):.1f} dB, best peer {max(map(np.median, peers)):.1f}"
        f"; by source {np.median(ours, axis=0).round()}; time / FastICA {time_ratio:.2f}"
    )


def example(_):
    report_sir("Example 3", [problems.example_3(seed) for seed in range(200)])


def spikes(_):
    for count, rows, seeds in (2, 1000, 100), (4, 2000, 40), (8, 5000, 10), (16, 5000, 10):
        clean = [problems.bach_jordan(count, rows, seed) for seed in range(seeds)]
        for pattern in problems.in_one_channel, problems.in_whole_rows, problems.in_any_value:
            ratios = []
            for height in 3, 5, 10, 1000:
                dirty = [
                    problems.with_spikes(case, pattern, height, seed)
                    for seed, case in enumerate(clean)
                ]
                ours, theirs = (
                    mean_error(name, dirty) / mean_error(name, clean)
                    for name in ("Densio", "FastICA")
                )
                ratios.append(f"{height} sd {ours:.2f} ({theirs:.1f})")
            title = f"{count} x {rows:,}, {pattern.__name__.replace('_', ' ')}"
            print(f"{title}: error / clean (FastICA's)", *ratios, sep="  ")


def mean_error(name, cases):
    return np.mean([problems.amari(METHODS[name](case.X), case) for case in cases])


def many_spikes(_):
    for count in 2, 4, 8:
        clean = [problems.bach_jordan(count, 3000, seed) for seed in range(20)]
        dirty = [
            problems.with_spikes(case, problems.in_a_tenth, 1000, seed)
            for seed, case in enumerate(clean)
        ]
        ratio = mean_error("Densio", dirty) / mean_error("Densio", clean)
        print(f"{count} x 3,000, spikes in a tenth of a channel: error / clean {ratio:.2f}")


def drift(_):
    clean = [problems.bach_jordan(4, 3000, seed) for seed in range(30)]
    drifting = [problems.with_drift(case, seed) for seed, case in enumerate(clean)]
    for name in "Densio", "FastICA":
        ratio = mean_error(name, drifting) / mean_error(name, clean)
        print(f"A random walk on each channel: {name}'s error / clean {ratio:.2f}")


def distortion(_):
    sets = {
        "Example 3": [problems.example_3(seed) for seed in range(12)],
        "2 x 2,000": [problems.bach_jordan(2, 2000, seed) for seed in range(30)],
        "4 x 5,000": [problems.bach_jordan(4, 5000, seed) for seed in range(10)],
    }
    for title, cases in sets.items():
        ours, theirs = [], []
        for seed, case in enumerate(cases):
            X = problems.with_distortion(case, seed).X
            found = densio.separate(X, mixing="post-nonlinear")
            ours.append(problems.sir_of_outputs(found.sources, case))
            theirs.append(problems.sir_of_outputs(FastICA(random_state=0).fit_transform(X), case))
        print(
            f"Post-nonlinear, {title}: median SIR {np.median(ours):.1f} dB, "
            f"lowest tenth {np.quantile(ours, 0.1):.1f}, FastICA {np.median(theirs):.1f}"
        )


def recordings(data):
    if data is None:
        print("Speech and heartbeats need --data.")
        return
    paths = sorted((data / "signals").glob("fsdd_*.wav"))
    voices = np.column_stack([wavfile.read(path)[1] for path in paths]).astype(float)
    voices /= voices.std(axis=0)
    report_sir("Speech", [problems.mixed(voices, np.random.default_rng(s)) for s in range(10)])
    found = densio.separate(np.loadtxt(data / "signals" / "foetal_ecg.dat")[:, 1:])
    rates = [beats_per_minute(source) for source in found.sources.T]
    print("Foetal ECG, beats a minute by source:", rates)


def beats_per_minute(source):
    """From the best lag of the power's autocorrelation; None if the source has no clear beat."""
    power, lags = source**2 - 1, np.arange(ECG_RATE * 60 // 200, ECG_RATE)
    echoes = np.array([power[lag:] @ power[:-lag] for lag in lags]) / (power @ power)
    return round(60 * ECG_RATE / lags[echoes.argmax()]) if echoes.max() > 0.25 else None


def large(_):
    case = problems.bach_jordan(64, 1_000_000, 0)._replace(sources=None)
    start = time.process_time()
    found = densio.separate(case.X)
    seconds = time.process_time() - start
    error = problems.amari(found.unmixing, case) / problems.amari_floor(case)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"64 x 1,000,000: {seconds:.1f} s, error / floor {error:.2f}, process peak {peak:.1f} GB")


def main():
    functions = held_out, real_series, tuned, example, spikes, many_spikes, drift
    functions += distortion, recordings, large
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with signals/ and timed/")
    parser.add_argument("--only", choices=parts, help="run one part")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|picard")  # They may not converge.
    compare([problems.bach_jordan(4, 1000, 0), problems.example_3(0)], problems.amari)  # Compiles.
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
