"""Fit a pmf: a smooth density over the values' positions, corrected by the counts."""

import numpy as np
from scipy import special

from densio.arrays import Floats
from densio.batch.options import ModelSpec
from densio.batch.sample import UNBOUNDED, Bounds, Sample
from densio.batch.univariate.atoms import Atoms
from densio.batch.univariate.continuous import DensityEstimate, fit_density
from densio.batch.univariate.mixture import Mixture
from densio.batch.univariate.ties import lattice_positions
from densio.progress import Progress

MAX_LATTICE_STEPS = 10_000
"""Past this many steps from end to end, only the values that were seen get mass."""

THIN_COUNT = 3
"""A lattice goes on past an end whose value has at most this count."""

THIN_FRACTION = 0.02
"""A lattice also goes on past an end whose value is at most this fraction of the sample."""

MIN_TO_SMOOTH = 4
"""Fewer distinct values than this keep their counts."""

NEGLIGIBLE_MASS = 1e-9
"""An unseen value with less mass than this is left out."""

CONCENTRATIONS = np.geomspace(1e-2, 1e3, 21)
"""The weights that are tried for the smooth distribution, as multiples of the sample's size."""


def fit_pmf(
    sample: Sample, step: float | None, bounds: Bounds, options: ModelSpec, progress: Progress
) -> tuple[Atoms, DensityEstimate]:
    """The masses, and an estimate with no parts that tells how their smoothing went."""
    if len(sample) == 1 or (len(sample) < MIN_TO_SMOOTH and options.is_automatic):
        shares = (sample.weights / sample.size).tolist()
        atoms = dict(zip(sample.values.tolist(), shares, strict=True))
        return atoms, DensityEstimate(parts=[], converged=True, penalty=len(sample) - 1.0)
    support, seen = _support(sample, step, bounds)
    # The first and last positions reach half a step outwards.
    edges = np.arange(len(support) + 1, dtype=np.float64) - 0.5
    positions = Sample(seen.astype(float), sample.counts, sample.weights)
    ends = (-0.5, len(support) - 0.5) if step is not None else UNBOUNDED
    estimate = fit_density(positions, ends, options, progress)
    smooth = np.diff(Mixture(estimate.parts, ends).cdf(edges))
    counts = np.zeros(len(support))
    counts[seen] = sample.weights
    masses = _shrink(counts, np.maximum(smooth / smooth.sum(), 1e-100))
    kept = (masses > NEGLIGIBLE_MASS) | (counts > 0)
    atoms = dict(zip(support[kept].tolist(), masses[kept].tolist(), strict=True))
    return atoms, estimate._replace(parts=[])


def _support(sample: Sample, step: float | None, bounds: Bounds) -> tuple[Floats, np.ndarray]:
    """The values that may get mass, and the positions among them of those that were seen.

    A lattice is filled in. It also goes on past an end where the counts have thinned out.
    """
    values = sample.values
    if step is None or values[-1] - values[0] > MAX_LATTICE_STEPS * step:
        return values, np.arange(len(values))
    seen = lattice_positions(values, step)
    step = (values[-1] - values[0]) / seen[-1]
    is_thin = sample.counts[[0, -1]] <= max(THIN_COUNT, THIN_FRACTION * sample.counts.sum())
    under, over = is_thin * seen[-1]
    positions = np.arange(-under, seen[-1] + over + 1)
    support = values[0] + step * positions
    support[(seen + under).astype(int)] = values
    are_counts = values[0] >= 0 and step == 1 and values[0].is_integer()
    is_allowed = (support >= max(bounds[0], 0 if are_counts else -np.inf)) & (support <= bounds[1])
    support = support[is_allowed]
    return support, support.searchsorted(values)


def _shrink(counts: Floats, smooth: Floats) -> Floats:
    """(counts + a · smooth) / (n + a), averaged over a by its Dirichlet-multinomial evidence.

    A smooth distribution keeps its fit, and an irregular one keeps its counts.
    """
    size, seen = counts.sum(), counts > 0
    concentrations = size * CONCENTRATIONS
    priors = concentrations[:, None] * smooth[seen]
    evidence = (special.gammaln(priors + counts[seen]) - special.gammaln(priors)).sum(axis=1)
    evidence += special.gammaln(concentrations) - special.gammaln(concentrations + size)
    count_weight = special.softmax(evidence) @ (size / (size + concentrations))
    masses: Floats = count_weight * counts / size + (1 - count_weight) * smooth
    return masses
