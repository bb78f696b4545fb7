"""Mixtures of known sources, and how to tell whether a separation has found them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

SOURCES = {
    "uniform": lambda rng, n: rng.random(n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "bimodal": lambda rng, n: rng.choice([-1, 1], n) + 0.3 * rng.normal(size=n),
    "broad humps": lambda rng, n: rng.choice([-1, 1], n) + 0.8 * rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "normal": lambda rng, n: rng.normal(size=n),
    "sine": lambda rng, n: np.sin(rng.uniform(0.05, 1) * np.arange(n)),
    "binary": lambda rng, n: rng.choice([-1.0, 1.0], n),
    "counts": lambda rng, n: rng.poisson(2, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "sparse": lambda rng, n: (rng.random(n) < 0.01) * rng.normal(size=n),
    "spiky": lambda rng, n: rng.normal(size=n) + 40 * (rng.random(n) < 0.005),
}
USUAL = ("uniform", "laplace", "bimodal")


def mixture(kinds=USUAL, rows=3000, channels=None, seed=0):
    """Rows of channels, and the mixing of their unit-variance sources."""
    rng = np.random.default_rng(seed)
    sources = np.column_stack([SOURCES[kind](rng, rows) for kind in kinds])
    left, _, right = np.linalg.svd(rng.normal(size=(channels or len(kinds), len(kinds))), False)
    mixing = left * rng.uniform(1, 2, len(kinds)) @ right
    return sources / sources.std(axis=0) @ mixing.T, mixing


def matched_decibels(fractions):
    best = fractions[linear_sum_assignment(-fractions)]
    return 10 * np.log10(best / np.maximum(1 - best, 1e-16))


def worst_sir(found, mixing):
    """The signal-to-interference ratio of the worst source, in dB."""
    power = (found.unmixing @ mixing) ** 2
    assert power.shape[0] == power.shape[1]
    return matched_decibels(power / power.sum(axis=1, keepdims=True)).min()


def noted(found, *phrases):
    return all(any(phrase in note for note in found.notes) for phrase in phrases)
