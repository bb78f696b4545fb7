"""The forecast for one lead, fitted to the pairs of points in the series that lie so far apart.

    centre   the move of the series less its season, regressed for least absolute error
    scale    log |error|, regressed on recent moves and errors, and on the errors at that hour
    shape    the quantiles of error / scale, where the centre was like the one in question

Errors are cross-validated, so a fit to few independent pairs gets a wide band.
"""

from statistics import NormalDist

import numpy as np

from densio.arrays import Floats, Ints, clipped
from densio.online.paths.features import Features, Targets
from densio.online.paths.smoothing import TINY, mean_size, quantiles, running_means

SCORES = np.linspace(-5, 5, 129)
"""A forecast is a row of quantiles, at the levels of these normal scores."""

LEVELS = np.array([NormalDist().cdf(score) for score in SCORES])

MEDIAN = len(SCORES) // 2

STRETCH = 1.3 + np.minimum(SCORES**4, 81) / 6
"""Errors at each level grow by this share, divided by the number of independent ones."""

HALF_LIFE = 1000.0
"""Points of age in which a pair loses half its weight."""

FOLDS = 6

ROUNDS = 3
"""Of iteratively reweighted least squares."""

RIDGE = 20.0
"""The penalty on the coefficients of the centre and of the scale, in pairs that do not overlap."""

FITTED = 8.0
"""About how many independent errors the fits of the season, the centre and the scale use up."""

ANCHORS = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
"""The quantiles of the past centres at which the shape is found. Between them it is blended."""

SIMILARITY_WIDTH = 1.0
"""The distance from an anchor, in mean deviations of the centres, at which a pair weighs ¼."""

SHAPE_PRIOR = 10.0
"""The shape at an anchor leans on that of all errors as on this many independent ones."""

GOLDEN_FRACTION = 0.6180339887498949


