"""Draws a `Distribution` with matplotlib, which is an optional dependency."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from densio.distributions.univariate import Distribution

COLOUR = "#1f6fb2"
ATOM_COLOUR = "#d9701e"

POINTS = 1000

MIN_DRAWN_MASS = 0.001
"""A density with less mass is left out."""

MAX_LABELS = 30
"""The likeliest labels get a bar each."""


def draw(distribution: "Distribution", axes: "Axes") -> None:
    if not distribution.is_numeric:
        _draw_labels(distribution, axes)
    elif distribution.continuous_mass <= MIN_DRAWN_MASS:
        _draw_atoms(distribution, axes, COLOUR)
    else:
        _draw_density(distribution, axes)
        if distribution.atoms:  # Masses and densities have different units.
            _draw_atoms(distribution, axes.twinx(), ATOM_COLOUR)


def _draw_density(distribution: "Distribution", axes: "Axes") -> None:
    x, pdf, _ = distribution.curves(POINTS)
    low, high = distribution.interval(0.9)
    middle = ((low <= x) & (x <= high)).tolist()
    axes.plot(x, pdf, color=COLOUR, label="density")
    axes.fill_between(x, pdf, where=middle, color=COLOUR, alpha=0.15, lw=0, label="5% to 95%")
    axes.set(ylabel="density", ylim=0)
    axes.legend()


def _draw_atoms(distribution: "Distribution", axes: "Axes", colour: str) -> None:
    values, masses = list(distribution.atoms), list(distribution.atoms.values())
    axes.vlines(values, 0, masses, colors=colour)
    axes.plot(values, masses, ".", color=colour)
    axes.set_ylim(0)
    axes.set_ylabel("probability of exactly this value", color=colour)
    axes.spines.right.set_visible(colour == ATOM_COLOUR)


def _draw_labels(distribution: "Distribution", axes: "Axes") -> None:
    likeliest = sorted(distribution.atoms.items(), key=lambda atom: -atom[1])[:MAX_LABELS]
    labels, masses = zip(*likeliest, strict=True)
    axes.barh(range(len(labels)), masses, color=COLOUR)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)  # A label may hold dollar signs.
    axes.invert_yaxis()
    axes.set_xlabel("probability")
