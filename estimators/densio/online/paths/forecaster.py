"""The quantiles of the readings to come, from what a model remembers.

Iterating a one-step model would compound its faults. So each of a few leads gets a direct fit of
its own (lead.py), and the leads between them blend their neighbours' quantiles, so the band
is smooth. What repeats is taken out first (season.py). Beyond the longest lead that the memory can
test, the season and a steady trend go on, and the spread keeps growing.
"""

import math
from collections.abc import Callable

import numpy as np

from densio.arrays import Floats, Ints, clipped
from densio.online.paths.features import Features, Targets
from densio.online.paths.lead import LEVELS, MEDIAN, Lead, mean_move
from densio.online.paths.series import Memory
from densio.online.paths.smoothing import TINY, mean_size, nonnegative_fit

LARGEST = 1e303
"""Quantiles are clipped to this size, so that their differences are finite."""

RANDOM_WALK = 1e15
"""A time scale that no forecast comes near."""

MIN_POINTS = 12
"""With fewer, nothing can be fitted, and the next reading's forecast widens as a random walk's."""

LEADS = np.append([1, 2, 4], 9 * 2.35 ** np.arange(24))
"""Those that are fitted, in steps."""

SPAN_PER_LEAD = 4
"""A lead can be tested on a memory this many times as long."""

MIN_GROWTH = 0.15
"""Errors that grow by less than this power of the lead have levelled off."""

TRUSTED_POINTS = 100
"""With this many points, it is an even chance that errors which have levelled off stay so."""

SPELL = 32
"""Readings whose moves are averaged to see how calm a spell was."""

MAX_VOLATILITY = 0.6
"""A stream that rests between bursts would otherwise have futures that never move."""

MASSES = np.gradient(LEVELS)
"""The probability that each column of a row of quantiles stands for."""


class Forecaster:
    def __init__(self, memory: Memory, following: Callable[[], Floats]) -> None:
        """`following` gives the quantiles of the next reading by the model's own experts."""
        self._following, self._fits = following, dict[int, Lead]()
        self._is_held = memory.is_held
        self._is_fitted = (
            len(memory.values) - memory.coarse >= MIN_POINTS and np.ptp(memory.values) > 0
        )
        if self._is_fitted:
            self.features = Features(memory)
            series = self.features.series
            spans = (series.times[-1] - series.times[[series.coarse, 0]]) / SPAN_PER_LEAD
            by_hours = (series.widths[0] <= LEADS) & (spans[1] >= LEADS)
            self._leads = LEADS[(max(spans[0], 1) >= LEADS) | by_hours]
            if spans[1] > 1.3 * self._leads[-1] >= series.widths[0]:
                self._leads = np.append(self._leads, spans[1])

    @np.errstate(over="ignore", invalid="ignore")  # A far trend may pass the largest number.
    def quantiles(self, steps: Ints) -> Floats:
        """A row for each of these rising steps, at the LEVELS."""
        if self._is_fitted:
            table = self._fitted(steps.astype(float))
            # Two unlike forecasts err less together than either does alone.
            if steps[0] == 1 and not self._is_held:
                table[0] += (self._following() - table[0]) / 2
        else:
            row = self._following()
            table = row[MEDIAN] + np.sqrt(steps)[:, None] * (row - row[MEDIAN])
        return clipped(np.nan_to_num(table), -LARGEST, LARGEST)

    def season(self, steps: Floats) -> Floats:
        return self.features.season(steps) if self._is_fitted else np.zeros(len(steps))

    def dependence(self) -> tuple[Floats, Floats]:
        """The time scales and the variances of the processes whose sum moves as the series does."""
        if not self._is_fitted:
            return np.array([RANDOM_WALK]), np.array([RANDOM_WALK])
        variogram = np.array([mean_move(self.features, lead) for lead in self._leads]) ** 2
        scales = np.concatenate(([TINY], 2 * self._leads[::2], [RANDOM_WALK]))
        shapes = -np.expm1(-self._leads / scales[:, None]) / variogram
        units, ones = shapes.max(axis=1), np.ones(len(variogram))
        variances = nonnegative_fit(shapes / units[:, None], ones, ones, 1e-4) / units
        return scales[variances > 0], variances[variances > 0] / variogram[0]

    def volatility(self) -> float:
        """The deviation of the log of the moves' size from spell to spell, beyond chance."""
        if not self._is_fitted:
            return 0.0
        sizes = np.abs(np.diff(self.features.rest[self.features.series.recent]))
        sizes = sizes[len(sizes) % SPELL :] / mean_size(sizes) + 0.1
        if len(sizes) < 4 * SPELL:
            return 0.0
        spells, shuffled = sizes.reshape(-1, SPELL).mean(1), sizes.reshape(SPELL, -1).mean(0)
        excess = np.log(spells).var() - np.log(shuffled).var()
        return min(math.sqrt(max(excess, 0.0)), MAX_VOLATILITY)

    def _fitted(self, steps: Floats) -> Floats:
        series, targets = self.features.series, self.features.at_times(steps)
        leads = steps - series.times[-1]
        place = np.interp(np.log(leads), np.log(self._leads), np.arange(len(self._leads)))
        table = np.zeros((len(steps), len(LEVELS)))
        chances = np.zeros((len(steps), len(self.features.atoms)))
        for k in range(int(place[0]), math.ceil(place[-1]) + 1):
            near = slice(place.searchsorted(k - 1, "right"), place.searchsorted(k + 1))
            if near.start < near.stop:
                share = 1 - np.abs(place[near, None] - k)
                rows, atoms = self._fit(k).forecast(Targets._make(part[near] for part in targets))
                table[near] += share * rows
                chances[near] += share * atoms
        if leads[-1] > self._leads[-1]:
            growth = np.maximum(leads / self._leads[-1], 1)[:, None] ** self._growth()
            table += (growth - 1) * (table - table[:, MEDIAN, None])
        for weight, curve, miss in self.features.season.spikes:
            spikes = weight * curve(steps)[:, None]
            table -= spikes * np.where(spikes > 0, miss > LEVELS, miss > 1 - LEVELS)
        for atom, chance in zip(self.features.atoms, chances.T, strict=True):
            _gather(table, atom, chance)
        return series.origin + series.unit * (table + series.slope * steps[:, None])

    def _fit(self, index: int) -> Lead:
        if index not in self._fits:
            self._fits[index] = Lead(self.features, self._leads[index])
        return self._fits[index]

    def _growth(self) -> float:
        """The power of the lead by which errors go on growing: up to a random walk's ½."""
        last = len(self._leads) - 1
        if not last:
            return 0.5
        near, far = self._fit(max(last - 2, 0)), self._fit(last)
        seen = math.log(far.size / near.size) / math.log(far.lead / near.lead)
        doubt = 0.5 * TRUSTED_POINTS / (TRUSTED_POINTS + len(self.features.series.times))
        return min(max(2 * (seen - MIN_GROWTH), doubt), 0.5)


def _gather(table: Floats, atom: float, chances: Floats) -> None:
    """In each row, make the quantiles nearest to an atom equal to it, up to its chance."""
    distances = np.abs(table - atom)
    order = distances.argsort(axis=1, kind="stable")
    taken = np.count_nonzero(MASSES[order].cumsum(axis=1) <= chances[:, None], axis=1)
    reach = np.sort(distances, axis=1)[np.arange(len(table)), np.maximum(taken - 1, 0)]
    spread = np.abs(table - table[:, MEDIAN, None]) @ MASSES
    table[distances <= np.minimum(reach, spread)[:, None]] = atom
