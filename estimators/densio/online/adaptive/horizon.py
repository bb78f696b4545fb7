"""Forecasts of many steps, from the errors of a backtest.

Iterating the one-step model would compound its faults. Instead, each past forecast for this very
horizon gives an analogue of the reading to come:

    analogue = today's forecast + its error · today's scale / its scale

Analogues weigh more if they are recent and if their forecast was like today's. Their smoothed
distribution is the answer.
"""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.distributions import Distribution
from densio.online.adaptive import (
    backtest,
    changepoints,
    current,
    discretise,
    history,
    levels,
    regimes,
    sample,
)
from densio.online.adaptive.backtest import Backtest
from densio.online.adaptive.numeric import GOLDEN_FRACTION, LARGEST, SMALLEST
from densio.online.layout import State

HISTORY_PER_LEAD = 4
"""Readings of history that the backtest needs for each step ahead. Further leads extrapolate."""

HALF_LIFE = 500.0
"""Readings of age in which an analogue loses half its weight."""

OUTDATED_WEIGHT = 0.05
"""The share of its weight that an analogue keeps if it is from before a change."""

SIMILARITY_WIDTH = 1.2
"""The distance from today's forecast, in deviations, at which an analogue weighs a quarter."""

BLEND_ROUNDS = 6
"""Rounds of fitting the scale."""

CONSTANT_SCALE = 0.6
"""The constant that is then added to the scale, relative to its mean."""

RATIO_LIMIT = 1e3
"""No size counts as more than this many times the mean size, or as less than its inverse."""

MIN_SCALE_GAIN = 0.005
"""The log-likelihood a reading that a changing scale must gain over a constant one."""

TAIL_FACTOR = 3.0
"""Errors that overlap are few independent ones. One more, this many times larger, is added."""

MIN_TREND_SIGN = 0.8
"""If the moves' mean sign is this large, they are a trend that goes on beyond the backtest."""

MIN_EVENT_SIZE = 3.0
"""The profile is preferred if it alone foresees a move of this many mean errors."""

MAX_PROFILE_LOSS = 1.3
"""But only if its mean error is within this factor of the best rule's."""

MIN_TIES = 4
"""A value that was seen fewer times is not much-visited."""

