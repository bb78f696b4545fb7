"""A fitted transition: the distribution of the next value, for any previous one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from densio.arrays import Floats, Ints
from densio.batch import serialisation
from densio.batch.sample import UNBOUNDED, Bounds, read_numbers
from densio.batch.transition.dbn import Dbn
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.mixture import Mixture, Part
from densio.batch.univariate.result import Fit, FitRecord
from densio.batch.univariate.shapes import Kernels
from densio.distributions import Distribution

FORMAT = "densio.TransitionFit"

MAX_DEVIATIONS = 1e6
"""A previous value counts as at most this many standard deviations out."""


@dataclass(frozen=True)
class Expert:
    """A network on one axis, and its share in the average. `body` is where the axis serves."""

    share: float
    axis: Axis
    body: Bounds
    network: Dbn

    def place(self, x: Floats) -> Floats:
        """Values on the axis. A warp ends near the body, so it takes values outside to the edge."""
        inside = x if self.axis.warp == "line" else np.clip(x, *self.body)
        with np.errstate(over="ignore"):
            return np.clip(self.axis(inside), -MAX_DEVIATIONS, MAX_DEVIATIONS)

    def given(
        self, x: Floats, atom: Ints, bounds: Bounds, size: float
    ) -> tuple[list[Part], Floats]:
        """The density and the atoms' masses after one previous value, times `share`."""
        # An atom may lie anywhere, and must not carry the kernels away along their slopes.
        u, network = self.place(np.where(atom < 0, x, np.clip(x, *self.body))), self.network
        weights = self.share * network.weights(u, atom)
        if not network.size:
            return [], weights
        own, centres = weights[: network.size], network.shifts + network.slopes * u
        is_plain = self.axis.warp == "line"
        body = bounds if is_plain else (max(self.body[0], bounds[0]), min(self.body[1], bounds[1]))
        # A kernel that has slid out of bounds would have no mass left to normalise.
        with np.errstate(over="ignore"):
            kernels = Kernels(own, np.clip(centres, *self.axis(np.array(body))), network.widths)
        if is_plain:
            part = Part.open(self.axis, kernels, own.sum(), bounds)
        else:
            part = Part.closed(self.axis, kernels, own.sum(), body, bounds, size)
        return [part], weights[network.size :]


class TransitionRecord(msgspec.Struct, frozen=True):
    """All that is saved of a transition fit."""

    marginal: FitRecord
    pairs: int
    log_likelihood: float
    converged: bool
    on_ranks: bool
    """Whether the experts model the position among a discrete marginal's many atoms."""
    tied_share: float
    """The share of the marginal itself: the DBN whose rows are all alike."""
    experts: list[Expert]

    def __post_init__(self) -> None:
        shares = [self.tied_share, *(expert.share for expert in self.experts)]
        if min(shares) <= 0 or abs(math.fsum(shares) - 1) > 1e-9:
            raise ValueError("the shares do not add up to 1")
        atoms = 0 if self.on_ranks else len(self.marginal.atoms)
        if any(len(each.network.joint) != each.network.size + atoms for each in self.experts):
            raise ValueError("the networks do not match the atoms")


class TransitionFit:
    """The result of `densio.fit_transition`.

    Attributes:
        marginal: The distribution of the series' values, whatever came before.
        log_likelihood: Σ log P(next | previous) over the pairs.
        converged: Whether the best model's optimiser converged.
    """

    def __init__(self, record: TransitionRecord) -> None:
        self._record = record
        self.marginal = Fit(record.marginal)
        self.log_likelihood, self.converged = record.log_likelihood, record.converged

    def given(self, previous: float | None) -> Distribution:
        """The distribution of the next value. After a missing value (NaN or None), the marginal."""
        record, x = self._record, read_numbers(np.nan if previous is None else previous, "previous")
        if len(x) != 1 or math.isinf(x[0]):
            raise ValueError(f"The previous value must be one finite number, not {previous!r}.")
        if math.isnan(x[0]) or not record.experts:
            return self.marginal
        values = np.array(list(self.marginal.atoms))
        is_discrete = not record.marginal.parts
        x, atom = encode(x, values, record.on_ranks, is_discrete)
        masses = record.tied_share * np.array(list(self.marginal.atoms.values()))
        bounds = record.marginal.limits
        tied_mass = record.tied_share * self.marginal.continuous_mass
        parts = [_scaled(part, tied_mass) for part in record.marginal.parts]
        for expert in record.experts:
            own_parts, own_masses = expert.given(x, atom, bounds, record.pairs)
            if record.on_ranks:
                masses += expert.share * _rounded(own_parts[0], len(values))
            else:
                parts += own_parts
                masses += own_masses
        total = math.fsum(part.mass for part in parts)
        density = Mixture([_scaled(part, 1 / total) for part in parts], bounds) if parts else None
        return Distribution(density, dict(zip(values.tolist(), masses.tolist(), strict=True)))

    @property
    def parameters(self) -> dict[str, Any]:
        """The marginal's parameters and share, and each network with its axis and share."""
        record = self._record
        return {
            "marginal": self.marginal.parameters,
            "tied_share": record.tied_share,
            "experts": serialisation.builtins(record.experts),
        }

    def summary(self) -> dict[str, Any]:
        """What was fitted, in a few JSON values."""
        record = self._record
        best = max(record.experts, key=lambda expert: expert.share, default=None)
        return {
            "method": "transition",
            "count": self.marginal.count,
            "missing": self.marginal.missing,
            "pairs": record.pairs,
            "log_likelihood": self.log_likelihood,
            "converged": self.converged,
            "tied_share": record.tied_share,
            "kernels": best.network.size if best else self.marginal.summary()["kernels"],
            "axes": sorted({expert.axis.warp for expert in record.experts}),
            "marginal": self.marginal.summary(),
        }

    def to_json(self) -> str:
        """Text from which `from_json` makes the same distributions, to the last bit."""
        return serialisation.dump(FORMAT, self._record)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls(serialisation.load(FORMAT, text, TransitionRecord))

    def __repr__(self) -> str:
        return f"TransitionFit({self._record.pairs} pairs, marginal={self.marginal!r})"


def encode(x: Floats, atoms: Floats, on_ranks: bool, is_discrete: bool) -> tuple[Floats, Ints]:
    """Values as the networks see them, and which atom each one is, or −1.

    In a discrete distribution, a value that is no atom counts as the nearest one.
    """
    if not len(atoms):
        return x, np.full(len(x), -1)
    nearest = (atoms[1:] / 2 + atoms[:-1] / 2).searchsorted(x)
    if on_ranks:
        return nearest.astype(float), np.full(len(x), -1)
    return x, np.where(is_discrete | (atoms[nearest] == x), nearest, -1)


def _scaled(part: Part, factor: float) -> Part:
    return replace(part, mass=part.mass * factor, gain=part.gain * factor)


def _rounded(part: Part, positions: int) -> Floats:
    """A density's mass nearest to each of the positions 0, 1, 2, …"""
    below = Mixture([part], UNBOUNDED).cdf(np.arange(positions - 1, dtype=np.float64) + 0.5)
    return np.diff(below, prepend=0, append=1)
