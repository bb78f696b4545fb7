"""--plot: distributions and signals, drawn by matplotlib."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from densio.arrays import Floats
from densio.distributions import Distribution
from densio.distributions.plot import COLOUR
from densio_service.cli import charts
from densio_service.cli.failures import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SAMPLE_COLOUR = "#d4d8dd"
STYLE = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "savefig.dpi": 150,
}
PIXELS = 1200
MAX_SOURCES = 32


def draw_distribution(
    path: Path, title: str, distribution: Distribution, sample: Floats | None = None
) -> None:
    with _figure(path, height=4.5) as figure:
        axes = figure.subplots()
        axes.set_title(printable(title))
        if not charts.has_axis(distribution):
            _draw_bars(axes, distribution)
            return
        low, high = charts.span(distribution)
        axes.set_xlim(low, high)
        if sample is not None and charts.has_density(distribution):
            _draw_sample(axes, distribution, sample, low, high)
        distribution.plot(axes)


def draw_sources(path: Path, title: str, sources: Floats, rate: float | None) -> None:
    shown = sources.T[:MAX_SOURCES]
    clock = np.arange(len(sources)) / (rate or 1)
    with _figure(path, height=1 + 0.9 * len(shown)) as figure:
        rows: Sequence[Axes] = list(figure.subplots(len(shown), sharex=True, squeeze=False).flat)
        # Each run of samples is drawn as its extremes: the same picture, at any length.
        starts = np.arange(0, len(sources), max(len(sources) // (4 * PIXELS), 1))
        for index, (axes, source) in enumerate(zip(rows, shown, strict=True)):
            extremes = np.fmin.reduceat(source, starts), np.fmax.reduceat(source, starts)
            axes.plot(clock[starts].repeat(2), np.ravel(extremes, "F"), color=COLOUR, linewidth=0.6)
            axes.set(ylabel=f"source {index}", yticks=[], xlim=(0, clock[-1]))
        rows[0].set_title(printable(title))
        rows[-1].set_xlabel("seconds" if rate else "row")


@contextmanager
def _figure(path: Path, height: float) -> Iterator["Figure"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((8, height), layout="constrained")
        yield figure
        figure.savefig(path)


def _draw_bars(axes: "Axes", distribution: Distribution) -> None:
    values, masses = zip(*charts.likeliest(distribution), strict=True)
    names = [printable(charts.format_atom(value))[:40] for value in values]
    bars = axes.barh(range(len(names)), masses, tick_label=names, color=COLOUR)
    axes.bar_label(bars, fmt="{:.1%}", padding=3)
    axes.invert_yaxis()
    axes.set_xlabel("probability")


def _draw_sample(
    axes: "Axes", distribution: Distribution, sample: Floats, low: float, high: float
) -> None:
    """A histogram on the density's scale, so without the values that are atoms."""
    sample = sample[np.isfinite(sample)]
    rest = sample[~np.isin(sample, list(distribution.atoms))]
    edges = np.linspace(low, high, int(np.clip(2 * np.sqrt(len(rest)), 10, 120)))
    step = np.diff(np.unique(rest)).min(initial=np.inf)
    if (high - low) / PIXELS < step < np.inf:  # Rounded values need whole steps to a bin.
        width = step * np.ceil((edges[1] - edges[0]) / step)
        first = rest[0] - step / 2 - width * np.ceil((rest[0] - low) / width)
        edges = np.arange(first, high + width, width)
    heights = np.histogram(rest, edges)[0] / np.diff(edges) / len(sample)
    axes.stairs(heights, edges, fill=True, color=SAMPLE_COLOUR, label="sample")
