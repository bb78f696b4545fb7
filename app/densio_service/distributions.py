"""The one JSON shape of a distribution, and the options that say where it is evaluated."""

import functools
import sys
from typing import Annotated, Any

import numpy as np
import orjson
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
    fields = _evaluate(law, where)
    return fields | {name: fields[name].tolist() for name in ("x", "pdf", "cdf")}


def to_json(law: Distribution, where: Where, heading: dict[str, Any]) -> bytes:
    """The `heading` and a `Law`, as one object. No float is made for each point, so it is quick."""
    return orjson.dumps(heading | _evaluate(law, where), option=orjson.OPT_SERIALIZE_NUMPY)


def _evaluate(law: Distribution, where: Where) -> dict[str, Any]:
    atoms = [{"value": value, "probability": mass} for value, mass in law.atoms.items()]
    if not law.is_numeric:
        curves = dict.fromkeys(("x", "pdf", "cdf"), np.zeros(0))
        return {"mean": None, "std": None, "quantiles": {}, "atoms": atoms} | curves
    if where.x:
        x = np.array(where.x)
        pdf, cdf = law.pdf(x), law.cdf(x)
    else:
        x, pdf, cdf = law.curves(where.points)
    return {
        "mean": law.mean(),
        "std": law.std(),
        "quantiles": dict(zip(_names(where.q), law.ppf(where.q).tolist(), strict=True)),
        "atoms": atoms,
        "x": x,
        "pdf": np.minimum(pdf, sys.float_info.max),  # JSON has no infinity.
        "cdf": cdf,
    }


@functools.lru_cache(maxsize=8)
def _names(levels: tuple[float, ...]) -> list[str]:
    """Cached, because nearly every request asks for the same few levels."""
    return [str(level) for level in levels]
