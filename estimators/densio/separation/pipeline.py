"""The steps of a separation, from a user's table to the result."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from densio.separation.linear import Progress, unmix
from densio.separation.recording import as_table, tidy
from densio.separation.result import Separation


def separate(
    X: ArrayLike,
    *,
    sources: int | None = None,
    solver: Literal["newton", "steepest"] = "newton",
    mixing: Literal["linear", "post-nonlinear"] = "linear",
    progress: Progress | None = None,
) -> Separation:
    """Find the independent sources that were mixed into the columns of X."""
    if solver != "newton" or mixing != "linear":
        raise ValueError("Only solver='newton' with mixing='linear' is available.")
    table = as_table(X, check_size=True)
    recording = tidy(table)
    found = unmix(recording.values, sources, solver, progress or (lambda share: None))
    unmixing = np.zeros((len(found.unmixing), table.shape[1]))
    mean = np.zeros(table.shape[1])
    unmixing[:, recording.channels], mean[recording.channels] = found.unmixing, found.mean
    result = Separation(
        mixing=np.linalg.pinv(unmixing)[:, :sources],
        unmixing=unmixing[:sources],
        mean=mean,
        converged=found.converged,
        iterations=found.iterations,
        dependence=found.dependence.largest(),
        notes=recording.notes,
        fill_channels=recording.fill_channels,
    )
    result.sources = result.transform(table)
    return result
