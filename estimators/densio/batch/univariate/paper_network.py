"""The MLP paper's own network: inputs x … xᵈ, H logistic units and an exponential output.

    log N(u) = Σᵢ δᵢ uⁱ + Σₕ vₕ σ(Σᵢ wₕᵢ uⁱ)

With H = 0 this is the paper's eq. 12. The likelihood has many poor local optima, so training starts
from networks of steps and bumps that `models` has grown, and then frees every weight.
"""

import math
from itertools import islice

import numpy as np
from scipy import special

from densio.arrays import Floats
from densio.batch.options import MAX_HIDDEN, PAPERS_DEGREE, ModelSpec
from densio.batch.sample import Sample
from densio.batch.univariate.cells import Cells
from densio.batch.univariate.engine.masses import BUMP, CENTRE, LOG_WIDTH, SIZE
from densio.batch.univariate.grid import CellGrid
from densio.batch.univariate.models import (
    THOROUGH_TRIES,
    UNIT_PRIOR,
    Model,
    grow_network,
    polynomial,
    spread_network,
)
from densio.batch.univariate.search import penalise
from densio.batch.univariate.shapes import Networks
from densio.progress import Progress

NODES = np.array([-1, -math.sqrt(3 / 7), 0, math.sqrt(3 / 7), 1])
WEIGHTS = np.array([9, 49, 64, 49, 9]) / 90
"""Lobatto's rule. It includes a cell's ends, where a high power could otherwise grow unseen."""

INNER_SPREAD = 4.0
"""How far a hidden unit's weights may stray from their start, as a prior standard deviation."""

DIRECT_SPREAD = 1e3
"""The prior standard deviation of the polynomial's coefficients, which are as good as free."""

PATIENCE = 3
"""If the number of hidden units is to be chosen, growth stops after this many without a gain."""

MAX_BINS = 256
MAX_EVALUATIONS = 300

OUT_OF_EVALUATIONS = 5
"""The status with which MINPACK reports that it used them all."""


def train_network(
    sample: Sample, cells: Cells, grid: CellGrid, options: ModelSpec, progress: Progress
) -> tuple[Networks, bool]:
    """The network, and whether its training converged."""
    from scipy import optimize  # Slow to import, and only this kind of fit needs it.

    degree = options.degree or PAPERS_DEGREE
    on_histogram = options.training == "histogram"
    if on_histogram:
        grid = grid.recut(*_histogram(sample, cells))
    starts, results = _starts(cells, grid, degree, options.hidden), []
    for start in starts:
        problem = _Problem(start, degree, on_histogram)
        # MINPACK's Levenberg-Marquardt. Its full output tells of trouble instead of warning.
        theta, _, report, _, status = optimize.leastsq(
            problem.residuals,
            problem.start,
            Dfun=problem.jacobian,
            full_output=True,
            ftol=1e-4,
            factor=1.0,
            maxfev=MAX_EVALUATIONS,
        )
        # The penalty for narrow units keeps spare ones from being spent on noise.
        penalty = start.likelihood - penalise(start, cells).penalised
        loss = float(report["fvec"] @ report["fvec"]) / 2 + penalty
        results.append((loss, problem.network(theta), status != OUT_OF_EVALUATIONS))
        progress(len(results) / len(starts))
    return min(results, key=lambda result: result[0])[1:]


def _starts(cells: Cells, grid: CellGrid, degree: int, hidden: int | None) -> list[Model]:
    """A network grown unit by unit, and one with its units spread over the sample."""
    grown, most = [polynomial(grid, min(degree, 2))], MAX_HIDDEN if hidden is None else hidden
    for model in islice(grow_network(grown[0], tries=THOROUGH_TRIES, bumps=degree > 1), most):
        grown.append(model)
        if hidden is None:
            best = max(range(len(grown)), key=lambda size: penalise(grown[size], cells).penalised)
            if len(grown) - best > PATIENCE:
                del grown[best + 1 :]
                break
    if len(grown) == 1:
        return grown
    return [grown[-1], spread_network(grown[0], len(grown) - 1, bumps=degree > 1)]


def _histogram(sample: Sample, cells: Cells) -> tuple[Floats, Floats]:
    """√n equal bins. For rounded data the edges move to midway between two values."""
    bins = min(max(math.ceil(math.sqrt(sample.size)), 2), MAX_BINS)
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


class _Problem:
    """Training as least squares, from a model of steps and bumps.

    `theta` is δ, then v, then each unit's w less its start. A unit's polynomial is written in
    t = (u − centre) / width, with the centre and width that it had in that model.
    """

    def __init__(self, model: Model, degree: int, on_histogram: bool) -> None:
        edges, self.counts = model.grid.edges, model.grid.counts
        halves = np.diff(edges)[:, None] / 2
        self.quadrature = halves * WEIGHTS
        self.centres, self.widths = model.units[:, CENTRE], np.exp(model.units[:, LOG_WIDTH])
        u = (edges[:-1, None] + halves * (NODES + 1)).ravel()
        t = (u - self.centres[:, None]) / self.widths[:, None]

        # Powers above the square are scaled to grow no faster than it, or no step would be small.
        exponents = np.arange(degree + 1)
        excess = np.maximum(exponents - 2.0, 0)
        self.direct_scales = np.abs(u).max() ** -excess
        self.inner_scales = np.maximum(np.abs(t).max(axis=1, keepdims=True), 1) ** -excess
        self.powers = u ** exponents[:, None] * self.direct_scales[:, None]
        self.unit_powers = t[:, None, :] ** exponents[:, None] * self.inner_scales[:, :, None]

        # A step is σ(t), and a bump is 2σ(−t²).
        is_bump, hidden = model.kinds == BUMP, len(model.kinds)
        self.inner = np.zeros((hidden, degree + 1))
        self.inner[~is_bump, 1], self.inner[is_bump, min(degree, 2)] = 1, -1
        direct = np.pad(model.theta[: model.terms], (0, degree + 1 - model.terms))
        outer = model.units[:, SIZE] * (1 + is_bump)
        self.start = np.concatenate((direct, outer, np.zeros(self.inner.size)))
        self.ridge = np.repeat(
            [1 / DIRECT_SPREAD, math.sqrt(UNIT_PRIOR[SIZE]) / 2, 1 / INNER_SPREAD],
            [len(direct), len(outer), self.inner.size],
        )

        # From a bin's count to its height, in units of a typical bin's sampling error.
        to_height = halves.mean() / np.maximum(halves[:, 0], 1e-100) / math.sqrt(self.counts.mean())
        self.to_height = to_height if on_histogram else None

    def network(self, theta: Floats) -> Networks:
        direct, outer, inner = self._layers(theta)
        direct, inner = direct * self.direct_scales, inner * self.inner_scales
        return Networks(direct[None], outer[None], inner, self.centres, self.widths)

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
        if self.to_height is not None:
            return surplus * self.to_height, self.to_height
        size = np.sqrt(2 * np.maximum(special.kl_div(self.counts, masses), 0))
        # Near a perfect fit the slope is 0 / 0, and its limit takes over.
        slope = np.where(
            size > 1e-3, np.abs(surplus) / masses / np.maximum(size, 1e-3), masses**-0.5
        )
        return np.sign(surplus) * size, slope
