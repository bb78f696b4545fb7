"""Evaluates a distribution for a reply, at the points and levels that the request asks for."""

import functools
import sys
from typing import Annotated

import numpy as np
from pydantic import Field

from densio import Distribution
from densio_service import limits
from densio_service.options import CommaSeparated, Options
from densio_service.schema.views import Atom, EvaluatedDistribution

Bounded = Field(max_length=limits.POINTS, fail_fast=True)
Numbers = Annotated[tuple[float, ...], Bounded, CommaSeparated]
Levels = Annotated[tuple[Annotated[float, Field(gt=0, lt=1)], ...], Bounded, CommaSeparated]


class LevelOptions(Options):
    q: Levels = Field((0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99), description="Quantile levels.")


class GridOptions(LevelOptions):
    x: Numbers = Field((), description="Points to evaluate at, instead of a grid.")
    points: int = Field(200, ge=2, le=limits.POINTS, description="The size of the grid.")


def describe(distribution: Distribution, grid: GridOptions) -> EvaluatedDistribution:
    atoms = [Atom(value, mass) for value, mass in distribution.atoms.items()]
    if not distribution.is_numeric:
        return EvaluatedDistribution(None, None, {}, atoms, x=[], pdf=[], cdf=[])
    if grid.x:
        x = np.array(grid.x)
        pdf, cdf = distribution.pdf(x), distribution.cdf(x)
    else:
        x, pdf, cdf = distribution.curves(grid.points)
    return EvaluatedDistribution(
        mean=distribution.mean(),
        std=distribution.std(),
        quantiles=dict(zip(as_keys(grid.q), distribution.ppf(grid.q).tolist(), strict=True)),
        atoms=atoms,
        x=x.tolist(),
        pdf=np.minimum(pdf, sys.float_info.max).tolist(),  # JSON has no infinity.
        cdf=cdf.tolist(),
    )


@functools.lru_cache(maxsize=8)
def as_keys(levels: tuple[float, ...]) -> list[str]:
    """Cached, because nearly every request asks for the same few levels."""
    return [str(level) for level in levels]
