"""The online DBN of Cho, Fadali and Lee (2008), section 5, as one compiled loop.

    m(k) = (1 - 1/k) m(k-1) + ζ(k)/k      eq. 24: ζ marks the transition just seen
    A(k) = m(k), each row scaled to 1      eq. 23
    P(k+1) = P(k) A(k)                     eq. 22

Scaling the rows cancels the 1/k, so m is kept as plain counts. To forget, each new count weighs
more than the last, which spares a pass over the old ones.

The paper leaves two cases open. A state that was never left moves by the occupancy. And a gap in
the readings counts no transition, which could strand P(k) in states that lead nowhere; so the
share of P(k) that went into a gap re-enters where readings have resumed after gaps.
"""

import numpy as np
from numpy.typing import NDArray

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_leaf
from densio.online.blocks import BLOCK, full, if_above, load, store, total
from densio.online.model import WARM_UP

MISSING, UNKNOWN = -1, -2
"""The state index of a missing reading, and of a label that a frozen model has never seen."""

# The rows of `vectors`. Each has one entry a state, and is padded to whole blocks.
VECTORS = (
    "probabilities",  # P(k)
    "average",  # of P(k) over the last steps
    "visits",  # readings in each state
    "exits",  # transitions from it: the sum of its row of counts
    "gap_exits",  # gaps that began after it
    "gap_entries",  # gaps that ended in it
)
PROBABILITIES, AVERAGE, VISITS, EXITS, GAP_EXITS, GAP_ENTRIES = range(len(VECTORS))
SHARES, PLACES, ROWS = range(len(VECTORS), len(VECTORS) + 3)
"""Two more rows are not stored: P(k) divided by all exits, and the numbers 0, 1, 2 and so on."""

SCALARS = np.dtype(
    [
        ("count", np.int64),
        ("last", np.int64),  # the state of the newest reading
        ("in_gap", np.int64),  # 1 if readings went missing since
        ("weight", np.float64),  # of the newest count
    ]
)

AVERAGED_STEPS = 64
"""On a cycle P(k) rotates for ever, so the pdf is its average over about this many steps."""

HEAVIEST = 1e50
"""Counts are scaled back down when the newest weighs this much."""

NEGLIGIBLE = 1e-100
"""Smaller numbers become 0 before they reach the subnormals, where arithmetic is slow."""

_IDENTITY = np.eye(BLOCK)


@jit
def fold(
    scalars: NDArray[np.void],
    vectors: Floats,
    counts: Floats,
    states: Ints,
    half_life: float,
    ordered: bool,
    learn: bool,
) -> Floats:
    """Take readings, given as state indices, and return their tail probabilities."""
    now = scalars[0]
    growth = 2 ** (1 / half_life)
    least_rate = 1 / min(AVERAGED_STEPS, max(half_life, 1.0))
    tails = np.full(len(states), np.nan)
    size = _used_size(vectors)
    for k in range(len(states)):
        state = states[k]
        if state < 0:
            if state == UNKNOWN and now["count"] >= WARM_UP:
                tails[k] = 0.0
            now["in_gap"] = 1
            continue
        size = max(size, state + 1)
        if now["count"] >= WARM_UP:
            tails[k] = _tail(now, vectors, counts, size, state, ordered)
        if learn:
            now["weight"] *= growth
            if now["weight"] > HEAVIEST:
                _scale_down(vectors, counts, now["weight"])
                now["weight"] = 1.0
            _count(now, vectors, counts, state)
            _propagate(vectors, counts, size)
            _average(vectors, size, rate=max(2 / (now["count"] + 1), least_rate))
        now["last"], now["in_gap"] = state, 0
    return tails


@jit_leaf
def _used_size(vectors: Floats) -> int:
    """The states up to the last in use. The others hold only zeros, and can be skipped."""
    for j in range(vectors.shape[1] - 1, -1, -1):
        if vectors[PROBABILITIES, j] + vectors[AVERAGE, j] + vectors[VISITS, j]:
            return j + 1
    return 0


@jit_leaf
def _tail(
    now: np.void, vectors: Floats, counts: Floats, size: int, state: int, ordered: bool
) -> float:
    """The tail probability of this state, under the forecast made before it."""
    if now["in_gap"]:
        table, row = vectors, AVERAGE
    elif vectors[EXITS, now["last"]] > 0:
        table, row = counts, now["last"]
    else:
        table, row = vectors, VISITS
    if ordered:
        return _tail_of_number(table, row, size, state, vectors)
    return _tail_of_label(table, row, size, state)


@jit_leaf
def _tail_of_number(table: Floats, row: int, size: int, state: int, vectors: Floats) -> float:
    """2 min(P(X ≤ state), P(X ≥ state)), for the law in proportion to this row."""
    lower = higher = full(0)
    for j in range(0, size, BLOCK):
        weights, places = load(table, row, j), load(vectors, PLACES, j)
        lower += if_above(full(state), places, weights)
        higher += if_above(places, full(state), weights)
    below, own, above = total(lower), table[row, state], total(higher)
    return float(min(2 * (min(below, above) + own) / (below + own + above), 1.0))


