"""Distributions, and the other views of a stream that can be polled or pushed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from densio_service.schema import doc

View = Literal["pdf", "forecast", "path", "states", "transitions"]

State = int | float | str
Learned = Annotated[int, doc("Readings learned.")]
WarmingUp = Annotated[bool, doc("The stream has learned too few readings to go by.")]


class Atom(Struct):
    """A point mass."""

    value: State
    probability: float


class EvaluatedDistribution(Struct, omit_defaults=True):
    """A density plus point masses. Over labels it has only `atoms`."""

    mean: float | None
    std: float | None
    quantiles: Annotated[
        dict[str, float], Meta(description="By level.", examples=[{"0.05": 20.1, "0.95": 22.8}])
    ]
    atoms: list[Atom]
    x: list[float]
    pdf: Annotated[list[float], doc("The density at each x, without the atoms.")]
    cdf: Annotated[list[float], doc("P(X ≤ x), with the atoms.")]


class EvaluatedFit(EvaluatedDistribution):
    """A fitted distribution: a density plus point masses."""

    score: Annotated[list[float] | None, doc("−p′/p at each x. Not with `given`.")] = None


class Draws(Struct):
    values: list[float]


class DistributionView(EvaluatedDistribution, kw_only=True):
    """A stream's distribution: a density plus point masses. Over labels it has only `atoms`."""

    type: Literal["pdf", "forecast"]
    stream: str
    count: Annotated[int, doc("Readings learned or, for a span, those in it.")]
    warming_up: WarmingUp
    steps: Annotated[int | None, doc("For a forecast by steps: how many.")] = None
    time: Annotated[float | None, doc("For a timed stream's forecast: its Unix time.")] = None
    span: Annotated[
        tuple[float, float] | None, doc("For a timed stream's pdf: the Unix times that it covers.")
    ] = None


class PathView(Struct, tag_field="type", tag="path", omit_defaults=True):
    """The forecasts for a run of times. Each list has an item for each of them."""

    stream: str
    count: Learned
    warming_up: WarmingUp
    steps: Annotated[list[int], doc("Cadences after the newest reading, or readings if untimed.")]
    times: Annotated[list[float] | None, doc("Unix seconds; null for an untimed stream.")]
    quantiles: Annotated[
        dict[str, list[float]], Meta(description="By level.", examples=[{"0.05": [20.1, 19.8]}])
    ]
    crossing: Annotated[
        list[float] | None, doc("The chance that a reading has passed `above` or `below` by then.")
    ] = None


class ChainView(Struct, tag_field="type"):
    stream: str
    count: Learned
    warming_up: WarmingUp
    states: list[State]


class StatesView(ChainView, tag="states"):
    probabilities: Annotated[list[float], doc("The paper's P(k).")]
    occupancy: Annotated[list[float], doc("The fraction of readings in each state.")]


class TransitionsView(ChainView, tag="transitions"):
    matrix: Annotated[list[list[float]], doc("matrix[i][j] = P(next is j | now i)")]
    counts: Annotated[list[list[float]], doc("The transitions seen, less what is forgotten.")]
