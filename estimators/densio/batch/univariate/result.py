"""A fitted distribution, and what it tells about itself."""

import math
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats
from densio.batch import serialisation
from densio.batch.sample import Bounds, Sample
from densio.batch.univariate.mixture import Mixture, Part
from densio.distributions import Distribution
from densio.options import Method

FORMAT = "densio.Fit"


class FitRecord(msgspec.Struct, frozen=True):
    """All that is saved of a fit."""

    method: Method
    count: int
    missing: int
    converged: bool
    bounds: tuple[float | None, float | None]
    step: float | None
    atoms: list[tuple[float, float]]
    parts: list[Part]
    log_likelihood: float | None = None

    @property
    def limits(self) -> Bounds:
        """The bounds, with the infinities that JSON lacks."""
        low, high = self.bounds
        return -math.inf if low is None else low, math.inf if high is None else high

    def __post_init__(self) -> None:
        if self.limits[0] >= self.limits[1]:
            raise ValueError("the bounds must rise")
        masses = [mass for _, mass in self.atoms]
        if not all(0 < mass <= 1 for mass in masses) or not (masses or self.parts):
            raise ValueError("a fit needs parts or atoms, with masses between 0 and 1")
        if self.parts and abs(math.fsum(part.mass for part in self.parts) - 1) > 1e-9:
            raise ValueError("the parts' masses do not add up to 1")


class Fit(Distribution):
    """A `Distribution` fitted to a sample by `densio.fit`.

    Attributes:
        method: "auto", "kernel" or "mlp".
        converged: Whether the best model's optimiser converged.
        count: The number of values fitted.
        missing: The number of values left out as NaN or None.
    """

    def __init__(self, record: FitRecord, sample: Sample | None = None) -> None:
        """`sample` serves to work out the log-likelihood when it is first asked for."""
        self._mixture = Mixture(record.parts, record.limits) if record.parts else None
        super().__init__(self._mixture, dict(record.atoms))
        self._record, self._sample = record, sample
        self.method, self.converged = record.method, record.converged
        self.count, self.missing = record.count, record.missing

    def score(self, x: ArrayLike) -> Floats:
        """The score function −p′/p of the density, in closed form; 0 where there is no density."""
        return self._at(x, np.zeros_like if self._mixture is None else self._mixture.score)

    def log_probability(self, x: ArrayLike) -> Floats:
        """The log of the mass at an atom, and of the density anywhere else."""

        def evaluate(points: Floats) -> Floats:
            logs = self.logpdf(points)
            on_atom = np.isin(points, self._values)
            logs[on_atom] = np.log(self._masses[self._values.searchsorted(points[on_atom])])
            return logs

        return self._at(x, evaluate)

    @property
    def log_likelihood(self) -> float:
        """The sum of `log_probability` over the sample, with its weights."""
        total = self.record.log_likelihood
        return -math.inf if total is None else total

    @cached_property
    def record(self) -> FitRecord:
        """All that is saved."""
        if self._sample is None:
            return self._record
        total = float(self._sample.weights @ self.log_probability(self._sample.values))
        return msgspec.structs.replace(self._record, log_likelihood=total)

    @property
    def parameters(self) -> dict[str, Any]:
        """The atoms, and the parts whose sum is the density; docs/fits.md names their fields."""
        parts = [part.describe() for part in self._record.parts]
        described: dict[str, Any] = serialisation.builtins(
            {"atoms": list(self.atoms.items()), "parts": parts}
        )
        return described

    def summary(self) -> dict[str, Any]:
        """What was fitted, in a few JSON values."""
        record = self._record
        shares = dict.fromkeys(("kernel", "mlp"), 0.0)
        units = dict.fromkeys(shares, 0)
        for part in record.parts:
            shares[part.shape.family] += part.mass * self.continuous_mass
            units[part.shape.family] += part.shape.units
        return {
            "method": self.method,
            "count": self.count,
            "missing": self.missing,
            "log_likelihood": self.record.log_likelihood,
            "converged": self.converged,
            "discrete": self._mixture is None,
            "step": record.step,
            "bounds": list(record.bounds),
            "atoms": len(self.atoms),
            "kernels": units["kernel"],
            "hidden": units["mlp"],
            "shares": {"atoms": 1 - self.continuous_mass, **shares},
            "axes": sorted({part.axis.warp for part in record.parts}),
        }

    def to_json(self) -> str:
        """Text from which `from_json` makes the same distribution, to the last bit."""
        return serialisation.dump(FORMAT, self.record)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls(serialisation.load(FORMAT, text, FitRecord))
