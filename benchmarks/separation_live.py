"""densio.separate_recent beside FastICA at its best window, on mixings that drift.

Each answer serves the next 250 rows, so it is judged by the mixing halfway through them.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import linalg, stats
from scipy.io import wavfile
from sklearn.decomposition import FastICA

import densio

ROWS, EVERY = 24_000, 250
WINDOWS = 250, 500, 1000, 2000
STEP_ROWS = 10
"""The mixing changes once in this many rows."""


def made_up_sources(count, rng):
    draws = [
        lambda: rng.laplace(size=ROWS),
        lambda: rng.uniform(size=ROWS),
        lambda: rng.exponential(size=ROWS),
        lambda: rng.choice([-1, 1], ROWS) + 0.4 * rng.normal(size=ROWS),
    ]
    return np.column_stack([draws[source % len(draws)]() for source in range(count)])


def drifting(sources, drift, rng):
    """The channels and each row's mixing, which turns 1 radian in 10,000 rows, or wanders."""
    count = sources.shape[1]
    mixing = np.linalg.qr(rng.normal(size=(count, count)))[0] * rng.uniform(0.5, 1.5, (count, 1))
    axis = (axis := rng.normal(size=(count, count))) - axis.T
    mixings = []
    for _ in range(ROWS // STEP_ROWS):
        if drift == "turn":
            step = 1e-3 * axis / np.linalg.norm(axis, 2)
        else:
            step = 3e-3 * rng.normal(size=axis.shape)
        mixings.append(mixing := mixing @ linalg.expm(step))
    mixings = np.repeat(mixings, STEP_ROWS, axis=0)
    return np.einsum("tij,tj->ti", mixings, stats.zscore(sources)), mixings


def amari(gains):
    gains = np.abs(gains)
    return sum((gains / gains.max(axis, keepdims=True)).sum() - len(gains) for axis in (0, 1))


def follow(X, mixings):
    """Densio's error, FastICA's at each window, Densio's seconds, and whether a source moved."""
    found = order = None
    for end in range(ROWS // 4 + EVERY, ROWS, EVERY):
        mixing, start = mixings[end + EVERY // 2], time.process_time()
        found = densio.separate_recent(X[:end], found)
        seconds, gains = time.process_time() - start, found.unmixing @ mixing
        peers = [FastICA(random_state=0).fit(X[end - rows : end]).components_ for rows in WINDOWS]
        before, order = order, np.hstack([gains, -gains]).argmax(axis=1).tolist()
        errors = [amari(unmixing @ mixing) for unmixing in peers]
        yield amari(gains), *errors, seconds, before not in (None, order)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with signals/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # FastICA may not converge.
    scenes = [(count, drift, made_up_sources) for count in (4, 8) for drift in ("turn", "walk")]
    if arguments.data:
        paths = sorted((arguments.data / "signals").glob("fsdd_*.wav"))
        voices = np.column_stack([wavfile.read(path)[1][:ROWS] for path in paths]).astype(float)

        def speech(count, rng):
            return voices[:, rng.permutation(len(paths))[:count]]

        scenes.append((4, "turn", speech))
    for count, drift, sources in scenes:
        results = []
        for rng in map(np.random.default_rng, arguments.seeds):
            results += follow(*drifting(sources(count, rng), drift, rng))
        ours, *peers, _, moved = np.mean(results, axis=0)
        print(
            f"{count} {sources.__name__.replace('_', ' ')}, {drift}: error / FastICA's best "
            f"{ours / min(peers):.3f}; {1000 * np.median(results, axis=0)[-2]:.0f} ms a refresh; "
            f"a source changed place or sign in {moved:.1%}"
        )


if __name__ == "__main__":
    main()