MIN_GROWTH = 0.15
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
    """The distribution of the reading `steps` ahead, or None if there is too little to go by."""
    past = _recall(state)
    if len(past.values) < regimes.MIN_LENGTH or past.values.min() == past.values.max():
        return None
    lead = min(steps, len(past.values) // HISTORY_PER_LEAD)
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
    return sample.distribution(analogues, analogues.argsort(), weights, 1.0, past.step, discrete)


def _recall(state: State) -> Past:
    memory, values = state["history"][0], current.recall(state)[0]
    values = values[regimes.start(values) :][-history.RECENT :]
    skipped = history.in_order(memory["skipped"], memory["stored"])[-len(values) :]
    times = np.arange(len(values)) + skipped.cumsum(dtype=np.int64)
    return Past(state, values, times, float(memory["step"]), state["season"]["period"].item())


def _analogues(past: Past, test: Backtest, errors: Floats, lead: int) -> tuple[Floats, Floats]:
    """Today's forecast plus each error, and the weights of these."""
    values, centre, middle = past.values, test.centres[-1], np.median(errors)
    weights = _similarity(test.centres) * 0.5 ** ((len(values) - test.targets) / HALF_LIFE)
    weights *= np.maximum(
        changepoints.weigh(values, values.argsort(), 0)[0][test.targets], OUTDATED_WEIGHT
    )
    analogues = _with_ties(centre + errors, past, test)
    if (overlap := _overlap(errors - middle, lead)) > 1:
        # Spread over their rounding cells, or the larger errors would hit only every third step.
        dither = (
            past.step * (np.arange(len(errors)) * GOLDEN_FRACTION % 1 - 0.5) * (errors != middle)
        )
        analogues = np.append(analogues, centre + middle + TAIL_FACTOR * (errors - middle + dither))
        weights = np.append(weights, min(overlap / len(errors), 1 / HISTORY_PER_LEAD) * weights)
    return analogues, weights


def _best_method(past: Past, lead: int, steps: int) -> Backtest:
    """The backtest of the regression, or of a simpler rule if that did as well."""
    test = backtest.run(past.state, past.values, past.times, lead)
    outcomes, rules = past.values[test.targets], _rules(past, test, lead, steps)
    misses = {name: np.abs(outcomes - rule[:-1]).mean() for name, rule in rules.items()}
    best = min(misses, key=misses.__getitem__)
    if past.period > len(outcomes):  # So short a backtest may have missed the cycle's events.
        foresees_event = (
            abs(rules["profile"][-1] - rules[best][-1]) > MIN_EVENT_SIZE * misses["profile"]
        )
        if foresees_event and misses["profile"] < MAX_PROFILE_LOSS * misses[best]:
            best = "profile"
    return test._replace(centres=rules[best], errors=outcomes - rules[best][:-1])


def _rules(past: Past, test: Backtest, lead: int, steps: int) -> dict[str, Floats]:
    """Each rule's past forecasts, and then today's. The simplest rule comes first."""
    outcomes = past.values[test.targets]
    trend = np.median(test.moves) if abs(np.sign(test.moves).mean()) >= MIN_TREND_SIGN else 0.0
    # Only today's forecast has to carry the trend past the lead.
    further = np.append(np.zeros(len(outcomes)), trend * (steps / lead - 1))
    rules = {
        "level": np.full(len(test.centres), np.median(outcomes)),
        "last": np.append(outcomes - test.moves, past.state["regressors"]["last"])
        + trend
        + further,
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

    The scale is a blend of the predictors. Multiplicative updates fit the blend to the errors, by
    maximum likelihood under a Laplace distribution.
    """
    sizes = _relative(np.abs(test.errors), np.abs(test.errors).mean()) + 1 / RATIO_LIMIT
    predictors = np.vstack((test.scale_predictors, np.ones(len(test.centres))))
    predictors = (
        _relative(predictors, predictors[:, :-1].mean(axis=1, keepdims=True)) + 1 / RATIO_LIMIT
    )
    blend, past = (
        np.full(len(predictors), 1 / len(predictors)),
        predictors[:, :-1],
    )
    for _ in range(BLEND_ROUNDS):
        inverse = 1 / (blend @ past)
        blend *= (past @ (sizes * inverse**2)) / (past @ inverse)
    scales = blend @ predictors + CONSTANT_SCALE * blend.sum()
    gain = math.log(sizes.mean() / (sizes / scales[:-1]).mean()) - np.log(scales[:-1]).mean()
    if gain < MIN_SCALE_GAIN:
        return test.errors
    # An error made in a quiet spell, scaled up to a noisy one, would be absurd.
    errors = test.errors * (scales[-1] / scales[:-1])
    limit = TAIL_FACTOR * max(np.abs(test.errors).max(), test.scale_predictors[0, -1], SMALLEST)
    limited: Floats = errors / np.hypot(1, errors / limit)
    return limited


def _growth(past: Past, test: Backtest, lead: int) -> float:
    """The power of the lead by which errors go on growing: from 0 up to a random walk's ½."""
    quarter = max(lead // 4, 1)
    nearer = _best_method(past, quarter, quarter).errors[-len(test.errors) :]
    near, far = np.quantile(np.abs(nearer), 0.75), np.quantile(np.abs(test.errors), 0.75)
    if not 0 < near < far:
        return 0.0
    return min(max(2 * (math.log(far, 4) - math.log(near, 4) - MIN_GROWTH), 0.0), 0.5)


def _similarity(centres: Floats) -> Floats:
    """A weight 1 / (1 + d²)² for each past forecast, where d is its distance from today's."""
    distances = np.abs(centres[:-1] - centres[-1])
    deviation = np.abs(centres - np.median(centres)).mean()
    return 1 / (1 + _relative(distances - distances.min(), SIMILARITY_WIDTH * deviation) ** 2) ** 2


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
    visited = ties >= max(levels.TIED_SHARE * len(rising), MIN_TIES)
    returned = visited & (np.abs(analogues - outcomes) < np.abs(test.errors).mean() / 2)
    stuck = (test.moves == 0) & ~visited & (past.step == 0)
    return np.where(returned, outcomes, np.where(stuck, past.state["newest"], analogues))


def _on_support(analogues: Floats, past: Past, discrete: bool | None) -> Floats:
    """Move the analogues to values that the stream can take."""
    analogues, values = np.clip(analogues, -LARGEST, LARGEST), past.values
    if past.step:
        discretise.snap(analogues, values, values[-1], past.step)
    elif discrete:
        seen = np.unique(values)
        analogues = seen[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, analogues)]
    return np.clip(analogues, *discretise.bounds(values))
