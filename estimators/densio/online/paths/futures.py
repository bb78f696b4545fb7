"""Whole futures: each reading has the forecaster's quantiles, and a Gaussian copula joins them.

The copula's process is white noise plus Ornstein-Uhlenbeck processes of several time scales, all
starting from 0 now. Their variances are fitted to the variogram of the series less its season, so
a future is as rough, and wanders as far, as the series does. Each future is also calm or wild as a
whole, as far as the series' spells have been: its process is scaled by one of a few factors.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from densio.arrays import Bools, Floats, Ints, clipped
from densio.distributions import Support
from densio.online.paths.forecaster import Forecaster
from densio.online.paths.lead import LEVELS, MEDIAN, SCORES
from densio.online.paths.path import Path
from densio.online.paths.smoothing import TINY

EXACT_STEPS = 256
"""Crossings are followed at each of the first steps. Later ones are taken in blocks."""

BLOCKS = 384
"""Each block is followed at the steps where its season is highest and lowest."""

SEARCHED_STEPS = 65_536
"""The most steps at which the season is looked at for those."""

FACTOR_SCORES = np.array([-1.5, -0.6, 0, 0.6, 1.5])
"""Five equally likely values that stand for a normal one."""

SIMULATED = (512, 4096, 2**17)
"""The least and the most futures that a chance of crossing rests on, and the values aimed at."""


class Futures(Path):
    def __init__(
        self,
        steps: Ints,
        times: Floats | None,
        forecaster: Forecaster,
        snap: Callable[[Floats], Floats],
        support: Support,
    ) -> None:
        """`snap` moves values to the stream's lattice."""
        super().__init__(steps, times)
        self._forecaster, self._snap, self._support = forecaster, snap, support

    @cached_property
    def _table(self) -> Floats:
        return self._forecaster.quantiles(self._rising)

    @cached_property
    def _mixture(self) -> tuple[Floats, Floats]:
        """The factors, and the quantiles at the LEVELS of a normal score times one of them."""
        factors = np.exp(self._forecaster.volatility() * FACTOR_SCORES)
        points = np.linspace(SCORES[0], 0, 256) * factors[-1]
        levels = _normal_cdf(points[:, None] / factors).mean(axis=1)
        lower = np.interp(LEVELS[: MEDIAN + 1], levels, points)
        return factors, np.append(lower, -lower[-2::-1])

    def _quantiles(self, levels: Floats) -> Floats:
        places = np.interp(levels, LEVELS, np.arange(len(LEVELS)))
        return self._values(np.broadcast_to(places, (len(self._rising), len(places))))

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        scales, variances = self._forecaster.dependence()
        scores = np.array([*_simulate(self._rising, scales, variances, size, rng)])
        scores /= np.sqrt(_reached(self._rising, scales, variances).sum(axis=1))[:, None]
        factors, bounds = self._mixture
        scores *= rng.choice(factors, size)
        return self._values(np.interp(scores, bounds, np.arange(len(SCORES))))

    def _values(self, places: Floats) -> Floats:
        """At these fractional columns of each row of the table."""
        return self._support.confine(self._snap(_interpolate(self._table, places)))

    def _crossing(self, low: float, high: float) -> Floats:
        """Simulates the slow processes, and works out the chance that the quick ones cross."""
        steps, (scales, variances) = self._followed_steps(), self._forecaster.dependence()
        factors, scores = self._mixture
        lower, upper = self._bounds(self._forecaster.quantiles(steps), low, high, scores)
        gaps, reached = np.diff(steps, prepend=0), _reached(steps, scales, variances)
        is_slow = scales > gaps[:, None] / 2
        total, quick = reached.sum(axis=1), (reached * ~is_slow).sum(axis=1) + TINY
        # The readings that a step stands for are fewer independent ones, as far as they persist.
        draws = np.maximum(gaps / (1 + (reached * ~is_slow) @ scales / quick), 1)[:, None]

        size = int(np.clip(SIMULATED[2] / len(steps), *SIMULATED[:2])) // 2
        rng = np.random.default_rng(0)
        slow = np.array([*_simulate(steps, scales, variances, size, rng, is_slow)])
        slow = np.hstack((slow, -slow)) / np.sqrt(quick)[:, None]
        factors = np.resize(factors, 2 * size)
        ratios, chances = np.sqrt(total / quick), np.zeros(slow.shape)
        for bounds in lower, -upper:
            if (bounds > -np.inf).any():
                chances += _normal_cdf((bounds * ratios)[:, None] / factors + slow)
            slow = -slow
        spared = np.cumprod(np.maximum(1 - chances, 0) ** draws, axis=0).mean(axis=1)
        # No simulation resolves a small chance as well as one reading's own distribution does.
        lower, upper = self._bounds(self._table, low, high, SCORES)
        alone = _normal_cdf(lower) + _normal_cdf(-upper)
        crossed = 1 - spared[steps.searchsorted(self._rising, "right") - 1]
        return np.where(self._rising == 1, alone, np.maximum(crossed, alone))

    def _followed_steps(self) -> Ints:
        last = int(self._rising[-1])
        if last <= EXACT_STEPS + 2 * BLOCKS:
            return np.arange(1, last + 1)
        searched = np.unique(np.geomspace(EXACT_STEPS, last, min(8 * last, SEARCHED_STEPS)).round())
        season = self._forecaster.season(searched)
        edges = np.unique(searched.searchsorted(np.geomspace(EXACT_STEPS, last, BLOCKS)[1:-1]))
        blocks = zip(np.split(searched, edges), np.split(season, edges), strict=True)
        chosen = [steps[[heights.argmin(), heights.argmax()]] for steps, heights in blocks]
        return np.unique(np.hstack((np.arange(1, EXACT_STEPS), *chosen, last))).astype(int)

    def _bounds(
        self, table: Floats, low: float, high: float, scores: Floats
    ) -> tuple[Floats, Floats]:
        """For each row, the score beyond which a reading is below `low` or above `high`."""
        support = self._support
        if support.wraps:  # An angle crosses a limit on the turn where its median is.
            table = table + (support.confine(table[:, MEDIAN]) - table[:, MEDIAN])[:, None]
        values = clipped(self._snap(table), support.low, support.high)
        edges = np.concatenate(([-np.inf], scores[:-1] / 2 + scores[1:] / 2, [np.inf]))
        return edges[(values < low).sum(axis=1)], edges[(values <= high).sum(axis=1)]


