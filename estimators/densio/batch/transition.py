"""`densio.fit_transition`: rate networks of growing size against the marginal, and average."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats

from . import pairs as em
from .axes import Axis
from .cells import make_cells
from .conditional import Expert, TransitionFit, TransitionRecord, encode
from .continuous import FEWEST
from .fitting import fit_reading
from .islands import COAST, find_islands
from .options import Options, Progress, read_size, section
from .result import Fit
from .sample import UNBOUNDED, Sample, read_numbers, read_sample
from .search import Path
from .survey import plain_axis, survey

MOST_KERNELS = 24

SEARCH_PAIRS, POLISH_PAIRS = 10_000, 200_000
"""Sizes are compared on at most so many pairs, and the winners trained on so many."""

PARAMETER_COST = 1.3

MOST_STATES = 12
"""A discrete law with more atoms than this is modelled as a smooth law of their ranks."""

PATIENCE, SLACK = 3, 20.0
"""An axis is given up after so many sizes without a gain, or when it is so far behind."""

TEMPERATURE, NEGLIGIBLE, MOST_EXPERTS = 3.0, 0.05, 5


class _Series(NamedTuple):
    """Consecutive pairs in the networks' terms (see `encode`), and the marginal's view of them."""

    values: Floats
    """Two rows: previous and following."""
    atoms: np.ndarray
    tied: Floats
    """The marginal's log-probability of each following value."""

    def thinned(self, most: int) -> "_Series":
        """A fixed draw: a stride could fall in step with a cycle."""
        if len(self.tied) <= most:
            return self
        kept = np.random.default_rng(0).choice(len(self.tied), most, replace=False)
        return _Series(self.values[:, kept], self.atoms[:, kept], self.tied[kept])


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
    reading = read_sample(numbers)
    starts = np.flatnonzero(~np.isnan(numbers[:-1]) & ~np.isnan(numbers[1:]))
    if not len(starts):
        raise ValueError("A transition needs two consecutive values that are both present.")
    report, pair_count = section(progress, 0, 1), len(starts)
    report(0)
    options = Options() if kernels is None else Options("kernel", kernels)
    marginal, charge = fit_reading(reading, UNBOUNDED, options, None, section(report, 0, 0.1))

    if pair_count > POLISH_PAIRS:
        starts = np.random.default_rng(0).choice(starts, POLISH_PAIRS, replace=False)
    learner = _Learner(marginal, reading.sample, np.stack((numbers[starts], numbers[starts + 1])))
    candidates = learner.search(kernels, charge, section(report, 0.1, 0.9))
    best = max(candidates, key=lambda candidate: candidate.merit)
    experts = learner.polish(candidates if kernels is None else [best])
    tied_share = 1 - math.fsum(expert.share for expert in experts)
    mean_log_likelihood = float(learner.log_likelihoods(experts, learner.series).mean())
    report(1)
    return TransitionFit(
        TransitionRecord(
            marginal=marginal.record,
            pairs=pair_count,
            log_likelihood=pair_count * mean_log_likelihood,
            converged=best.converged and marginal.converged,
            on_ranks=learner.on_ranks,
            tied_share=tied_share,
            experts=experts,
        )
    )


