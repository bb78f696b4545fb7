"""Forecasts of many steps, from the errors of a backtest.

Iterating the one-step model would compound its faults. Instead, each past forecast for this very
horizon gives an analogue of the reading to come:

    analogue = today's forecast + its error · today's scale / its scale

Analogues weigh more if they are recent and if their forecast was like today's. Their smoothed law
is the answer.
"""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution
from densio.online.adaptive import (
    backtest,
    changes,
    current,
    history,
    lattice,
    levels,
    regimes,
    sample,
)
from densio.online.adaptive.backtest import Backtest
from densio.online.adaptive.numeric import GOLDEN, LARGEST, SMALLEST
from densio.online.adaptive.state import State

REACH = 4
"""The backtest looks at most 1 / REACH of the history ahead. Beyond that, it is extrapolated."""

HALF_LIFE = 500.0
"""An analogue's weight halves for every so many readings of its age."""

OUTDATED = 0.05
"""The share of its weight that an analogue keeps if it is from before a change."""

LIKENESS = 1.2
"""An analogue keeps a quarter of its weight if its forecast was so many deviations from today's."""

BLEND_ROUNDS, STEADY = 6, 0.6
"""Rounds of fitting the scale, and the constant that is then added to it, relative to its mean."""

RATIO_LIMIT = 1e3
"""No size counts as more than this many times the mean size, or as less than its inverse."""

WORTHWHILE = 0.005
"""A changing scale must gain this much log-likelihood a reading over a constant one."""

SURPRISE = 3.0
"""Errors that overlap are few independent ones. One more, this many times larger, is added."""

TREND = 0.8
"""If the moves' mean sign is this large, they are a trend that goes on beyond the backtest."""

EVENT, RESPECTABLE = 3.0, 1.3
"""A profile wins if it alone foresees a move of EVENT errors, and errs at most this much more."""

LEAST_TIES = 4
"""A value that was seen fewer times is not much-visited."""

LEVELLED = 0.15
"""Errors that grow by less than this power of the lead have levelled off."""


class Past(NamedTuple):
    """A model, and the recent readings of its present regime."""

    state: State
    values: Floats
    times: Ints
    """Of the values, counted in readings, missing ones included."""
    step: float
    """Of their lattice, or 0."""
    period: int


