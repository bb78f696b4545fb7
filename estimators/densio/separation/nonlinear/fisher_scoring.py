"""Learn each channel's warp g together with the unmixing W, for outputs y = W g(x).

The mutual information is Σᵢ H(yᵢ) − log |det W| − Σₖ E[log gₖ′(xₖ)], up to a constant. A warp is
piecewise linear with the logs of its slopes as parameters, so it always rises. The steps are Fisher
scoring: the outer product of the samples' gradients stands for the Hessian.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from densio.arrays import Floats
from densio.progress import Progress, open_ended, unreported
from densio.separation.nonlinear.warps import Warp, warp_columns
from densio.separation.scores.estimation import fine_scores

SMOOTHNESS = 3.0
"""The precision of the prior on the second differences of a warp's log slopes."""

DAMPING = 1e-3
"""n times this is added to the Fisher matrix. It is singular, as g and W can trade a scale."""

BANDWIDTH = 0.015
"""The finest detail of a score, in standard deviations: about the error left in the warps."""

MAX_STEP_SIZE = 1.0
"""No parameter moves further than this in one step."""

LINE_SEARCH = (1.0, 0.5, 0.2, 0.05)
"""These fractions of a step are tried in update, and the first that lowers the cost is taken."""

MIN_GAIN = 0.2
"""A step that gains less log-likelihood than this is the last."""

WINDOW = 0.5
"""The spacings that give the entropy reach WINDOW · √n ranks to each side."""


class WarpedModel(NamedTuple):
    """y = unmixing @ g(x), where g applies each channel's warp."""

    warps: list[Warp]
    unmixing: Floats

    def outputs(self, rows: Floats) -> Floats:
        return self.unmixing @ warp_columns(rows, self.warps).T


def train(
    rows: Floats, model: WarpedModel, max_steps: int, progress: Progress = unreported
) -> tuple[WarpedModel, bool]:
    """The model after descending from this one, and whether it converged."""
    model, present = _normalised(rows, model), cost(rows, model)
    for steps in range(1, max_steps + 1):
        step, before = _scoring_step(rows, model), present
        step /= max(np.abs(step).max() / MAX_STEP_SIZE, 1)
        for fraction in LINE_SEARCH:
            trial = _moved(model, fraction * step)
            if (tried := cost(rows, trial)) < present:
                model, present = _normalised(rows, trial), tried
                break
        if before - present < MIN_GAIN:
            return model, True
        progress(open_ended(steps, halfway=10))
    return model, False


def cost(rows: Floats, model: WarpedModel) -> float:
    """n × the mutual information, plus the warps' roughness, up to a constant."""
    total = _entropy(model.outputs(rows)) - len(rows) * np.linalg.slogdet(model.unmixing)[1]
    for warp, x in zip(model.warps, rows.T, strict=True):
        log_slopes = warp.log_slopes()
        total += log_slopes @ _roughness(warp) @ log_slopes / 2 - log_slopes[warp.pieces(x)].sum()
    return float(total)


def _entropy(outputs: Floats) -> float:
    """n ΣH(yᵢ), from the spacings of sorted samples, in a window that narrows at both ends."""
    samples = outputs.shape[1]
    ranks, ordered = np.arange(samples), np.sort(outputs, axis=1)
    reach = np.clip(np.minimum(ranks, ranks[::-1]) // 2, 1, max(int(WINDOW * samples**0.5), 1))
    low, high = np.maximum(ranks - reach, 0), np.minimum(ranks + reach, samples - 1)
    spacings = (ordered[:, high] - ordered[:, low]) / (high - low)
    least = BANDWIDTH * outputs.std(axis=1, keepdims=True) / samples  # Ties must not count for −∞.
    return float(np.log(spacings + least).sum())


def _normalised(rows: Floats, model: WarpedModel) -> WarpedModel:
    """The same separation, with the warped channels and the outputs at mean 0 and variance 1."""
    warped = warp_columns(rows, model.warps)
    means, deviations = warped.mean(axis=0), warped.std(axis=0)
    warps = [
        Warp(warp.readings, (warp.values - mean) / deviation)
        for warp, mean, deviation in zip(model.warps, means, deviations, strict=True)
    ]
    unmixing = model.unmixing / (warped @ model.unmixing.T).std(axis=0)[:, None]
    return WarpedModel(warps, unmixing * deviations)


def _scoring_step(rows: Floats, model: WarpedModel) -> Floats:
    """The change E, where W ← (I + E) W, and then the change in each warp's log slopes."""
    outputs = model.outputs(rows).astype(np.float32)
    count, scores = len(outputs), np.empty_like(outputs)
    fine_scores(outputs, np.full(count, BANDWIDTH), scores)
    # Each sample's gradient of the log-likelihood: δᵢⱼ − ψᵢ yⱼ by Eᵢⱼ, then by the log slopes.
    by_unmixing = [np.eye(count)[i, :, None] - scores[i] * outputs for i in range(count)]
    by_slope = map(_slope_gradients, model.warps, rows.T, model.unmixing.T @ scores)
    gradients = np.vstack([*by_unmixing, *by_slope], dtype=np.float32)
    prior = linalg.block_diag(np.zeros((count**2, count**2)), *map(_roughness, model.warps))
    position = np.concatenate([np.zeros(count**2), *(warp.log_slopes() for warp in model.warps)])
    fisher = gradients @ gradients.T + prior + DAMPING * len(rows) * np.eye(len(prior))
    step: Floats = np.linalg.solve(fisher, gradients.sum(axis=1) - prior @ position)
    return step


def _slope_gradients(warp: Warp, x: Floats, scores: Floats) -> Floats:
    """Each sample's gradient of log-likelihood in each log slope; `scores` is −∂ log p / ∂g."""
    piece, rises = warp.pieces(x), np.diff(warp.values)
    each = np.arange(len(rises))[:, None]
    by_log_slope = np.where(piece > each, rises[:, None], 0.0)  # ∂g / ∂ log slope
    by_log_slope[piece, np.arange(len(x))] = warp.apply(x) - warp.values[piece]
    gradients: Floats = (piece == each) - scores * (
        by_log_slope - by_log_slope.mean(axis=1, keepdims=True)
    )
    return gradients


def _roughness(warp: Warp) -> Floats:
    """The prior's precision matrix for a warp's log slopes."""
    differences = np.diff(np.eye(len(warp.readings) - 1), 2, axis=0)
    return SMOOTHNESS * differences.T @ differences


def _moved(model: WarpedModel, step: Floats) -> WarpedModel:
    """The model after a step that is laid out as `_scoring_step` returns it."""
    count = len(model.unmixing)
    ends = np.cumsum([count**2, *(len(warp.readings) - 1 for warp in model.warps)])
    update, *changes = np.split(step, ends[:-1])
    warps = [
        Warp(warp.readings, np.cumsum([0, *np.diff(warp.values) * np.exp(change)]))
        for warp, change in zip(model.warps, changes, strict=True)
    ]
    return WarpedModel(warps, model.unmixing + update.reshape(count, count) @ model.unmixing)
