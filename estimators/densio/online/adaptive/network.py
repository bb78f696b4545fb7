"""The switching dynamic Bayesian network, and the life of one reading in it.

A hidden switch picks which of four experts draws the next reading:

    REPEAT    the newest reading again
    LEVEL     the paper's Markov chain, on states placed at quantiles    levels.py
    RESIDUAL  a regression's forecast, plus a learned error              regression.py, errors.py
    WALK      the newest reading, plus a learned error                   errors.py

The forecast is the experts' mixture (switch.py), recalibrated (calibration.py). Each reading is
scored under that forecast and learned, and then the next forecast is set up. Costlier work is
spread out: tables are refreshed every few dozen readings, and the lattice, the states and the
period are reviewed every few hundred. On a stream with times, a cadence without a row counts as a
missing reading.

A move is the difference between two readings in a row. The mean move, their mean absolute
difference, is the unit in which most limits are set.

All state is one record of fixed size, and only this module decides when its parts change.
"""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.lattice import ROUNDING
from densio.online.adaptive import (
    calibration,
    errors,
    grid,
    history,
    levels,
    missing,
    outliers,
    period,
    profile,
    regimes,
    regression,
    regressors,
    sensor,
    switch,
)
from densio.online.adaptive.numeric import (
    GOLDEN_FRACTION,
    LARGEST,
    SMALLEST,
    Record,
    clip,
    sanitise,
)
from densio.online.adaptive.switch import LEVEL, RESIDUAL, WALK
from densio.online.clock.cadence import CADENCE, ELAPSED, MAX_TIME, STEPS
from densio.online.clock.zone import DAY, HOUR
from densio.online.layout import State
from densio.online.model import WARM_UP

REPEAT_MEMORY = 256
"""Readings for which REPEAT takes part after a tie. In a point state it always does."""

MAX_UNCOVERED_RUN = 3
"""Readings in a row outside LEVEL's states, after which it drops out of the mixture."""

MAX_IMPUTED_STATES = 3
"""Missing readings for which LEVEL takes its state from the imputed value."""

POINT_WIDTH = 1e-7
"""The half-width of a reading's cell when there is no lattice, in error scales."""

COMPARISON_WIDTH = 0.2
"""The switch compares experts on a cell this wide, in error scales, so near-ties do not sway it."""

MIN_RESPONSIBILITY = 0.05
"""An expert learns this share of a reading even if another drew it."""

MIN_SCALE = 0.1
"""The floor of the errors' scales, as a share of the lattice's step."""

MIN_MEAN_MOVE = 0.1
"""The floor of the mean move, as a share of WALK's scale, which follows a rise in noise at once."""

COLLAPSE_RATIO = 100.0
"""The regressors start afresh when the mean move is this many times the noise."""

MIN_ANCHORING_REVERSION = 0.05
"""A frozen stream with this much mean reversion keeps its means: they are its baseline."""

MAX_TABULATION_INTERVAL = 48
"""Readings between refreshes of the tables. A young stream's come sooner."""

MAX_REVIEW_INTERVAL = 512
"""Readings between reviews of the lattice, the states and the period. Early ones come sooner."""

MAX_UNCOVERED = 16
"""Readings outside LEVEL's states that bring on an early review."""

EARLY_REVIEW_INTERVAL = 128
"""Readings from the last review to an early one."""


class Cell(NamedTuple):
    """Where a reading fell in the forecast."""

    below: float
    """The mixture's mass below the reading's cell."""
    within: float
    likelihoods: switch.PerExpert
    state: int
    """LEVEL's state for the reading."""
    residual_bin: int
    walk_bin: int


