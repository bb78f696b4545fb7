"""A sample's cells, placed on one axis for the engine."""

from typing import NamedTuple

import numpy as np

from densio.arrays import Floats
from densio.batch.univariate.axes import Axis
from densio.batch.univariate.cells import Cells
from densio.batch.univariate.engine.optimiser import OPEN_EDGE


class CellGrid(NamedTuple):
    """A closed grid ends with the sample. An open one has a further cell out to each bound."""

    axis: Axis
    nodes: Floats
    """The cells' edges on the axis, followed by their midpoints."""
    counts: Floats
    is_open: bool

    @classmethod
    def closed(cls, cells: Cells, axis: Axis) -> "CellGrid":
        axis, edges = axis.standardised(cells.edges, cells.counts)
        return cls(axis, _nodes(edges), cells.counts, False)

    def opened(self, cells: Cells) -> "CellGrid":
        edges, counts = self.edges, self.counts
        (low, high), (under, over) = cells.bounds, cells.beyond
        with np.errstate(over="ignore"):
            outer = np.minimum(np.maximum(self.axis(np.array(cells.bounds)), -OPEN_EDGE), OPEN_EDGE)
        # Where the cells reach a bound already, there is no room for another.
        first, stop = int(low == cells.edges[0]), None if high > cells.edges[-1] else -1
        edges = np.concatenate((outer[:1], edges, outer[1:]))[first:stop]
        counts = np.concatenate(([under], counts, [over]))[first:stop]
        return CellGrid(self.axis, _nodes(edges), counts, True)

    def recut(self, edges: Floats, counts: Floats) -> "CellGrid":
        """Other cells, given in x, on the same axis."""
        return CellGrid(self.axis, _nodes(self.axis(edges)), counts, False)

    @property
    def edges(self) -> Floats:
        return self.nodes[: len(self.counts) + 1]

    def powers(self, degree: int) -> Floats:
        """1, u, u², … at the nodes, a row for each."""
        powers = np.ones((degree + 1, len(self.nodes)))
        for power in range(degree):
            np.multiply(powers[power], self.nodes, out=powers[power + 1])
        return powers


def _nodes(edges: Floats) -> Floats:
    return np.concatenate((edges, (edges[1:] + edges[:-1]) / 2))