def _reached(steps: Ints, scales: Floats, variances: Floats) -> Floats:
    """The variance of each process at each step."""
    reached: Floats = variances * -np.expm1(-2 * steps[:, None] / scales)
    return reached


def _simulate(
    steps: Ints,
    scales: Floats,
    variances: Floats,
    size: int,
    rng: np.random.Generator,
    counted: Bools | bool = True,
) -> Iterator[Floats]:
    """For each step, draws of the sum of the processes that are `counted` there."""
    gaps, states = np.diff(steps, prepend=0), np.zeros((len(scales), size))
    kept, added = np.exp(-gaps[:, None] / scales), np.sqrt(_reached(gaps, scales, variances))
    for keep, add, weights in zip(kept, added, counted * np.ones(kept.shape), strict=True):
        states = keep[:, None] * states + add[:, None] * rng.standard_normal(states.shape)
        yield weights @ states


def _interpolate(table: Floats, places: Floats) -> Floats:
    columns = np.minimum(places.astype(int), table.shape[1] - 2)
    left, right = (np.take_along_axis(table, columns + k, 1) for k in (0, 1))
    between: Floats = left + (places - columns) * (right - left)
    return between


def _normal_cdf(scores: Floats) -> Floats:
    return np.asarray(np.interp(scores, SCORES, LEVELS, left=0, right=1))
