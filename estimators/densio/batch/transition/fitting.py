"""`densio.fit_transition`: compare networks of growing size with the marginal, and average."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Ints
from densio.batch.early_stopping import StoppingRule, grow_together
from densio.batch.options import ModelSpec, read_size
from densio.batch.sample import SMALLEST, UNBOUNDED, Bounds, read_numbers, read_sample
from densio.batch.transition.em import grow, overfit_nats, run_em
from densio.batch.transition.result import Expert, TransitionFit, TransitionRecord
from densio.batch.transition.series import MAX_STATES, Series
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.continuous import MIN_VALUES
from densio.batch.univariate.fitting import fit_sample
from densio.progress import Progress, section, unreported

MAX_KERNELS = 24

SEARCH_PAIRS = 10_000
"""Sizes are compared on at most this many pairs."""

FINAL_PAIRS = 200_000
"""The chosen networks then get FINAL_STEPS more steps, on at most this many pairs."""

FINAL_STEPS = 10

PARAMETER_COST = 1.2
"""The penalty for each parameter, in nats."""

WARP_COST = 2.5
"""The penalty for a warped axis, in nats."""

STOPPING_RULE = StoppingRule(patience=4, slack=20.0)

TEMPERATURE = 5.0
"""Candidates are averaged with odds of exp(penalised log-likelihood / TEMPERATURE)."""

MIN_ODDS = 0.05
"""A candidate with lower odds against the best one is dropped."""

MAX_EXPERTS = 5


class _Candidate(NamedTuple):
    penalised: float
    expert: Expert | None
    """None stands for the marginal."""
    converged: bool


def fit_transition(
    x: ArrayLike, *, kernels: int | None = None, progress: Progress | None = None
) -> TransitionFit:
    """Learn the distribution of a series' next value from its consecutive pairs.

        P(next | previous) = Σᵢ P(state i | previous) Σⱼ αᵢⱼ N(next; zⱼ + bⱼ·previous, βⱼ²)

    This is the DBN paper's eq. 15, with kernels whose shifts may follow the previous value. If the
    previous value tells nothing, the rows of α are tied and the answer is the marginal.

    Args:
        x: The series, in order. No pair is formed across NaN or None.
        kernels: Exactly this many states and kernels, from 1 to 24.
        progress: Called with the share done, from 0 to 1. It may raise to stop the fit.

    >>> rng, series = np.random.default_rng(0), [0.0]
    >>> for noise in rng.normal(size=2000):
    ...     series.append(0.8 * series[-1] + noise)
    >>> after_five = fit_transition(series).given(5.0)
    >>> round(after_five.mean()), round(after_five.std())
    (4, 1)
    """
    kernels = read_size("kernels", kernels, 1, MAX_KERNELS)
    numbers = read_numbers(x, "x")
    numbers = np.where(np.abs(numbers) < SMALLEST, 0.0, numbers)
    counted = read_sample(numbers)
    starts = np.flatnonzero(~np.isnan(numbers[:-1]) & ~np.isnan(numbers[1:]))
    if not len(starts):
        raise ValueError("A transition needs two consecutive values that are both present.")
    progress, pair_count = progress or unreported, len(starts)
    progress(0)
    options = ModelSpec() if kernels is None else ModelSpec("kernel", kernels)
    marginal, penalty = fit_sample(counted, UNBOUNDED, options, None, section(progress, 0, 0.1))

    starts = starts[_draw(pair_count, FINAL_PAIRS)]
    series = Series.of(np.stack((numbers[starts], numbers[starts + 1])), marginal)
    searched = series.select(_draw(len(series), SEARCH_PAIRS))
    candidates = [_Candidate(float(searched.tied.sum()) - penalty, None, True)]
    if series.axes and searched.usable.sum() >= MIN_VALUES:
        candidates += _search(searched, kernels, section(progress, 0.1, 0.9))
    candidates.sort(key=lambda candidate: -candidate.penalised)
    experts = _average(candidates[: MAX_EXPERTS if kernels is None else 1], series)
    record = TransitionRecord(
        marginal=marginal.record,
        pairs=pair_count,
        log_likelihood=series.log_likelihood(experts) * pair_count / len(series),
        converged=candidates[0].converged and marginal.converged,
        on_ranks=series.on_ranks,
        tied_share=1 - math.fsum(expert.share for expert in experts),
        experts=experts,
    )
    progress(1)
    return TransitionFit(record)


def _draw(count: int, most: int) -> Ints:
    """All indices, or a fixed random few. A stride could fall in step with a cycle."""
    if count <= most:
        return np.arange(count)
    return np.random.default_rng(0).choice(count, most, replace=False)


def _search(series: Series, kernels: int | None, progress: Progress) -> list[_Candidate]:
    """The network of the size asked for, or else all that the search tries on each axis."""
    if kernels is None:
        paths = [islice(_grow(series, axis, body), MAX_KERNELS) for axis, body in series.axes]
        return grow_together(paths, STOPPING_RULE, progress)
    candidates = []
    for candidate in islice(_grow(series, *series.axes[0]), kernels):
        candidates.append(candidate)
        progress(len(candidates) / kernels)
    return candidates[-1:]


def _grow(series: Series, axis: Axis, body: Bounds) -> Iterator[_Candidate]:
    """Penalised networks of growing size on one axis."""
    pairs = series.pairs(axis)
    rare_links = 0.0
    if series.has_kernels and series.atoms > MAX_STATES:
        # With many atoms, most links are seen once, and gain more than a parameter costs.
        rare_links = float(np.maximum(overfit_nats(pairs) - PARAMETER_COST, 0).sum())
    for optimum in grow(pairs, series.has_kernels):
        network, converged = optimum.network, optimum.converged
        expert = Expert(_max_network_share(series), axis, body, network)
        links = float(np.minimum(network.joint * len(series), 1).sum())  # The αᵢⱼ in use.
        penalty = PARAMETER_COST * (network.parameter_count + links) + WARP_COST * (
            axis.warp != "line"
        )
        yield _Candidate(series.log_likelihood([expert]) - penalty - rare_links, expert, converged)


def _average(leaders: list[_Candidate], series: Series) -> list[Expert]:
    """The networks that matter, with their shares, trained on all the pairs."""
    odds = [math.exp((leader.penalised - leaders[0].penalised) / TEMPERATURE) for leader in leaders]
    scale = _max_network_share(series) / sum(odd for odd in odds if odd > MIN_ODDS)
    experts = []
    for (_, expert, _), odd in zip(leaders, odds, strict=True):
        if expert is not None and odd > MIN_ODDS:
            network = expert.network
            if len(series) > SEARCH_PAIRS:
                start = network.joint.copy(), network.normals()
                network = run_em(*start, series.pairs(expert.axis), FINAL_STEPS).network
            experts.append(replace(expert, share=odd * scale, network=network))
    return experts


def _max_network_share(series: Series) -> float:
    """The networks' share at most. The marginal keeps that of the outliers, and half a pair's."""
    return (float(series.usable.sum()) + 0.5) / (len(series) + 1)
