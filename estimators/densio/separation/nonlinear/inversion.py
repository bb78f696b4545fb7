"""Undo post-nonlinear mixing, xₖ = fₖ((A s)ₖ), where each sensor's fₖ is monotonic and unknown.

Once each fₖ is inverted by a warp, the linear separation applies. A sum of many sources is nearly
Gaussian, so making each channel Gaussian is a good start; a sum of few needs other starts too.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from densio.arrays import Floats, Ints
from densio.progress import Progress, open_ended, section
from densio.separation.linear.dependence import measure_dependence
from densio.separation.linear.unmixing import unmix
from densio.separation.nonlinear.fisher_scoring import WarpedModel, cost, train
from densio.separation.nonlinear.warps import IDENTITY, Warp, warp_columns
from densio.separation.preprocess.outliers import whiten
from densio.separation.preprocess.whitening import signal_subspace
from densio.separation.signals import MAX_SIGNAL, spread_indices

MAX_SOURCES = 32
"""A step costs the fourth power of the number of sources."""

TRIAL_ROWS = 4000
"""Each starting point is tried on this many rows, for TRIAL_STEPS steps."""

TRIAL_STEPS = 20

MAX_ROWS = 20_000
"""The best starting point is trained on this many rows, for up to MAX_STEPS steps."""

MAX_STEPS = 60

PIECES_PER_CUBE_ROOT = 4.0
"""A warp for n rows has PIECES_PER_CUBE_ROOT · ∛n linear pieces, up to MAX_PIECES."""

MAX_PIECES = 64

OUTER_ROWS = 6
"""The rows that lie on each of a warp's two end pieces."""

FEW_SOURCES = 4
"""A mix of up to this many sources may be far from Gaussian, so it gets more starting points."""

SHORT_TAIL_SCALE = 1.3
"""The short-tailed starting point maps a normal score z to Φ(z / SHORT_TAIL_SCALE)."""

TRIMMED = 0.02
"""The fraction of the readings at each end that a channel's range leaves out."""

OUTLIER_RANGES = 30.0
"""A reading this many ranges outside its channel's range is a gross outlier."""

MIN_GAIN_PER_KNOT = 0.7
"""The log-likelihood that each knot must gain on average, or the mixing is taken for linear."""

MATCHING_PASSES = 20
"""A channel outside the basis gets its warp by this many passes of regression and matching."""


class Inversion(NamedTuple):
    warps: list[Warp] | None
    """One for each channel, or None if the channels are not distorted."""
    sources: int
    converged: bool = True

    def apply(self, rows: Floats) -> Floats:
        if self.warps is None:
            return rows
        return warp_columns(rows, self.warps).clip(-MAX_SIGNAL, MAX_SIGNAL)


def find_warps(rows: Floats, sources: int | None, progress: Progress) -> Inversion:
    """Learn warps on a basis of one channel for each source, and fit the other channels to it."""
    rows = _at_most(rows, MAX_ROWS)
    basis = _basis_channels(rows, sources)
    if len(basis) > MAX_SOURCES:
        raise ValueError(
            f"Post-nonlinear mixing is limited to {MAX_SOURCES} sources, not {len(basis)}."
        )
    no_distortion = Inversion(None, len(basis))
    if len(basis) == 1:  # Any function of a single source is as good as any other.
        return no_distortion

    usable = _without_spikes(rows[:, basis])
    trial, tried = _at_most(usable, TRIAL_ROWS), []
    for start in _starts(usable, trial):
        tried.append(train(trial, start, TRIAL_STEPS)[0])
        progress(open_ended(len(tried), halfway=1) / 2)
    if not tried:  # Without their spikes, the channels hold fewer sources.
        return no_distortion
    best = min(tried, key=lambda model: cost(trial, model))
    best, converged = train(usable, best, MAX_STEPS, section(progress, 0.5, 1))
    if _gains_too_little(rows[:, basis], best):
        return no_distortion

    learned = dict(zip(basis, best.warps, strict=True))
    warped = warp_columns(rows[:, basis], best.warps)
    warps = [learned.get(k) or _matched(x, warped) for k, x in enumerate(rows.T)]
    return Inversion(warps, len(basis), converged)


def _gains_too_little(rows: Floats, model: WarpedModel) -> bool:
    """Whether a linear separation explains the rows about as well as this model."""
    linear = unmix(rows, None, ordered=False)
    if linear.rank < rows.shape[1]:
        return False
    clean = rows[linear.used]
    gain = cost(clean, WarpedModel([IDENTITY] * linear.rank, linear.unmixing)) - cost(clean, model)
    return gain < MIN_GAIN_PER_KNOT * sum(len(warp.readings) for warp in model.warps)


