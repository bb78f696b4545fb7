"""What each kind of job takes, computes and answers.

A kind is an entry of `KINDS`, its name in `schema.jobs`, and its options in `densio.options`. The
queue, the stores, the worker and the client need nothing more.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray
from pydantic import Field, field_validator

import densio
from densio import options as library
from densio.progress import Progress, section
from densio_service.distributions import GridOptions, describe
from densio_service.jobs.options import with_fields_of
from densio_service.jobs.store import SOURCES, Arrays
from densio_service.options import CommaSeparated, Options
from densio_service.schema import Json
from densio_service.schema.jobs import FitMethod, Kind

SEPARATED = 0.8
"""A separation's progress once it has the sources. The rest is fitting their densities."""

CORRELATION_DRAWS = 20_000
"""From a joint fit. Their correlations are within about 0.01 of its own."""


@dataclass(frozen=True)
class JobKind:
    options: frozenset[str]
    """The keywords that `estimate` takes."""
    check_shape: Callable[[tuple[int, ...]], None]
    """Raises ValueError for values that cannot be right, before the job is queued."""
    estimate: Callable[[NDArray[Any], Json, Progress], Any]
    """From the values and the options, the library's model."""
    result: Callable[[Any], Json]
    """From the model, the job's `result`."""
    warm_up_shape: tuple[int, ...]
    """Of the random values on which a worker compiles the estimator."""
    arrays: Callable[[Any], Arrays] = lambda model: {}
    """From the model, the arrays to keep beside it, by their names in `store.OUTPUTS`."""


@with_fields_of(library.FitOptions, library.TransitionOptions)
class FitOptions(Options):
    """Of `POST /v1/fits` and `densio fit`, whichever kind of fit they lead to."""

    method: FitMethod = Field(
        "auto", description="transition fits each value's distribution given the one before."
    )

    @field_validator("bounds", mode="before", check_fields=False)
    @classmethod
    def _read_bounds(cls, given: object) -> object:
        """In a query they are `0,1`, or `0,` for no upper bound."""
        bounds = CommaSeparated.func(given)  # type: ignore[call-arg]
        return [None if x == "" else x for x in bounds] if isinstance(bounds, list) else bounds


@with_fields_of(library.SeparationOptions)
class SeparationOptions(Options):
    """Of `POST /v1/separations` and `densio separate`."""


def choose_fit(options: Json, has_rows: bool = False) -> tuple[Kind, Json]:
    """The kind of fit that `FitOptions` and the data ask for, and the options left for it."""
    if options.get("method") == "transition":
        return "transition", {name: options[name] for name in options if name != "method"}
    return "joint" if has_rows else "fit", options


def may_be_joint(options: Json) -> bool:
    """Whether `FitOptions` leave it to the data if a fit is of one column or of several."""
    return options.keys() <= {"method"} and options.get("method") != "transition"


def _check_column(shape: tuple[int, ...]) -> None:
    if len(shape) != 1 or not shape[0]:
        raise ValueError(f"A fit takes one column of values, not an array of shape {shape}.")


def _check_rows(shape: tuple[int, ...]) -> None:
    from densio.batch.joint.fitting import check_shape  # It loads numba.

    try:
        check_shape(shape)
    except ValueError as error:
        raise ValueError(f"{error} Of a table, choose some with `columns`.") from None


def _check_recording(shape: tuple[int, ...]) -> None:
    from densio.separation import check_shape  # It loads numba.

    if len(shape) != 2:
        raise ValueError(f"Separation takes rows of channels, not the shape {shape}.")
    check_shape(*shape)


def _evaluated(distribution: densio.Distribution) -> Json:
    return asdict(describe(distribution, GridOptions()))


def describe_joint(joint: "densio.JointFit") -> Json:
    """Each column's distribution, and their rank correlations, of which a constant has none."""
    draws = joint.rvs(CORRELATION_DRAWS, random_state=0).T
    ranks = [
        s.searchsorted(x) + s.searchsorted(x, "right")
        for x, s in zip(draws, np.sort(draws), strict=True)
    ]
    with np.errstate(invalid="ignore"):
        correlations = np.corrcoef(ranks).round(3).tolist()
    return {
        "columns": joint.columns,
        "marginals": [_evaluated(joint.marginal(name)) for name in joint.columns],
        "correlations": [[None if math.isnan(r) else r for r in row] for row in correlations],
        "fit": joint.summary(),
    }


def _separation_result(found: "densio.Separation") -> Json:
    densities = [_evaluated(density) for density in found.densities]
    return found.summary() | {"rows": len(found.sources), "densities": densities}


KINDS: dict[Kind, JobKind] = {
    "fit": JobKind(
        options=library.FitOptions.__optional_keys__ | {"method", "weights"},
        check_shape=_check_column,
        estimate=lambda x, options, progress: densio.fit(x, progress=progress, **options),
        result=lambda fit: _evaluated(fit) | {"fit": fit.summary()},
        warm_up_shape=(600,),
    ),
    "transition": JobKind(
        options=library.TransitionOptions.__optional_keys__,
        check_shape=_check_column,
        estimate=lambda x, options, progress: densio.fit_transition(
            x, progress=progress, **options
        ),
        result=lambda fit: _evaluated(fit.marginal) | {"fit": fit.summary()},
        warm_up_shape=(600,),
    ),
    "joint": JobKind(
        options=frozenset({"method", "columns"}),
        check_shape=_check_rows,
        estimate=lambda x, options, progress: densio.fit_joint(x, progress=progress, **options),
        result=describe_joint,
        warm_up_shape=(600, 2),
    ),
    "separation": JobKind(
        options=library.SeparationOptions.__optional_keys__ | {"channels"},
        check_shape=_check_recording,
        estimate=lambda x, options, progress: densio.separate(
            x, progress=section(progress, 0, SEPARATED), **options
        ),
        result=_separation_result,
        warm_up_shape=(600, 2),
        arrays=lambda found: {SOURCES: found.sources},
    ),
}