def forecast(state: State, steps: int, discrete: bool | None) -> Distribution | None:
    """The law of the reading so many steps ahead, or None if there is too little to go by."""
    past = _recall(state)
    if len(past.values) < regimes.SHORTEST or past.values.min() == past.values.max():
        return None
    lead = min(steps, len(past.values) // REACH)
    if lead < steps and 0 < past.period <= lead:
        lead -= (lead - steps) % past.period  # The same phase of the cycle.
    test = _best_method(past, lead, steps)
    errors = _rescaled_errors(test)
    if lead < steps:
        errors = errors * (steps / lead) ** _growth(past, test, lead)
    # Readings that have just gone missing add their errors to those of the steps ahead.
    errors = errors * math.sqrt(1 + (state["widening"].item() ** 2 - 1) / steps)
    analogues, weights = _analogues(past, test, errors, lead)
    analogues = _on_support(analogues, past, discrete)
    return sample.law(
        analogues, analogues.argsort(), weights, dependence=1.0, step=past.step, discrete=discrete
    )


def _recall(state: State) -> Past:
    memory, values = state["history"][0], current.regime(state)[0][-history.RECENT :]
    skipped = history.in_order(memory["skipped"], memory["stored"])[-len(values) :]
    times = np.arange(len(values)) + skipped.cumsum(dtype=np.int64)
    return Past(state, values, times, float(memory["step"]), state["season"]["period"].item())


def _analogues(past: Past, test: Backtest, errors: Floats, lead: int) -> tuple[Floats, Floats]:
    """Today's forecast plus each error, and the weights of these."""
    values, centre, middle = past.values, test.centres[-1], np.median(errors)
    weights = _likeness(test.centres) * 0.5 ** ((len(values) - test.targets) / HALF_LIFE)
    weights *= np.maximum(changes.weigh(values, values.argsort())[0][test.targets], OUTDATED)
    analogues = _with_ties(centre + errors, past, test)
    if (overlap := _overlap(errors - middle, lead)) > 1:
        # Spread over their rounding cells, or the larger errors would hit only every third step.
        dither = past.step * (np.arange(len(errors)) * GOLDEN % 1 - 0.5) * (errors != middle)
        analogues = np.append(analogues, centre + middle + SURPRISE * (errors - middle + dither))
        weights = np.append(weights, min(overlap / len(errors), 1 / REACH) * weights)
    return analogues, weights


def _best_method(past: Past, lead: int, steps: int) -> Backtest:
    """The backtest of the regression, or of a simpler rule if that did as well."""
    test = backtest.run(past.state, past.values, past.times, lead)
    outcomes, rules = past.values[test.targets], _rules(past, test, lead, steps)
    misses = {name: np.abs(outcomes - rule[:-1]).mean() for name, rule in rules.items()}
    best = min(misses, key=misses.__getitem__)
    if past.period > len(outcomes):  # So short a backtest may have missed the cycle's events.
        foresees_event = abs(rules["profile"][-1] - rules[best][-1]) > EVENT * misses["profile"]
        if foresees_event and misses["profile"] < RESPECTABLE * misses[best]:
            best = "profile"
    return test._replace(centres=rules[best], errors=outcomes - rules[best][:-1])


def _rules(past: Past, test: Backtest, lead: int, steps: int) -> dict[str, Floats]:
    """Each rule's past forecasts, and then today's. The simplest rule comes first."""
    outcomes = past.values[test.targets]
    trend = np.median(test.moves) if abs(np.sign(test.moves).mean()) >= TREND else 0.0
    # Only today's forecast has to carry the trend past the lead.
    further = np.append(np.zeros(len(outcomes)), trend * (steps / lead - 1))
    rules = {
        "level": np.full(len(test.centres), np.median(outcomes)),
        "last": np.append(outcomes - test.moves, past.state["path"]["last"]) + trend + further,
    }
    if lead == steps or past.period <= lead:  # Or else it was fitted for another phase.
        rules["regression"] = test.centres + further
    if past.period:
        expected = backtest.expectations(past.state, past.values, past.times)[test.targets]
        today = backtest.profile_at(past.state, steps)
        rules["profile"] = np.append(expected, today) + np.median(outcomes - expected)
    return rules


def _rescaled_errors(test: Backtest) -> Floats:
    """The errors as they would be today: each times today's scale, over the scale of its time.

    The scale is a blend of the hints. Multiplicative updates fit the blend to the errors, by
    maximum likelihood under a Laplace law.
    """
    sizes = _relative(np.abs(test.errors), np.abs(test.errors).mean()) + 1 / RATIO_LIMIT
    hints = np.vstack((test.hints, np.ones(len(test.centres))))
    hints = _relative(hints, hints[:, :-1].mean(axis=1, keepdims=True)) + 1 / RATIO_LIMIT
    blend, past = np.full(len(hints), 1 / len(hints)), hints[:, :-1]
    for _ in range(BLEND_ROUNDS):
        inverse = 1 / (blend @ past)
        blend *= (past @ (sizes * inverse**2)) / (past @ inverse)
    scales = blend @ hints + STEADY * blend.sum()
    gain = math.log(sizes.mean() / (sizes / scales[:-1]).mean()) - np.log(scales[:-1]).mean()
    if gain < WORTHWHILE:
        return test.errors
    # An error made in a calm, scaled up to a storm, would be absurd.
    errors = test.errors * (scales[-1] / scales[:-1])
    limit = SURPRISE * max(np.abs(test.errors).max(), test.hints[0, -1], SMALLEST)
    limited: Floats = errors / np.hypot(1, errors / limit)
    return limited


def _growth(past: Past, test: Backtest, lead: int) -> float:
    """The power of the lead by which errors go on growing: from 0 up to a random walk's ½."""
    quarter = max(lead // 4, 1)
    nearer = _best_method(past, quarter, quarter).errors[-len(test.errors) :]
    near, far = np.quantile(np.abs(nearer), 0.75), np.quantile(np.abs(test.errors), 0.75)
    if not 0 < near < far:
        return 0.0
    return min(max(2 * (math.log(far, 4) - math.log(near, 4) - LEVELLED), 0.0), 0.5)


def _likeness(centres: Floats) -> Floats:
    """A weight 1 / (1 + d²)² for each past forecast, where d is its distance from today's."""
    distances = np.abs(centres[:-1] - centres[-1])
    deviation = np.abs(centres - np.median(centres)).mean()
    return 1 / (1 + _relative(distances - distances.min(), LIKENESS * deviation) ** 2) ** 2


def _relative(sizes: Floats, unit: Floats | float) -> Floats:
    """sizes / unit, but at most RATIO_LIMIT, whatever the unit."""
    units = np.maximum(unit, SMALLEST)
    ratios: Floats = np.minimum(sizes / RATIO_LIMIT, units) / units * RATIO_LIMIT
    return ratios


def _overlap(deviations: Floats, lead: int) -> float:
    """About how many errors in a row are worth one independent one; near 0 if all are."""
    signs = np.sign(deviations)
    return lead * max(float(signs[1:] @ signs[:-1]) / len(signs), 0.0)


def _with_ties(analogues: Floats, past: Past, test: Backtest) -> Floats:
    """Keep exact what was exact: a return to a much-visited value, and a reading that stuck."""
    outcomes, rising = past.values[test.targets], np.sort(past.values)
    ties = rising.searchsorted(outcomes, side="right") - rising.searchsorted(outcomes)
    visited = ties >= max(levels.TIED_SHARE * len(rising), LEAST_TIES)
    returned = visited & (np.abs(analogues - outcomes) < np.abs(test.errors).mean() / 2)
    stuck = (test.moves == 0) & ~visited & (past.step == 0)
    return np.where(returned, outcomes, np.where(stuck, past.state["newest"], analogues))


def _on_support(analogues: Floats, past: Past, discrete: bool | None) -> Floats:
    """Move the analogues to values that the stream can take."""
    analogues, values = np.clip(analogues, -LARGEST, LARGEST), past.values
    if past.step:
        lattice.snap(analogues, values, values[-1], past.step)
    elif discrete:
        seen = np.unique(values)
        analogues = seen[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, analogues)]
    return np.clip(analogues, *lattice.walls(values))
