"""Forecasts of many steps, from the errors of a backtest.

Iterating the one-step model would compound its faults. Instead, each past forecast for this very
horizon gives an analogue of the reading to come:

    analogue = today's forecast + its error · today's scale / its scale

Analogues weigh more if they are recent and if their forecast was like today's. Their smoothed law
is the answer.
"""

import math

import numpy as np

from densio.arrays import Floats, Ints
from densio.distribution import Distribution
from densio.online.adaptive import backtest, current, history, lattice, regimes, sample
from densio.online.adaptive.backtest import Backtest
from densio.online.adaptive.numeric import LARGEST, SMALLEST
from densio.online.adaptive.state import State

REACH = 4
"""The backtest looks at most 1 / REACH of the history ahead. Beyond that, it is extrapolated."""

HALF_LIFE = 500.0
"""Of an analogue's weight."""

LIKENESS = 1.2
"""An analogue keeps a quarter of its weight if its forecast was so many deviations from today's."""

BLEND_ROUNDS = 6
STEADY = 0.6
"""The share of an error's scale that is taken to be constant."""

WORTHWHILE = 0.005
"""A changing scale must gain this much log-likelihood a reading over a constant one."""

SURPRISE = 3.0
"""Errors that overlap are few independent ones. One more, this many times larger, is added."""

TIED_SHARE = 0.03
"""A value that holds this share of the readings is a place that the stream returns to exactly."""

TREND = 0.8
"""If the moves' mean sign is this large, they are a trend that goes on beyond the backtest."""

LEVELLED = 0.15
"""Errors that grow by less than this power of the lead have levelled off."""