class Lead:
    def __init__(self, features: Features, lead: float) -> None:
        self.lead, self._features, series = lead, features, features.series
        origins, ends = _pairs(features, lead)
        # A mean of an hour counts as more than a reading, but pairs that overlap count as less.
        weights = np.minimum(series.widths[ends], max(lead / 8, 1))
        overlap = max(lead * weights.sum() / (weights @ series.widths[ends]), 1.0)
        weights *= 0.5 ** ((ends[-1] - ends) / HALF_LIFE)
        weights *= weights.sum() / (weights @ weights)
        self._weights, self._penalty = weights, RIDGE * overlap**0.5

        targets = features.at_points(ends)
        rows, bases = features.of_centre(lead, origins, targets)
        errors = self._fit_centre(rows, series.values[ends] - bases, features.unrest[1, origins])
        centres = series.values[ends] - errors
        errors += features.within_hour(ends)
        self.size = mean_size(errors)
        scales = self._fit_scale(errors, centres, origins, ends, targets)
        # Errors that overlap are few independent ones.
        signs = np.sign(errors - quantiles(errors, np.array([0.5])))
        persistence = signs[1:] @ signs[:-1] / len(signs) - len(signs) ** -0.5  # beyond chance
        redundancy = 1 + overlap * max(persistence, 0.0)
        freedom = max(weights.sum() / redundancy - FITTED, weights.sum() / redundancy / 3, 2.0)
        self._fit_shape(errors / scales, centres, ends, redundancy)
        # The fewer they are, the more their tails are stretched, as those of Student's t are.
        medians = self._shapes[:, MEDIAN, None]
        self._shapes += (self._shapes - medians) * STRETCH / freedom
        # And the likelier the scale is wrong, in which case any of the errors may come.
        doubt = min(2 / freedom, 0.5)
        tail = LEVELS[: LEVELS.searchsorted(doubt / 2)] / doubt
        self._least_tails = quantiles(errors, np.array([tail, 1 - tail[::-1]]))

    def forecast(self, targets: Targets) -> tuple[Floats, Floats]:
        """A row of quantiles for each target, and the chance of each of the series' atoms."""
        origins = np.full(len(targets.times), len(self._features.series.times) - 1)
        rows, bases = self._features.of_centre(self.lead, origins, targets)
        centres = bases + self._slopes @ rows
        usual = self._usual[:, -1, targets.hours]
        logs = self._powers @ (self._of_scale(origins, centres, usual) - self._middle)
        scales = np.exp(clipped(logs, *self._log_limits))
        place = np.interp(centres, self._anchors, np.arange(len(self._anchors)))
        blend = np.maximum(1 - np.abs(place[:, None] - np.arange(len(self._anchors))), 0)
        errors, (lowest, highest) = scales[:, None] * (blend @ self._shapes), self._least_tails
        lower, upper = errors[:, : len(lowest)], errors[:, len(LEVELS) - len(highest) :]
        lower[:], upper[:] = np.minimum(lower, lowest), np.maximum(upper, highest)
        return centres[:, None] + errors, blend @ self._atoms

    def _fit_centre(self, rows: Floats, moves: Floats, unrest: Floats) -> Floats:
        """Return the errors, each by the fit to the other folds."""
        errors, trust = moves, self._weights / (1 + unrest)
        for round_ in range(ROUNDS):
            sizes = np.abs(errors)
            weights = trust / np.maximum(sizes, (0.3 if round_ else 1.0) * mean_size(errors))
            weighted = rows * weights
            gram, cross = weighted @ rows.T, weighted @ moves
            noise = weights @ (errors * errors) / len(errors)
            gram += np.diag(self._penalty * (noise + 1e-4 * gram.diagonal()) + TINY)
            self._slopes = np.linalg.solve(gram, cross)
            errors = moves - self._slopes @ rows
        folds = rows.reshape(len(rows), FOLDS, -1).transpose(1, 2, 0)
        weighted = weighted.reshape(len(rows), FOLDS, -1).transpose(1, 0, 2)
        crosses = cross[:, None] - weighted @ moves.reshape(FOLDS, -1, 1)
        slopes = np.linalg.solve(gram - weighted @ folds, crosses)
        held_out: Floats = moves - (folds @ slopes).ravel()
        return held_out

    def _fit_scale(
        self, errors: Floats, centres: Floats, origins: Ints, ends: Ints, targets: Targets
    ) -> Floats:
        series, sizes = self._features.series, np.minimum(np.abs(errors) / self.size, 8.0)
        spans = np.array([20.0, 200.0]) * max(self.lead / 50, 1)
        means = running_means(series.times[ends], series.widths[ends], sizes[None], spans)[:, 0]
        self._recent = np.ones((len(spans), len(series.times)))
        known = np.bincount(ends, minlength=len(series.times)).cumsum()[ends[0] :]
        self._recent[:, ends[0] :] = means[:, known - 1]
        folds = np.arange(len(ends)) * FOLDS // len(ends)
        self._usual = self._by_hour(sizes, folds, targets.hours)
        rows = self._of_scale(origins, centres, self._usual[:, folds, targets.hours])
        self._middle = (rows @ self._weights / self._weights.sum())[:, None]
        rows -= self._middle
        weighted = rows * self._weights
        gram = weighted @ rows.T + self._penalty * np.eye(len(rows))
        self._powers = np.linalg.solve(gram, weighted @ np.log(sizes + 0.2))
        logs = self._powers @ rows
        self._log_limits = logs.min(), logs.max()
        scales: Floats = np.exp(logs)
        return scales

    def _by_hour(self, sizes: Floats, folds: Ints, hours: Ints) -> Floats:
        """[k, f, h] is the mean size outside fold f at hour h: of any day, and of a like day."""
        count = self._features.hours
        cells, shape = folds * 2 * count + hours, (FOLDS + 1, 2, count)
        sums, weights = (
            np.bincount(cells, part, (FOLDS + 1) * 2 * count).reshape(shape)
            for part in (self._weights * sizes, self._weights)
        )
        sums, weights = sums.sum(axis=0) - sums, weights.sum(axis=0) - weights
        prior = max(weights[-1].sum() / count / 12, 2.0)
        usual = np.empty((2, *shape))
        usual[0] = ((sums.sum(axis=1) + prior) / (weights.sum(axis=1) + prior))[:, None]
        usual[1] = (sums + prior * usual[0]) / (weights + prior)
        return usual.reshape(2, FOLDS + 1, -1)

    def _of_scale(self, origins: Ints, centres: Floats, usual: Floats) -> Floats:
        features, rows = self._features, np.empty((10, len(origins)))
        rows[:3], rows[3:5] = features.unrest.take(origins, 1), self._recent.take(origins, 1)
        rows[5:7] = usual
        rows[7] = features.remoteness[origins] / self.size + 0.9
        rows[8] = np.abs(centres - features.series.damped[origins]) / self.size + 0.9
        rows[:9], rows[9] = np.log(rows[:9] + 0.1), np.arcsinh(centres / 2)
        return rows

    def _fit_shape(self, errors: Floats, centres: Floats, ends: Ints, redundancy: float) -> None:
        self._anchors = quantiles(centres, ANCHORS) + TINY * ANCHORS
        order, deviation = errors.argsort(), mean_size(centres - self._anchors[len(ANCHORS) // 2])
        distances = (centres[order] - self._anchors[:, None]) / (SIMILARITY_WIDTH * deviation)
        recency = 0.5 ** ((ends[-1] - ends) / HALF_LIFE)
        plain = (self._weights * recency)[order]
        weights = plain / np.square(1 + distances * distances)
        weights /= weights.sum(axis=1, keepdims=True)
        doubt = SHAPE_PRIOR / (
            SHAPE_PRIOR + 1 / (redundancy * (weights * weights).sum(axis=1, keepdims=True))
        )
        weights += doubt * (plain / plain.sum() - weights)
        outcomes = self._features.series.values[ends[order]]
        self._atoms = weights @ (outcomes[:, None] == self._features.atoms)
        rising, below = errors[order], weights.cumsum(axis=1) - weights / 2
        shapes = np.array([np.interp(LEVELS, levels, rising) for levels in below])
        shapes[:, 1:-1] += np.diff(shapes, 2) / 4  # Chance makes a sample's quantiles lumpy.

        # Beyond the errors seen, the tails go on as they ended.
        end = min(int(LEVELS.searchsorted(1 / self._weights.sum())), MEDIAN - 14)
        for side in shapes, shapes[:, ::-1]:
            slope = (side[:, end] - side[:, end + 13]) / 13
            side[:, :end] = side[:, end, None] + slope[:, None] * np.arange(end, 0, -1)
        self._shapes = shapes


def mean_move(features: Features, lead: float) -> float:
    """How far the series less its season moves over about this lead."""
    origins, ends = _pairs(features, lead)
    moves = features.rest[ends] - features.rest[origins]
    return mean_size(moves + features.within_hour(ends) - features.within_hour(origins))


def _pairs(features: Features, lead: float) -> tuple[Ints, Ints]:
    """The points at which pairs begin and end. Their number is a multiple of FOLDS.

    Their leads scatter around this one. At a lead of exactly a day, a daily profile would not
    move, and its coefficient would be arbitrary.
    """
    series = features.series
    ends = np.arange(series.coarse if lead < series.widths[0] else 1, len(series.times))
    wanted = np.rint(lead * 2 ** (ends * GOLDEN_FRACTION % 1 - 0.5))
    origins = np.minimum(series.times.searchsorted(series.times[ends] - wanted + 0.5), ends) - 1
    is_usable = origins >= min(len(series.times) // 8, 8)
    is_near = series.times[ends] - series.times[origins] <= 1.6 * lead
    if np.count_nonzero(is_usable & is_near) >= 5 * FOLDS:
        is_usable &= is_near
    elif np.count_nonzero(is_usable) < FOLDS:
        origins, is_usable = np.maximum(origins, 0), ends > 0
    chosen = np.flatnonzero(is_usable)
    chosen = chosen[len(chosen) % FOLDS :]
    return origins[chosen], ends[chosen]
