"""The online DBN of Cho, Fadali and Lee (2008), section 5, as one compiled loop.

    m(k) = (1 - 1/k) m(k-1) + ζ(k)/k      eq. 24: ζ marks the transition just seen
    A(k) = m(k), each row scaled to 1      eq. 23
    P(k+1) = P(k) A(k)                     eq. 22

Scaling the rows cancels the 1/k, so m is kept as plain counts. To forget, each new count weighs
more than the last, which spares a pass over the old ones.

The paper leaves two cases open. A state that was never left moves by the occupancy. And a gap in
the readings counts no transition, which could strand P(k) in states that lead nowhere; so the
share of P(k) that went into a gap re-enters where readings have resumed after gaps.

`now` is a SCALARS record and `work` a WORKSPACE (workspace.py). Loops run over `size` states.
"""

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_inline, jit_simd
from densio.numerics.search import unsigned
from densio.online.clock.cadence import ELAPSED
from densio.online.layout import State
from densio.online.markov import stays, workspace
from densio.online.markov.workspace import BLOCK, Record, Transitions
from densio.online.model import WARM_UP

MISSING = -1
"""The state index of a missing reading."""

UNKNOWN = -2
"""The state index of a label that a frozen model has never seen."""

AVERAGED_STEPS = 64
"""On a cycle P(k) rotates for ever, so the pdf is its average over about this number of steps."""

MAX_WEIGHT = 1e50
"""Counts are scaled back down when the newest weighs more than this."""

NEGLIGIBLE = 1e-100
"""Smaller numbers become 0 before they reach the subnormals, where arithmetic is slow."""


@jit
def update(
    scalars: State,
    vectors: Floats,
    transitions: Transitions,
    counts: Floats,
    stay_sums: stays.Sums,
    states: Ints,
    timing: Floats,
    half_life: float,
    ordered: bool,
    learn: bool,
) -> tuple[Floats, Transitions, Floats]:
    """Take readings, given as state indices. Return their tails, and the new counted cells."""
    if learn:
        gaps, known = timing[ELAPSED], vectors.shape[1]
        stays.add(stay_sums, scalars[0], states, gaps, known, ordered, half_life)
    room = workspace.allocate()
    work = room[0]
    workspace.load(work, vectors, transitions, counts)
    size = _used_size(scalars[0], work, states)
    tails = _fold(scalars[0], work, size, states, half_life, ordered, learn)
    transitions, counts = workspace.save(room, vectors)
    return tails, transitions, counts


@jit
def _used_size(now: Record, work: Record, states: Ints) -> int:
    """The number of states, in whole blocks, beyond which all stays 0 during these readings."""
    highest = now.last
    for i in range(work.states):
        counted = work.visits[i] + work.exits[i] + work.gap_exits[i]
        if counted + work.probabilities[i] + work.average[i] > 0:
            highest = max(highest, i)
    for k in range(len(states)):
        highest = max(highest, states[k])
    return min(workspace.in_whole_blocks(highest + 1), work.states)


@jit
def _fold(
    now: Record, work: Record, size: int, states: Ints, half_life: float, ordered: bool, learn: bool
) -> Floats:
    growth = 2 ** (1 / half_life)
    least_rate = 1 / min(AVERAGED_STEPS, max(half_life, 1.0))
    tails = np.full(len(states), np.nan)
    for i in range(size):
        _scale_row(work, i)
    for k in range(len(states)):
        state = states[k]
        if state < 0:
            if state == UNKNOWN and now.count >= WARM_UP:
                tails[k] = 0.0
            now.in_gap = 1
            continue
        if now.count >= WARM_UP:
            forecast = _forecast(now, work)
            if ordered:
                tails[k] = _tail_of_number(forecast, work.states, state)
            else:
                tails[k] = _tail_of_label(forecast, size, state)
        if learn:
            now.weight *= growth
            if now.weight > MAX_WEIGHT:
                _scale_down(now, work)
            _count(now, work, state)
            _multiply(work, size)
            if work.may_leak:
                _return_leaks(work, size)
            _advance(work, size, rate=max(2 / (now.count + 1), least_rate))
        now.last, now.in_gap = state, 0
    return tails


@jit_inline
def _forecast(now: Record, work: Record) -> Floats:
    """Weights in proportion to the probabilities of the next state."""
    last = unsigned(now.last)
    if now.in_gap:
        weights: Floats = work.average[:]
    elif work.exits[last] > 0:
        weights = work.counts[last]
    else:
        weights = work.visits[:]
    return weights


