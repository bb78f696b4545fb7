"""Learn each output's score ψ = −p′/p (eq. 15)."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.compiled import kernel, vectorised
from densio.separation.cells import Grid, assign_bins, interpolate, make_cells, make_grid
from densio.separation.signals import Signals

P = np.array([0.7, 1.0, 1.5, 9])


class Scores(NamedTuple):
    fisher: Floats
    evidence: Floats


def replace_by_scores(signals: Signals, coarse: bool = False) -> Scores:
    count, samples = signals.shape
    if coarse:
        grid, layers = make_grid(samples, 192, 12), 1
    else:
        layers = max(1, int(np.log2(samples / (count + 4)) / 2 + 0.5))
        layers = min(layers, 5)
        grid = make_grid(samples, min(max(samples, 1024), 16384), 4 << layers)
    return Scores(*_score_each(signals, grid, layers, P))


@kernel
def _score_each(signals: Signals, grid: Grid, layers: int, P) -> tuple[Floats, Floats]:
    count, samples = signals.shape
    fisher, evidence = np.empty(count), np.empty(count)
    assigned = np.empty(samples, np.uint16)
    for i in range(count):
        assign_bins(signals[i], len(grid.centres), assigned)
        nodes, cell_mass, node_mass = make_cells(assigned, grid)
        x = np.empty(len(nodes))
        for k in range(len(nodes)):
            x[k] = grid.edges[nodes[k]]
        score, fisher[i], evidence[i] = fit_score(x, cell_mass, node_mass, samples, layers, P)
        interpolate(signals[i], assigned, grid, nodes, score)
    return fisher, evidence


@vectorised
def fit_score(x, cell_mass, w, samples, layers, P):
    B = len(x)
    R = 2 << layers
    q = np.empty(R + 1)
    c, below = 0, 0.0
    for k in range(R + 1):
        p = np.sin(np.pi / 2 * k / R) ** 2
        while c < B - 2 and below + cell_mass[c] < p:
            below += cell_mass[c]
            c += 1
        q[k] = x[c] + (x[c + 1] - x[c]) * min((p - below) / (cell_mass[c] + 1e-300), 1.0)
    g, stiff = np.zeros(B), np.empty(B - 1)
    for b in range(B - 1):
        d = cell_mass[b] / (x[b + 1] - x[b])
        g[b] -= d
        g[b + 1] += d
        stiff[b] = d / (x[b + 1] - x[b]) / samples
    U = np.empty((R + 1, B))
    z, v = np.zeros(R + 1), np.zeros(R + 1)
    for b in range(B):
        U[0, b], U[1, b] = 1.0, x[b]
    K = 2
    for layer in range(layers):
        step = R >> (layer + 2)
        for k in range(step, R, step if layer == 0 else 2 * step):
            lo, hi = max(k - step, (step + 1) // 2), min(k + step, R - (step + 1) // 2)
            width = P[0] * (q[hi] - q[lo]) / max(hi - lo, 1) * step
            if hi <= lo or step == 1:
                width = P[0] * min((q[k + 1] - q[k - 1]) / 2, 2 * min(q[k + 1] - q[k], q[k] - q[k - 1]))
            r = 0.5 / (width + 1e-9)
            for b in range(B):
                t = min(max((x[b] - q[k]) * r, -3.0), 3.0)
                U[K, b] = t * (27 + t * t) / (27 + 9 * t * t)
            K += 1
    for k in range(K):
        for j in range(k):
            s = 0.0
            for b in range(B):
                s += U[k, b] * U[j, b] * w[b]
            for b in range(B):
                U[k, b] -= s * U[j, b]
        s = 1e-9 if k > 1 else 1e-30
        for b in range(B):
            s += U[k, b] * U[k, b] * w[b]
        s = 1 / np.sqrt(s)
        a = 0.0
        for b in range(B):
            U[k, b] *= s
            a += U[k, b] * g[b]
        z[k] = a
        a = 1e-30
        for b in range(B - 1):
            a += (U[k, b + 1] - U[k, b]) ** 2 * stiff[b]
        v[k] = a
    psi = np.zeros(B)
    for b in range(B):
        psi[b] = z[1] * U[1, b]
    J, evidence = 1.0, 0.0
    for layer in range(layers):
        lo, hi = (2 if layer == 0 else (2 << layer) + 1), (4 << layer) + 1
        T = 0.0
        for k in range(lo, hi):
            T += z[k] ** 2 / v[k]
        if layer < 2:
            evidence += T
        block = max(1 - (P[1] if layer == 0 else P[2]) * (hi - lo) / (T + 1e-30), 0.2 if layer == 0 else 0.0)
        for k in range(lo, hi):
            s = max(block, 1 - P[3] * v[k] / (z[k] ** 2 + 1e-30))
            J += s * z[k] ** 2
            for b in range(B):
                psi[b] += s * z[k] * U[k, b]
    return psi, J, evidence
