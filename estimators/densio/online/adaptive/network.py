"""The switching dynamic Bayesian network, and the life of one reading in it.

A hidden switch picks which of four experts draws the next reading:

    REPEAT    the newest reading again
    LEVEL     the paper's Markov chain on self-placing states            levels.py
    RESIDUAL  a regression's forecast, plus an error of learned law      regression.py, errors.py
    STEP      the newest reading, plus an error of learned law           errors.py

The forecast is the experts' mixture (switch.py), recalibrated (calibration.py). Each reading is
scored under that forecast, then learned, then followed to set up the next one. Costlier work is
spread out: tables are refreshed every few dozen readings, and the lattice, the states and the
period are reviewed every few hundred.

All state is one record of fixed size, and only this module decides when its parts change.
"""

import math
from typing import NamedTuple

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline, jit_leaf
from densio.numerics.lattice import ROUNDING
from densio.online.adaptive import (
    calibration,
    errors,
    history,
    levels,
    missing,
    path,
    period,
    regimes,
    regression,
    season,
    switch,
    wild,
)
from densio.online.adaptive.numeric import GOLDEN, LARGEST, SMALLEST, Record, clip, tame
from densio.online.adaptive.state import State
from densio.online.adaptive.switch import LEVEL, RESIDUAL, STEP
from densio.online.model import WARM_UP

TIE_MEMORY = 256
"""REPEAT takes part only in point states, and for so many readings after a tie elsewhere."""

LOST = 3
"""LEVEL sits out after so many readings in a row outside its states."""

GUESSED = 3
"""LEVEL goes on from the forecast for so many missing readings."""

POINT = 1e-7
"""Off a lattice, a reading stands for this many scales on either side."""

COARSEST = 0.2
"""The switch compares experts on a cell this many scales wide, so near-ties do not sway it."""

LEAST_SHARE = 0.05
"""An expert learns this share of a reading even if another drew it."""

LEAST_SCALE = 0.1
"""No error's scale is under this share of the lattice's step."""

LEAST_STRIDE = 0.1
"""The stride is at least this share of STEP's scale, which follows a rise in the noise at once."""

COLLAPSE = 100.0
"""The path starts afresh when the noise has fallen this far below the stride."""

ANCHORING = 0.05
"""A stream with this much pull to its means keeps them when frozen: they are its baseline."""

TABULATE_EVERY, REVIEW_EVERY = 48, 512
"""Readings between refreshes of the tables, and between reviews. Early on, they are fewer."""

MANY_STRAYS, SOONEST = 16, 128
"""So many readings outside the states bring on a review, though not sooner than this."""


class Cell(NamedTuple):
    """Where a reading fell in the forecast."""

    below: float
    within: float
    """The mixture's mass below the reading's cell, and within it."""
    likelihoods: switch.PerExpert
    state: int
    """LEVEL's state for the reading."""
    residual_bin: int
    step_bin: int


