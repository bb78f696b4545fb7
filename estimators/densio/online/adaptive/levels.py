"""The LEVEL expert: the paper's Markov chain, on states that are placed from the readings.

A state is an interval between quantiles of the recent readings, or a point where many are tied.
With n(i, j) the counted transitions and n(j) the visits,

    P(next is j | now i) ∝ n(i, j) + a · (n(i-1, j) + n(i+1, j)) + b · n(j) / Σ n

So a row is shrunk towards its neighbours by a weight a, and towards the marginal by a weight b.
Both are learned: b grows large on independent readings and small on a cycle.
"""

import math

import numpy as np

from densio.arrays import Floats
from densio.numerics.jit import jit, jit_inline
from densio.numerics.lattice import ROUNDING
from densio.numerics.search import count_below
from densio.online.adaptive.numeric import GOLDEN_FRACTION, SMALLEST, Numbers, Record, clamp, record

MAX_STATES = 32

QUANTILES = 28
"""The number of quantiles at which states are cut. They lie closer together in the tails."""

SAMPLE_SIZE = 128
"""Readings from which the quantiles come, since sorting all would cost more than learning them."""

TIED_SHARE = 0.03
"""A value that holds this share of the readings gets a state of its own."""

MIN_STATE_SHARE = 0.008
"""A state with a smaller share of the readings would be a spike in the density."""

HALF_LIFE = 1000.0
"""Readings in which a count loses half its weight."""

GROWTH = 1 + math.log(2) / HALF_LIFE
"""Old counts are left as they are, and each new one weighs this much more than the last."""

MIN_GAP = 8.0
"""A gap between states is kept if it is this many times the spacing of their readings."""

MAX_NEARBY_MASS = 4.0
"""Over the switch's wider cell, an interval state gives at most this multiple of its own mass."""

SHRINKAGE_RATE = 0.2
"""The step size of the gradient ascent on log a and log b."""

INITIAL_NEIGHBOUR_WEIGHT = 0.5
NEIGHBOUR_WEIGHT_RANGE = (0.002, 1.0)
INITIAL_MARGINAL_WEIGHT = 10.0
MARGINAL_WEIGHT_RANGE = (0.05, 3000.0)

UNKNOWN = -1
"""The state after several missing readings."""

LEVELS = record(
    ("size", np.int64),
    ("state", np.int64),  # of the newest reading
    ("uncovered", np.int64),  # readings that no state covered, since the states were placed
    ("gain", np.float64),  # the weight of the newest count
    ("neighbour_weight", np.float64),  # a
    ("marginal_weight", np.float64),  # b
    ("lows", np.float64, MAX_STATES),
    ("highs", np.float64, MAX_STATES),  # equal to the low for a point
    # Sums along each row, so that a cdf is one look-up: [i, j] counts moves from i to below j.
    ("transitions", np.float32, (MAX_STATES, MAX_STATES + 1)),
    ("visits", np.float32, MAX_STATES + 1),
)


@jit_inline
def locate(levels: Record, value: float) -> int:
    """The first state that reaches up to the value, or the last."""
    return min(count_below(levels.highs[: levels.size], value), levels.size - 1)


@jit_inline
def at_point(levels: Record) -> bool:
    """Whether the newest reading is in a state of one value."""
    return bool(levels.state != UNKNOWN and levels.lows[levels.state] == levels.highs[levels.state])


@jit_inline
def _terms(levels: Record, now: int, start: int, stop: int) -> tuple[float, float, float]:
    """The formula's three terms, summed over the next states start <= j < stop."""
    table, visits = levels.transitions, levels.visits
    share = (visits[stop] - visits[start]) / visits[levels.size]
    marginal = levels.marginal_weight * levels.gain * share
    if now == UNKNOWN:
        return 0.0, 0.0, marginal
    under, over = max(now - 1, 0), min(now + 1, levels.size - 1)
    near = (table[under, stop] - table[under, start]) + (table[over, stop] - table[over, start])
    return table[now, stop] - table[now, start], levels.neighbour_weight * near, marginal


