"""The MLP paper's own network: inputs x … xᵈ, H logistic units and an exponential output.

    log N(u) = Σᵢ δᵢ uⁱ + Σₕ vₕ σ(Σᵢ wₕᵢ uⁱ)

With H = 0 this is the paper's eq. 12. The likelihood has many poor summits, so training starts from
networks of steps and bumps that `models` has grown, and then frees every weight.
"""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import special

from densio.arrays import Floats

from .cells import Cells
from .engine.masses import BUMP, CENTRE, LOG_WIDTH, SIZE
from .models import UNIT_PRIOR, Grid, Model, grow_network, polynomial, spread_network
from .options import MOST_HIDDEN, Options, Progress
from .sample import Sample
from .search import PATIENCE, rate
from .shapes import Networks

NODES = np.array([-1, -math.sqrt(3 / 7), 0, math.sqrt(3 / 7), 1])
WEIGHTS = np.array([9, 49, 64, 49, 9]) / 90
"""Lobatto's rule. It includes a cell's ends, where a high power could otherwise soar unseen."""

INNER_SPREAD = 4.0
"""How far a hidden unit's weights may stray from their start, as a prior standard deviation."""

MOST_BINS, MOST_EVALUATIONS = 256, 300
OUT_OF_EVALUATIONS = 5
"""MINPACK's status for that."""


def train_network(
    sample: Sample, cells: Cells, grid: Grid, options: Options, progress: Progress
) -> tuple[Networks, bool]:
    """The network, and whether its training converged."""
    from scipy import optimize  # Slow to import, and only this kind of fit needs it.

    degree = options.degree or 2
    on_histogram = options.training == "histogram"
    if on_histogram:
        grid = grid.recut(*_histogram(sample, cells))
    starts, results = _starts(cells, grid, degree, options.hidden), []
    for start in starts:
        problem = _Problem.around(start, degree, on_histogram)
        # MINPACK's Levenberg-Marquardt. Its full output tells of trouble instead of warning.
        theta, _, report, _, status = optimize.leastsq(
            problem.residuals,
            problem.start,
            Dfun=problem.jacobian,
            full_output=True,
            ftol=1e-4,
            factor=1.0,
            maxfev=MOST_EVALUATIONS,
        )
        # The charge for narrow units keeps spare ones from being spent on noise.
        charge = start.likelihood - rate(start, cells).merit
        loss = float(report["fvec"] @ report["fvec"]) / 2 + charge
        results.append((loss, problem.network(theta), status != OUT_OF_EVALUATIONS))
        progress(len(results) / len(starts))
    return min(results, key=lambda result: result[0])[1:]


def _starts(cells: Cells, grid: Grid, degree: int, hidden: int | None) -> list[Model]:
    """A network grown unit by unit, and one with its units spread over the sample."""
    grown, most = [polynomial(grid, min(degree, 2))], MOST_HIDDEN if hidden is None else hidden
    for model in islice(grow_network(grown[0], tries=4, bumps=degree > 1), most):
        grown.append(model)
        if hidden is None:
            best = max(range(len(grown)), key=lambda size: rate(grown[size], cells).merit)
            if len(grown) - best > PATIENCE + 1:
                del grown[best + 1 :]
                break
    if len(grown) == 1:
        return grown
    return [grown[-1], spread_network(grown[0], len(grown) - 1, bumps=degree > 1)]


def _histogram(sample: Sample, cells: Cells) -> tuple[Floats, Floats]:
    """√n equal bins. For rounded data the edges move to midway between two values."""
    bins = min(max(math.ceil(math.sqrt(sample.size)), 2), MOST_BINS)
    edges = np.linspace(cells.edges[0], cells.edges[-1], bins + 1)
    ranks = np.clip(sample.values.searchsorted(edges[1:-1]), 1, len(sample) - 1)
    if sample.has_ties:
        middles = (sample.values[ranks - 1] + sample.values[ranks]) / 2
        edges[1:-1] = np.where(
            np.abs(middles - edges[1:-1]) < np.diff(edges)[0], middles, edges[1:-1]
        )
    edges = np.unique(edges)
    inside = sample[int(cells.beyond[0] > 0) : len(sample) - int(cells.beyond[1] > 0)]
    return edges, np.histogram(inside.values, edges, weights=inside.weights)[0]


