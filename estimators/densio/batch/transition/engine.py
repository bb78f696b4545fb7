"""Expectation-maximisation for the network of `dbn`, compiled."""

import math
from typing import NamedTuple

import numpy as np

from densio.arrays import Floats, Ints
from densio.numerics.jit import jit, jit_simd
from densio.numerics.special import exp

WIDTH_PRIOR = 1.0
"""Each width is drawn toward the typical width as if by this many more pairs."""

ATOM_PRIOR = 1.0
"""An atom's row of α gets this many more pairs, spread like the marginal, so that nothing is
impossible."""

STATE_PRIOR = 0.1
"""The same for a normal state, which needs fewer because its neighbours overlap it."""

CENTRE, STATE_WIDTH, SHIFT, SLOPE, WIDTH = range(5)
"""The rows of `normals`, which has a column for each normal state and its kernel."""


class Pairs(NamedTuple):
    """Consecutive values on a standardised axis, and which atom each one is, or −1."""

    previous: Floats
    following: Floats
    previous_atom: Ints
    following_atom: Ints
    atoms: int
    """How many atoms the distribution has."""
    min_width: float
    """No state or kernel may be narrower."""


class Inference(NamedTuple):
    """What a network makes of some pairs."""

    log_likelihoods: Floats
    """log P(y | x) for each pair."""
    in_state: Floats
    in_kernel: Floats
    """Each pair's share in each normal state, and in each normal kernel."""
    links: Floats
    """The expected number of pairs that go from each state or atom to each kernel or atom."""


@jit_simd
def infer(joint: Floats, normals: Floats, pairs: Pairs) -> Inference:
    """P(state i, kernel j | x, y) ∝ stateᵢ(x) · jointᵢⱼ · kernelⱼ(y | x).

    A value on an atom just picks its own row or column, so no work grows with atoms × pairs.
    """
    x, y, before, after = pairs[:4]
    size, n = normals.shape[1], len(x)
    states, _ = _heights(x, x, before, normals[CENTRE], np.zeros(size), normals[STATE_WIDTH])
    kernels, logs = _heights(y, x, after, normals[SHIFT], normals[SLOPE], normals[WIDTH])
    in_state, in_kernel = np.zeros((size, n)), np.zeros((size, n))
    links, totals, scales = np.zeros(joint.shape), np.zeros(n), np.zeros(n)
    state_masses = np.zeros(len(joint))
    for i in range(len(joint)):
        for j in range(len(joint)):
            state_masses[i] += joint[i, j]
    for i in range(size):
        _add(totals, state_masses[i], states[i])
        for j in range(size):
            _add(in_state[i], joint[i, j], kernels[j])
            _add(in_kernel[j], joint[i, j], states[i])

    for r in range(n):
        state, kernel, evidence = size + before[r], size + after[r], 0.0
        if before[r] >= 0:
            totals[r] = state_masses[state]
        for k in range(size):
            into = joint[state, k] if before[r] >= 0 else in_kernel[k, r]
            onward = joint[k, kernel] if after[r] >= 0 else in_state[k, r]
            in_kernel[k, r], in_state[k, r] = into * kernels[k, r], onward * states[k, r]
            evidence += in_kernel[k, r] if after[r] < 0 else in_state[k, r]
        if before[r] >= 0 and after[r] >= 0:
            evidence = joint[state, kernel]
            links[state, kernel] += 1
        scales[r] = 1 / evidence
        logs[r] += math.log(evidence / totals[r])
    _share_out(Inference(logs, in_state, in_kernel, links), scales, joint, states, kernels, pairs)
    return Inference(logs, in_state, in_kernel, links)


@jit_simd
def _share_out(
    found: Inference, scales: Floats, joint: Floats, states: Floats, kernels: Floats, pairs: Pairs
) -> None:
    """Divide each pair's shares by its evidence, and count the links that have a normal end."""
    _, in_state, in_kernel, links = found
    size, n = states.shape
    for k in range(size):
        for r in range(n):
            in_state[k, r] *= scales[r]
            in_kernel[k, r] *= scales[r]
        for j in range(size):
            total = 0.0
            for r in range(n):
                total += states[k, r] * kernels[j, r] * scales[r]
            links[k, j] = joint[k, j] * total
    for r in range(n if pairs.atoms else 0):
        before, after = pairs.previous_atom[r], pairs.following_atom[r]
        for k in range(size if after >= 0 else 0):
            links[k, size + after] += in_state[k, r]
        for k in range(size if before >= 0 else 0):
            links[size + before, k] += in_kernel[k, r]


@jit
def train(
    joint: Floats, normals: Floats, pairs: Pairs, steps: int, tolerance: float
) -> tuple[float, bool]:
    """Take up to so many steps. Return the last one's likelihood, and whether it had settled."""
    likelihood = -np.inf
    for _ in range(steps):
        last, likelihood = likelihood, _step(joint, normals, pairs)
        if abs(likelihood - last) < tolerance:
            return likelihood, True
    return likelihood, False


