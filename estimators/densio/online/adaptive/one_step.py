"""The network's forecast of the next reading, as a `Distribution`.

Every expert's cdf is linear between its own knots, and so is the recalibration. The forecast is
therefore exactly a histogram on all those knots, plus atoms for REPEAT and for point states.
"""

import numpy as np

from densio.arrays import Floats
from densio.distributions import Distribution, Histogram
from densio.numerics.jit import jit, jit_inline
from densio.numerics.search import count_below
from densio.online.adaptive import calibration, discretise, errors, levels, switch
from densio.online.adaptive.numeric import Record, clip
from densio.online.adaptive.sample import as_atoms
from densio.online.layout import State

MIN_ROUNDED_ATOM = 0.1
"""On a rounded stream, a lighter atom is taken for a chance tie and spread over its cell."""

ATOM_WIDTH = 0.1
"""Where there is no lattice, `discrete=False` spreads an atom over this many scales."""

MAX_KNOT = 1e307
"""No real model's knots come near this, but those of one restored from odd arrays may."""


def forecast(state: State, discrete: bool | None) -> Distribution:
    """The distribution under which the next reading will be scored."""
    mean_move, step, newest, scale = _scalars(state)
    if mean_move == 0:
        return Distribution(atoms={newest: 1.0})
    edges, cdf = _cdf(state, np.unique(_knots(state)))
    if discrete or (discrete is None and step and discretise.is_discrete(edges, cdf, step)):
        past = state["history"]
        seen = past["values"][0, : past["stored"].item()]
        return Distribution(atoms=as_atoms(*discretise.to_atoms(edges, cdf, seen, newest, step)))
    lightest = np.inf if discrete is False else MIN_ROUNDED_ATOM if step else 0.0
    return _with_density(edges, cdf, lightest, step or ATOM_WIDTH * scale)


def _with_density(edges: Floats, cdf: Floats, lightest: float, width: float) -> Distribution:
    """Split a cdf into atoms and a histogram. Jumps up to `lightest` are spread over `width`."""
    masses, jumps = cdf[1:] - cdf[:-1], edges[1:] == edges[:-1]
    if not np.count_nonzero(jumps):
        return Distribution(Histogram(edges, masses))
    points, heights = edges[1:][jumps], masses[jumps]
    kept = heights > lightest
    atoms = as_atoms(points[kept], heights[kept])
    edges, masses = np.concatenate((edges[:1], edges[1:][~jumps])), masses[~jumps]
    if len(atoms) < len(points):
        edges, masses = _add_boxes(edges, masses, points[~kept], heights[~kept], width)
    return Distribution(Histogram(edges, masses) if np.count_nonzero(masses) else None, atoms)


def _add_boxes(
    edges: Floats, masses: Floats, centres: Floats, weights: Floats, width: float
) -> tuple[Floats, Floats]:
    """A histogram plus uniform boxes."""
    half = np.maximum(width / 2, np.spacing(np.abs(centres)))
    finer = np.unique(np.concatenate((edges, centres - half, centres + half)))
    cdf = ((finer[:, None] - centres).clip(-half, half) / (2 * half)).dot(weights)
    if np.count_nonzero(masses):
        cdf += masses.sum() * Histogram(edges, masses).cdf(finer)
    return finer, np.maximum(cdf[1:] - cdf[:-1], 0)


@jit
def _scalars(state: State) -> tuple[float, float, float, float]:
    """Python takes longer to read four nested fields than to call this."""
    net = state[0]
    return net.regressors.mean_move, net.history.step, net.newest, net.residual.scale


@jit
def _knots(state: State) -> Floats:
    """Where any expert's cdf bends or jumps."""
    net, edges = state[0], len(errors.EDGES)
    knots = np.empty(2 * edges + 2 * net.levels.size + 1)
    for k in range(edges):
        z = net.widening * errors.EDGES[k]
        knots[k] = clip(net.residual.centre + z * net.residual.scale, MAX_KNOT)
        knots[edges + k] = clip(net.walk.centre + z * net.walk.scale, MAX_KNOT)
    for k in range(net.levels.size):
        knots[2 * (edges + k)], knots[2 * (edges + k) + 1] = net.levels.lows[k], net.levels.highs[k]
    knots[-1] = net.newest
    return knots


@jit_inline
def _mixture(net: Record, value: float) -> tuple[float, float]:
    """The mixture's mass below a value, and at exactly that value."""
    state = levels.locate(net.levels, value)
    level_below, level_at, _ = levels.cell(net.levels, state, value, 0.0)
    residual = errors.cell(net.residual, value, 0.0, net.widening, 0.0)[0]
    walk = errors.cell(net.walk, value, 0.0, net.widening, 0.0)[0]
    below = switch.mix(net.switch, (1.0 * (value > net.newest), level_below, residual, walk))
    return below, switch.mix(net.switch, (1.0 * (value == net.newest), level_at, 0.0, 0.0))


@jit
def _cdf(state: State, knots: Floats) -> tuple[Floats, Floats]:
    """The forecast's cdf as a broken line. At an atom, the edge is repeated."""
    net, room = state[0], 2 * len(knots) + calibration.BINS
    edges, cdf, size, reached = np.empty(room), np.empty(room), 0, 0.0
    for k, knot in enumerate(knots):
        below, at = _mixture(net, knot)
        below = max(below, reached)
        # G bends at its own edges. Find where the mixture crossed them since the last knot.
        for b in range(count_below(calibration.EDGES[:-1], reached), calibration.BINS):
            if k == 0 or not calibration.EDGES[b] < below:
                break
            share = (calibration.EDGES[b] - reached) / (below - reached)
            bend = knots[k - 1] + share * (knot - knots[k - 1])
            if edges[size - 1] < bend < knot:
                edges[size], cdf[size] = bend, calibration.EDGES[b]
                size += 1
        # The end knots take all the mass, even if the scale is finer than the numbers there.
        below = below if k else 0.0
        reached = below + at if k < len(knots) - 1 else max(below + at, 1.0)
        edges[size], cdf[size] = knot, below
        size += 1
        if at > 0 or len(knots) == 1:
            edges[size] = knot
            size += 1
        cdf[size - 1] = reached
    for k in range(size):
        cdf[k] = max(calibration.apply(net.calibration, cdf[k]), cdf[k - 1] if k else 0.0)
    return edges[:size], cdf[:size]
