"""Distributions and signals, drawn in characters."""

import math
from collections.abc import Callable

import numpy as np
from rich.text import Text

from densio.arrays import Floats
from densio.distributions import Distribution
from densio_service.cli.terminal import counted, facts, out, table

HEIGHT = 10
MAX_WIDTH = 100
BAR_WIDTH = 40
COLOUR = "cyan"
MAX_BARS = 16
MAX_BARS_BESIDE_A_CHART = 5
LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)

TAIL_MASS = 0.001
"""The mass of each tail that a chart leaves out."""

LONG_TAIL_MASS = 0.025
"""The most that a chart leaves out of a tail that would squash the rest."""


def distribution_parts(distribution: Distribution) -> list[Text]:
    """Bars for the distribution's atoms, a chart of the rest, and its moments and quantiles."""
    if not has_axis(distribution):
        parts = [_bars(distribution)]
    elif distribution.atoms and has_density(distribution):
        caption = Text(f"the other {percent(distribution.continuous_mass)}\n", "dim")
        parts = [_bars(distribution), Text.assemble(caption, _chart(distribution))]
    else:
        parts = [_chart(distribution)]
    return [*parts, _numbers(distribution)] if distribution.is_numeric else parts


def has_density(distribution: Distribution) -> bool:
    return distribution.continuous_mass > TAIL_MASS


def has_axis(distribution: Distribution) -> bool:
    """Whether the distribution is drawn along an axis, rather than as a bar for each atom."""
    return has_density(distribution) or (
        distribution.is_numeric and len(_atoms_in_span(distribution)) > MAX_BARS
    )


def span(distribution: Distribution) -> tuple[float, float]:
    """The range of x that is worth drawing."""
    levels = np.array([TAIL_MASS, LONG_TAIL_MASS, 1 - LONG_TAIL_MASS, 1 - TAIL_MASS])
    lowest, low, high, highest = distribution.ppf(levels).tolist()
    if low == high:  # One atom holds nearly all.
        grid = distribution.grid()
        lowest, highest = low, high = min(grid[0], low), max(grid[-1], high)
    low, high = max(lowest, low - (high - low)), min(highest, high + (high - low))
    margin = max((high - low) / 30, 256 * math.ulp(high))
    return low - margin, high + margin


def densities(distribution: Distribution, edges: Floats) -> Floats:
    """The mean density between each two edges. Unlike its values at points, it misses no peak."""
    atoms = distribution.atoms
    in_atoms = np.cumsum([0, *atoms.values()])[np.searchsorted(list(atoms), edges, "right")]
    return np.asarray(np.diff(distribution.cdf(edges) - in_atoms).clip(0) / np.diff(edges))