class _Learner:
    """Far outliers are left to the marginal, which always keeps a small share of the answer."""

    def __init__(self, marginal: Fit, sample: Sample, values: Floats) -> None:
        atoms, self.is_discrete = np.array(list(marginal.atoms)), not marginal.record.parts
        self.on_ranks = (
            self.is_discrete and np.count_nonzero(np.isin(atoms, sample.values)) > MOST_STATES
        )
        self.atoms = 0 if self.on_ranks else len(atoms)
        encoded, atom = encode(values.ravel(), atoms, self.on_ranks, self.is_discrete)
        tied = marginal.log_probability(values[1])
        self.series = _Series(encoded.reshape(2, -1), atom.reshape(2, -1), tied)
        self.axes, self.body = [Axis("line", 0, 1)], (0.0, 1.0)
        self.step = 1.0 if self.on_ranks else marginal.record.step or 0.0
        self.has_kernels = self.on_ranks or not self.is_discrete
        if self.has_kernels:
            self._choose_axes(encoded[atom < 0])
        self.backoff = (np.count_nonzero(~self._is_usable(self.series)) + 0.5) / (len(tied) + 1)

    def search(self, kernels: int | None, charge: float, progress: Progress) -> list[_Candidate]:
        series = self.series.thinned(SEARCH_PAIRS)
        candidates = [_Candidate(float(series.tied.sum()) - charge, None, True)]
        if np.count_nonzero(self._is_usable(series)) < FEWEST:
            return candidates
        if kernels is not None and self.has_kernels:
            for size, candidate in enumerate(islice(self._grow(self.axes[0], series), kernels)):  # noqa: B007
                progress((size + 1) / kernels)
            return [*candidates, candidate]
        paths = [(islice(self._grow(axis, series), MOST_KERNELS), Path()) for axis in self.axes]
        for size in range(MOST_KERNELS):
            for grown, path in paths:
                candidates += islice(grown, 1)
                path.record(candidates[-1].merit)
            lead = max(path.best for _, path in paths)
            paths = [
                (grown, path)
                for grown, path in paths
                if path.stale < PATIENCE and path.hope > lead - SLACK
            ]
            progress((size + 1) / (size + 5))
            if not paths:
                break
        return candidates

    def polish(self, candidates: list[_Candidate]) -> list[Expert]:
        """The networks that matter, with their shares, trained on all the pairs."""
        leaders = sorted(candidates, key=lambda candidate: -candidate.merit)[:MOST_EXPERTS]
        odds = np.exp([(each.merit - leaders[0].merit) / TEMPERATURE for each in leaders])
        shares = (1 - self.backoff) * odds / odds[odds > NEGLIGIBLE].sum()
        experts = []
        for (_, expert, _), odd, share in zip(leaders, odds, shares.tolist(), strict=True):
            if expert is not None and odd > NEGLIGIBLE and share > 0:
                network = expert.network
                if len(self.series.tied) > SEARCH_PAIRS:
                    pairs = self._pairs(expert, self.series, self._is_usable(self.series))
                    network = em.ascend(network, pairs, 10)[0]
                experts.append(replace(expert, share=share, network=network))
        return experts

    def log_likelihoods(self, experts: list[Expert], series: _Series) -> Floats:
        """log P(next | previous) for each pair, with the marginal taking the remaining share."""
        total = math.log(1 - math.fsum(expert.share for expert in experts)) + series.tied
        usable = self._is_usable(series)
        for expert in experts:
            logs = expert.network.log_likelihoods(self._pairs(expert, series, usable))
            following = np.clip(series.values[1, usable], *self.body)
            logs += np.where(series.atoms[1, usable] < 0, np.log(expert.axis.slope(following)), 0)
            total[usable] = np.logaddexp(total[usable], math.log(expert.share) + logs)
        return total

    def _choose_axes(self, values: Floats) -> None:
        """The range without far outliers, and the axes worth trying on it."""
        sample = read_sample(values)[0] if len(values) else None
        groups = [] if sample is None else [island.sample for island in find_islands(sample)]
        groups = [group for group in groups if group.size >= COAST]
        if sample is None or not groups or groups[0].values[0] == groups[-1].values[-1]:
            self.body = (np.inf, np.inf)
            return
        sample = sample[
            (sample.values >= groups[0].values[0]) & (sample.values <= groups[-1].values[-1])
        ]
        cells = make_cells(sample, UNBOUNDED)
        self.body = float(cells.edges[0]), float(cells.edges[-1])
        axes = [plain_axis(sample, cells), *survey(sample, cells)[1]]
        self.axes = [axis.standardised(cells.edges, cells.counts)[0] for axis in axes]

    def _grow(self, axis: Axis, series: _Series) -> Iterator[_Candidate]:
        blank = Expert(1 - self.backoff, axis, self.body, em.EMPTY)
        pairs = self._pairs(blank, series, self._is_usable(series))
        for network, converged in em.grow(pairs, self.has_kernels):
            expert = replace(blank, network=network)
            links = np.minimum(network.joint * len(pairs.previous), 1).sum()
            charge = PARAMETER_COST * (network.freedoms + links) + 2.5 * (axis.warp != "line")
            yield _Candidate(
                float(self.log_likelihoods([expert], series).sum() - charge), expert, converged
            )

    def _is_usable(self, series: _Series) -> np.ndarray:
        is_inside = (series.values >= self.body[0]) & (series.values <= self.body[1])
        usable: np.ndarray = (is_inside | (series.atoms >= 0)).all(axis=0) & np.isfinite(
            self.body[0]
        )
        return usable

    def _pairs(self, expert: Expert, series: _Series, usable: np.ndarray) -> em.Pairs:
        # An atom may lie anywhere, and must not drag the kernels' slopes.
        previous, following = expert.place(np.clip(series.values[:, usable], *self.body))
        moves = np.abs(following - previous)
        typical_move = float(np.median(moves[moves > 0])) if moves.any() else 1.0
        middle = expert.axis.inverse(np.zeros(1))
        least = max(
            1e-3 * typical_move, 0.5 * self.step * float(np.max(expert.axis.slope(middle))), 1e-7
        )
        return em.Pairs(previous, following, *series.atoms[:, usable], self.atoms, least)
