"""Scores rows under the last fit, holds them back, and learns those that no fault followed."""

import math

import numpy as np
from threadpoolctl import ThreadpoolController

from densio.arrays import Floats, Ints
from densio.online.layout import State
from densio.online.network import filtering, scores, sizes
from densio.online.network.gaussian import Gaussian
from densio.online.network.scores import BIAS, GIVEN_OTHERS
from densio.online.network.state import (
    DELAY,
    FIRST_BLOCK,
    LEAST_BLOCK,
    MOST_BLOCK,
    SKIPPED,
    STRAINED,
)

MEMORY = 4000.0
"""In rows, of errors and of strain."""

WARM_UP = 250
"""Rows learned before any is scored."""

PATIENCE = 600.0
"""With so many strained rows in memory, trouble has lasted or keeps recurring, and is learned."""

MAX_MOVES, MOVES_MEMORY = 1.2, 50_000.0
"""A lasting change moves the mean, as when a sensor is replaced, and so may the change back. From
the third, the machine has several states, and the covariance widens to hold them all."""

YOUTH = 5
"""A young network's errors are soon out of date, so it remembers them for 1/5 of its age."""

LEAST_COUNT = 32
"""A sensor is judged once so many of its errors are in memory."""

WEIGHTS = np.array([0.6, 1.4])[:, None, None]
"""Of an innovation and of a residual, in the machine's score."""

SD_PER_ROOT, SD_FOR_SKEW, SD_PER_COUPLING = 1.2, 0.6, 0.3
"""The machine's score is in sd, but of no less than steady noise needs to stay quiet. That grows
with the root of the number of sensors, and with the skew of a sum whose terms move as one."""

USUAL_LEVEL = 0.9
LEAST_USUAL = np.array([[0.5], [1.0]])
ALLOWANCE = np.array([[1.6], [1.1]])
"""The usual size of a bias and of a spread: that quantile, but no less than Gaussian noise has,
and then with an allowance that makes the two equally rare."""

_POOLS = ThreadpoolController()


