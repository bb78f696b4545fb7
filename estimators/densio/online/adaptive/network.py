"""The switching network."""

import math

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats
from densio.compiled import kernel, leaf
from densio.online.adaptive import (
    calibration,
    errors,
    history,
    levels,
    path,
    regression,
    season,
    switch,
)
from densio.online.adaptive.numeric import GOLDEN, LARGEST, ROUNDING, SMALLEST, Record, clip, record
from densio.online.adaptive.switch import LEVEL, REPEAT, RESIDUAL, STEP
from densio.online.model import WARM_UP

WILD = 20.0
SCREENED_FROM = 8
TIE_MEMORY = 256
TABULATE_EVERY = 32
REVIEW_EVERY = 512
MANY_STRAYS = 16
SOONEST = 64
POINT = 1e-6
LEAST_SHARE = 0.05
STRIDE_RATE = 0.02
FLOOR = 0.25

NETWORK = record(
    ("count", np.int64),
    ("skipped", np.int64),
    ("wild_credit", np.int64),
    ("tie_credit", np.int64),
    ("tabulated", np.int64),
    ("reviewed", np.int64),
    ("stride", np.float64),
    ("switch", switch.SWITCH),
    ("path", path.PATH),
    ("residual", errors.ERRORS),
    ("step", errors.ERRORS),
    ("calibration", calibration.CALIBRATION),
    ("regression", regression.REGRESSION),
    ("levels", levels.LEVELS),
    ("season", season.SEASON),
    ("history", history.HISTORY),
)


@kernel
def fold(state: NDArray[np.void], values: Floats, learn: bool, tails: Floats) -> int:
    """Take readings and write their tails. If one is infinite, take none and return its index."""
    for t in range(len(values)):
        if math.isinf(values[t]):
            return t
    for t in range(len(values)):
        tails[t] = take(state[0], values[t], learn)
    return -1


@kernel
def take(net: Record, value: float, learn: bool) -> float:
    if math.isnan(value):
        _skip(net)
        return math.nan
    value, warm = clip(value, LARGEST), net.count >= WARM_UP
    wild = _is_lone_wild(net, value)
    net.count += learn
    if net.stride == 0:
        tail = 1.0 * (value == net.path.last)
        if learn and not wild:
            _start(net, value)
    else:
        tail = _score(net, value, learn and not wild)
    if wild:
        _skip(net)
    elif learn or net.stride > 0:
        _follow(net, value, learn)
    return tail if warm else math.nan


@leaf
def _is_lone_wild(net: Record, value: float) -> bool:
    span = max(net.history.highest - net.history.lowest, net.stride)
    if span == 0:
        span = 1e6 * max(abs(net.path.last), 1.0)
    wild = net.history.stored >= SCREENED_FROM and abs(value - net.path.last) / WILD > span
    lone = wild and net.wild_credit == 0
    net.wild_credit = history.RECENT if wild else max(net.wild_credit - 1, 0)
    return bool(lone)


@leaf
def _start(net: Record, value: float) -> None:
    if net.history.stored == 0:
        path.start(net.path, value)
    elif value != net.path.last:
        net.stride = max(abs(value - net.path.last), SMALLEST)
        errors.restart(net.residual, net.stride)
        errors.restart(net.step, net.stride)
        net.reviewed = net.tabulated = 0


@leaf
def widening(net: Record) -> float:
    if net.skipped == 0:
        return 1.0
    spread = (net.history.highest - net.history.lowest) / 8
    return float(max(min(math.sqrt(1 + net.skipped), spread / net.residual.scale), 1.0))


@leaf
def _score(net: Record, value: float, learn: bool) -> float:
    half_width = net.history.step / 2 if net.history.step > 0 else POINT * net.residual.scale
    dither, wider, move = (net.count * GOLDEN) % 1, widening(net), value - net.path.last
    state = levels.locate(net.levels, value - net.history.step / 4)
    level_below, level_within = levels.cell(net.levels, state, value, half_width)
    residual_below, residual_within, residual_bin = errors.cell(
        net.residual, value, half_width, wider, dither
    )
    step_below, step_within, step_bin = errors.cell(net.step, value, half_width, wider, dither)
    tied = abs(move) <= net.history.step / 2
    likelihoods = (1.0 * tied, level_within, residual_within, step_within)
    below = switch.mix(
        net.switch, (1.0 * (move > 0 and not tied), level_below, residual_below, step_below)
    )
    within = switch.mix(net.switch, likelihoods)
    lower = calibration.apply(net.calibration, below + within)
    upper = 1 - calibration.apply(net.calibration, below)
    if learn:
        calibration.count(net.calibration, below + dither * within)
        switch.learn(net.switch, likelihoods)
        levels.learn(net.levels, state)
        net.levels.strays += level_within == 0
        belief, error = net.switch.belief, value - net.residual.centre
        errors.count(net.residual, residual_bin, LEAST_SHARE + (1 - LEAST_SHARE) * belief[RESIDUAL])
        errors.count(net.step, step_bin, LEAST_SHARE + (1 - LEAST_SHARE) * belief[STEP])
        limit = path.REACH * net.stride
        regression.learn(
            net.regression,
            clip(move, limit),
            clip(move, limit) - (net.residual.centre - net.path.last),
            net.residual.scale * wider,
            1.0,
        )
        floor = max(FLOOR * net.history.step, ROUNDING * abs(value), SMALLEST)
        fresh = max(1 - belief[REPEAT], 0.0) if net.switch.weights[REPEAT] > 0 or not tied else 0.0
        errors.rescale(net.residual, abs(error) / wider, fresh, floor)
        errors.rescale(net.step, abs(move) / wider, fresh, floor)
        season.listen(net.season, (value - net.path.means[0]) / net.stride)
        if not tied:
            net.stride += max(STRIDE_RATE, 1 / net.step.seen) * (min(abs(move), limit) - net.stride)
            net.stride = max(net.stride, net.step.scale / 10)
    else:
        switch.coast(net.switch)
    net.levels.state = state
    return max(min(2 * min(lower, upper), 1.0), 0.0)


