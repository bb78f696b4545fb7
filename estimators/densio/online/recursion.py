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
from densio.online.model import WARM_UP

MISSING, UNKNOWN = -1, -2
"""The state index of a missing reading, and of a label that a frozen model has never seen."""

BLOCK = 8
"""Tables are padded with unused states to a multiple of this, so that loops fill SIMD registers."""

# The rows of `vectors`; each has one entry a state.
VECTORS = ("probabilities", "average", "visits", "exits", "gap_exits", "gap_entries")
PROBABILITIES, AVERAGE, VISITS, EXITS, GAP_EXITS, GAP_ENTRIES = range(len(VECTORS))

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
    shares, flow = np.empty(len(counts)), np.empty(len(counts))
    for k, state in enumerate(states):
        if state < 0:
            if state == UNKNOWN and now["count"] >= WARM_UP:
                tails[k] = 0.0
            now["in_gap"] = 1
            continue
        if now["count"] >= WARM_UP:
            if now["in_gap"]:
                tails[k] = _tail(vectors, AVERAGE, state, ordered)
            elif vectors[EXITS, now["last"]] > 0:
                tails[k] = _tail(counts, now["last"], state, ordered)
            else:
                tails[k] = _tail(vectors, VISITS, state, ordered)
        if learn:
            now["weight"] *= growth
            if now["weight"] > HEAVIEST:
                _scale_down(vectors, counts, now["weight"])
                now["weight"] = 1.0
            _count(now, vectors, counts, state)
            _propagate(vectors, counts, shares, flow)
            _settle(vectors, flow, rate=max(2 / (now["count"] + 1), least_rate))
        now["last"], now["in_gap"] = state, 0
    return tails


@leaf
def _tail(table: Floats, row: int, state: int, ordered: bool) -> float:
    """Twice the lesser side, ties included; for labels, the mass of all that are no likelier."""
    own = table[row, state]
    inside = outside = 0.0
    if ordered:
        for j in range(table.shape[1]):
            inside += table[row, j] * (j < state)
            outside += table[row, j] * (j > state)
        return min(2 * (min(inside, outside) + own) / (inside + own + outside), 1.0)
    for j in range(table.shape[1]):
        inside += table[row, j] * (table[row, j] <= own)
        outside += table[row, j] * (table[row, j] > own)
    return inside / (inside + outside)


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
        counts[last, state] += weight
        vectors[EXITS, last] += weight
    vectors[VISITS, state] += weight
    now["count"] += 1


@leaf
def _propagate(vectors: Floats, counts: Floats, shares: Floats, flow: Floats) -> None:
    """Eqs. 22 and 23: flow = P(k) A(k)."""
    size, open_cases = len(flow), 0
    for i in range(size):
        mass, exits = vectors[PROBABILITIES, i], vectors[EXITS, i] + vectors[GAP_EXITS, i]
        shares[i] = mass / exits if exits > 0 else 0.0
        open_cases += (mass > 0) & ((exits == 0) | (vectors[GAP_EXITS, i] > 0))
        flow[i] = 0.0
    for block in range(size // BLOCK):
        for j in range(size):
            total = flow[j]
            for offset in range(BLOCK):
                row = np.uint64(BLOCK * block + offset)  # Unsigned: no test for a negative index.
                total += shares[row] * counts[row, j]
            flow[j] = total
    if open_cases:
        _add_open_cases(vectors, shares, flow)


@leaf
def _add_open_cases(vectors: Floats, shares: Floats, flow: Floats) -> None:
    """Add the flow out of states that were never left, and through gaps."""
    never_left = into_gaps = visits = entries = 0.0
    for i in range(len(flow)):
        never_left += vectors[PROBABILITIES, i] * (shares[i] == 0)
        into_gaps += shares[i] * vectors[GAP_EXITS, i]
        visits += vectors[VISITS, i]
        entries += vectors[GAP_ENTRIES, i]
    per_visit, per_entry = never_left / visits, into_gaps / max(entries, NEGLIGIBLE)
    for j in range(len(flow)):
        flow[j] += per_visit * vectors[VISITS, j] + per_entry * vectors[GAP_ENTRIES, j]


@leaf
def _settle(vectors: Floats, flow: Floats, rate: float) -> None:
    """Make `flow` the new P(k), and take it into the running average."""
    for j in range(len(flow)):
        vectors[PROBABILITIES, j] = flow[j] if flow[j] > NEGLIGIBLE else 0.0
    for j in range(len(flow)):
        average = vectors[AVERAGE, j] + rate * (flow[j] - vectors[AVERAGE, j])
        vectors[AVERAGE, j] = average if average > NEGLIGIBLE else 0.0


@leaf
def _scale_down(vectors: Floats, counts: Floats, weight: float) -> None:
    for table in counts, vectors[VISITS:]:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                scaled = table[i, j] / weight
                table[i, j] = scaled if scaled > NEGLIGIBLE else 0.0
    for i in range(len(counts)):
        vectors[EXITS, i] = counts[i].sum()
