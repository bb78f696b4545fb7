"""What a separation found, and how to apply it to other rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats, Ints
from densio.batch import Fit, fit, serialisation
from densio.separation.nonlinear.warps import Warp, warp_columns
from densio.separation.phrases import counted
from densio.separation.preprocess.fills import Fill
from densio.separation.preprocess.recording import as_table
from densio.separation.signals import blocks
from densio.tables import names_of, read_rows

FORMAT = "densio.Separation"


class SeparationRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is saved of a separation."""

    mixing: np.ndarray
    unmixing: np.ndarray
    mean: np.ndarray
    converged: bool
    iterations: int
    dependence: float
    notes: list[str]
    fills: list[Fill]
    warps: list[Warp] | None
    channels: list[str] | None = None

    def __post_init__(self) -> None:
        shape = self.mixing.shape
        if len(shape) != 2 or self.unmixing.shape != shape[::-1] or self.mean.shape != shape[:1]:
            raise ValueError("the shapes of mixing, unmixing and mean disagree")
        if not all(0 <= channel < len(self.mean) for channel, _ in self.fills):
            raise ValueError("a fill value names a channel that does not exist")
        if self.warps is not None and len(self.warps) != len(self.mean):
            raise ValueError("it needs one warp for each channel")
        if self.channels is not None and len(self.channels) != len(self.mean):
            raise ValueError("it needs one name for each channel")
        if not all(warp.curvatures() for warp in self.warps or []):
            raise ValueError("a warp does not rise")


@dataclass(eq=False, repr=False)
class Separation:
    """Independent sources, and the maps between them and the channels.

    sources = (X − mean) @ unmixing.T and X ≈ sources @ mixing.T + mean. After a post-nonlinear
    separation, X stands for the channels as transformed by `warps`.

    Attributes:
        sources: One row for each input row, strongest source first. Over the rows that were used,
            each has mean 0 and variance 1. A row with a gap is all NaN.
        mixing: Channels × sources.
        unmixing: Sources × channels. A channel that was left out has a column of zeros.
        mean: Of each channel, over the rows that were used.
        channels: Their names, or None if they have none.
        converged: Whether the solver settled, on sources that are independent and can be told
            apart. If not, the notes say why.
        iterations: How many steps the solver took.
        dependence: The mutual information of the most dependent pair of sources, in nats.
        notes: What was done about untidy input, and what to beware of.
        used_rows: The rows that the separation was learned from.
        spike_rows: The rows that were left out as faults. Their sources show the fault.
        fills: Pairs of a channel and a value, such as −9999, that means a gap there.
        warps: For each channel, the function that undoes its distortion; None if linear.
    """

    mixing: Floats
    unmixing: Floats
    mean: Floats
    converged: bool
    iterations: int
    dependence: float
    notes: list[str]
    fills: list[Fill] = field(default_factory=list)
    warps: list[Warp] | None = None
    channels: list[str] | None = None
    sources: Floats = field(default_factory=lambda: np.empty((0, 0)))
    used_rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    spike_rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @cached_property
    def densities(self) -> list[Fit]:
        """The density of each source, fitted on first use to the rows that were used."""
        if len(self.sources) == 0:
            raise ValueError("A stored separation has no sources: fit the result of transform.")
        return [fit(source[self.used_rows]) for source in self.sources.T]

    def transform(self, X: ArrayLike) -> Floats:
        """The sources of these rows of channels. A row with a gap gives a row of NaN.

        A DataFrame's columns are taken by name if it has all the channels, and else by position.
        """
        names = [str(name) for name in names_of(X) or ()]
        if self.channels and names != self.channels and set(self.channels) <= set(names):
            X = read_rows(X, self.channels)
        table = _with_columns(X, len(self.mean), "channels")
        sources = np.empty((len(table), len(self.unmixing)))
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(table):
                self._unmix(table[block], sources[block])
        return sources

    def inverse_transform(self, S: ArrayLike) -> Floats:
        """The channels that these rows of sources make. Zero a column to remove that source."""
        sources = _with_columns(S, len(self.unmixing), "sources")
        with np.errstate(invalid="ignore", over="ignore"):
            table = sources @ self.mixing.T
            table += self.mean
            if self.warps is not None:
                table = warp_columns(table, [warp.inverse() for warp in self.warps])
        return table

    def summary(self) -> dict[str, Any]:
        """The matrices and the diagnostics, in the types of strict JSON."""
        return {
            "model": "linear" if self.warps is None else "post-nonlinear",
            "channels": self.channels,
            "mixing": self.mixing.tolist(),
            "unmixing": self.unmixing.tolist(),
            "mean": self.mean.tolist(),
            "converged": self.converged,
            "iterations": self.iterations,
            "dependence": self.dependence,
            "notes": list(self.notes),
        }

    def to_json(self) -> str:
        """All that `transform` and `inverse_transform` need; not the sources."""
        fields = {name: getattr(self, name) for name in SeparationRecord.__struct_fields__}
        return serialisation.dump(FORMAT, SeparationRecord(**fields))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Open what `to_json` wrote, in this release or an earlier one."""
        return cls(**msgspec.structs.asdict(serialisation.load(FORMAT, text, SeparationRecord)))

    def __repr__(self) -> str:
        channels, sources = self.mixing.shape
        shape = f"{counted(sources, 'source')} from {channels} channels"
        return f"Separation({shape}, converged={self.converged})"

    def _unmix(self, rows: Floats, sources: Floats) -> None:
        """Fill `sources` from one block of rows."""
        centred = (rows if self.warps is None else warp_columns(rows, self.warps)) - self.mean
        for channel, value in self.fills:
            centred[rows[:, channel] == value, channel] = np.nan
        np.matmul(centred, self.unmixing.T, out=sources)
        if not np.isfinite(sources).all():
            centred[:, ~self.unmixing.any(axis=0)] = 0  # A gap in an unused channel is no loss.
            np.matmul(centred, self.unmixing.T, out=sources)
            sources[~np.isfinite(sources).all(axis=1)] = np.nan


def _with_columns(values: ArrayLike, columns: int, meaning: str) -> Floats:
    table = as_table(values)
    if table.shape[1] != columns:
        raise ValueError(f"Each row needs {columns} {meaning}, but these have {table.shape[1]}.")
    return table
