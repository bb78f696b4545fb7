"""What each kind of job computes. This runs in a worker process."""

import functools
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict

import densio
from densio_service.distributions import GridOptions, describe
from densio_service.jobs.store import MODEL, RESULT, SOURCES, VALUES, WEIGHTS, Kind

Json = dict[str, Any]
Progress = Callable[[float], None]
Task = Callable[[Path, Json, Progress], tuple[Json, str]]
"""Takes the job's folder, its options and a callback. Returns its result and its saved model."""

SOLVING_SHARE = 0.8
"""The share of a separation's progress that is solving. The rest is fitting the densities."""


def run(kind: Kind, folder: Path, options: Json, progress: Progress) -> None:
    result, model = TASKS[kind](folder, options, progress)
    (folder / MODEL).write_text(model, encoding="utf-8")
    (folder / RESULT).write_bytes(msgspec.json.encode(result))


def _fit(folder: Path, options: Json, progress: Progress) -> tuple[Json, str]:
    weights = np.load(folder / WEIGHTS) if (folder / WEIGHTS).exists() else None
    fit = densio.fit(np.load(folder / VALUES), weights=weights, progress=progress, **options)
    return asdict(describe(fit, GridOptions())) | {"fit": fit.summary()}, fit.to_json()


def _transition(folder: Path, options: Json, progress: Progress) -> tuple[Json, str]:
    fit = densio.fit_transition(np.load(folder / VALUES), progress=progress, **options)
    return asdict(describe(fit.marginal, GridOptions())) | {"fit": fit.summary()}, fit.to_json()


def _separation(folder: Path, options: Json, progress: Progress) -> tuple[Json, str]:
    separation = densio.separate(
        np.load(folder / VALUES), progress=lambda share: progress(SOLVING_SHARE * share), **options
    )
    np.save(folder / SOURCES, separation.sources)
    densities = [describe(density, GridOptions()) for density in separation.densities]
    found = {"rows": len(separation.sources), "densities": densities}
    return separation.summary() | found, separation.to_json()


TASKS: dict[Kind, Task] = {"fit": _fit, "transition": _transition, "separation": _separation}


@functools.cache
def rehearse(kind: Kind) -> None:
    """Run a small job of this kind, which compiles or loads its kernels."""
    values = np.random.default_rng(0).exponential(size=(600, 2) if kind == "separation" else 600)
    with TemporaryDirectory() as folder:
        np.save(Path(folder, VALUES), values)
        run(kind, Path(folder), {}, lambda _: None)
