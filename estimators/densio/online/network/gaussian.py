"""The joint Gaussian of a pair of rows, z = (x[t], x[t-1]), learned with forgetting."""

from collections import defaultdict
from typing import Any

import numpy as np

from densio.arrays import Bools, Floats, as_floats, clipped
from densio.numerics.jit import jit
from densio.online.layout import State
from densio.online.network.results import Dependency

MEMORY = 8000.0
"""In rows."""

RIDGE = 0.3
"""Added to each variance, over the rows learned. It keeps copied sensors invertible."""

ROBUST = 2.0
"""A row weighs less if its squared Mahalanobis distance is over this many times the usual."""

FARTHEST = 1e6
"""Readings are clipped to so many sd."""

LARGEST = 1e308

FIRST_MOVE = 6.0
"""A sensor that has never moved has no sd. Any move of it counts as so many."""

LEAST_STRENGTH = 0.1
SIGNIFICANCE = 4.0
"""A dependency is reported from this strength, and from so many standard errors."""


class Gaussian:
    """A view of the state's moments, and all that follows from them.

    Each sensor's `centre` is NaN until it has read, and its `unit` is 0 until it has moved. The
    moments are of (reading - centre) / unit, so no result depends on a sensor's unit or offset.
    """

    def __init__(self, state: State) -> None:
        self.centre: Floats = state["centre"][0]
        self.unit: Floats = state["unit"][0]
        self.mean: Floats = state["mean"][0]
        self._covariance: Floats = state["covariance"][0]
        self._weight: Floats = state["weight"]
        self._derive()

    def _derive(self) -> None:
        d, joint = len(self.unit), self._covariance.copy()
        variances = np.where(joint.diagonal() > 0, joint.diagonal(), 1)
        ridge = RIDGE / max(self._weight[0], RIDGE)
        np.fill_diagonal(joint, variances + ridge * np.maximum(variances, 1))
        self.marginal = joint[d:, d:].copy()
        self._last_precision = _inverse(self.marginal)
        self.transition = self._last_precision @ joint[d:, :d]
        """Bᵀ: a row for each sensor of the last row."""
        self.intercept = self.mean[:d] - self.mean[d:] @ self.transition
        noise = joint[:d, :d] - joint[:d, d:] @ self.transition
        self.noise_variance = noise.diagonal().copy()
        self.noise_coupling = float((noise**2 / np.outer(*[self.noise_variance] * 2)).sum() / d)
        """How many sensors' innovations move as one: the mean sum of squared correlations."""
        self.noise_precision = _inverse(noise)
        self.precision = np.empty_like(joint)
        self.precision[:d, :d] = self.noise_precision
        self.precision[d:, :d] = cross = -self.transition @ self.noise_precision
        self.precision[:d, d:] = cross.T
        self.precision[d:, d:] = self._last_precision - cross @ self.transition.T

    def standardise(self, rows: Floats) -> Floats:
        return _standardise(as_floats(rows), self.centre, self.unit)

    def reading(self, j: int, standard: float) -> float:
        """The inverse of `standardise`, for sensor j."""
        reading = float(self.centre[j]) + float(self.unit[j]) * standard
        return min(max(reading, -LARGEST), LARGEST)

    def expected(self, pair: Floats, j: int, ahead: bool = False) -> tuple[float, float]:
        """Sensor j's standard mean and variance given the others, or if `ahead`, the last row."""
        standard = self.standardise(pair)
        hidden = np.isnan(standard)
        hidden[(0, slice(None)) if ahead else (slice(None), j)] = True
        means, covariance = self._given(standard.ravel(), hidden.ravel())
        at = np.count_nonzero(hidden[0, :j])
        return float(means[at]), float(covariance[at, at])

    def _given(self, pairs: Floats, hidden: Bools) -> tuple[Floats, Floats]:
        """The mean of each pair's hidden entries given its others, and their covariance."""
        rows = self.precision[hidden]
        covariance = _inverse(rows[:, hidden])
        known = np.where(hidden, 0, pairs - self.mean)
        means = self.mean[hidden] - known @ rows.T @ covariance
        return clipped(means, -FARTHEST, FARTHEST), covariance

    def forget(self) -> None:
        """Let all that was learned weigh as one row, which keeps each sensor's unit in range."""
        self._weight[0] = min(self._weight[0], 1)

    def move_to(self, rows: Floats) -> None:
        """Take these rows' mean for its own, and keep all else."""
        pairs = np.hstack([self.standardise(rows), np.full(rows.shape, np.nan)])
        self._fill(pairs)
        self.mean[:] = np.tile(pairs[:, : len(self.unit)].mean(0), 2)
        self._rescale()
        self._derive()

    def learn(self, rows: Floats, last_rows: Floats) -> Floats:
        """One step of EM for missing readings, with Huber's weights for far ones.

        Returns the error that `expected` would have made of each reading, in its sd.
        """
        self._place(rows)
        pairs = np.hstack([self.standardise(rows), self.standardise(last_rows)])
        doubts = self._fill(pairs)
        moves = pairs - self.mean
        gradients = moves @ self.precision
        errors = np.where(np.isnan(rows), np.nan, self._errors(gradients))
        distances = np.einsum("ij,ij->i", gradients, moves) / len(self.mean)
        usual = max(np.sort(distances)[len(rows) // 2], 1)
        weights = 1 / np.maximum(distances / (ROBUST * usual), 1)
        step = weights @ moves / weights.sum()
        moves -= step
        moves *= np.sqrt(weights)[:, None]
        scatter = moves.T @ moves
        for members, hidden, covariance in doubts:
            scatter[np.ix_(hidden, hidden)] += weights[members].sum() * covariance

        kept = self._weight[0] * np.exp(-weights.sum() / MEMORY)
        self._weight[0] = total = kept + weights.sum()
        share = weights.sum() / total
        self.mean += share * step
        self._covariance += share * np.outer(step, step)
        self._covariance[:] = (1 - share) * self._covariance + scatter / total
        self._rescale()
        self._derive()
        return errors

    def _errors(self, gradients: Floats) -> Floats:
        """Each sensor's standard error, once its own last reading is eliminated."""
        d, own = len(self.unit), self.precision.diagonal()
        cross = self.precision.diagonal(d)
        share = cross / own[d:]
        errors = gradients[:, :d] - share * gradients[:, d:]
        return as_floats(errors / np.sqrt(own[:d] - share * cross))

    @np.errstate(over="ignore")
    def _place(self, rows: Floats) -> None:
        """Give a first centre and unit to each sensor that lacks one, and now shows it."""
        for j in np.flatnonzero(self.unit == 0):
            readings = np.sort(rows[~np.isnan(rows[:, j]), j])
            if (readings == self.centre[j]).all():
                continue
            if np.isnan(self.centre[j]):
                self.centre[j] = readings[len(readings) // 2]
            moves = np.sort(abs(readings[readings != self.centre[j]] - self.centre[j]))
            self.unit[j] = min(moves[len(moves) // 2], LARGEST) if len(moves) else 0

    def _fill(self, pairs: Floats) -> list[tuple[list[int], Bools, Floats]]:
        """Fill gaps with estimates. For each pattern, return its rows, mask and covariance."""
        gaps, patterns, doubts = np.isnan(pairs), defaultdict(list), []
        for t in np.flatnonzero(gaps.any(1)).tolist():
            patterns[gaps[t].tobytes()].append(t)
        for members in patterns.values():
            hidden = gaps[members[0]]
            pairs[np.ix_(members, hidden)], covariance = self._given(pairs[members], hidden)
            doubts.append((members, hidden, covariance))
        return doubts

    @np.errstate(over="ignore")
    def _rescale(self) -> None:
        """Move each centre and unit to the sensor's mean and sd."""
        d, moving = len(self.unit), self.unit > 0
        sd = np.sqrt(np.maximum(self._covariance.diagonal()[:d], 0))
        centre = np.clip(self.centre + self.unit * self.mean[:d], -LARGEST, LARGEST)
        unit = np.clip(self.unit * sd, np.maximum(1e-13 * abs(centre), 1e-300), LARGEST)
        shift, factor = np.zeros(d), np.zeros(d)
        np.divide(centre / 2 - self.centre / 2, self.unit / 2, out=shift, where=moving)
        np.divide(self.unit, unit, out=factor, where=moving)
        self.centre[:], self.unit[:] = centre, np.where(moving, unit, 0)
        factor = np.concatenate((factor, factor))
        self.mean[:] = (self.mean - np.concatenate((shift, shift))) * factor
        self._covariance *= np.outer(factor, factor)

    def dependencies(self) -> list[Dependency]:
        """Partial correlations: of the noise given the last row, and with that row (Granger's)."""
        scale = np.sqrt(self.noise_precision.diagonal())
        together = np.triu(-self.noise_precision / np.outer(scale, scale), 1)
        doubt = np.outer(self.noise_variance, self._last_precision.diagonal())
        following = self.transition.T / np.sqrt(self.transition.T**2 + doubt)
        np.fill_diagonal(following, 0)
        least = max(LEAST_STRENGTH, SIGNIFICANCE / np.sqrt(max(self._weight[0], 1)))
        edges = [
            Dependency(sensor, on, lag, float(strengths[sensor, on]))
            for lag, strengths in enumerate((together, following))
            for sensor, on in np.argwhere(abs(strengths) >= least).tolist()
        ]
        return sorted(edges, key=lambda edge: -abs(edge.strength))


@jit
def _standardise(rows: Floats, centre: Floats, unit: Floats) -> Floats:
    standard = np.empty(rows.shape)
    for t in range(len(rows)):
        for j in range(len(unit)):
            move = rows[t, j] - centre[j]
            limit = FARTHEST if unit[j] else FIRST_MOVE
            size = move / unit[j] if move else 0.0
            standard[t, j] = limit if size > limit else -limit if size < -limit else size
    return standard


def _inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix. Rounding would leave it a little asymmetric."""
    inverse: Any = np.linalg.inv(matrix)
    return as_floats((inverse + inverse.T) / 2)
