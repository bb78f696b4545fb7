"""The one type that every estimator answers with."""

import math
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densio.arrays import Floats, clipped
from densio.distributions import plot
from densio.distributions.density import DEFAULT_POINTS, Curves, Density, mixture_moments

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Distribution:
    """Point masses (`atoms`), and a density that carries the remaining mass.

    Methods have scipy.stats' names, take points of any shape in any order, and answer in the same
    shape. `pdf` is the density alone and `pmf` the atoms alone, so ∫pdf + Σpmf = 1. Over labels
    there are only `atoms`, `pmf` and `rvs`.

    >>> from densio.distributions import Histogram
    >>> rain = Distribution(Histogram(np.array([0.0, 8.0]), np.ones(1)), atoms={0.0: 0.75})
    >>> rain.cdf([-1, 0, 4]).tolist(), rain.mean()
    ([0.0, 0.75, 0.875], 1.0)
    """

    span: tuple[float, float] | None = None
    """The Unix times of the first and the last reading that it describes, if it has any."""

    # The defaults for no atoms, kept on the class so that the common case is quick to construct.
    is_numeric = True
    continuous_mass = 1.0
    _values: NDArray[Any] = np.zeros(0)
    _masses: Floats = np.zeros(0)
    _mass_below: Floats = np.zeros(1)
    """The mass of the atoms before each atom, and then that of all."""

    def __init__(
        self, density: Density | None = None, atoms: Mapping[Any, float] | None = None
    ) -> None:
        """Without a density, the atoms' masses are scaled to add up to 1."""
        self._density = density
        self._known_moments: tuple[float, float] | None = None
        self.atoms: dict[Any, float] = {}
        if atoms and (present := sorted(atom for atom in atoms.items() if atom[1] > 0)):
            self._set_atoms(present)
        elif density is None:
            raise ValueError("A distribution needs a density or at least one atom.")

    def _set_atoms(self, atoms: list[tuple[Any, float]]) -> None:
        total = math.fsum(mass for _, mass in atoms)
        if self._density is None or total >= 1:
            self._density, self.continuous_mass, scale = None, 0.0, total
        else:
            self.continuous_mass, scale = 1 - total, 1.0
        self.atoms = {value: float(mass / scale) for value, mass in atoms}
        self.is_numeric = not isinstance(atoms[0][0], str)
        self._values = np.array(list(self.atoms), dtype=float if self.is_numeric else object)
        self._masses = np.array(list(self.atoms.values()))
        self._mass_below = np.array([0.0, *accumulate(self.atoms.values())])

    @property
    def density(self) -> Density | None:
        """The continuous part, scaled to a mass of 1."""
        return self._density

    def pdf(self, x: ArrayLike) -> Floats:
        """The density of the continuous part."""
        return self._at(x, lambda points: self._continuous("pdf", points))

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log of `pdf`."""
        density = self._density
        if density is None:
            return self._at(x, lambda points: np.full(len(points), -np.inf))
        return self._at(x, lambda points: math.log(self.continuous_mass) + density.logpdf(points))

    def pmf(self, x: ArrayLike) -> Floats:
        """The mass at exactly these numbers or labels."""
        points = np.asarray(x, dtype=object)
        masses = np.array([self.atoms.get(point, 0.0) for point in points.flat], dtype=float)
        return masses.reshape(points.shape)[()]

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X ≤ x)."""
        return self._at(x, lambda points: self._cumulative("cdf", self._mass_below, points))

    def sf(self, x: ArrayLike) -> Floats:
        """P(X > x)."""
        above = np.concatenate((np.cumsum(self._masses[::-1])[::-1], [0.0]))
        return self._at(x, lambda points: self._cumulative("sf", above, points))

    def ppf(self, q: ArrayLike) -> Floats:
        """The least x with cdf(x) ≥ q; NaN for a level outside [0, 1]."""
        return self._at(q, self._quantiles, within=(0.0, 1.0))

    def interval(self, confidence: ArrayLike = 0.95) -> tuple[Floats, Floats]:
        """The ends of the central interval that holds at least this share of the mass."""
        share = np.asarray(confidence, float)
        if not np.all((share >= 0) & (share <= 1)):
            raise ValueError(f"confidence must be from 0 to 1, not {confidence!r}.")
        return self.ppf((1 - share) / 2), self.ppf((1 + share) / 2)

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> NDArray[Any]:
        """Random draws."""
        rng = np.random.default_rng(random_state)
        if self.is_numeric:
            return self.ppf(rng.random(size))
        return rng.choice(self._values, size, p=self._masses)

    def mean(self) -> float:
        return self._moments()[0]

    def std(self) -> float:
        return self._moments()[1]

    def grid(self, points: int = DEFAULT_POINTS) -> Floats:
        """Rising points at which to draw it: across the density, or else at the atoms.

        They are evenly spaced, unless joining the pdf at even points would misstate the mass.
        """
        return self.curves(points)[0]

    def curves(self, points: int = DEFAULT_POINTS) -> Curves:
        """The `grid`, and the pdf and the cdf on it.

        From 200 points on, the area under the joined pdf is within 0.02 of the density's mass,
        between any two points. To keep that, a density with more peaks than the points can trace
        is given as its mean around each point.
        """
        self._require_numbers()
        if not isinstance(points, (int, np.integer)) or points < 1:
            raise ValueError(f"points must be a positive whole number, not {points!r}.")
        if self._density is None:
            cdf = self._mass_below[1:] / self._mass_below[-1]
            return self._values.copy(), np.zeros(len(cdf)), cdf
        x, pdf, cdf = self._density.curves(int(points))
        if self.atoms:
            pdf, cdf = self._scaled(pdf), self._with_atoms(self._mass_below, x, self._scaled(cdf))
        return x, pdf, cdf

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw it on these matplotlib axes, or on the current ones, and return them.

        The density has its central 90% shaded. Atoms are stems, and labels are bars.
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.gca()
        plot.draw(self, ax)
        return ax

    def __repr__(self) -> str:
        name = type(self).__name__
        if not self.is_numeric:
            return f"{name}(atoms={self.atoms})"
        return f"{name}(mean={self.mean():.6g}, std={self.std():.6g}, {len(self.atoms)} atoms)"

    def _at(
        self,
        x: ArrayLike,
        function: Callable[[Floats], Floats],
        within: tuple[float, float] = (-math.inf, math.inf),
    ) -> Floats:
        """Apply a function of flat arrays to points of any shape. It is NaN unless `within`."""
        self._require_numbers()
        points = np.array(x, dtype=float, order="C")
        known = (points >= within[0]) & (points <= within[1])
        if points.ndim == 1 and np.count_nonzero(known) == len(points):
            return function(points)
        found = np.full(points.shape, np.nan)
        found[known] = function(points[known])
        return found[()]

    def _continuous(self, method: str, points: Floats) -> Floats:
        if self._density is None:
            return np.zeros(len(points))
        return self._scaled(getattr(self._density, method)(points))

    def _scaled(self, values: Floats) -> Floats:
        """The density's own pdf, cdf or sf, as a part of the whole distribution."""
        return self.continuous_mass * values if self.atoms else values

    def _cumulative(self, method: str, atom_sums: Floats, points: Floats) -> Floats:
        return self._with_atoms(atom_sums, points, self._continuous(method, points))

    def _with_atoms(self, atom_sums: Floats, points: Floats, mass: Floats) -> Floats:
        """Add the atoms' mass on one side of each point to the density's `mass` of that side."""
        if self.atoms:
            total = max(atom_sums[0], atom_sums[-1]) + self.continuous_mass  # 1 but for rounding
            mass = (atom_sums[self._values.searchsorted(points, side="right")] + mass) / total
        return clipped(mass, 0.0, 1.0)

    def _quantiles(self, levels: Floats) -> Floats:
        if self._density is None:
            values, _, cdf = self.curves()
            return values[cdf.searchsorted(levels)]
        if not self.atoms:
            return self._density.ppf(levels)
        # The first atom by which the cdf reaches the level, and the atom before it, bound x.
        index = self._cumulative("cdf", self._mass_below, self._values).searchsorted(levels)
        bounds = np.concatenate(([-np.inf], self._values, [np.inf]))
        inner = (levels - self._mass_below[index]) / self.continuous_mass
        between = self._density.ppf(clipped(inner, 0.0, 1.0))
        between[(inner > 1) & (index < len(self._values))] = np.inf  # The next atom is needed.
        return clipped(between, bounds[index], bounds[index + 1])

    def _moments(self) -> tuple[float, float]:
        self._require_numbers()
        if self._known_moments is None:
            self._known_moments = (0.0, 0.0) if self._density is None else self._density.moments()
            if self.atoms:
                mean, std = self._known_moments
                self._known_moments = mixture_moments(
                    np.concatenate((self._masses, [self.continuous_mass])),
                    np.concatenate((self._values, [mean])),
                    np.concatenate((np.zeros(len(self._values)), [std])),
                )
        return self._known_moments

    def _require_numbers(self) -> None:
        if not self.is_numeric:
            raise TypeError("Labels have no order or size: use atoms, pmf or rvs.")