@jit_leaf
def _tail_of_label(table: Floats, row: int, size: int, state: int) -> float:
    """The mass of all labels that are no likelier, for the law in proportion to this row."""
    likelier = others = full(0)
    for j in range(0, size, BLOCK):
        weights = load(table, row, j)
        heavier = if_above(weights, full(table[row, state]), weights)
        likelier, others = likelier + heavier, others + (weights - heavier)
    return float(total(others) / (total(others) + total(likelier)))


@jit_leaf
def _count(now: np.void, vectors: Floats, counts: Floats, state: int) -> None:
    """Eq. 24."""
    last, weight = now["last"], now["weight"]
    if now["count"] == 0:
        vectors[PROBABILITIES, state] = 1
    elif now["in_gap"]:
        vectors[GAP_EXITS, last] += weight
        vectors[GAP_ENTRIES, state] += weight
    else:
        _add(counts, last, state, weight)
        _add(vectors, EXITS, last, weight)
    vectors[VISITS, state] += weight
    now["count"] += 1


@jit_leaf
def _add(table: Floats, row: int, column: int, weight: float) -> None:
    """As a whole block: reading a block just after one number of it was written stalls the CPU."""
    first, addend = column // BLOCK * BLOCK, full(weight) * load(_IDENTITY, column % BLOCK, 0)
    store(table, row, first, load(table, row, first) + addend)


@jit_leaf
def _propagate(vectors: Floats, counts: Floats, size: int) -> None:
    """Eqs. 22 and 23, as P(k+1) = (P(k) / exits) counts, and the two cases that they leave open."""
    zero = never_left = into_gaps = full(0)
    for i in range(0, size, BLOCK):
        mass, gap_exits = load(vectors, PROBABILITIES, i), load(vectors, GAP_EXITS, i)
        exits = load(vectors, EXITS, i) + gap_exits
        shares = mass * if_above(exits, zero, full(1) / exits)
        store(vectors, SHARES, i, shares)
        never_left += mass - if_above(exits, zero, mass)
        into_gaps += shares * gap_exits
    _multiply(vectors, counts, size)
    if total(never_left + into_gaps) > 0:
        _spread(vectors, size, total(never_left), VISITS)
        _spread(vectors, size, total(into_gaps), GAP_ENTRIES)


@jit_leaf
def _multiply(vectors: Floats, counts: Floats, size: int) -> None:
    """PROBABILITIES = SHARES @ counts. Loads bound its speed, so a share serves three blocks."""
    for left in range(0, size, 3 * BLOCK):
        middle, right = left + BLOCK, left + 2 * BLOCK
        left_sum = middle_sum = right_sum = full(0)
        for i in range(size):
            share = full(vectors[SHARES, np.uint64(i)])  # Unsigned: no test for a negative index.
            left_sum += share * load(counts, i, left)
            if middle < size:
                middle_sum += share * load(counts, i, middle)
            if right < size:
                right_sum += share * load(counts, i, right)
        store(vectors, PROBABILITIES, left, left_sum)
        if middle < size:
            store(vectors, PROBABILITIES, middle, middle_sum)
        if right < size:
            store(vectors, PROBABILITIES, right, right_sum)


@jit_leaf
def _spread(vectors: Floats, size: int, mass: float, row: int) -> None:
    """Add this mass to P(k), in proportion to a row."""
    weights = full(0)
    for j in range(0, size, BLOCK):
        weights += load(vectors, row, j)
    per_weight = full(mass / max(total(weights), NEGLIGIBLE))
    for j in range(0, size, BLOCK):
        addend = per_weight * load(vectors, row, j)
        store(vectors, PROBABILITIES, j, load(vectors, PROBABILITIES, j) + addend)


@jit_leaf
def _average(vectors: Floats, size: int, rate: float) -> None:
    """average += rate (P(k) - average), and what is negligible in either becomes 0."""
    for j in range(0, size, BLOCK):
        mass, average = load(vectors, PROBABILITIES, j), load(vectors, AVERAGE, j)
        average += full(rate) * (mass - average)
        store(vectors, PROBABILITIES, j, if_above(mass, full(NEGLIGIBLE), mass))
        store(vectors, AVERAGE, j, if_above(average, full(NEGLIGIBLE), average))


@jit_leaf
def _scale_down(vectors: Floats, counts: Floats, weight: float) -> None:
    """Divide all that was counted by `weight`."""
    for table in counts, vectors[VISITS:SHARES]:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                scaled = table[i, j] / weight
                table[i, j] = scaled if scaled > NEGLIGIBLE else 0.0
    for i in range(len(counts)):
        vectors[EXITS, i] = counts[i].sum()
