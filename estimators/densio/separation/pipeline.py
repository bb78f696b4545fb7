"""The steps of a separation, from a user's table to the result."""

from collections.abc import Sequence
from numbers import Integral
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats
from densio.options import Mixing, Solver
from densio.progress import Progress, section, unreported
from densio.separation.linear.unmixing import Unmixed, unmix
from densio.separation.nonlinear.inversion import find_warps
from densio.separation.nonlinear.warps import IDENTITY, Warp
from densio.separation.notes import describe, describe_warps, has_converged
from densio.separation.ordering import count_sources, select_and_order
from densio.separation.preprocess.recording import Recording, as_table, channel_names, drop_unusable
from densio.separation.result import Separation

SOLVERS = get_args(Solver)
MIXINGS = get_args(Mixing)

PROGRESS_WHEN_INVERTED = 0.8
PROGRESS_WHEN_SOLVED = 0.95


def separate(
    X: ArrayLike,
    *,
    sources: int | None = None,
    solver: Solver = "newton",
    mixing: Mixing = "linear",
    channels: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Separation:
    """Find the independent sources that were mixed into the columns of X.

    It minimises the mutual information of the outputs y = W (x − mean), that is
    Σᵢ H(yᵢ) − log |det W|, and learns each output's density on the way. Where the rows depend
    on time, it separates their differences too, so give them in order.

    Args:
        X: One row for each sample and one column for each channel. NaN is a gap.
        sources: How many to keep. By default, all but copies and faint sensor noise.
        solver: "newton" is fast. "steepest" is the paper's eq. 16, on the MLP of `densio.fit`.
        mixing: "post-nonlinear" also undoes a monotonic distortion in each channel.
        channels: Their names, for the result and its notes. By default, a DataFrame's.
        progress: Called now and then with the fraction of the work that is done, from 0 to 1.

    >>> rng = np.random.default_rng(0)
    >>> hum, noise = np.sin(np.arange(2000) / 7), rng.laplace(size=2000)
    >>> found = separate(np.column_stack([3 * hum + noise, 2 * hum - noise]))
    >>> round(float(np.corrcoef(found.sources[:, 0], hum)[0, 1]), 4)
    1.0
    """
    table = as_table(X, check_size=True)
    _check_options(table.shape[1], sources, solver, mixing)
    progress = progress or unreported
    recording = drop_unusable(table, channel_names(X, channels, table.shape[1]))
    if mixing == "linear":
        inversion, rows, wanted = None, recording.values, sources
        solving = section(progress, 0, PROGRESS_WHEN_SOLVED)
    else:
        inversion = find_warps(
            recording.values, sources, section(progress, 0, PROGRESS_WHEN_INVERTED)
        )
        rows, wanted = inversion.apply(recording.values), sources or inversion.sources
        solving = section(progress, PROGRESS_WHEN_INVERTED, PROGRESS_WHEN_SOLVED)

    found = unmix(rows, wanted, solver, solving)
    if sources is not None and sources > found.rank:
        raise ValueError(f"Cannot find {sources} sources: the channels hold only {found.rank}.")
    count = wanted or count_sources(found)
    if wanted is None and count < found.rank:
        found = unmix(rows, count, solver)  # Without the noise, weak sources are found too.
    found = select_and_order(found, count)

    notes, warps = recording.notes + describe(recording, found, sources), None
    if inversion is not None:
        notes += describe_warps(recording, inversion, found)
        warps = inversion.warps
    result = _assemble(table, recording, found, warps, notes)
    progress(1.0)
    return result


def _check_options(channels: int, sources: object, solver: str, mixing: str) -> None:
    if solver not in SOLVERS:
        raise ValueError(f"The solver must be one of {SOLVERS}, not {solver!r}.")
    if mixing not in MIXINGS:
        raise ValueError(f"The mixing must be one of {MIXINGS}, not {mixing!r}.")
    if sources is None:
        return
    if isinstance(sources, bool) or not isinstance(sources, Integral):
        raise ValueError(f"The number of sources must be a whole number, not {sources!r}.")
    if not 1 <= int(sources) <= channels:
        raise ValueError(f"{channels} channels can give 1 to {channels} sources, not {sources}.")


def _assemble(
    table: Floats, recording: Recording, found: Unmixed, warps: list[Warp] | None, notes: list[str]
) -> Separation:
    """The result in terms of all the table's rows and channels, not only the recording's."""
    channels, sources = table.shape[1], len(found.unmixing)
    mixing, unmixing = np.zeros((channels, sources)), np.zeros((sources, channels))
    mean = np.zeros(channels)
    mixing[recording.channels] = found.mixing
    unmixing[:, recording.channels] = found.unmixing
    mean[recording.channels] = found.mean
    if warps is not None:
        learned = dict(zip(recording.channels, warps, strict=True))
        warps = [learned.get(channel, IDENTITY) for channel in range(channels)]
    result = Separation(
        mixing=mixing,
        unmixing=unmixing,
        mean=mean,
        converged=has_converged(found),
        iterations=found.iterations,
        dependence=found.dependence.largest(),
        notes=notes,
        fills=recording.fills,
        warps=warps,
        channels=recording.names,
        used_rows=recording.rows[found.used],
    )
    if len(found.used) < len(recording.rows):
        result.spike_rows = np.delete(recording.rows, found.used)
    result.sources = result.transform(table)
    rescale(result)
    return result


def rescale(result: Separation) -> None:
    """Make each variance exactly 1, which the solvers' single precision does not."""
    used = result.sources
    if len(result.used_rows) < len(used):
        used = used[result.used_rows]
    deviations = np.sqrt((used.T @ used).diagonal() / len(used))
    result.sources /= deviations
    result.unmixing /= deviations[:, None]
    result.mixing *= deviations