@jit_simd
def _tail_of_number(weights: Floats, size: int, state: int) -> float:
    """2 min(P(X ≤ state), P(X ≥ state))

    The order of its sums depends on `size`, which therefore must not depend on the batch.
    """
    below, own, above = 0.0, weights[unsigned(state)], 0.0
    for j in range(size):
        weight = weights[j]
        below += weight if j < state else 0.0
        above += weight if j > state else 0.0
    return float(min(2 * (min(below, above) + own) / (below + own + above), 1.0))


@jit_inline
def _tail_of_label(weights: Floats, size: int, state: int) -> float:
    """The probability of all labels that are no likelier than this one."""
    no_likelier = total = 0.0
    for j in range(size):
        no_likelier += weights[j] * (weights[j] <= weights[state])
        total += weights[j]
    return no_likelier / total


@jit_inline
def _count(now: Record, work: Record, state: int) -> None:
    """Eq. 24."""
    i, j = unsigned(now.last), unsigned(state)
    if work.visits[j] == 0:
        work.may_leak = True
    if now.count == 0:
        work.probabilities[j] = 1
    elif now.in_gap:
        work.gap_exits[i] += now.weight
        work.gap_entries[j] += now.weight
        work.may_leak = True
    else:
        work.counts[i, j] += now.weight
        work.exits[i] += now.weight
    work.visits[j] += now.weight
    now.count += 1
    _scale_row(work, now.last)


@jit_inline
def _scale_row(work: Record, i: int) -> None:
    """Eq. 23: A[i, j] = per_exit[i] counts[i, j]."""
    exits = work.exits[i] + work.gap_exits[i]
    work.per_exit[i] = 1 / exits if exits > 0 else 0.0
    work.shares[i] = work.probabilities[i] * work.per_exit[i]


@jit_inline
def _multiply(work: Record, size: int) -> None:
    """Eq. 22: following[j] = Σᵢ P[i] A[i, j] = Σᵢ shares[i] counts[i, j].

    The loop over j vectorises. Rows are taken a block at a time, so that sums stay in registers.
    Slices, or bounds that change between readings, would add costly checks for overlapping arrays.
    """
    for block in range(size // BLOCK):
        for j in range(size):
            total = -0.0  # Unlike 0.0, the compiler may leave it out of the sum.
            for i in range(BLOCK):
                row = unsigned(BLOCK * block + i)
                total += work.shares[row] * work.counts[row, j]
            work.following[j] += total


@jit_inline
def _return_leaks(work: Record, size: int) -> None:
    """Add to P(k+1) what the counts do not carry on: the two cases that the paper leaves open."""
    never_left = into_gaps = 0.0
    work.may_leak = False
    for i in range(size):
        if work.per_exit[i] == 0:
            never_left += work.probabilities[i]
            work.may_leak |= work.visits[i] > 0
        into_gaps += work.shares[i] * work.gap_exits[i]
        work.may_leak |= work.gap_exits[i] > 0
    _spread(work, size, never_left, work.visits)
    _spread(work, size, into_gaps, work.gap_entries)


@jit_inline
def _spread(work: Record, size: int, mass: float, weights: Floats) -> None:
    """Add this mass to P(k+1), in proportion to the weights."""
    if mass > 0:
        total = 0.0
        for j in range(size):
            total += weights[j]
        per_weight = mass / max(total, NEGLIGIBLE)
        for j in range(size):
            work.following[j] += per_weight * weights[j]


@jit_inline
def _advance(work: Record, size: int, rate: float) -> None:
    """Make P(k+1) the present, and move the average towards it."""
    for j in range(size):
        probability = _flushed(work.following[j])
        work.probabilities[j], work.following[j] = probability, 0.0
        work.shares[j] = probability * work.per_exit[j]
        work.average[j] = _flushed(work.average[j] + rate * (probability - work.average[j]))


@jit
def _scale_down(now: Record, work: Record) -> None:
    """Divide all that was counted by the newest weight, which becomes 1."""
    for i in range(work.states):
        work.exits[i] = 0
        for j in range(work.states):
            work.counts[i, j] = _flushed(work.counts[i, j] / now.weight)
            work.exits[i] += work.counts[i, j]
        for counted in work.visits, work.gap_exits, work.gap_entries:
            counted[i] = _flushed(counted[i] / now.weight)
        _scale_row(work, i)
    now.weight, work.may_leak = 1.0, True


@jit_inline
def _flushed(number: float) -> float:
    return number if number > NEGLIGIBLE else 0.0