def forecast(state: State, steps: int, discrete: bool | None) -> Distribution | None:
    """The law of the reading so many steps ahead, or None if there is too little to go by."""
    past, newest = state["history"][0], state["newest"].item()
    values, step = current.regime(state)[0][-history.RECENT :], float(past["step"])
    if len(values) < regimes.SHORTEST or values.min() == values.max():
        return None
    times = history.in_order(past["skipped"], past["stored"])[-len(values) :].cumsum(dtype=np.int64)
    times += np.arange(len(values))
    lead, period = min(steps, len(values) // REACH), state["season"]["period"].item()
    if lead < steps and 0 < period <= lead:
        lead -= (lead - steps) % period
    test = _best_method(state, values, times, lead, steps)
    centre, errors = test.centres[-1], _rescaled_errors(test)
    if lead < steps:
        growth = _growth(
            test, _best_method(state, values, times, max(lead // 4, 1), max(lead // 4, 1))
        )
        errors = errors * (steps / lead) ** growth
    weights = _likeness(test.centres) * 0.5 ** ((len(values) - test.targets) / HALF_LIFE)
    analogues = _with_ties(centre + errors, test, values, newest, step)
    middle = np.median(errors)
    if (overlap := _overlap(errors - middle, lead)) > 1:
        analogues = np.append(analogues, centre + middle + SURPRISE * (errors - middle))
        weights = np.append(weights, min(overlap / len(errors), 1 / REACH) * weights)
    analogues = _on_support(analogues, values, step, discrete)
    return sample.law(analogues, analogues.argsort(), weights, 1.0, step, discrete)


def _best_method(state: State, values: Floats, times: Ints, lead: int, steps: int) -> Backtest:
    """The backtest of the regression, or of a simpler rule if that did as well."""
    test, period = backtest.run(state, values, times, lead), state["season"]["period"].item()
    outcomes, count = values[test.targets], len(test.centres)
    trend = np.median(test.moves) if abs(np.sign(test.moves).mean()) >= TREND else 0.0
    further = np.append(np.zeros(count - 1), trend * (steps / lead - 1))
    last = np.append(outcomes - test.moves, state["path"]["last"])
    rules = [np.full(count, np.median(outcomes)), last + trend + further, test.centres + further]
    if lead < steps and period > lead:
        # The regression was fitted for another phase, so the bare profile stands in for it.
        expected = backtest.expectations(state, values, times)[test.targets]
        seasonal = np.append(expected, backtest.profile_at(state, steps))
        rules[-1] = seasonal + np.median(outcomes - expected)
    centres = min(rules, key=lambda rule: float(np.abs(outcomes - rule[:-1]).mean()))
    return test._replace(centres=centres, errors=outcomes - centres[:-1])


def _rescaled_errors(test: Backtest) -> Floats:
    """The errors as they would be today. The scale is a blend of the signs, fitted as by EM."""
    sizes = np.abs(test.errors)
    sizes = sizes / max(sizes.mean(), SMALLEST) + 1e-3
    signs = np.vstack((test.signs, np.ones(len(test.centres))))
    usual = np.maximum(signs[:, :-1].mean(axis=1, keepdims=True), SMALLEST)
    signs = np.minimum(signs / 1e3, usual) / usual * 1e3
    blend, past = np.full(len(signs), 1 / len(signs)), signs[:, :-1]
    for _ in range(BLEND_ROUNDS):
        inverse = 1 / (blend @ past)
        blend *= (past @ (sizes * inverse**2)) / (past @ inverse + 1e-9)
    scales = blend @ signs + STEADY * blend.sum()
    gain = math.log(sizes.mean() / (sizes / scales[:-1]).mean()) - np.log(scales[:-1]).mean()
    if gain < WORTHWHILE:
        return test.errors
    # An error made in a calm, scaled up to a storm, would be absurd.
    errors = test.errors * (scales[-1] / scales[:-1])
    limit = SURPRISE * max(np.abs(test.errors).max(), test.signs[0, -1], SMALLEST)
    limited: Floats = errors / np.hypot(1, errors / limit)
    return limited


def _growth(test: Backtest, at_a_quarter: Backtest) -> float:
    """The power of the lead by which errors go on growing: from 0 up to a random walk's ½."""
    near, far = np.quantile(
        np.abs([at_a_quarter.errors[-len(test.errors) :], test.errors]), 0.75, 1
    )
    if not 0 < near < far:
        return 0.0
    return min(max(2 * (math.log(far, 4) - math.log(near, 4) - LEVELLED), 0.0), 0.5)


def _likeness(centres: Floats) -> Floats:
    distances = np.abs(centres[:-1] - centres[-1])
    unit = max(LIKENESS * np.abs(centres - np.median(centres)).mean(), SMALLEST)
    distances = np.minimum((distances - distances.min()) / 1e3, unit) / unit * 1e3
    weights: Floats = 1 / (1 + distances**2) ** 2
    return weights


def _overlap(deviations: Floats, lead: int) -> float:
    """About how many errors in a row are worth one independent one; near 0 if all are."""
    signs = np.sign(deviations)
    return lead * max(float(signs[1:] @ signs[:-1]) / len(signs), 0.0)


def _with_ties(
    analogues: Floats, test: Backtest, values: Floats, newest: float, step: float
) -> Floats:
    """Keep exact what was exact: a return to a much-visited value, and a reading that stuck."""
    outcomes, rising = values[test.targets], np.sort(values)
    ties = rising.searchsorted(outcomes, side="right") - rising.searchsorted(outcomes)
    visited = ties >= max(TIED_SHARE * len(values), sample.LEAST_TIES)
    returned = visited & (np.abs(analogues - outcomes) < np.abs(test.errors).mean() / 2)
    stuck = (test.moves == 0) & ~visited & (step == 0)
    return np.where(returned, outcomes, np.where(stuck, newest, analogues))


def _on_support(analogues: Floats, values: Floats, step: float, discrete: bool | None) -> Floats:
    """Move the analogues to values that the stream can take."""
    analogues = np.clip(analogues, -LARGEST, LARGEST)
    if step:
        lattice.snap(analogues, values, values[-1], step)
    elif discrete:
        seen = np.unique(values)
        analogues = seen[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, analogues)]
    return np.clip(analogues, *lattice.walls(values))
