"""The law of what the stream produces now: its recent readings, weighed by `changes`."""

import math

import numpy as np

from densio.arrays import Floats
from densio.compiled import kernel
from densio.distribution import Distribution
from densio.online.adaptive import changes, history, regimes, sample
from densio.online.adaptive.history import ARCHIVED, RECENT, THINNING
from densio.online.adaptive.state import State


def law(state: State, discrete: bool | None) -> Distribution:
    values, ages, period = _remembered(state)
    order = values.argsort()
    weights, dependence = changes.weigh(values, order, ages)
    step = _adjust(values, ages, weights, dependence, period, state["history"]["step"].item())
    return sample.law(values, order, weights, math.sqrt(dependence), step, discrete)


@kernel
def _remembered(state: State) -> tuple[Floats, Floats, int]:
    """The readings of the present regime, oldest first, how long ago each came, and the period."""
    past = state[0].history
    recent = history.in_order(past.values, past.stored)
    older = history.in_order(past.archive, (past.stored - len(recent) + THINNING - 1) // THINNING)
    values, ages = np.empty(len(older) + len(recent)), np.empty(len(older) + len(recent))
    for t in range(len(older)):
        values[t], ages[t] = older[t], RECENT + THINNING * (len(older) - 1 - t)
    for t in range(len(recent)):
        values[len(older) + t], ages[len(older) + t] = recent[t], len(recent) - 1 - t
    start = regimes.start(values)
    return values[start:], ages[start:], state[0].season.period


@kernel
def _adjust(
    values: Floats, ages: Floats, weights: Floats, dependence: float, period: int, step: float
) -> float:
    """Fit the weights to the archive and the cycle. Return the lattice of the readings in use."""
    first = 0
    while weights[first] < 0.5:
        first += 1
    whole_cycles = (ages[first] + 1) // period * period if period else 0
    for t in range(len(values)):
        if 0 < whole_cycles <= ages[t]:
            weights[t] = 0.0
        elif ages[t] >= RECENT:  # It stands for its dropped neighbours, if they were like it.
            weights[t] *= min(dependence, THINNING)
    return step if step > 0 and first == 0 else history.lattice_step(values[first:]) or step
