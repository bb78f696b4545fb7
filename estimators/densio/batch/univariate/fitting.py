"""`densio.fit`: from numbers to atoms and a density."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from densio.batch.options import ModelSpec, read_bounds, read_options
from densio.batch.sample import Bounds, CountedSample, Sample, read_sample
from densio.batch.univariate import ties
from densio.batch.univariate.atoms import Atoms, split_atoms, stop_at_atoms
from densio.batch.univariate.continuous import fit_density
from densio.batch.univariate.pmf import fit_pmf
from densio.batch.univariate.result import Fit, FitRecord
from densio.options import Method, Training
from densio.progress import Progress, unreported


def fit(
    x: ArrayLike,
    method: Method = "auto",
    *,
    kernels: int | None = None,
    degree: int | None = None,
    hidden: int | None = None,
    training: Training = "likelihood",
    weights: ArrayLike | None = None,
    bounds: Sequence[float | None] | None = None,
    discrete: bool | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Estimate a univariate sample's distribution by maximum likelihood, with nothing to tune.

    Args:
        x: The sample. NaN and None are missing: left out, and counted.
        method: "kernel" is Σⱼ αⱼ N(x; zⱼ, βⱼ²), with weights, shifts and widths all learned.
            "mlp" is exp(Σᵢ δᵢ xⁱ + Σₕ vₕ σ(Σᵢ wₕᵢ xⁱ)), normalised. "auto" averages the two.
        kernels: Exactly this many kernels, from 1 to 64.
        degree: The network's highest power of x, from 1 to 8.
        hidden: Exactly this many hidden units, from 0 to 32.
        training: "histogram" trains the network on a histogram's heights by least squares.
        weights: One for each value. Whole numbers are counts; other weights are relative.
        bounds: (low, high) that the distribution cannot pass. Either may be None.
        discrete: True for atoms only, False for a density only. By default the ties decide.
        progress: Called with the share done, from 0 to 1. It may raise to stop the fit.

    Raises:
        ValueError: The sample is empty, not real or not finite, or an option is wrong.

    The cost is one sort of the sample, and then does not depend on its size.

    >>> rng = np.random.default_rng(0)
    >>> rain = fit(np.where(rng.random(5000) < 0.7, 0, rng.exponential(4, 5000)))
    >>> round(rain.atoms[0], 1), round(float(rain.ppf(0.9)))
    (0.7, 4)
    """
    options = read_options(method, kernels, degree, hidden, training)
    if discrete not in (None, True, False):
        raise ValueError(f"discrete must be True, False or None, not {discrete!r}.")
    counted = read_sample(x, weights)
    limits = read_bounds(bounds, *counted.sample.values[[0, -1]].tolist())
    progress = progress or unreported
    progress(0)
    fitted = fit_sample(counted, limits, options, discrete, progress)[0]
    progress(1)
    return fitted


def fit_sample(
    counted: CountedSample,
    bounds: Bounds,
    options: ModelSpec,
    discrete: bool | None,
    progress: Progress,
) -> tuple[Fit, float]:
    """The fit, and the penalty on its log-likelihood for its complexity."""
    sample = counted.sample
    if discrete is False and len(sample) == 1:
        raise ValueError("discrete=False needs two different values: one has no spread.")
    if discrete is None:
        atoms, rest, step, discrete = split_atoms(sample)
    else:
        atoms, rest, step = {}, sample, ties.lattice_step(sample) if sample.has_ties else None
    if discrete:
        step = ties.lattice_step(sample)
        atoms, estimate = fit_pmf(sample, step, bounds, options, progress)
        penalty = estimate.penalty
    else:
        atoms, rest = _undo_ties(sample, atoms, rest, step, bounds)
        bounds = stop_at_atoms(sample, atoms, bounds)
        estimate = fit_density(rest, bounds, options, progress)
        penalty = estimate.penalty + len(atoms)
    low, high = (bound if math.isfinite(bound) else None for bound in bounds)
    record = FitRecord(
        method=options.method,
        count=counted.present,
        missing=counted.missing,
        converged=estimate.converged,
        bounds=(low, high),
        step=step,
        atoms=list(atoms.items()),
        parts=estimate.parts,
    )
    return Fit(record, sample.thinned(keep=np.fromiter(atoms, float))), penalty


def _undo_ties(
    sample: Sample, atoms: Atoms, rest: Sample, step: float | None, bounds: Bounds
) -> tuple[Atoms, Sample]:
    """The true atoms and the rest, without the patterns that repeats or rounding left in them."""
    if step is None:
        return atoms, ties.discount_repeats(rest)
    if (levelled := ties.level_heaps(sample, atoms, bounds)) is not None:
        return {}, levelled
    return atoms, ties.even_out(rest, step)
