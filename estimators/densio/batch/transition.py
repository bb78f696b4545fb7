"""`densio.fit_transition`: rate networks of growing size against the marginal, and average."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Ints
from densio.batch.axes import Axis
from densio.batch.conditional import Expert, TransitionFit, TransitionRecord
from densio.batch.continuous import FEWEST
from densio.batch.expectation import ascend, grow, optimism
from densio.batch.fitting import fit_tally
from densio.batch.options import Options, read_size
from densio.batch.race import Rules, race
from densio.batch.sample import UNBOUNDED, Bounds, read_numbers, read_sample
from densio.batch.series import MOST_STATES, Series
from densio.progress import Progress, section, unreported

MOST_KERNELS = 24

SEARCH_PAIRS, POLISH_PAIRS, POLISH_STEPS = 10_000, 200_000, 10
"""Sizes are compared on at most SEARCH_PAIRS. The winners then get a few steps on more pairs."""

PARAMETER_COST, WARP_COST = 1.2, 2.5
"""A network's merit is its log-likelihood, less these nats for each parameter and for a warp."""

RULES = Rules(patience=4, slack=20.0)

TEMPERATURE, LEAST_ODDS, MOST_EXPERTS = 5.0, 0.05, 5
"""The best few candidates are averaged with odds of exp(merit / TEMPERATURE), as in `averaging`."""


class _Candidate(NamedTuple):
    merit: float
    expert: Expert | None
    """None stands for the marginal."""
    converged: bool


def fit_transition(
    x: ArrayLike, *, kernels: int | None = None, progress: Progress | None = None
) -> TransitionFit:
    """Learn the law of a series' next value from its consecutive pairs.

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
    kernels = read_size("kernels", kernels, 1, MOST_KERNELS)
    numbers = read_numbers(x, "x")
    tally = read_sample(numbers)
    starts = np.flatnonzero(~np.isnan(numbers[:-1]) & ~np.isnan(numbers[1:]))
    if not len(starts):
        raise ValueError("A transition needs two consecutive values that are both present.")
    progress, pair_count = progress or unreported, len(starts)
    progress(0)
    options = Options() if kernels is None else Options("kernel", kernels)
    marginal, charge = fit_tally(tally, UNBOUNDED, options, None, section(progress, 0, 0.1))

    starts = starts[_draw(pair_count, POLISH_PAIRS)]
    series = Series.of(np.stack((numbers[starts], numbers[starts + 1])), marginal)
    searched = series.select(_draw(len(series), SEARCH_PAIRS))
    candidates = [_Candidate(float(searched.tied.sum()) - charge, None, True)]
    if series.axes and searched.usable.sum() >= FEWEST:
        candidates += _search(searched, kernels, section(progress, 0.1, 0.9))
    candidates.sort(key=lambda candidate: -candidate.merit)
    experts = _average(candidates[: MOST_EXPERTS if kernels is None else 1], series)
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
    """The network of the size asked for, or else all that a race between the axes tries."""
    if kernels is None:
        paths = [islice(_grow(series, axis, body), MOST_KERNELS) for axis, body in series.axes]
        return race(paths, RULES, progress)
    candidates = []
    for candidate in islice(_grow(series, *series.axes[0]), kernels):
        candidates.append(candidate)
        progress(len(candidates) / kernels)
    return candidates[-1:]


def _grow(series: Series, axis: Axis, body: Bounds) -> Iterator[_Candidate]:
    """Rated networks of growing size on one axis."""
    pairs = series.pairs(axis)
    rare_links = 0.0
    if series.has_kernels and series.atoms > MOST_STATES:
        # Among so many atoms, most links are seen once, and gain more than a parameter costs.
        rare_links = float(np.maximum(optimism(pairs) - PARAMETER_COST, 0).sum())
    for network, _, converged in grow(pairs, series.has_kernels):
        expert = Expert(_trust(series), axis, body, network)
        links = float(np.minimum(network.joint * len(series), 1).sum())  # The αᵢⱼ in use.
        charge = PARAMETER_COST * (network.freedoms + links) + WARP_COST * (axis.warp != "line")
        yield _Candidate(series.log_likelihood([expert]) - charge - rare_links, expert, converged)


def _average(leaders: list[_Candidate], series: Series) -> list[Expert]:
    """The networks that matter, with their shares, trained on all the pairs."""
    odds = [math.exp((leader.merit - leaders[0].merit) / TEMPERATURE) for leader in leaders]
    scale = _trust(series) / sum(odd for odd in odds if odd > LEAST_ODDS)
    experts = []
    for (_, expert, _), odd in zip(leaders, odds, strict=True):
        if expert is not None and odd > LEAST_ODDS:
            network = expert.network
            if len(series) > SEARCH_PAIRS:
                network = ascend(network, series.pairs(expert.axis), POLISH_STEPS).network
            experts.append(replace(expert, share=odd * scale, network=network))
    return experts


def _trust(series: Series) -> float:
    """The networks' share at most. The marginal keeps that of the outliers, and half a pair's."""
    return (float(series.usable.sum()) + 0.5) / (len(series) + 1)
