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
from densio.compiled import kernel, leaf
from densio.online.blocks import BLOCK, full, if_above, load, store, total
from densio.online.model import WARM_UP

MISSING, UNKNOWN = -1, -2
"""The state index of a missing reading, and of a label that a frozen model has never seen."""

# The rows of `vectors`. Each has one entry a state, and is padded to whole blocks.
VECTORS = ("probabilities", "average", "visits", "exits", "gap_exits", "gap_entries")
PROBABILITIES, AVERAGE, VISITS, EXITS, GAP_EXITS, GAP_ENTRIES = range(len(VECTORS))
SHARES, FLOW, PLACES, ROWS = range(len(VECTORS), len(VECTORS) + 4)
"""Two more rows are scratch, and the last holds each state's index."""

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

_UNITS = np.eye(BLOCK)

NEGLIGIBLE = 1e-100
"""Smaller numbers become 0 before they reach the subnormals, where arithmetic is slow."""


@kernel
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
        size = max(size, (state // BLOCK + 1) * BLOCK)
        if now["count"] >= WARM_UP:
            if vectors[EXITS, now["last"]] > 0 and not now["in_gap"]:
                tails[k] = _tail(vectors, counts, now["last"], size, state, ordered)
            else:
                row = AVERAGE if now["in_gap"] else VISITS
                tails[k] = _tail(vectors, vectors, row, size, state, ordered)
        if learn:
            now["weight"] *= growth
            if now["weight"] > HEAVIEST:
                _scale_down(vectors, counts, now["weight"])
                now["weight"] = 1.0
            _count(now, vectors, counts, state)
            _propagate(vectors, counts, size)
            _settle(vectors, size, rate=max(2 / (now["count"] + 1), least_rate))
        now["last"], now["in_gap"] = state, 0
    return tails


@leaf
def _used_size(vectors: Floats) -> int:
    """Up to the last block with a state in use. The others hold only zeros, and can be skipped."""
    for j in range(vectors.shape[1] - BLOCK, -1, -BLOCK):
        if total(
            load(vectors, PROBABILITIES, j) + load(vectors, AVERAGE, j) + load(vectors, VISITS, j)
        ):
            return j + BLOCK
    return 0


@leaf
def _tail(vectors: Floats, table: Floats, row: int, size: int, state: int, ordered: bool) -> float:
    """Twice the lesser side, ties included; for labels, the mass of all that are no likelier."""
    own, inside, outside = table[row, state], full(0), full(0)
    if ordered:
        for j in range(0, size, BLOCK):
            weights, places = load(table, row, j), load(vectors, PLACES, j)
            inside += if_above(full(state), places, weights)
            outside += if_above(places, full(state), weights)
        below, above = total(inside), total(outside)
        return float(min(2 * (min(below, above) + own) / (below + own + above), 1.0))
    for j in range(0, size, BLOCK):
        weights = load(table, row, j)
        likelier = if_above(weights, full(own), weights)
        inside, outside = inside + (weights - likelier), outside + likelier
    return float(total(inside) / (total(inside) + total(outside)))


@leaf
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


@leaf
def _add(table: Floats, row: int, column: int, weight: float) -> None:
    """As a whole block: reading a block just after one number of it was written stalls the CPU."""
    first = column // BLOCK * BLOCK
    store(
        table, row, first, load(table, row, first) + full(weight) * load(_UNITS, column % BLOCK, 0)
    )


@leaf
def _propagate(vectors: Floats, counts: Floats, size: int) -> None:
    """Eqs. 22 and 23: FLOW = P(k) A(k)."""
    zero = never_left = into_gaps = full(0)
    for i in range(0, size, BLOCK):
        mass, gap_exits = load(vectors, PROBABILITIES, i), load(vectors, GAP_EXITS, i)
        exits = load(vectors, EXITS, i) + gap_exits
        shares = mass * if_above(exits, zero, full(1) / exits)
        store(vectors, SHARES, i, shares)
        never_left += mass - if_above(exits, zero, mass)
        into_gaps += shares * gap_exits
    for j in range(0, size, BLOCK):
        flow = zero
        for first in range(0, size, BLOCK):
            part = zero  # Summed apart, so that blocks need not wait for each other.
            for offset in range(BLOCK):
                row = np.uint64(first + offset)  # Unsigned: no test for a negative index.
                part += full(vectors[SHARES, row]) * load(counts, row, j)
            flow += part
        store(vectors, FLOW, j, flow)
    if total(never_left + into_gaps) > 0:
        _spread(vectors, size, total(never_left), VISITS)
        _spread(vectors, size, total(into_gaps), GAP_ENTRIES)


@leaf
def _spread(vectors: Floats, size: int, mass: float, row: int) -> None:
    """Add this mass to the flow, in proportion to a row."""
    weights = full(0)
    for j in range(0, size, BLOCK):
        weights += load(vectors, row, j)
    per_weight = full(mass / max(total(weights), NEGLIGIBLE))
    for j in range(0, size, BLOCK):
        store(vectors, FLOW, j, load(vectors, FLOW, j) + per_weight * load(vectors, row, j))


@leaf
def _settle(vectors: Floats, size: int, rate: float) -> None:
    """Make the flow the new P(k), and take it into the running average."""
    for j in range(0, size, BLOCK):
        flow, average = load(vectors, FLOW, j), load(vectors, AVERAGE, j)
        average += full(rate) * (flow - average)
        store(vectors, PROBABILITIES, j, if_above(flow, full(NEGLIGIBLE), flow))
        store(vectors, AVERAGE, j, if_above(average, full(NEGLIGIBLE), average))


@leaf
def _scale_down(vectors: Floats, counts: Floats, weight: float) -> None:
    for table in counts, vectors[VISITS:SHARES]:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                scaled = table[i, j] / weight
                table[i, j] = scaled if scaled > NEGLIGIBLE else 0.0
    for i in range(len(counts)):
        vectors[EXITS, i] = counts[i].sum()
