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
from densio.compiled import inlined, kernel
from densio.online.model import WARM_UP

MISSING = -1
"""The state index of a missing reading."""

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
    flow = np.empty(len(counts))
    for k, state in enumerate(states):
        if state == MISSING:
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
            _propagate(vectors, counts, flow, max(2 / (now["count"] + 1), least_rate))
        now["last"], now["in_gap"] = state, 0
    return tails


@inlined
def _tail(table: Floats, row: int, state: int, ordered: bool) -> float:
    """Twice the lesser side, ties included; for labels, the mass of all that are no likelier."""
    own = table[row, state]
    total = below = rarer = above = 0.0
    for j in range(table.shape[1]):
        mass = table[row, j]
        total += mass
        below += mass if j <= state else 0.0
        above += mass if j >= state else 0.0
        rarer += mass if mass <= own else 0.0
    return min((2 * min(below, above) if ordered else rarer) / total, 1.0)


@inlined
def _count(now: np.void, vectors: Floats, counts: Floats, state: int) -> None:
    """Eq. 24."""
    last, weight = now["last"], now["weight"]
    if now["count"] == 0:
        vectors[PROBABILITIES, :] = 0
        vectors[PROBABILITIES, state] = 1
    elif now["in_gap"]:
        vectors[GAP_EXITS, last] += weight
        vectors[GAP_ENTRIES, state] += weight
    else:
        counts[last, state] += weight
        vectors[EXITS, last] += weight
    vectors[VISITS, state] += weight
    now["count"] += 1


@inlined
def _propagate(vectors: Floats, counts: Floats, flow: Floats, rate: float) -> None:
    """Eqs. 22 and 23, and the running average of P(k)."""
    size = len(flow)
    into_gaps = never_left = 0.0
    for j in range(size):
        flow[j] = 0.0
    for i in range(size):
        mass = vectors[PROBABILITIES, i]
        exits = vectors[EXITS, i] + vectors[GAP_EXITS, i]
        if exits == 0:
            never_left += mass
            continue
        share = mass / exits
        into_gaps += share * vectors[GAP_EXITS, i]
        for j in range(size):
            flow[j] += share * counts[i, j]
    _spread(flow, never_left, vectors, VISITS)
    _spread(flow, into_gaps, vectors, GAP_ENTRIES)
    for j in range(size):
        average = vectors[AVERAGE, j] + rate * (flow[j] - vectors[AVERAGE, j])
        vectors[PROBABILITIES, j] = flow[j] if flow[j] > NEGLIGIBLE else 0.0
        vectors[AVERAGE, j] = average if average > NEGLIGIBLE else 0.0


@inlined
def _spread(flow: Floats, mass: float, vectors: Floats, row: int) -> None:
    """Add `mass` to `flow`, in proportion to one of the vectors."""
    if mass > 0:
        total = 0.0
        for j in range(len(flow)):
            total += vectors[row, j]
        for j in range(len(flow)):
            flow[j] += mass * (vectors[row, j] / total if total > 0 else 0.0)


@kernel
def _scale_down(vectors: Floats, counts: Floats, weight: float) -> None:
    for table in counts, vectors[VISITS:]:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                scaled = table[i, j] / weight
                table[i, j] = scaled if scaled > NEGLIGIBLE else 0.0
    for i in range(len(counts)):
        vectors[EXITS, i] = counts[i].sum()