@kernel
def _follow(net: Record, value: float, learn: bool) -> None:
    move = value - net.path.last
    season.advance(net.season, value, learn)
    path.follow(net.path, value, net.stride, value - net.residual.centre, net.residual.scale)
    if learn:
        tied = abs(move) <= net.history.step / 2 and net.history.stored > 0
        net.tie_credit = TIE_MEMORY if tied else max(net.tie_credit - 1, 0)
        history.append(net.history, value, net.skipped)
        stored, step = net.history.stored, net.history.step
        broken = step > 0 and net.skipped == 0 and history.off_lattice(move, step, step / 4)
        waited = stored - net.reviewed
        if (
            broken
            or waited > min(stored // 5, REVIEW_EVERY - 1)
            or (waited >= SOONEST and net.levels.strays >= MANY_STRAYS)
        ):
            _review(net)
        if stored - net.tabulated > min(stored // 16, TABULATE_EVERY - 1):
            _tabulate(net)
    net.skipped = 0
    _prepare(net)


@kernel
def _skip(net: Record) -> None:
    if net.count == 0:
        return
    net.skipped += 1
    net.levels.state = levels.UNKNOWN
    if net.stride > 0:
        season.advance(net.season, 0.0, False)
        season.listen(net.season, 0.0)
        _prepare(net)


@leaf
def _prepare(net: Record) -> None:
    features = net.regression.features
    path.describe(net.path, net.stride, features)
    if net.season.period:
        season.describe(
            net.season, path.REACH * net.stride, net.path.last, features[path.FEATURES :]
        )
    net.residual.centre = clip(net.path.last + regression.predict(net.regression), LARGEST)
    net.step.centre = net.path.last
    switch.predict(net.switch, (1.0 * (net.tie_credit > 0), 1.0, 1.0, 1.0))


@kernel
def _tabulate(net: Record) -> None:
    elapsed = min(net.history.stored - net.tabulated, TABULATE_EVERY)
    net.tabulated = net.history.stored
    errors.tabulate(net.residual, elapsed)
    errors.tabulate(net.step, elapsed)
    calibration.tabulate(net.calibration, elapsed)
    regression.solve(net.regression, elapsed)


@kernel
def _review(net: Record) -> None:
    past = net.history
    values = history.in_order(past.values, past.stored)
    skipped = history.in_order(past.skipped, past.stored)
    past.lowest = past.highest = values[0]
    for value in values:
        past.lowest, past.highest = min(past.lowest, value), max(past.highest, value)
    if past.highest > past.lowest:
        past.step = history.lattice_step(values)
    levels.place(net.levels, values, skipped, past.step, net.stride / 8)
    season.review(
        net.season,
        values,
        skipped,
        past.stored,
        min(past.stored - net.reviewed, REVIEW_EVERY),
        past.highest - past.lowest,
    )
    net.regression.size = regression.FEATURES if net.season.period else path.FEATURES
    net.reviewed = past.stored


@kernel
def mixture_cdf(net: Record, value: float) -> float:
    """P(next reading <= value), before recalibration."""
    wider = widening(net)
    below, within = levels.cell(net.levels, levels.locate(net.levels, value), value, 0.0)
    residual = errors.cell(net.residual, value, 0.0, wider, 0.0)[0]
    step = errors.cell(net.step, value, 0.0, wider, 0.0)[0]
    return switch.mix(net.switch, (1.0 * (value >= net.path.last), below + within, residual, step))


def blank() -> NDArray[np.void]:
    state = np.zeros(1, NETWORK)
    state["switch"]["belief"] = 1 / switch.EXPERTS
    state["levels"]["neighbour_loan"], state["levels"]["marginal_loan"] = 0.5, 10
    state["residual"]["blend"] = state["step"]["blend"] = 1 / len(errors.RATES)
    state["regression"]["size"] = path.FEATURES
    return state