@jit_inline
def _weight(levels: Record, now: int, start: int, stop: int) -> float:
    own, near, marginal = _terms(levels, now, start, stop)
    return own + near + marginal


@jit_inline
def cell(levels: Record, state: int, value: float, half_width: float) -> tuple[float, float, float]:
    """The forecast mass below and within value ± half_width, and a limit on the mass nearby.

    `state` is where `locate` put the value.
    """
    low, high = levels.lows[state], levels.highs[state]
    if low == high:
        start, stop = 1.0 * (value - low > half_width), 1.0 * (value - low >= -half_width)
    else:
        start = clamp((value - low - half_width) / (high - low), 0.0, 1.0)
        stop = clamp((value - low + half_width) / (high - low), 0.0, 1.0)
    per_total = 1 / _weight(levels, levels.state, 0, levels.size)
    below = per_total * _weight(levels, levels.state, 0, state)
    mass = per_total * _weight(levels, levels.state, state, state + 1)
    nearby = mass if low == high else MAX_NEARBY_MASS * mass
    return below + start * mass, (stop - start) * mass, nearby


@jit
def fill_weights(levels: Record, rows: Floats) -> None:
    """Set rows[i, j] ∝ P(next is j | now i)."""
    for i in range(levels.size):
        for j in range(levels.size):
            rows[i, j] = _weight(levels, i, j, j + 1)


@jit_inline
def learn(levels: Record, state: int, adjacent: bool) -> None:
    """Count a move to `state`, and give more weight to whichever term foresaw it.

    Unless the reading is `adjacent` to the one before, only its visit counts.
    """
    own, near, marginal = _terms(levels, levels.state, state, state + 1)
    all_own, all_near, all_marginal = _terms(levels, levels.state, 0, levels.size)
    hit, total = own + near + marginal, all_own + all_near + all_marginal
    if hit > 0:
        weight = levels.neighbour_weight * (1 + SHRINKAGE_RATE * (near / hit - all_near / total))
        levels.neighbour_weight = clamp(
            weight, NEIGHBOUR_WEIGHT_RANGE[0], NEIGHBOUR_WEIGHT_RANGE[1]
        )
        weight = levels.marginal_weight * (
            1 + SHRINKAGE_RATE * (marginal / hit - all_marginal / total)
        )
        levels.marginal_weight = clamp(weight, MARGINAL_WEIGHT_RANGE[0], MARGINAL_WEIGHT_RANGE[1])
    levels.gain *= GROWTH
    gain, row = np.float32(levels.gain), levels.transitions[max(levels.state, 0)]
    moved = gain if adjacent else np.float32(0)
    for j in range(1, levels.size + 1):
        levels.visits[j] += gain if j > state else np.float32(0)
        row[j] += moved if j > state else np.float32(0)


@jit
def place_states(levels: Record, values: Floats, skipped: Numbers, step: float, pad: float) -> None:
    """Choose the states for these readings, and count their transitions afresh.

    `step` is the lattice's or 0, and a reading that is alone in its state is widened by `pad`.
    """
    cuts = _cuts(values, step)
    bins = np.empty(len(values), np.uint8)
    lows, highs, members = np.empty(MAX_STATES), np.empty(MAX_STATES), np.empty(MAX_STATES)
    for b in range(MAX_STATES):
        lows[b], highs[b], members[b] = np.inf, -np.inf, 0
    for t in range(len(values)):
        b = bins[t] = count_below(cuts, values[t])
        lows[b], highs[b] = min(lows[b], values[t]), max(highs[b], values[t])
        members[b] += 1
    state_of = np.empty(MAX_STATES, np.uint8)
    size = _merge(lows, highs, members, state_of, MIN_STATE_SHARE * len(values))
    levels.size, levels.uncovered = size, 0
    _cover(levels, lows, highs, members, step, pad)
    for t in range(len(values)):
        bins[t] = state_of[bins[t]]
    _recount(levels, bins, skipped)


