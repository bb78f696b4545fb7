"""The one JSON shape of a distribution, and the options that say where it is evaluated."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from densio import Distribution
from densio_service import limits
from densio_service.options import CommaSeparated, Options

Few = Field(max_length=limits.POINTS, fail_fast=True)
Numbers = Annotated[tuple[float, ...], Few, CommaSeparated]
Levels = Annotated[tuple[Annotated[float, Field(gt=0, lt=1)], ...], Few, CommaSeparated]


class Where(Options):
    x: Numbers = Field((), description="Points to evaluate at, instead of a grid.")
    points: int = Field(200, ge=2, le=limits.POINTS, description="The size of the grid.")
    q: Levels = Field((0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99), description="Quantile levels.")


class Atom(BaseModel):
    value: float | str
    probability: float


class Law(BaseModel):
    """A distribution: a density plus point masses. Over labels it has only `atoms`."""

    x: list[float]
    pdf: list[float] = Field(description="The density at each x, without the atoms.")
    cdf: list[float] = Field(description="P(X ≤ x), with the atoms.")
    atoms: list[Atom]
    mean: float | None
    std: float | None
    quantiles: dict[str, float] = Field(examples=[{"0.05": 20.1, "0.5": 21.5, "0.95": 22.8}])


def describe(law: Distribution, where: Where) -> dict[str, Any]:
    """A `Law`, as builtins."""
    atoms = [{"value": value, "probability": mass} for value, mass in law.atoms.items()]
    if not law.is_numeric:
        return {
            "mean": None,
            "std": None,
            "quantiles": {},
            "atoms": atoms,
            "x": [],
            "pdf": [],
            "cdf": [],
        }
    x = np.array(where.x) if where.x else law.grid(where.points)
    return {
        "mean": law.mean(),
        "std": law.std(),
        "quantiles": dict(zip(map(str, where.q), law.ppf(where.q).tolist(), strict=True)),
        "atoms": atoms,
        "x": x.tolist(),
        "pdf": np.nan_to_num(law.pdf(x)).tolist(),
        "cdf": law.cdf(x).tolist(),
    }
