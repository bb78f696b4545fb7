"""What is known at each point of a series, and of each time that is forecast from there."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints, clipped
from densio.online.clock.zone import DAY, HOUR
from densio.online.paths.season import Season
from densio.online.paths.series import Memory, Series
from densio.online.paths.smoothing import TINY, centred_means, mean_size, quantiles, running_means

SPANS = np.append(1.5, 5 * 4.0 ** np.arange(12))
"""Of the running means, in steps. A lead uses a few of them, around its own length."""

MEANS_USED = 5

UNREST_SPANS = np.array([3.0, 20.0, 100.0])
"""Of the running means of the moves' sizes."""

MIN_ATOM_SHARE = 0.1
"""A value that this share of the recent readings has is an atom, as a dry day's 0 is."""

MAX_ATOMS = 3


class Targets(NamedTuple):
    times: Floats
    season: Floats
    hours: Ints
    """The hour of the day, or the phase of the series' own cycle. At weekends, one day more."""


class Features:
    def __init__(self, memory: Memory) -> None:
        self.series = series = Series(memory)
        self.season = season = Season(series, memory)
        self._memory, points = memory, (series.times, series.widths)
        self.hours = round(season.period) or 24
        self.rest = series.damped - season.past
        """The series less its season."""

        both = np.array([self.rest, season.past])
        spans = SPANS[: max(SPANS.searchsorted(-series.times[0]), MEANS_USED)]
        self._means = np.concatenate((both[None], running_means(*points, both, spans)))
        moves = series.moves(self.rest)
        self._newest = np.array([moves, np.append(0, moves[:-1]), series.values - series.damped])
        self.unrest = running_means(*points, series.relative_sizes(moves)[None], UNREST_SPANS)[:, 0]
        self.remoteness = np.abs(self.rest - self._means[4, 0])
        near, far = self._means[2:4, 0]
        slope, unrest = (near - far) / (SPANS[2] - SPANS[1]), self.unrest[1] * mean_size(moves)
        self._slope = slope * np.minimum(np.abs(slope) / (unrest + TINY), 1)
        """The recent slope, as far as the moves have all gone its way."""
        self._gain = self._recent_gain()
        self._hours = self._hours_of(series.times, season.walls)

        values, counts = np.unique(series.values[series.recent], return_counts=True)
        common = counts.argsort()[-MAX_ATOMS:]
        self.atoms = values[common[counts[common] >= max(MIN_ATOM_SHARE * counts.sum(), 4)]]

    def at_points(self, points: Ints) -> Targets:
        return Targets(self.series.times[points], self.season.past[points], self._hours[points])

    def at_times(self, times: Floats) -> Targets:
        return Targets(times, self.season(times), self._hours_of(times, self._memory.wall(times)))

    def of_centre(self, lead: float, origins: Ints, targets: Targets) -> tuple[Floats, Floats]:
        """A row for each feature, and the forecast if all their coefficients are 0."""
        first = min(int(SPANS.searchsorted(lead / 16)), len(self._means) - 3)
        means = self._means[first : first + MEANS_USED + 1].take(origins, 2)
        (level, season), rise = means[0], targets.season - means[0, 1]
        leads = np.minimum(targets.times - self.series.times[origins], 1.5 * lead)
        rows = [
            means[1:, 0] - level,
            means[1:3, 1] - season,
            [rise, rise * self._gain[origins], self._slope[origins] * leads],
            self._newest[: 0 if first else None].take(origins, 1),
        ]
        return np.concatenate(rows), level + targets.season

    def within_hour(self, points: Ints) -> Floats | float:
        """For those points that are means of hours, how far a reading might have been from each."""
        has_means = points[0] < self.series.coarse and not self._memory.is_held
        return self._within_hours[points] if has_means else 0.0

    @cached_property
    def _within_hours(self) -> Floats:
        """Evenly spaced quantiles of the recent readings about their hour's mean, shuffled."""
        series = self.series
        times, rest = series.times[series.recent], self.rest[series.recent]
        noise = rest - centred_means(times, series.widths[series.recent], rest, series.widths[0])
        shares = (np.random.default_rng(0).permutation(series.coarse) + 0.5) / series.coarse
        return np.append(quantiles(noise, shares), np.zeros(len(rest)))

    def _recent_gain(self) -> Floats:
        """By what share the season's swings have lately been larger than it expects."""
        series, (rest, season) = self.series, self._means[0] - self._means[2]
        span = DAY / 2 / self._memory.cadence if self.season.has_calendar else 24.0
        products = np.array([rest * season, season * season])
        cross, power = running_means(series.times, series.widths, products, np.array([span]))[0]
        return clipped(cross / (power + 0.3 * products[1].mean() + TINY), -1, 2)

    def _hours_of(self, times: Floats, walls: Floats) -> Ints:
        if self.season.period or not self.season.has_calendar:
            cycles = times / (self.season.period or np.inf)
            phases: Ints = np.rint(cycles * self.hours).astype(int) % self.hours
            return phases
        hours: Ints = (walls // HOUR).astype(int)
        return hours % 24 + 24 * ((hours // 24 + 3) % 7 >= 5)