@jit
def fold(state: State, values: Floats, learn: bool, tails: Floats, centres: Floats) -> int:
    """Take readings, and write their tails and the regression's forecast of each.

    The forecast is NaN where the period has just changed: the next few hundred will be rougher.
    If a reading is infinite, take none and return its index. Otherwise return -1.
    """
    for t in range(len(values)):
        if math.isinf(values[t]):
            return t
    net = state[0]
    for t in range(len(values)):
        centres[t] = net.residual.centre
        tails[t] = _take(net, values[t], learn)
        if net.unreviewed > net.patience:
            cycle = net.season.period
            _review(net)
            if net.season.period != cycle:
                centres[t] = math.nan
        if net.untabulated > min(net.history.stored // 16, TABULATE_EVERY - 1):
            _tabulate(net)
        _prepare(net)
    return -1


@jit_leaf
def _take(net: Record, value: float, learn: bool) -> float:
    """Score, learn and follow one reading. Return its two-sided tail, with ties included."""
    tail, warm, usable = math.nan, net.count >= WARM_UP, not math.isnan(value)
    if usable:
        value = tame(value)
        usable = not wild.is_lone(net.wild, net.history, value, net.newest, net.path.stride)
        net.count += learn
        if net.path.stride > 0:
            cell = _locate(net, value)
            lower = calibration.apply(net.calibration, cell.below + cell.within)
            upper = 1 - calibration.apply(net.calibration, cell.below)
            tail = max(min(2 * lower, 2 * upper, 1.0), 0.0)
            net.stray_run = net.stray_run + 1 if cell.likelihoods[LEVEL] == 0 else 0
            if usable and learn:
                _learn(net, value, cell)
            net.levels.state = cell.state
        else:  # The stream has never moved.
            tail = 1.0 * (value == net.newest)
            usable &= learn
            if usable:
                _begin(net, value)
    if net.count:
        _follow(net, value if usable else _stand_in(net, learn), usable, learn)
    return tail if warm else math.nan


@jit_leaf
def _begin(net: Record, value: float) -> None:
    """The stream has been constant so far. Its first move gives the first guess of every scale."""
    if net.history.stored == 0:
        path.restart(net.path, value, 0.0)
    elif value != net.newest:
        net.path.stride = max(abs(value - net.newest), SMALLEST)
        errors.restart(net.residual, net.path.stride)
        errors.restart(net.step, net.path.stride)
        net.patience = 0


@jit_leaf
def _is_tied(net: Record, value: float) -> bool:
    return bool(abs(value - net.newest) <= net.history.step / 2)


@jit_leaf
def _dither(net: Record) -> float:
    """Where in its cell to count a reading, so that the counts of a lattice are not spikes."""
    return float(net.count * GOLDEN - math.floor(net.count * GOLDEN))


@jit_leaf
def _locate(net: Record, value: float) -> Cell:
    """Ask each expert for its mass below and within the lattice cell, or point, of a reading."""
    step, scale, tied = net.history.step, net.residual.scale, _is_tied(net, value)
    half, wider, dither = step / 2 if step else POINT * scale, net.widening, _dither(net)
    state = levels.locate(net.levels, value - step / 4)
    level_below, level, close_by = levels.cell(net.levels, state, value, half)
    residual_below, residual, residual_bin = errors.cell(net.residual, value, half, wider, dither)
    step_below, stepped, step_bin = errors.cell(net.step, value, half, wider, dither)
    passed = 1.0 * (value > net.newest and not tied)
    coarser = min(max(COARSEST * scale / (2 * half), 1.0), 1 / POINT)
    likelihoods = (
        1.0 * tied,
        min(coarser * level, close_by),
        min(coarser * residual, 1.0),
        min(coarser * stepped, 1.0),
    )
    below = switch.mix(net.switch, (passed, level_below, residual_below, step_below))
    within = switch.mix(net.switch, (1.0 * tied, level, residual, stepped))
    return Cell(below, within, likelihoods, state, residual_bin, step_bin)


@jit_leaf
def _learn(net: Record, value: float, cell: Cell) -> None:
    """Count a reading into every table, and update the regression and the scales."""
    calibration.count(net.calibration, cell.below + _dither(net) * cell.within)
    switch.learn(net.switch, cell.likelihoods)
    levels.learn(net.levels, cell.state, net.unlearned == 0)
    net.levels.strays += net.stray_run > 0
    belief, tied = net.switch.belief, _is_tied(net, value)
    errors.count(net.residual, cell.residual_bin, max(belief[RESIDUAL], LEAST_SHARE))
    errors.count(net.step, cell.step_bin, max(belief[STEP], LEAST_SHARE))

    move, error = value - net.path.last, value - net.residual.centre
    limited = clip(move, path.REACH * net.path.stride)
    regression.learn(net.regression, limited, error + limited - move, net.residual.scale)
    period.listen(net.period, value, (value - net.path.means[0]) / net.path.stride)

    # A stuck sensor says nothing about the size of its noise.
    weight = belief[RESIDUAL] + belief[STEP] if tied else 1.0
    least = max(LEAST_SCALE * net.history.step, ROUNDING * abs(value), SMALLEST)
    errors.rescale(net.residual, abs(error) / net.widening, weight, least)
    errors.rescale(net.step, abs(move) / net.widening, weight, least)
    if net.step.seen == 1 and net.path.stride > COLLAPSE * net.step.scale:
        path.restart(net.path, value, net.step.scale)
        net.patience = min(net.patience, net.unreviewed + regimes.SHORTEST)
    elif not tied:
        path.measure(net.path, move, LEAST_STRIDE * net.step.scale)


@jit_leaf
def _stand_in(net: Record, learn: bool) -> float:
    """Put the forecast in place of a missing reading, which keeps trends and cycles going."""
    value = missing.guess(net)
    state = levels.locate(net.levels, value - net.history.step / 2)
    net.levels.state = state if net.unlearned < GUESSED else levels.UNKNOWN
    if learn:
        period.listen(net.period, value, 0.0)
    if net.path.stride > 0:
        net.widening = missing.widening(net)
    return value


@jit_leaf
def _follow(net: Record, value: float, real: bool, learn: bool) -> None:
    """Move on by one reading, `real` or stood in for."""
    anchored = not learn and path.pull(net.regression.coefficients, path.MEANS) > ANCHORING
    season.advance(net.season, value, real and learn, anchored)
    path.follow(net.path, value, value - net.residual.centre, net.residual.scale, anchored)
    if real and learn:
        _remember(net, value)
    else:
        switch.coast(net.switch)
        net.unlearned += 1
    if real:
        net.newest, net.widening = value, 1.0


@jit_leaf
def _remember(net: Record, value: float) -> None:
    """Store a reading, and bring the next review forward if the lattice or states misfit it."""
    tied = net.path.stride > 0 and _is_tied(net, value) and not levels.at_point(net.levels)
    net.tie_memory = TIE_MEMORY if tied else max(net.tie_memory - 1, 0)
    history.append(net.history, value, net.unlearned)
    net.unlearned = 0
    net.unreviewed += 1
    net.untabulated += 1
    if history.breaks_lattice(net.history, value - net.newest):
        net.patience = 0
    elif net.levels.strays >= MANY_STRAYS:
        net.patience = min(net.patience, SOONEST)


@jit_leaf
def _prepare(net: Record) -> None:
    """Set up the forecast of the next reading."""
    features, last = net.regression.features, net.path.last
    path.describe(net.path, features)
    if net.season.period:
        limit, scale = path.REACH * net.path.stride, net.residual.means[-1]
        season.describe(net.season, last, limit, scale, features[path.FEATURES :])
    net.residual.centre = clip(last + regression.predict(net.regression), LARGEST)
    net.step.centre = last
    may_repeat = net.tie_memory > 0 or levels.at_point(net.levels)
    switch.predict(net.switch, (1.0 * may_repeat, 1.0 * (net.stray_run < LOST), 1.0, 1.0))


@jit_inline
def _tabulate(net: Record) -> None:
    """Turn the counts and sums into the cdfs and coefficients that forecasts use."""
    errors.tabulate(net.residual, net.untabulated)
    errors.tabulate(net.step, net.untabulated)
    calibration.tabulate(net.calibration)
    regression.solve(net.regression, net.untabulated)
    net.untabulated = 0


@jit_inline
def _review(net: Record) -> None:
    """Derive the range, the lattice, the states and the period anew from the present regime."""
    past = net.history
    values = history.in_order(past.values, past.stored)
    start = regimes.start(values)
    values, skipped = values[start:], history.in_order(past.skipped, past.stored)[start:]
    history.survey(past, values)
    levels.place(net.levels, values, skipped, past.step, net.path.stride / 8)
    span = past.highest - past.lowest
    chosen = period.choose(net.period, net.season.period, values, skipped)
    if period.is_correction(net.season.period, chosen):
        season.stretch(net.season, chosen)
    if chosen and (chosen != net.season.period or season.outgrown(net.season, values[-1], span)):
        season.adopt(net.season, chosen, values, skipped, span)
        net.regression.size = path.FEATURES + season.FEATURES
    net.unreviewed = net.stray_run = 0
    net.patience = min(2 * net.patience + 1, len(values) // 2, REVIEW_EVERY)