@jit_simd
def misfits(joint: Floats, normals: Floats, pairs: Pairs) -> Floats:
    """For each kernel, how far its errors depend on x, and in a second row how unlike a normal's.

    With x and the error z standardised for each kernel, their Hermite polynomials have mean 0 if
    the kernel is right. Terms with x show a bend or a changing width, and those in z a shape.
    """
    in_kernel = infer(joint, normals, pairs).in_kernel
    found = np.empty((2, len(in_kernel)))
    for k in range(len(in_kernel)):
        count, mean, _, variance, _, _ = _moments(in_kernel[k], pairs)
        shift, slope, width = normals[SHIFT, k], normals[SLOPE, k], normals[WIDTH, k]
        deviation = math.sqrt(variance + 1e-18)
        bend = twist = taper = waist = skew = kurtosis = 0.0
        for r in range(len(pairs.previous)):
            share, previous = in_kernel[k, r], pairs.previous[r]
            x = min(max((previous - mean) / deviation, -6.0), 6.0)
            z = min(max((pairs.following[r] - shift - slope * previous) / width, -6.0), 6.0)
            bend += share * z * (x * x - 1)
            twist += share * z * x * (x * x - 3) / 2
            taper += share * (z * z - 1) * x
            waist += share * (z * z - 1) * (x * x - 1)
            skew += share * z * (z * z - 3)
            kurtosis += share * (z * z * (z * z - 6) + 3) / 2
        found[0, k] = (bend**2 + twist**2 + taper**2 + waist**2) / count
        found[1, k] = (skew**2 + kurtosis**2) / count
    return found


@jit_simd
def _step(joint: Floats, normals: Floats, pairs: Pairs) -> float:
    """Update the network in place, and return Σ log P(y | x) from before."""
    logs, in_state, in_kernel, links = infer(joint, normals, pairs)
    size = normals.shape[1]
    state_counts, kernel_counts = np.empty(size), np.empty(size)
    for k in range(size):
        state_counts[k], normals[CENTRE, k], _, normals[STATE_WIDTH, k], _, _ = _moments(
            in_state[k], pairs
        )
        count, mean_x, mean_y, variance, covariance, y_variance = _moments(in_kernel[k], pairs)
        # The ridge keeps a kernel of few pairs from getting an extreme slope.
        slope = covariance / (variance + (variance + pairs.min_width**2) / count**2 + 1e-12)
        kernel_counts[k], normals[SLOPE, k], normals[SHIFT, k] = (
            count,
            slope,
            mean_y - slope * mean_x,
        )
        normals[WIDTH, k] = y_variance - 2 * slope * covariance + slope**2 * variance
    _to_widths(normals[STATE_WIDTH], state_counts, pairs.min_width)
    _to_widths(normals[WIDTH], kernel_counts, pairs.min_width)
    _fit_joint(joint, links, size, len(logs))
    likelihood = 0.0
    for r in range(len(logs)):
        likelihood += logs[r]
    return likelihood


@jit_simd
def _heights(
    values: Floats, x: Floats, atom: Ints, shifts: Floats, slopes: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """Each normal's density over the greatest, and the log of that. Both are 0 on an atom."""
    heights, top = np.empty((len(shifts), len(x))), np.full(len(x), -1e300)
    for k in range(len(shifts)):
        shift, slope, precision = shifts[k], slopes[k], 1 / widths[k] ** 2
        peak = math.log(precision / (2 * math.pi)) / 2
        for r in range(len(x)):
            heights[k, r] = peak - precision / 2 * (values[r] - shift - slope * x[r]) ** 2
            top[r] = max(top[r], heights[k, r])
    for k in range(len(shifts)):
        for r in range(len(x)):
            heights[k, r] = exp(heights[k, r] - top[r]) * (atom[r] < 0)
    for r in range(len(x)):
        top[r] *= atom[r] < 0
    return heights, top


@jit_simd
def _add(total: Floats, weight: float, values: Floats) -> None:
    for r in range(len(total)):
        total[r] += weight * values[r]


@jit_simd
def _moments(shares: Floats, pairs: Pairs) -> tuple[float, float, float, float, float, float]:
    """The count, the means of x and y, and the variance of x, their covariance and that of y."""
    count, x, y, xx, xy, yy = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0
    for r in range(len(shares)):
        share, previous, following = shares[r], pairs.previous[r], pairs.following[r]
        count, x, y = count + share, x + share * previous, y + share * following
        xx += share * previous * previous
        xy += share * previous * following
        yy += share * following * following
    x, y = x / count, y / count
    return count, x, y, max(xx / count - x * x, 0.0), xy / count - x * y, yy / count - y * y


@jit
def _to_widths(variances: Floats, counts: Floats, least: float) -> None:
    """Turn them into standard deviations, drawn toward their geometric mean."""
    logs = total = 0.0
    for k in range(len(counts)):
        variances[k] = max(variances[k], least**2)
        logs, total = logs + counts[k] * math.log(variances[k]), total + counts[k]
    for k in range(len(counts)):
        squares = counts[k] * variances[k] + WIDTH_PRIOR * math.exp(logs / total)
        variances[k] = math.sqrt(squares / (counts[k] + WIDTH_PRIOR))


@jit_simd
def _fit_joint(joint: Floats, links: Floats, normal_states: int, pairs: int) -> None:
    states = len(joint)
    arrivals = np.full(states, 1e-3)
    for i in range(states):
        _add(arrivals, 1.0, links[i])
    total = pairs + STATE_PRIOR * normal_states + ATOM_PRIOR * (states - normal_states)
    for i in range(states):
        prior = (STATE_PRIOR if i < normal_states else ATOM_PRIOR) / (pairs + 1e-3 * states)
        for j in range(states):
            joint[i, j] = (links[i, j] + prior * arrivals[j]) / total
