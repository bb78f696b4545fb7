"""A sample as the fits see it: checked, sorted, and with equal values merged."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from densio.arrays import Floats

LARGEST = 1e300
"""Beyond this, a fit's tails would overflow."""

SMALLEST = 1e-305
"""Smaller values count as zero."""

MAX_KEPT = 2**17
"""A fit keeps about this many values at most, to work out its log-likelihood on demand."""

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


@dataclass(frozen=True)
class Sample:
    values: Floats
    """Distinct, and rising."""
    counts: Floats
    """How often each was seen."""
    weights: Floats
    """How much each counts. They add up to the number of independent values in the sample."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | np.ndarray) -> "Sample":
        return Sample(self.values[which], self.counts[which], self.weights[which])

    @cached_property
    def below(self) -> Floats:
        """The weight before each value, then the total."""
        if _is_broadcast(self.weights):
            return np.arange(len(self) + 1, dtype=np.float64) * float(self.weights[0])
        return np.concatenate(([0.0], np.cumsum(self.weights)))

    @property
    def size(self) -> float:
        return float(self.below[-1])

    @property
    def has_ties(self) -> bool:
        return bool((self.counts[0] if _is_broadcast(self.counts) else self.counts.max()) > 1)

    def quantiles(self, *levels: float) -> list[float]:
        ranks = self.below.searchsorted([level * self.size for level in levels]) - 1
        return [float(self.values[max(rank, 0)]) for rank in ranks.tolist()]

    def thinned(self, keep: Floats) -> "Sample":
        """A stand-in of bounded size, for sums over the sample.

        Each run of values is replaced by its middle one. The extremes and `keep` stay as they are.
        """
        if len(self) <= MAX_KEPT:
            return self
        kept, ends = self.values.searchsorted(keep), np.arange(MAX_KEPT // 100)
        run = math.ceil(len(self) / MAX_KEPT) | 1  # Odd, so that it has a middle.
        even = np.arange(0, len(self), run)
        cuts = np.unique(np.concatenate((even, ends, len(self) - ends, kept, kept + 1)))
        cuts = cuts[cuts <= len(self)]
        weights = np.diff(self.below[cuts])
        return Sample(self.values[(cuts[:-1] + cuts[1:]) // 2], weights, weights)

    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of two or more values, with nothing huge squared."""
        origin, span = self.values[0], self.values[-1] - self.values[0]
        scaled, shares = (self.values - origin) / span, self.weights / self.size
        mean = shares @ scaled
        return float(origin + span * mean), float(span * np.sqrt(shares @ (scaled - mean) ** 2))


class CountedSample(NamedTuple):
    """A sample, and how many of the numbers given were present and missing."""

    sample: Sample
    present: int
    missing: int


def read_numbers(x: ArrayLike, name: str) -> Floats:
    """A flat float64 array, in which None and masked entries are NaN."""
    try:
        if np.iscomplexobj(x):
            raise TypeError("complex numbers have no order")
        numbers = np.asarray(x, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be real numbers: {error}.") from error
    if np.ma.isMaskedArray(x):
        numbers = np.where(np.ma.getmaskarray(x), np.nan, numbers)
    if sum(length > 1 for length in numbers.shape) > 1:
        raise ValueError(f"Fits are univariate, but {name} has shape {numbers.shape}.")
    return numbers.ravel()


def read_sample(x: ArrayLike, weights: ArrayLike | None = None) -> CountedSample:
    """Check, sort and merge the numbers. Those of weight 0 are neither present nor missing."""
    numbers = read_numbers(x, "x")
    if weights is None:
        values, given = np.sort(numbers), None
    else:
        given = _read_weights(weights, len(numbers))
        order = np.flatnonzero(given)
        order = order[np.argsort(numbers[order])]
        values, given = numbers[order], given[order]
    present = int(values.searchsorted(np.nan))  # NaN sorts last.
    if not present:
        raise ValueError("There is nothing to fit: x has no value that is present and has weight.")
    missing, values = len(values) - present, values[:present]
    if (extreme := max(-values[0], values[-1])) > LARGEST:
        raise ValueError(f"x must be finite and within ±{LARGEST:g}, but reaches ±{extreme:g}.")
    values[values.searchsorted(-SMALLEST) : values.searchsorted(SMALLEST)] = 0.0
    return CountedSample(
        _merge(values, None if given is None else given[:present]), present, missing
    )


def effective(weights: Floats) -> Floats:
    """Scale weights to add up to Kish's effective sample size, (Σw)² / Σw²."""
    relative = weights / weights.max()
    scaled: Floats = relative * (relative.sum() / np.square(relative).sum())
    return np.maximum(scaled, 1e-100)


def _read_weights(weights: ArrayLike, length: int) -> Floats:
    numbers = read_numbers(weights, "weights")
    if len(numbers) != length:
        raise ValueError(f"There are {len(numbers)} weights for {length} values.")
    if not np.all(np.isfinite(numbers) & (numbers >= 0)):
        raise ValueError("weights must be finite and not negative.")
    return numbers


def _merge(values: Floats, weights: Floats | None) -> Sample:
    """Merge equal values. Whole-number weights are counts, and other weights are relative."""
    counts = np.broadcast_to(1.0, len(values))
    if weights is None:
        weights = counts
    elif weights.max() < 2**40 and np.all(weights == np.round(weights)):
        counts = weights
    else:
        weights = effective(weights)
    is_new = values[1:] != values[:-1]
    if is_new.all():
        return Sample(values, counts, weights)
    starts = np.flatnonzero(np.concatenate(([True], is_new)))
    return Sample(values[starts], np.add.reduceat(counts, starts), np.add.reduceat(weights, starts))


def _is_broadcast(array: Floats) -> bool:
    """Whether the array is a view of one number, which saves a pass over millions of them."""
    return array.strides == (0,)
