"""What every example hands back."""

from typing import NamedTuple

from matplotlib.figure import Figure


class Claim(NamedTuple):
    subject: str
    paper: str
    """What the paper reports."""
    measured: str
    holds: bool | None
    """Worked out from the measurement. None if the paper gives too little to check it."""


class Example(NamedTuple):
    title: str
    claims: list[Claim]
    figure: Figure


def panels(columns):
    """A figure and its row of axes."""
    figure = Figure(figsize=(5 * columns, 3.8), layout="constrained")
    return figure, figure.subplots(1, columns, squeeze=False)[0]