@jit
def update(
    state: State,
    values: Floats,
    timing: Floats,
    walls: Floats,
    missing_values: Floats,
    wraps: float,
    learn: bool,
    readings: Floats,
    tails: Floats,
    forecasts: Floats,
) -> bool:
    """Take values, and write the arrays of their `Trace`. Return whether any was a code.

    `timing` and `walls` are the parts of a `Timing`.
    """
    net, has_codes = state[0], False
    for t in range(len(values)):
        elapsed, steps, cadence, wall = 0.0, 1, 0.0, math.nan
        if len(walls):
            elapsed, steps, cadence = timing[ELAPSED, t], int(timing[STEPS, t]), timing[CADENCE, t]
            wall = walls[t]
        history.wait(net.history, elapsed, cadence)
        absent = _catch_up(net, steps - 1, wall, elapsed, learn)
        readings[t] = sensor.screen(net, values[t], missing_values, wraps, learn)
        has_codes |= math.isnan(readings[t]) and not math.isnan(values[t])
        for left in range(absent, -1, -1):  # Absent rows are missing readings.
            forecasts[t, 0], forecasts[t, 1] = net.residual.centre, _usual_error(net)
            tails[t] = _score_and_learn(net, math.nan if left else readings[t], learn)
            if net.since_review > net.review_interval:
                _review(net)
            if net.since_tabulation > min(net.history.stored // 16, MAX_TABULATION_INTERVAL - 1):
                _tabulate(net)
            _prepare(net)
        if net.history.waited == 0 and abs(wall) <= MAX_TIME:
            grid.add(net.hours, net.hour_means, np.floor(wall / HOUR), net.newest)
    return has_codes


@jit_inline
def _usual_error(net: Record) -> float:
    """Or 0, unless the stream has a cycle of its own: a monitor knows days and weeks better."""
    if not net.cycle.period or net.cycle.period * net.history.cadence > DAY / 2:
        return 0.0
    least = max(net.history.step, MIN_SCALE * net.regressors.mean_move)
    return float(max(net.residual.scale * net.widening, least))


@jit_inline
def _catch_up(net: Record, steps: int, wall: float, elapsed: float, learn: bool) -> int:
    """Leap over an outage or a change of clocks. Return the absent rows that are left to impute."""
    leap = wall - net.wall - elapsed
    net.wall = wall if abs(wall) <= MAX_TIME else 0.0
    absent = min(max(steps, 0), missing.MAX_EXTRAPOLATED)
    if net.count and (steps != absent or abs(leap) >= profile.CLOCK_CHANGES[0]):
        profile.skip(
            net.cycle, steps - absent + profile.clock_change(net.cycle, leap, net.history.cadence)
        )
        _leap(net, steps - absent, learn)
        _prepare(net)
    return absent


@jit
def _leap(net: Record, steps: int, learn: bool) -> None:
    """`steps` is negative when the leap to a stray time is taken back."""
    if learn:
        period.skip(net.period, steps)
    if steps > 0 and net.regressors.mean_move > 0:
        net.widening = missing.widening(net, steps)
        if missing.is_ramp(net):
            regressors.shift(net.regressors, net.regressors.slope * steps)


@jit_inline
def _score_and_learn(net: Record, value: float, learn: bool) -> float:
    """Score and learn one reading, and move past it. Return its two-sided tail, ties included."""
    tail, warm, usable = math.nan, net.count >= WARM_UP, not math.isnan(value)
    if usable:
        value = sanitise(value)
        mean_move = net.regressors.mean_move
        usable = not outliers.is_isolated(net.outliers, net.history, value, net.newest, mean_move)
        net.count += learn
        if mean_move > 0:
            cell = _locate(net, value)
            lower = calibration.apply(net.calibration, cell.below + cell.within)
            upper = 1 - calibration.apply(net.calibration, cell.below)
            tail = max(min(2 * lower, 2 * upper, 1.0), 0.0)
            net.uncovered_run = net.uncovered_run + 1 if cell.likelihoods[LEVEL] == 0 else 0
            if usable and learn:
                _learn(net, value, cell)
            net.levels.state = cell.state
        else:  # The stream has never moved.
            tail = 1.0 * (value == net.newest)
            usable &= learn
            if usable:
                _begin(net, value)
    if net.count:
        _advance(net, value if usable else _impute(net, learn), usable, learn)
    return tail if warm else math.nan


@jit_inline
def _begin(net: Record, value: float) -> None:
    """The stream has been constant so far. Its first move gives the first guess of every scale."""
    if net.history.stored == 0:
        regressors.restart(net.regressors, value, 0.0)
    elif value != net.newest:
        net.regressors.mean_move = max(abs(value - net.newest), SMALLEST)
        errors.restart(net.residual, net.regressors.mean_move)
        errors.restart(net.walk, net.regressors.mean_move)
        net.review_interval = 0


@jit_inline
def _is_tied(net: Record, value: float) -> bool:
    return bool(abs(value - net.newest) <= net.history.step / 2)


@jit_inline
def _dither(net: Record) -> float:
    """Where in its cell to count a reading, so that the counts of a lattice are not spikes."""
    return float(net.count * GOLDEN_FRACTION - math.floor(net.count * GOLDEN_FRACTION))


@jit_inline
def _locate(net: Record, value: float) -> Cell:
    """Ask each expert for its mass below and within the lattice cell, or point, of a reading."""
    step, scale, tied = net.history.step, net.residual.scale, _is_tied(net, value)
    half = step / 2 if step else POINT_WIDTH * scale
    wider, dither = net.widening, _dither(net)
    state = levels.locate(net.levels, value - step / 4)
    level_below, level, nearby = levels.cell(net.levels, state, value, half)
    residual_below, residual, residual_bin = errors.cell(net.residual, value, half, wider, dither)
    walk_below, walk, walk_bin = errors.cell(net.walk, value, half, wider, dither)
    passed = 1.0 * (value > net.newest and not tied)
    coarser = min(max(COMPARISON_WIDTH * scale / (2 * half), 1.0), 1 / POINT_WIDTH)
    likelihoods = (
        1.0 * tied,
        min(coarser * level, nearby),
        min(coarser * residual, 1.0),
        min(coarser * walk, 1.0),
    )
    below = switch.mix(net.switch, (passed, level_below, residual_below, walk_below))
    within = switch.mix(net.switch, (1.0 * tied, level, residual, walk))
    return Cell(below, within, likelihoods, state, residual_bin, walk_bin)


@jit_inline
def _learn(net: Record, value: float, cell: Cell) -> None:
    """Count a reading into every table, and update the regression and the scales."""
    calibration.count(net.calibration, cell.below + _dither(net) * cell.within)
    switch.learn(net.switch, cell.likelihoods)
    levels.learn(net.levels, cell.state, net.gap_length == 0)
    net.levels.uncovered += net.uncovered_run > 0
    belief, tied = net.switch.belief, _is_tied(net, value)
    errors.count(net.residual, cell.residual_bin, max(belief[RESIDUAL], MIN_RESPONSIBILITY))
    errors.count(net.walk, cell.walk_bin, max(belief[WALK], MIN_RESPONSIBILITY))

    move, error = value - net.regressors.last, value - net.residual.centre
    limited = clip(move, regressors.MOVE_LIMIT * net.regressors.mean_move)
    regression.learn(net.regression, limited, error + limited - move, net.residual.scale)
    period.observe(net.period, value, (value - net.regressors.means[0]) / net.regressors.mean_move)

    # A stuck sensor says nothing about the size of its noise.
    weight = belief[RESIDUAL] + belief[WALK] if tied else 1.0
    least = max(MIN_SCALE * net.history.step, ROUNDING * abs(value), SMALLEST)
    errors.rescale(net.residual, abs(error) / net.widening, weight, least)
    errors.rescale(net.walk, abs(move) / net.widening, weight, least)
    if net.walk.age == 1 and net.regressors.mean_move > COLLAPSE_RATIO * net.walk.scale:
        regressors.restart(net.regressors, value, net.walk.scale)
        net.review_interval = min(net.review_interval, net.since_review + regimes.MIN_LENGTH)
    elif not tied:
        regressors.update_mean_move(net.regressors, move, MIN_MEAN_MOVE * net.walk.scale)


@jit_inline
def _impute(net: Record, learn: bool) -> float:
    """Put the forecast in place of a missing reading, which keeps trends and cycles going."""
    value = missing.impute(net)
    state = levels.locate(net.levels, value - net.history.step / 2)
    net.levels.state = state if net.gap_length < MAX_IMPUTED_STATES else levels.UNKNOWN
    if learn:
        period.observe(net.period, value, 0.0)
    if net.regressors.mean_move > 0:
        net.widening = missing.widening(net, 1)
    return value


@jit_inline
def _reverts_to_mean(net: Record) -> bool:
    reversion = regressors.mean_reversion(net.regression.coefficients, regressors.MEANS)
    return reversion > MIN_ANCHORING_REVERSION


@jit_inline
def _advance(net: Record, value: float, observed: bool, learn: bool) -> None:
    """Move on by one reading, observed or imputed."""
    anchored = not learn and _reverts_to_mean(net)
    profile.advance(net.cycle, value, observed and learn, anchored)
    error = value - net.residual.centre
    regressors.advance(net.regressors, value, error, net.residual.scale, anchored)
    if observed and learn:
        _remember(net, value)
    else:
        switch.skip(net.switch)
        net.gap_length += 1
    if observed:
        net.newest, net.widening = value, 1.0


@jit_inline
def _remember(net: Record, value: float) -> None:
    """Store a reading, and bring the next review forward if it fits no lattice point or state."""
    tied = net.regressors.mean_move > 0 and _is_tied(net, value) and not levels.at_point(net.levels)
    net.repeat_countdown = REPEAT_MEMORY if tied else max(net.repeat_countdown - 1, 0)
    history.append(net.history, value)
    net.gap_length = 0
    net.since_review += 1
    net.since_tabulation += 1
    if history.breaks_lattice(net.history, value - net.newest):
        net.review_interval = 0
    elif net.levels.uncovered >= MAX_UNCOVERED:
        net.review_interval = min(net.review_interval, EARLY_REVIEW_INTERVAL)


@jit
def _prepare(net: Record) -> None:
    """Set up the forecast of the next reading."""
    features, last = net.regression.features, net.regressors.last
    regressors.write_features(net.regressors, features)
    if net.cycle.period:
        limit, scale = regressors.MOVE_LIMIT * net.regressors.mean_move, net.residual.means[-1]
        profile.write_features(net.cycle, last, limit, scale, features[regressors.FEATURES :])
    net.residual.centre = clip(last + regression.predict(net.regression), LARGEST)
    net.walk.centre = last
    may_repeat = net.repeat_countdown > 0 or levels.at_point(net.levels)
    has_state = net.uncovered_run < MAX_UNCOVERED_RUN
    switch.predict(net.switch, (1.0 * may_repeat, 1.0 * has_state, 1.0, 1.0))


@jit_inline
def _tabulate(net: Record) -> None:
    """Turn the counts and sums into the cdfs and coefficients that forecasts use."""
    errors.tabulate(net.residual, net.since_tabulation)
    errors.tabulate(net.walk, net.since_tabulation)
    calibration.tabulate(net.calibration)
    regression.solve(net.regression, net.since_tabulation)
    net.since_tabulation = 0


@jit_inline
def _review(net: Record) -> None:
    """Derive the range, the lattice, the states and the period anew from the present regime."""
    past = net.history
    values = history.in_order(past.values, past.stored)
    start = regimes.start(values)
    values, skipped = values[start:], history.skipped(past, len(values) - start)
    history.refresh(past, values)
    sensor.review(net)
    levels.place_states(net.levels, values, skipped, past.step, net.regressors.mean_move / 8)
    span = past.highest - past.lowest
    day = DAY / past.cadence if past.cadence else math.inf
    chosen = period.choose(net.period, net.cycle.period, values, skipped, day)
    if period.is_correction(net.cycle.period, chosen):
        profile.stretch(net.cycle, chosen)
    if chosen:
        profile.review(net.cycle, chosen, values, skipped, span)
        net.regression.size = regressors.FEATURES + profile.FEATURES
    net.since_review = net.uncovered_run = 0
    net.review_interval = min(2 * net.review_interval + 1, len(values) // 2, MAX_REVIEW_INTERVAL)
