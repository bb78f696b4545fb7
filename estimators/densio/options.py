"""The keyword options of the batch estimators.

A job's query and body, the client's methods and the command line's flags are all made from these,
and the text under each is its help. So this module imports nothing that is slow to load.
"""

from typing import Literal, TypedDict

Method = Literal["auto", "kernel", "mlp"]
Training = Literal["likelihood", "histogram"]
Solver = Literal["newton", "steepest"]
Mixing = Literal["linear", "post-nonlinear"]


class TransitionOptions(TypedDict, total=False):
    """Of `densio.fit_transition`."""

    kernels: int | None
    """Exactly this many kernels."""


class FitOptions(TypedDict, total=False):
    """Of `densio.fit`. Whatever is left out is chosen from the data."""

    kernels: int | None
    """Exactly this many kernels."""
    degree: int | None
    """The network's highest power of x."""
    hidden: int | None
    """Exactly this many hidden units."""
    training: Training
    """What the network is trained on. By default, the likelihood."""
    bounds: tuple[float | None, float | None] | None
    """Low and high. Leave one empty or null for no bound on that side."""
    discrete: bool | None
    """Only atoms, or only a density."""


class SeparationOptions(TypedDict, total=False):
    """Of `densio.separate`."""

    sources: int | None
    """How many sources to look for."""
    solver: Solver
    """The default, newton, is far quicker than the paper's steepest descent."""
    mixing: Mixing
    """By default linear. post-nonlinear also undoes a monotonic distortion in each channel."""