@jit_inline
def _merge(
    lows: Floats, highs: Floats, members: Floats, state_of: Numbers, min_members: float
) -> int:
    """Drop empty bins and join light ones to the bin below. Return how many states are left."""
    size = 0
    for b in range(MAX_STATES):
        near = size > 0 and highs[b] - highs[size - 1] < highs[size - 1] - lows[size - 1]
        if members[b] > 0 and members[b] < min_members and near:
            highs[size - 1], members[size - 1] = highs[b], members[size - 1] + members[b]
        elif members[b] > 0:
            lows[size], highs[size], members[size] = lows[b], highs[b], members[b]
            size += 1
        state_of[b] = max(size - 1, 0)
    return size


@jit_inline
def _tie_margin(value: float, step: float) -> float:
    return max(step / 2, ROUNDING * abs(value), SMALLEST)


@jit
def _cuts(values: Floats, step: float) -> Floats:
    """Upper ends of bins: quantiles, with a cut on either side of each heavy tie."""
    size = min(SAMPLE_SIZE, len(values))
    sample = np.empty(size)
    for i in range(size):  # One from each stretch, at an offset that follows no cycle.
        start, stop = i * len(values) // size, (i + 1) * len(values) // size
        sample[i] = values[start + int(i * GOLDEN_FRACTION % 1 * (stop - start))]
    sample.sort()
    cuts, made, run = np.empty(MAX_STATES), 0, max(int(TIED_SHARE * size), 1)
    for k in range(QUANTILES + 1):
        rank = int((size - 1) * (1 - math.cos(math.pi * k / QUANTILES)) / 2 + 0.5)
        value = sample[rank]
        first = count_below(sample, value)
        tied = first + run < size and sample[first + run] == value
        for side in range(-1 if tied else 1, 2, 2):
            cut = value + side * _tie_margin(value, step)
            if made < MAX_STATES - 1 and (made == 0 or cut > cuts[made - 1]):
                cuts[made] = cut
                made += 1
    for k in range(made, MAX_STATES):
        cuts[k] = np.inf
    return cuts


@jit_inline
def _cover(
    levels: Record, lows: Floats, highs: Floats, members: Floats, step: float, pad: float
) -> None:
    """Widen each state from the readings that it holds, but leave real gaps between states."""
    for i in range(levels.size):
        low, high = lows[i], highs[i]
        if high - low <= _tie_margin(high, step) and (members[i] > 1 or step > 0):
            levels.lows[i] = levels.highs[i] = high
            continue
        spacing = (high - low) / members[i] if members[i] > 1 else pad
        reach = step / 2 if step > 0 else MIN_GAP / 2 * spacing
        margin = max(step / 2, spacing)  # For the outer ends. Inner ones stop halfway to the next.
        floor = highs[i - 1] / 2 + low / 2 if i > 0 else low - margin
        ceiling = high / 2 + lows[i + 1] / 2 if i + 1 < levels.size else high + margin
        levels.lows[i], levels.highs[i] = max(low - reach, floor), min(high + reach, ceiling)


@jit_inline
def _recount(levels: Record, states: Numbers, skipped: Numbers) -> None:
    """Count the visits and transitions of these readings, as `learn` would have."""
    table, visits, gain = levels.transitions, levels.visits, 1.0
    for j in range(MAX_STATES + 1):
        visits[j] = 0
    for i in range(MAX_STATES):
        for j in range(MAX_STATES + 1):
            table[i, j] = 0
    for t in range(len(states)):
        gain *= GROWTH
        visits[states[t] + 1] += gain
        if t > 0 and not skipped[t]:
            table[states[t - 1], states[t] + 1] += gain
    for j in range(MAX_STATES):
        visits[j + 1] += visits[j]
        for i in range(levels.size):
            table[i, j + 1] += table[i, j]
    levels.gain, levels.state = gain, states[-1]