def _at_most(rows: Floats, limit: int) -> Floats:
    return rows if len(rows) <= limit else rows[spread_indices(len(rows), limit)]


def _basis_channels(rows: Floats, sources: int | None) -> Ints:
    """As many channels as there are sources, as unlike each other as can be."""
    from scipy.stats import rankdata  # Slow to import, and linear mixing does not need it.

    normal = special.ndtri((rankdata(rows, axis=0) - 0.5) / len(rows))
    rank = min(len(signal_subspace(whiten(x), x, None).variances) for x in (rows, normal))
    _, pivots = linalg.qr(normal - normal.mean(axis=0), mode="r", pivoting=True)
    return np.sort(pivots[: min(sources or rank, rank)]).astype(np.int64)


def _without_spikes(rows: Floats) -> Floats:
    """Leave out rows that are extreme even for a distorted channel, or that no source explains."""
    tail = math.ceil(TRIMMED * len(rows))
    low, high = np.sort(rows, axis=0)[[tail, -1 - tail]]
    reach = np.where(high > low, OUTLIER_RANGES * (high - low), np.inf)
    rows = rows[((rows > low - reach) & (rows < high + reach)).all(axis=1)]
    warps = [_gaussian_warp(x) for x in rows.T]
    explained: Floats = rows[unmix(warp_columns(rows, warps), None, ordered=False).used]
    return explained


def _starts(rows: Floats, trial: Floats) -> Iterator[WarpedModel]:
    """Models to descend from: warps to Gaussian, short-tailed or unchanged channels."""
    gaussian = [_gaussian_warp(x) for x in rows.T]
    shapes = [gaussian]
    if few := len(gaussian) <= FEW_SOURCES:
        shapes.append([Warp(x, special.ndtr(z / SHORT_TAIL_SCALE)) for x, z in gaussian])
        shapes.append([Warp(x, x - x[0]) for x, _ in gaussian])
    for warps in shapes:
        unmixing = unmix(warp_columns(trial, warps), None, ordered=False).unmixing
        if len(unmixing) == len(warps):
            yield WarpedModel(warps, unmixing)
            if few:
                yield _with_pair_rotated(trial, WarpedModel(warps, unmixing))


def _with_pair_rotated(rows: Floats, model: WarpedModel) -> WarpedModel:
    """The model with its most dependent pair rotated by 45°, where wrong warps can leave it."""
    outputs = model.outputs(rows)
    centred = (outputs - outputs.mean(axis=1, keepdims=True)).astype(np.float32)
    statistic = measure_dependence(centred).statistic
    pair = np.array(np.unravel_index(statistic.argmax(), statistic.shape))
    unmixing = model.unmixing.copy()
    unmixing[pair] = np.array([[1, 1], [-1, 1]]) @ unmixing[pair]
    return WarpedModel(model.warps, unmixing)


def _normal_knots(samples: int) -> Floats:
    """The normal scores at which a warp bends: evenly spaced, and then the two extremes."""
    pieces = min(int(PIECES_PER_CUBE_ROOT * samples ** (1 / 3)), MAX_PIECES)
    inner, outer = -special.ndtri(np.array([min(OUTER_ROWS, samples / 10), 0.5]) / samples)
    return np.concatenate(([-outer], np.linspace(-inner, inner, pieces - 1), [outer]))


def _gaussian_warp(x: Floats) -> Warp:
    """The warp that makes a channel standard normal."""
    knots = _normal_knots(len(x))
    return _rising(_quantiles(x, knots), knots)


def _matched(x: Floats, warped: Floats) -> Warp:
    """The warp that makes one more channel a linear mix of the warped ones."""
    knots, design = _normal_knots(len(x)), warped - warped.mean(axis=0)
    warp, regression = _gaussian_warp(x), np.linalg.pinv(design)
    for _ in range(MATCHING_PASSES if warp is not IDENTITY else 0):
        predicted = design @ (regression @ warp.apply(x))
        warp = _rising(_quantiles(x, knots), _quantiles(predicted / predicted.std(), knots))
    return warp


def _quantiles(x: Floats, knots: Floats) -> Floats:
    """The quantiles of x at the levels of these normal scores."""
    quantiles: Floats = np.quantile(x, special.ndtr(knots), method="inverted_cdf")
    return quantiles


def _rising(readings: Floats, values: Floats) -> Warp:
    """The warp through those knots that are above the one before in both coordinates."""
    keep = np.append(True, (np.diff(readings) > 0) & (np.diff(values) > 0))
    return Warp(readings[keep], values[keep]) if keep.sum() > 1 else IDENTITY
