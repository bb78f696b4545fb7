"""Check the options of a fit."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple, get_args

from densio.batch.sample import UNBOUNDED, Bounds
from densio.options import Method, Training

MAX_KERNELS = 64
MAX_DEGREE = 8
MAX_HIDDEN = 32
PAPERS_DEGREE = 2


class ModelSpec(NamedTuple):
    """The family and size to fit. None leaves a size to be chosen."""

    method: Method = "auto"
    kernels: int | None = None
    degree: int | None = None
    """Set whenever the network has the paper's architecture."""
    hidden: int | None = None
    training: Training = "likelihood"

    @property
    def is_automatic(self) -> bool:
        return self.kernels is None and self.degree is None


def read_options(
    method: Method, kernels: int | None, degree: int | None, hidden: int | None, training: Training
) -> ModelSpec:
    """The checked options. Giving a size or a way of training also chooses the family."""
    if method not in get_args(Method):
        raise ValueError(f"method must be 'auto', 'kernel' or 'mlp', not {method!r}.")
    if training not in get_args(Training):
        raise ValueError(f"training must be 'likelihood' or 'histogram', not {training!r}.")
    kernels = read_size("kernels", kernels, 1, MAX_KERNELS)
    degree = read_size("degree", degree, 1, MAX_DEGREE)
    hidden = read_size("hidden", hidden, 0, MAX_HIDDEN)
    if degree is not None or hidden is not None or training == "histogram":
        if kernels is not None or method == "kernel":
            raise ValueError("degree, hidden and training describe the MLP, not a kernel fit.")
        return ModelSpec("mlp", None, degree or PAPERS_DEGREE, hidden, training)
    if kernels is None:
        return ModelSpec(method)
    if method == "mlp":
        raise ValueError("kernels describes a kernel fit; the MLP's size is degree and hidden.")
    return ModelSpec("kernel", kernels)


def read_size(name: str, size: object, least: int, most: int) -> int | None:
    if size is None:
        return None
    if isinstance(size, bool) or not isinstance(size, Integral) or not least <= int(size) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {size!r}.")
    return int(size)


def read_bounds(bounds: Sequence[float | None] | None, lowest: float, highest: float) -> Bounds:
    """Bounds that hold the sample's `lowest` and `highest` values, infinite where unknown."""
    if bounds is None:
        return UNBOUNDED
    try:
        low, high = bounds
        low, high = (
            -math.inf if low is None else float(low),
            math.inf if high is None else float(high),
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"bounds must be (low, high), numbers or None, not {bounds!r}.") from error
    if not low < high:
        raise ValueError(f"bounds must rise, but are ({low}, {high}).")
    if lowest < low or highest > high:
        raise ValueError(f"x runs from {lowest} to {highest}, outside the bounds ({low}, {high}).")
    return low, high
