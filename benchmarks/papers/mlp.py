"""The MLP paper's Examples 1 and 2. It shows plots only, so closeness is judged by L1 error."""

import numpy as np
from scipy import stats

import densio

from .example import Claim, Example, panels

SEEDS, SIZE = 20, 2000
BINS = 45
"""The square root of the sample's size."""

MIXTURE = [stats.uniform(-2, 1), stats.norm(-7, 0.5), stats.uniform(1, 1), stats.norm(7, 0.5)]
"""Eq. 17, with 0.25 read as a variance."""


class Trial:
    """Samples from an equal mixture, and the mean L1 error of estimators on them."""

    def __init__(self, parts, low, high):
        self.grid, self.step = np.linspace(low, high, 8001, retstep=True)
        self.truth = np.mean([part.pdf(self.grid) for part in parts], axis=0)
        self.samples = []
        for seed in range(SEEDS):
            rng = np.random.default_rng(seed)
            sizes = rng.multinomial(SIZE, np.full(len(parts), 1 / len(parts)))
            draws = [
                part.rvs(size, random_state=rng) for part, size in zip(parts, sizes, strict=True)
            ]
            self.samples.append(np.concatenate(draws))
        self.histogram = self.error(
            lambda x: stats.rv_histogram(np.histogram(x, BINS), density=False)
        )

    def error(self, estimate):
        gaps = [np.abs(estimate(x).pdf(self.grid) - self.truth) for x in self.samples]
        return np.sum(gaps, axis=1).mean() * self.step

    def network_error(self, **options):
        return self.error(lambda x: densio.fit(x, "mlp", **options))

    def plot(self, axes, title, sizes):
        axes.hist(self.samples[0], BINS, density=True, color="0.88")
        axes.plot(self.grid, self.truth, "k", linewidth=1, label="truth")
        for degree, hidden in sizes:
            fit = densio.fit(self.samples[0], "mlp", degree=degree, hidden=hidden)
            label = f"d={degree}, H={hidden}" if degree else "automatic size"
            axes.plot(self.grid, fit.pdf(self.grid), linewidth=1.2, label=label)
        axes.set(title=title, xlabel="x")
        axes.legend()

    def claim(self, subject, paper, degree, hidden):
        """The claim holds if the network beats the histogram, trained either way."""
        by_likelihood = self.network_error(degree=degree, hidden=hidden)
        on_histogram = self.network_error(degree=degree, hidden=hidden, training="histogram")
        return Claim(
            f"{subject} with d={degree}, H={hidden}",
            paper,
            f"L1 error {by_likelihood:.3f} by likelihood and {on_histogram:.3f} trained on the "
            f"histogram, whose own is {self.histogram:.3f} ({SEEDS} seeds)",
            min(by_likelihood, on_histogram) < self.histogram,
        )

    def automatic_claim(self, subject):
        error = self.network_error()
        paper = "the method is better than a histogram"
        return Claim(
            f"{subject} with automatic size", paper, f"L1 error {error:.3f}", error < self.histogram
        )


def simple_laws():
    trials = {
        "U[−4, −2]": Trial([stats.uniform(-4, 2)], -4.5, -1.5),
        "N(5, 1)": Trial([stats.norm(5)], 0, 10),
    }
    figure, axes = panels(2)
    claims = []
    for (name, trial), panel in zip(trials.items(), axes, strict=True):
        trial.plot(panel, f"{name} (Fig. 4)", [(2, 2), (None, None)])
        claims += [
            trial.claim(name, "coincides with the true pdf", 2, 2),
            trial.automatic_claim(name),
        ]
    return Example("MLP Example 1: a uniform and a normal, 2,000 values each", claims, figure)


def mixture():
    trial = Trial(MIXTURE, -10, 10)
    figure, (printed, larger) = panels(2)
    trial.plot(printed, "The paper's sizes (Fig. 5)", [(2, 2), (1, 4)])
    trial.plot(larger, "Twice the hidden units", [(2, 4), (1, 8), (None, None)])
    claims = [
        *(trial.claim("Eq. 17", "very close to the true pdf", *size) for size in [(2, 2), (1, 4)]),
        *(trial.claim("Eq. 17", "not tried at this size", *size) for size in [(2, 4), (1, 8)]),
        trial.automatic_claim("Eq. 17"),
    ]
    return Example("MLP Example 2: two uniform and two normals, 2,000 values", claims, figure)
