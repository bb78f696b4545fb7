"""The keyword options of the batch estimators.

A job's query and body, the client's methods and the command line's flags are all made from these,
and the text beside each is its help. So this module imports nothing that is slow to load.
"""

from typing import Annotated, Literal, TypedDict

Method = Literal["auto", "kernel", "mlp"]
Training = Literal["likelihood", "histogram"]
Solver = Literal["newton", "steepest"]
Mixing = Literal["linear", "post-nonlinear"]


class TransitionOptions(TypedDict, total=False):
    """Of `densio.fit_transition`."""

    kernels: Annotated[int | None, "Exactly this many kernels."]


class FitOptions(TypedDict, total=False):
    """Of `densio.fit`. Whatever is left out is chosen from the data."""

    kernels: Annotated[int | None, "Exactly this many kernels."]
    degree: Annotated[int | None, "The network's highest power of x."]
    hidden: Annotated[int | None, "Exactly this many hidden units."]
    training: Annotated[Training, "What the network is trained on. By default, likelihood."]
    bounds: Annotated[
        tuple[float | None, float | None] | None,
        "Low and high. Leave one empty or null for no bound on that side.",
    ]
    discrete: Annotated[bool | None, "Only atoms, or only a density."]


class SeparationOptions(TypedDict, total=False):
    """Of `densio.separate`."""

    sources: Annotated[int | None, "How many sources to look for."]
    solver: Annotated[Solver, "By default newton. steepest is the paper's method."]
    mixing: Annotated[Mixing, "By default linear. post-nonlinear undoes each channel's distortion."]
