"""Distributions and signals, drawn in characters."""

import math
from collections.abc import Callable

import numpy as np
from rich.text import Text

from densio.arrays import Floats
from densio.distributions import Distribution
from densio_service.cli.terminal import counted, facts, out, table

HEIGHT, WIDEST, BAR_WIDTH, COLOUR = 10, 100, 40, "cyan"
MOST_BARS, MOST_BARS_BESIDE_A_CHART = 16, 5
LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)

OFF_CHART, FAR_OFF_CHART = 0.001, 0.025
"""The mass of each tail that is not drawn: the first, unless the tail would squash the rest."""


def law_parts(law: Distribution) -> list[Text]:
    """Bars for the law's atoms, a chart of the rest, and its moments and quantiles."""
    if not is_spread(law):
        parts = [_bars(law)]
    elif law.atoms and has_density(law):
        caption = Text(f"the other {_percent(law.continuous_mass)}\n", "dim")
        parts = [_bars(law), Text.assemble(caption, _chart(law))]
    else:
        parts = [_chart(law)]
    return [*parts, _numbers(law)] if law.is_numeric else parts


def has_density(law: Distribution) -> bool:
    return law.continuous_mass > OFF_CHART


def is_spread(law: Distribution) -> bool:
    """Whether the law is drawn along an axis, rather than as a bar for each atom."""
    return has_density(law) or (law.is_numeric and len(_atoms_in_span(law)) > MOST_BARS)


def span(law: Distribution) -> tuple[float, float]:
    """The stretch of x that is worth drawing."""
    levels = np.array([OFF_CHART, FAR_OFF_CHART, 1 - FAR_OFF_CHART, 1 - OFF_CHART])
    lowest, low, high, highest = law.ppf(levels).tolist()
    if low == high:  # One atom holds nearly all.
        lowest, highest = low, high = min(law.grid()[0], low), max(law.grid()[-1], high)
    low, high = max(lowest, low - (high - low)), min(highest, high + (high - low))
    margin = max((high - low) / 30, 256 * math.ulp(high))
    return low - margin, high + margin


def densities(law: Distribution, edges: Floats) -> Floats:
    """The mean density between each two edges. Unlike its values at points, it misses no peak."""
    in_atoms = np.cumsum([0, *law.atoms.values()])[np.searchsorted(list(law.atoms), edges, "right")]
    return np.asarray(np.diff(law.cdf(edges) - in_atoms).clip(0) / np.diff(edges))


def spell_atom(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def likeliest(law: Distribution) -> list[tuple[float | str, float]]:
    """The atoms that get a bar: numbers in their order, and labels by their mass."""
    most = MOST_BARS_BESIDE_A_CHART if has_density(law) else MOST_BARS
    atoms = sorted(law.atoms.items(), key=lambda atom: -atom[1])[:most]
    if not law.is_numeric:
        return atoms
    return sorted(atoms[:1] + [(value, mass) for value, mass in atoms[1:] if mass >= OFF_CHART / 2])


def envelope(signal: Floats, width: int) -> Text:
    """A signal's size over time, on one line."""
    pieces = np.array_split(np.abs(signal), min(width, len(signal)))
    return _columns(np.array([np.nan_to_num(piece).max() for piece in pieces]), 1)


def _numbers(law: Distribution) -> Text:
    spell = speller(law)
    titles = ["mean", "std", *("median" if q == 0.5 else f"{q:.0%}" for q in LEVELS)]
    row = [spell(law.mean()), f"{law.std():.4g}", *map(spell, law.ppf(LEVELS))]
    across = table(titles, [row])
    fits = max(line.cell_len for line in across.split()) <= out.width
    return across if fits else facts(zip(titles, row, strict=True))


def _atoms_in_span(law: Distribution) -> Floats:
    (low, high), values = span(law), np.array(list(law.atoms))
    return values[(low <= values) & (values <= high)]


def _chart(law: Distribution) -> Text:
    width = min(out.width, WIDEST)
    edges = np.linspace(*span(law), width + 1)
    edges, heights = (edges, densities(law, edges)) if has_density(law) else _comb(law, edges)
    return Text("\n").join([_columns(heights, HEIGHT), _axis(edges[0], edges[-1], len(heights))])


def _comb(law: Distribution, edges: Floats) -> tuple[Floats, Floats]:
    """Edges that suit the atoms' spacing, and the mass of the largest atom between each two."""
    values, width = _atoms_in_span(law), len(edges) - 1
    step = np.diff(values).min()
    steps = round(min((values[-1] - values[0]) / step, width)) + 1
    if each := width // steps:  # Whole columns to a step, so that the gaps are even.
        edges = values[0] + step / each * (np.arange(steps * each + 1) - each // 2 - 0.5)
    heights = np.zeros(len(edges) - 1)
    np.maximum.at(heights, np.searchsorted(edges[1:-1], values), law.pmf(values))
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
        labels = [_rounded(x, step) for x in ticks]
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


def _bars(law: Distribution) -> Text:
    atoms = likeliest(law)
    tallest, block = max(mass for _, mass in atoms), "#" if out.options.ascii_only else "■"
    rows = [(spell_atom(value), mass) for value, mass in atoms]
    if hidden := len(law.atoms) - len(atoms):
        rows.append((counted(hidden, "other"), sum(law.atoms.values()) - sum(dict(atoms).values())))
    width = min(BAR_WIDTH, out.width // 3) / max(tallest, rows[-1][1])
    return table(
        ["exactly" if has_density(law) else "value", "chance", ""],
        [(name, _percent(mass), Text(block * round(mass * width), COLOUR)) for name, mass in rows],
        align="<><",
    )


def _percent(share: float) -> str:
    if share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def speller(law: Distribution) -> Callable[[float], str]:
    """Spells values with as many digits as tell this law's quantiles apart."""
    low, high = law.ppf([0.25, 0.75])
    spread = (high - low) or law.std()

    def spell(x: float) -> str:
        is_exact = x in law.atoms and not law.continuous_mass
        return spell_atom(x) if is_exact else _rounded(x, spread / 100)

    return spell


def _rounded(x: float, step: float) -> str:
    """x, to the decimal place of `step`."""
    if not (step > 0 and math.isfinite(x + step)):
        return f"{x:.15g}"
    places = -math.floor(math.log10(step) + 1e-9)
    if -7 <= places <= 7 and abs(x) < 1e15:
        return f"{x:z.{max(places, 0)}f}"
    digits = math.floor(math.log10(abs(x) or step)) + 1 + places
    return f"{x:z.{min(max(digits, 1), 17)}g}"
