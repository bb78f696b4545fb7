"""The MLP paper's Example 3. It shows plots only, so success is judged by interference in dB."""

import numpy as np

import densio
from densio.separation.linear.solution import unit_variance
from densio.separation.linear.steepest import information_gradient

from ..separation_problems import example_3, sir
from .example import Claim, Example, panels

SEEDS = 10
SEPARATED = 30
"""In dB. Interference this faint, 3% in amplitude, cannot be seen in a plot."""

RATE, STEPS = 0.03, 200
"""The paper gives neither."""

SHOWN = 200
"""The number of samples that are plotted."""


def as_printed(X):
    """Fig. 3: eq. 16 from B = I at a constant rate, on a network with d = 2 and H = 2."""
    signals, matrix, covariance = (X - X.mean(axis=0)).T, np.eye(2), np.cov(X.T, bias=True)
    for _ in range(STEPS):
        matrix = unit_variance(matrix, covariance)
        matrix -= RATE * information_gradient(matrix, signals, size=(2, 2))
    return matrix


def claim(subject, paper, unmix):
    problems = [example_3(seed) for seed in range(SEEDS)]
    ratios = np.array([sir(unmix(problem.X), problem) for problem in problems])
    sine, noise = np.median(ratios, axis=0)
    measured = (
        f"median signal to interference {sine:.0f} dB for the sine and {noise:.0f} dB for the "
        f"noise; worst {ratios.min():.0f} dB ({SEEDS} seeds)"
    )
    return Claim(subject, paper, measured, bool(min(sine, noise) > SEPARATED))


def sine_and_noise():
    untried = "not in the paper"
    claims = [
        claim("Steepest descent with d=2, H=2", "good estimates of both sources", as_printed),
        claim(
            'solver="steepest"', untried, lambda X: densio.separate(X, solver="steepest").unmixing
        ),
        claim("The default solver", untried, lambda X: densio.separate(X).unmixing),
    ]
    problem = example_3(0)
    signals = {
        "Sources (Fig. 6a)": problem.sources,
        "Mixtures (Fig. 6b)": problem.X,
        "Estimated sources (Fig. 7)": problem.X @ as_printed(problem.X).T,
    }
    figure, axes = panels(3)
    for (title, pair), panel in zip(signals.items(), axes, strict=True):
        panel.plot(pair[:SHOWN] / np.abs(pair).max(axis=0) + [1.2, -1.2], linewidth=0.9)
        panel.set(title=title, xlabel="sample", yticks=[])
    return Example("MLP Example 3: a sine and uniform noise, mixed, 2,000 samples", claims, figure)
