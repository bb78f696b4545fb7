"""The DBN paper's section 4: kernel fits to Poisson counts."""

import numpy as np
from scipy import stats

import densio

from .example import Claim, Example, panels

SEEDS = 200
POISSON = stats.poisson(10)
PAPERS_MEAN_ERROR, PAPERS_LARGEST_ERROR = 0.0089, 0.01


def frequencies(counts):
    """The histogram's estimate at each value of the sample."""
    return np.bincount(counts)[counts] / len(counts)


def poisson():
    samples = [POISSON.rvs(100, random_state=seed) for seed in range(SEEDS)]
    fits = [densio.fit(x, "kernel") for x in samples]
    truth = POISSON.pmf(samples)
    errors = np.abs([fit.pmf(x) for fit, x in zip(fits, samples, strict=True)] - truth)
    histogram = np.abs([frequencies(x) for x in samples] - truth).mean()
    kde = np.abs([stats.gaussian_kde(x)(x) for x in samples] - truth).mean()
    always_close = np.mean(errors.max(axis=1) < PAPERS_LARGEST_ERROR)

    figure, (data, estimate) = panels(2)
    data.plot(samples[0], ".-")
    data.set(title="The sample (Fig. 3)", xlabel="n", ylabel="x")
    k = np.arange(25)
    estimate.bar(k, np.bincount(samples[0], minlength=25) / 100, color="0.85", label="histogram")
    estimate.plot(k, POISSON.pmf(k), "k", label="Poisson(10)")
    estimate.plot(k, fits[0].pmf(k), "o", label="kernel fit")
    estimate.set(title="The estimate (Fig. 4)", xlabel="x", ylabel="probability")
    estimate.legend()
    claims = [
        Claim(
            "Mean absolute error at the 100 values (eq. 21)",
            f"{PAPERS_MEAN_ERROR}",
            f"{errors.mean():.4f} over {SEEDS} seeds; histogram {histogram:.4f}, "
            f"scipy's gaussian_kde {kde:.4f}",
            errors.mean() <= PAPERS_MEAN_ERROR,
        ),
        Claim(
            "Every error is under 0.01",
            "in its one run, which drew 100 new values at each step of training",
            f"in {always_close:.0%} of samples of 100",
            always_close >= 0.5,
        ),
    ]
    return Example("DBN Example I-1: 100 Poisson(10) counts", claims, figure)


def cubed_poisson():
    """The paper leaves c open; a fit does not depend on it."""
    scale = 0.01
    samples = [POISSON.rvs(500, random_state=seed) for seed in range(SEEDS)]
    fits = [densio.fit(scale * x**3, "kernel") for x in samples]
    fitted = np.array([fit.pmf(scale * x**3) for fit, x in zip(fits, samples, strict=True)])
    counted, truth = np.array([frequencies(x) for x in samples]), POISSON.pmf(samples)
    ours, histogram = np.abs(fitted - truth).mean(), np.abs(counted - truth).mean()
    apart = np.abs(fitted - counted).mean()

    figure, (data, estimate) = panels(2)
    data.plot(scale * samples[0] ** 3, linewidth=0.7)
    data.set(title="The output (Fig. 6)", xlabel="k", ylabel="y")
    k, counts = np.unique(samples[0], return_counts=True)
    estimate.vlines(scale * k**3, 0, counts / 500, color="0.75", linewidth=4, label="histogram")
    estimate.plot(scale * k**3, POISSON.pmf(k), "k", label="truth")
    estimate.plot(scale * k**3, fits[0].pmf(scale * k**3), "o", label="kernel fit")
    estimate.set(title="The estimate (Fig. 7)", xlabel="y", ylabel="probability")
    estimate.legend()
    claim = Claim(
        "The fit is very similar to the histogram",
        "shown in a plot, with no number",
        f"they differ by {apart:.4f}; errors against the truth are {ours:.4f} for the fit and "
        f"{histogram:.4f} for the histogram, over {SEEDS} seeds",
        apart <= histogram,  # No further apart than the histogram's own noise.
    )
    return Example("DBN Example I-2: 500 values of y = c x³", [claim], figure)