@dataclass(frozen=True)
class _Problem:
    """Training as least squares. `theta` is δ, then v, then each unit's w less its start."""

    start: Floats
    inner: Floats
    inner_scales: Floats
    frames: tuple[Floats, Floats]
    """Each unit's centre and width, in which its polynomial is written."""
    direct_scales: Floats
    powers: Floats
    unit_powers: Floats
    quadrature: Floats
    counts: Floats
    height_weights: Floats | None
    """Turns a bin's count into its height, when training on a histogram."""
    ridge: Floats

    @classmethod
    def around(cls, model: Model, degree: int, on_histogram: bool) -> "_Problem":
        edges, counts = model.grid.edges, model.grid.counts
        halves = np.diff(edges)[:, None] / 2
        u = (edges[:-1, None] + halves * (NODES + 1)).ravel()
        exponents, hidden = np.arange(degree + 1), len(model.kinds)
        centres, widths = model.units[:, CENTRE], np.exp(model.units[:, LOG_WIDTH])
        t = (u - centres[:, None]) / widths[:, None]
        # Powers above the square are scaled to grow no faster than it, or no step would be small.
        excess = np.maximum(exponents - 2, 0)
        direct_scales = np.abs(u).max() ** -excess.astype(float)
        inner_scales = np.maximum(np.abs(t).max(axis=1, keepdims=True), 1) ** -excess.astype(float)

        is_bump, inner = model.kinds == BUMP, np.zeros((hidden, degree + 1))
        inner[~is_bump, 1], inner[is_bump, min(degree, 2)] = 1, -1
        start = np.zeros((degree + 1) * (hidden + 1) + hidden)
        start[: min(degree, 2) + 1] = model.theta[: min(degree, 2) + 1]
        start[degree + 1 : degree + 1 + hidden] = model.units[:, SIZE] * (1 + is_bump)
        ridge = np.repeat(
            [1e-3, math.sqrt(UNIT_PRIOR[SIZE]) / 2, 1 / INNER_SPREAD],
            [degree + 1, hidden, inner.size],
        )
        to_height = halves.mean() / np.maximum(halves[:, 0], 1e-100) / math.sqrt(counts.mean())
        return cls(
            start,
            inner,
            inner_scales,
            (centres, widths),
            direct_scales,
            u ** exponents[:, None] * direct_scales[:, None],
            t[:, None, :] ** exponents[:, None] * inner_scales[:, :, None],
            halves * WEIGHTS,
            counts,
            to_height if on_histogram else None,
            ridge,
        )

    def network(self, theta: Floats) -> Networks:
        direct, outer, inner = self._layers(theta)
        return Networks(
            (direct * self.direct_scales)[None],
            outer[None],
            inner * self.inner_scales,
            *self.frames,
        )

    def residuals(self, theta: Floats) -> Floats:
        return np.concatenate((self._misfit(self._forward(theta)[1])[0], self.ridge * theta))

    def jacobian(self, theta: Floats) -> Floats:
        hidden, masses = self._forward(theta)
        gains = self._layers(theta)[1][:, None] * hidden * (1 - hidden)
        by_inner = (gains[:, None, :] * self.unit_powers).reshape(-1, masses.size)
        slopes = np.concatenate((self.powers, hidden, by_inner)).reshape(-1, *masses.shape)
        by_cell = np.einsum("pcn,cn->cp", slopes, masses) * self._misfit(masses)[1][:, None]
        return np.concatenate((by_cell, np.diag(self.ridge)))

    def _layers(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        hidden, terms = self.inner.shape
        moves = theta[terms + hidden :].reshape(hidden, terms)
        return theta[:terms], theta[terms : terms + hidden], self.inner + moves

    def _forward(self, theta: Floats) -> tuple[Floats, Floats]:
        """The hidden units' outputs and the mass, at each node of each cell."""
        direct, outer, inner = self._layers(theta)
        hidden = special.expit(np.einsum("hi,hin->hn", inner, self.unit_powers))
        output = np.clip(direct @ self.powers + outer @ hidden, -200, 60)
        return hidden, self.quadrature * np.exp(output).reshape(self.quadrature.shape)

    def _misfit(self, nodal_masses: Floats) -> tuple[Floats, Floats]:
        """Each cell's residual, and its derivative by the cell's mass.

        Half the sum of squared deviance residuals is minus the log-likelihood, up to a constant.
        """
        masses = nodal_masses.sum(axis=1) + 1e-12
        surplus = masses - self.counts
        if self.height_weights is not None:
            return surplus * self.height_weights, self.height_weights
        size = np.sqrt(2 * np.maximum(special.kl_div(self.counts, masses), 0))
        slope = np.where(
            size > 1e-3, np.abs(surplus) / masses / np.maximum(size, 1e-3), masses**-0.5
        )
        return np.sign(surplus) * size, slope
