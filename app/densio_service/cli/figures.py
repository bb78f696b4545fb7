"""--plot: distributions and signals, drawn by matplotlib."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from densio.arrays import Floats
from densio.distributions import Distribution
from densio.distributions.plot import COLOUR
from densio_service.cli import charts
from densio_service.cli.failures import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from densio import JointFit
    from densio_service.cli.band import Band

SAMPLE_COLOUR = "#d4d8dd"
STYLE = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "date.converter": "concise",
    "savefig.dpi": 150,
}
PIXELS = 1200
MAX_SOURCES = 32
PAIR_DRAWS = 200_000
PAIR_POINTS = 1000
PAIR_CELLS = 80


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


def draw_pairs(path: Path, title: str, joint: "JointFit", sample: Floats | None = None) -> None:
    """Each column's distribution, and under them each pair's, over some of the sample's rows."""
    names, size = joint.columns, len(joint.columns)
    marginals = [joint.marginal(name) for name in names]
    spans = [charts.span(marginal) for marginal in marginals]
    draws = joint.rvs(PAIR_DRAWS, random_state=0)
    inches = max(7, 1.5 * size)
    with _figure(path, height=inches, width=inches) as figure:
        figure.suptitle(printable(title))
        grid = figure.add_gridspec(size, size)
        for row, column in np.transpose(np.tril_indices(size)).tolist():
            axes = figure.add_subplot(grid[row, column], xlim=spans[column])
            if row == column:
                _draw_marginal(axes, marginals[row], spans[row])
            else:
                if sample is not None:
                    points = sample[:: len(sample) // PAIR_POINTS + 1, [column, row]].T
                    axes.plot(*points, ".", color="#8a929c", markersize=1.5, rasterized=True)
                _draw_regions(axes, draws[:, [column, row]], [spans[column], spans[row]])
            axes.locator_params(nbins=3)
            axes.tick_params(labelbottom=row == size - 1, labelleft=column == 0 < row, labelsize=8)
            if row == size - 1:
                axes.set_xlabel(printable(str(names[column]))[:20])
            if column == 0 < row:
                axes.set_ylabel(printable(str(names[row]))[:20])
        figure.supxlabel("Shaded: where the fit puts 50%, 90% and 99% of the rows", fontsize=9)


def draw_band(path: Path, title: str, band: "Band") -> None:
    def placed(positions: Floats) -> Any:
        return positions if band.zone is None else [*map(band.moment, positions.tolist())]

    with _figure(path, height=4.5) as figure:
        axes, ahead = figure.subplots(), placed(band.ahead)
        lowest, low, median, high, highest = band.quantiles
        axes.plot(placed(band.past), band.readings, color="black", linewidth=0.8, label="readings")
        axes.plot(ahead, median, color=COLOUR, label="median")
        axes.fill_between(ahead, low, high, color=COLOUR, alpha=0.3, lw=0, label="50%")
        axes.fill_between(ahead, lowest, highest, color=COLOUR, alpha=0.15, lw=0, label="90%")
        axes.set(title=printable(title), xlabel=str(band.zone or "readings after the newest"))
        axes.legend()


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
def _figure(path: Path, height: float, width: float = 8) -> Iterator["Figure"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(path)


def _draw_marginal(axes: "Axes", distribution: Distribution, span: tuple[float, float]) -> None:
    """As the mass in each cell, which puts atoms and density on one scale."""
    edges = np.linspace(*span, PAIR_CELLS + 1)
    axes.stairs(np.diff(distribution.cdf(edges)), edges, fill=True, color=COLOUR, alpha=0.7)
    axes.yaxis.set_visible(False)
    axes.spines.left.set_visible(False)


def _draw_regions(axes: "Axes", draws: Floats, spans: Sequence[tuple[float, float]]) -> None:
    """The fit's densest regions, from its draws, since a density alone would not show atoms."""
    from scipy.ndimage import gaussian_filter

    counts, x, y = np.histogram2d(draws[:, 0], draws[:, 1], PAIR_CELLS, spans)
    heights = gaussian_filter(counts, 0.8)
    falling = np.sort(heights, axis=None)[::-1]
    ranks = falling.cumsum().searchsorted(np.array([0.99, 0.9, 0.5]) * falling.sum())
    centres = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
    for level in falling[ranks]:
        axes.contourf(*centres, heights.T, [level, np.inf], colors=COLOUR, alpha=0.25, zorder=3)
    axes.set(xlim=spans[0], ylim=spans[1])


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