def format_atom(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def likeliest(distribution: Distribution) -> list[tuple[float | str, float]]:
    """The atoms that get a bar: numbers in their order, and labels by their mass."""
    most = MAX_BARS_BESIDE_A_CHART if has_density(distribution) else MAX_BARS
    atoms = sorted(distribution.atoms.items(), key=lambda atom: -atom[1])[:most]
    if not distribution.is_numeric:
        return atoms
    return sorted(atoms[:1] + [(value, mass) for value, mass in atoms[1:] if mass >= TAIL_MASS / 2])


def envelope(signal: Floats, width: int) -> Text:
    """A signal's size over time, on one line."""
    pieces = np.array_split(np.abs(signal), min(width, len(signal)))
    return _columns(np.array([np.nan_to_num(piece).max() for piece in pieces]), 1)


def _numbers(distribution: Distribution) -> Text:
    format_value = value_formatter(distribution)
    titles = ["mean", "std", *("median" if q == 0.5 else f"{q:.0%}" for q in LEVELS)]
    row = [
        format_value(distribution.mean()),
        f"{distribution.std():.4g}",
        *map(format_value, distribution.ppf(LEVELS)),
    ]
    across = table(titles, [row])
    fits = max(line.cell_len for line in across.split()) <= out.width
    return across if fits else facts(zip(titles, row, strict=True))


def _atoms_in_span(distribution: Distribution) -> Floats:
    (low, high), values = span(distribution), np.array(list(distribution.atoms))
    return values[(low <= values) & (values <= high)]


def _chart(distribution: Distribution) -> Text:
    width = min(out.width, MAX_WIDTH)
    edges = np.linspace(*span(distribution), width + 1)
    if has_density(distribution):
        heights = densities(distribution, edges)
    else:
        edges, heights = _atom_columns(distribution, edges)
    return Text("\n").join([_columns(heights, HEIGHT), _axis(edges[0], edges[-1], len(heights))])


def _atom_columns(distribution: Distribution, edges: Floats) -> tuple[Floats, Floats]:
    """Edges that suit the atoms' spacing, and the mass of the largest atom between each two."""
    values, width = _atoms_in_span(distribution), len(edges) - 1
    step = np.diff(values).min()
    steps = round(min((values[-1] - values[0]) / step, width)) + 1
    if each := width // steps:  # Whole columns to a step, so that the gaps are even.
        edges = values[0] + step / each * (np.arange(steps * each + 1) - each // 2 - 0.5)
    heights = np.zeros(len(edges) - 1)
    np.maximum.at(heights, np.searchsorted(edges[1:-1], values), distribution.pmf(values))
    return edges, heights


def _columns(heights: Floats, rows: int) -> Text:
    """A column of blocks for each height, in eighths of a row. The tallest fills all the rows."""
    blocks = " ..::||##" if out.options.ascii_only else " ▁▂▃▄▅▆▇█"
    eighths = np.ceil(heights / (heights.max() or 1) * 8 * rows - 0.1).astype(int)
    lines = [(eighths - 8 * row).clip(0, 8) for row in reversed(range(rows))]
    return Text("\n".join("".join(blocks[i] for i in line).rstrip() for line in lines), COLOUR)


def _axis(low: float, high: float, width: int) -> Text:
    """A rule with ticks at round numbers, as many as their labels leave room for."""
    rule, tick = "-+" if out.options.ascii_only else "─┬"
    unit = 10.0 ** math.floor(math.log10((high - low) / width))
    for step in unit * np.outer([1, 10, 100, 1000], [1, 2, 5]).ravel():
        ticks = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
        labels = [rounded(x, step) for x in ticks]
        if max(map(len, labels), default=0) + 6 <= width * step / (high - low):
            break
    line, under = [rule] * width, ""
    for x, label in zip(ticks, labels, strict=True):
        column = min(int((x - low) / (high - low) * width), width - 1)
        line[column] = tick
        start = column - len(label) // 2
        if start >= len(under) and start + len(label) <= width:
            under = under.ljust(start) + label
    return Text.assemble(("".join(line), "dim"), "\n", under)


def _bars(distribution: Distribution) -> Text:
    atoms = likeliest(distribution)
    tallest, block = max(mass for _, mass in atoms), "#" if out.options.ascii_only else "■"
    rows = [(format_atom(value), mass) for value, mass in atoms]
    if hidden := len(distribution.atoms) - len(atoms):
        rows.append(
            (counted(hidden, "other"), sum(distribution.atoms.values()) - sum(dict(atoms).values()))
        )
    width = min(BAR_WIDTH, out.width // 3) / max(tallest, rows[-1][1])
    return table(
        ["exactly" if has_density(distribution) else "value", "chance", ""],
        [(name, percent(mass), Text(block * round(mass * width), COLOUR)) for name, mass in rows],
        align="<><",
    )


def percent(fraction: float) -> str:
    if fraction < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= fraction < 1 else f"{fraction:.1%}"


def value_formatter(distribution: Distribution) -> Callable[[float], str]:
    """Formats values with as many digits as tell this distribution's quantiles apart."""
    low, high = distribution.ppf([0.25, 0.75])
    spread = (high - low) or distribution.std()

    def format_value(x: float) -> str:
        is_exact = x in distribution.atoms and not distribution.continuous_mass
        return format_atom(x) if is_exact else rounded(x, spread / 100)

    return format_value


def rounded(x: float, step: float) -> str:
    """x, to the decimal place of `step`."""
    if not (step > 0 and math.isfinite(x + step)):
        return f"{x:.15g}"
    places = -math.floor(math.log10(step) + 1e-9)
    if -7 <= places <= 7 and abs(x) < 1e15:
        return f"{x:z.{max(places, 0)}f}"
    digits = math.floor(math.log10(abs(x) or step)) + 1 + places
    return f"{x:z.{min(max(digits, 1), 17)}g}"