class Learner:
    """It works in place on a state."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.gaussian = Gaussian(state)
        self.now = now = state[0]
        self.counts, self.last, self.doubt = now["counts"], now["last"], now["doubt"]
        self._rows, self._cells, self._jumps = now["rows"], now["cells"], now["jumps"]
        self._means, self._jump, self._status = now["means"], now["jump"], now["status"]
        self._derive()

    def __reduce__(self) -> tuple[type["Learner"], tuple[State]]:
        """A copy's other fields must be views of its own state, not copies."""
        return Learner, (self.state,)

    def _derive(self) -> None:
        judged = self.counts[BIAS].sum(1) >= LEAST_COUNT
        self._surprisals = sizes.surprisals(self.counts[:BIAS]) * WEIGHTS * judged[:, None]
        usual = sizes.quantiles(self.counts[BIAS:GIVEN_OTHERS], USUAL_LEVEL)
        self._usual = np.where(judged, np.maximum(usual, LEAST_USUAL) * ALLOWANCE, np.inf)
        least_sd = SD_PER_ROOT * math.sqrt(judged.sum()) + SD_FOR_SKEW
        least_sd += SD_PER_COUPLING * self.gaussian.noise_coupling
        self._jump_sd = max(math.sqrt(self.now["jump_variance"]), least_sd)
        self.is_warm = bool(self.now["age"] >= WARM_UP)

    def newest(self, skip: int = 0) -> Floats:
        """The newest row and the one before it, or the pair that is `skip` rows older."""
        end = self.now["waiting"] - skip
        pair: Floats = self._rows[end - 1 : end + 1][::-1]
        return pair

    def expected(self, j: int) -> tuple[float, float]:
        """Sensor j's standard mean and variance in the newest row. The filter has a dead one's."""
        pair = self.newest()
        if math.isnan(pair[0, j]) and self.doubt[j, j] > 0:
            return float(self.last[j]), float(self.doubt[j, j])
        return self.gaussian.expected(pair, j)

    def score(self, rows: Floats, paused: bool) -> tuple[Floats, Floats]:
        """Take rows, no more than are `due`. Return their scores and blame; then call `judge`."""
        (n, d), model, start = rows.shape, self.gaussian, int(self.now["waiting"])
        errors = filtering.follow(
            model.standardise(rows),
            self.last,
            self.doubt,
            model.intercept,
            model.transition,
            model.noise_precision,
            model.noise_variance,
            model.marginal,
        )
        if paused:
            errors[:] = np.nan
        found, blame = np.empty((n, 1 + d)), np.empty((n, d))
        cells = self._cells[start : start + n]
        scores.score(
            errors, self._means, self._jump, self._surprisals, self._usual, cells, found, blame
        )
        self._rows[1 + start : 1 + start + n], self._jumps[start : start + n] = rows, found[:, 0]
        self.now["waiting"] += n
        found[:, 0] /= self._jump_sd
        return found, blame

    def judge(self, status: Ints) -> None:
        """Take the status of the rows just scored, and fit if that is due."""
        end = self.now["waiting"]
        self._status[end - len(status) : end] = status
        self.now["due"] -= len(status)
        if not self.now["due"]:
            # On matrices this small, further threads only spin, at many times the cost.
            with _POOLS.limit(limits=1, user_api="blas"):
                self._fit()

    def _fit(self) -> None:
        now, waiting = self.now, int(self.now["waiting"])
        held = min(DELAY if self.is_warm else 1, waiting)
        ripe = waiting - held
        centre, unit = self.gaussian.centre.copy(), self.gaussian.unit.copy()
        if len(chosen := self._choose(ripe)):
            self._learn(chosen)
        self._convert_filter(centre, unit)
        for queue in self._cells, self._jumps, self._status:
            queue[:held] = queue[ripe:waiting]
        self._rows[: held + 1] = self._rows[ripe : waiting + 1]
        now["waiting"] = held
        now["due"] = min(max(now["age"] // 16, LEAST_BLOCK), MOST_BLOCK)
        self._derive()

    def _choose(self, ripe: int) -> Ints:
        """Which of the first `ripe` rows to learn."""
        now, status = self.now, self._status[: self.now["waiting"]]
        strained, was_patient = status == STRAINED, now["strain"] <= PATIENCE
        now["strain"] = now["strain"] * math.exp(-ripe / MEMORY) + strained[:ripe].sum()
        now["moves"] *= math.exp(-ripe / MOVES_MEMORY)
        if now["strain"] > PATIENCE:
            now["settled"] |= strained[:ripe].any()
            now["strain"] *= strained.any()  # Once this trouble is over, the next starts afresh.
            if was_patient and strained.all() and now["moves"] < MAX_MOVES:
                now["moves"] += 1
                self.gaussian.move_to(self._rows[1 : ripe + 1])
                # Errors from before the move would pass for usual ones.
                status[:], self._means[:], self._jump[:] = SKIPPED, 0, 0
            strained[:] = False
        is_clear = np.convolve(strained, np.ones(DELAY + 1))[DELAY : DELAY + ripe] == 0
        is_read = ~np.isnan(self._rows[1 : ripe + 1]).all(1)
        return np.flatnonzero(is_clear & is_read & (status[:ripe] != SKIPPED))

    def _learn(self, chosen: Ints) -> None:
        now, model = self.now, self.gaussian
        newcomers = self._rows[chosen + 1][:, np.isnan(model.centre)]
        if len(arrivals := np.flatnonzero(~np.isnan(newcomers).all(1))):
            # The rows before a sensor's first would long hide what it depends on.
            chosen, now["age"] = chosen[arrivals[0] :], 0
            model.forget()
        errors = model.learn(self._rows[chosen + 1], self._rows[chosen])
        if now["age"]:
            self._count(chosen, errors)
        now["age"] += len(chosen)

    def _convert_filter(self, centre: Floats, unit: Floats) -> None:
        """From those former units to the new."""
        with np.errstate(all="ignore"):
            estimates = centre + unit * self.last
        newest, estimates = self.gaussian.standardise(np.array([self.newest()[0], estimates]))
        is_read = ~np.isnan(newest)
        self.last[:] = np.where(is_read, newest, np.where(np.isnan(estimates), 0, estimates))
        self.doubt[is_read] = self.doubt[:, is_read] = 0

    def _count(self, chosen: Ints, errors_given_others: Floats) -> None:
        now, age = self.now, int(self.now["age"])
        memory = min(max(age, FIRST_BLOCK) / YOUTH, MEMORY)
        cells = self._cells[chosen].reshape(len(chosen), -1)
        sizes.count(self.counts[:GIVEN_OTHERS].reshape(-1, sizes.CELLS), cells, memory)
        sizes.count(self.counts[GIVEN_OTHERS], sizes.cells_of(errors_given_others), memory)
        share = 1 - math.exp(-2 * len(chosen) / min(age, MEMORY))
        variance = np.nansum(self._jumps[chosen] ** 2) / len(chosen)
        now["jump_variance"] += share * (variance - now["jump_variance"])
