"""The steps of a separation, from a user's table to the result."""

from numbers import Integral
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats, Ints
from densio.batch.options import Progress, section
from densio.separation.arrangement import arrange, count_sources
from densio.separation.linear import Unmixed, unmix
from densio.separation.nonlinear import find_warps
from densio.separation.notes import describe, describe_warps
from densio.separation.recording import Recording, as_table, tidy
from densio.separation.result import Separation
from densio.separation.signals import LARGEST
from densio.separation.warps import STRAIGHT, Warp, warp_columns

SOLVERS = ("newton", "steepest")
MIXINGS = ("linear", "post-nonlinear")
WARPS_SHARE, SOLVED_SHARE = 0.8, 0.95  # Of the progress.


def separate(
    X: ArrayLike,
    *,
    sources: int | None = None,
    solver: Literal["newton", "steepest"] = "newton",
    mixing: Literal["linear", "post-nonlinear"] = "linear",
    progress: Progress | None = None,
) -> Separation:
    """Find the independent sources that were mixed into the columns of X.

    It minimises the mutual information of the outputs y = W (x − mean), that is
    Σᵢ H(yᵢ) − log |det W|, and learns each output's density on the way.

    Args:
        X: One row for each sample and one column for each channel. NaN is a gap.
        sources: How many to keep. By default, all but copies and faint sensor noise.
        solver: "newton" is fast. "steepest" is the paper's eq. 16, on the MLP of `densio.fit`.
        mixing: "post-nonlinear" also undoes a monotonic distortion in each channel.
        progress: Called now and then with the share of the work that is done, from 0 to 1.

    >>> rng = np.random.default_rng(0)
    >>> hum, noise = np.sin(np.arange(2000) / 7), rng.laplace(size=2000)
    >>> found = separate(np.column_stack([3 * hum + noise, 2 * hum - noise]))
    >>> round(float(np.corrcoef(found.sources[:, 0], hum)[0, 1]), 4)
    1.0
    """
    table = as_table(X, check_size=True)
    _check_options(table.shape[1], sources, solver, mixing)
    progress = section(progress, 0, 1)
    recording = tidy(table)
    rows, warps, wanted, first = recording.values, None, sources, 0.0
    if mixing == "post-nonlinear":
        first = WARPS_SHARE
        straightening = find_warps(rows, sources, section(progress, 0, first))
        warps, wanted = straightening.warps, sources or straightening.sources
        if warps is None:
            recording.notes.append("No distortion was found, so the mixing was taken for linear.")
        else:
            rows = warp_columns(rows, warps).clip(-LARGEST, LARGEST)
        if not straightening.converged:
            recording.notes.append("The estimate of the distortion had not converged.")
    found = unmix(rows, wanted, solver, section(progress, first, SOLVED_SHARE))
    if sources is not None and sources > found.rank:
        raise ValueError(f"Cannot find {sources} sources: the channels hold only {found.rank}.")
    count = wanted or count_sources(found)
    if wanted is None and count < found.rank:
        found = unmix(rows, count, solver)  # Without the noise, weak sources are found too.
    kept, signs = arrange(found, count)
    result = _assemble(table, recording, warps, found, kept, signs)
    result.notes = recording.notes + describe(recording, found, kept, sources)
    if warps is not None:
        result.notes += describe_warps(recording, found, kept)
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
    table: Floats,
    recording: Recording,
    warps: list[Warp] | None,
    found: Unmixed,
    kept: Ints,
    signs: Floats,
) -> Separation:
    """The result in terms of all the input's rows and channels."""
    channels = table.shape[1]
    mixing, unmixing = np.zeros((channels, len(kept))), np.zeros((len(kept), channels))
    mean = np.zeros(channels)
    mean[recording.channels] = found.mean
    mixing[recording.channels] = found.mixing.take(kept, axis=1) * signs
    unmixing.T[recording.channels] = found.unmixing.take(kept, axis=0).T * signs
    if warps is not None:
        learned = dict(zip(recording.channels, warps, strict=True))
        warps = [learned.get(channel, STRAIGHT) for channel in range(channels)]
    result = Separation(
        mixing=mixing,
        unmixing=unmixing,
        mean=mean,
        converged=found.converged,
        iterations=found.iterations,
        dependence=found.dependence.among(kept).largest(),
        notes=[],
        fills=recording.fills,
        warps=warps,
    )
    result.sources = used = result.transform(table)
    result.used_rows = found.used
    if len(found.used) < len(table):
        result.used_rows = recording.rows[found.used]
        used = used[result.used_rows]
        result.spike_rows = np.delete(recording.rows, found.used)
    # The solvers work in single precision, which leaves the variances a little off 1.
    deviations = np.sqrt((used.T @ used).diagonal() / len(used))
    result.sources /= deviations
    result.unmixing /= deviations[:, None]
    result.mixing *= deviations
    return result
