"""What a table's first rows show: where its data starts, and what each column is for."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from densio_service.formats.tables.blocks import RowSource
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.infer import header
from densio_service.formats.tables.infer.columns import Column
from densio_service.formats.tables.infer.header import Preamble
from densio_service.formats.tables.infer.roles import Roles
from densio_service.formats.tables.infer.rows import DataBlock, DataRows
from densio_service.formats.tables.parse.kinds import CellKind


@dataclass(frozen=True)
class TableLayout:
    source: RowSource
    preamble: Preamble
    columns: list[Column]
    roles: Roles

    def blocks(self, diagnostics: Diagnostics | None = None) -> Generator[DataBlock, None, None]:
        """All rows of data, from the start. `diagnostics` is told of the other rows."""
        rows = DataRows(
            self.source,
            self.preamble,
            text_columns={
                column.position for column in self.columns if column.kind is CellKind.TEXT
            },
            time_column=self.roles.time[0].position if self.roles.time else None,
        )
        return rows.blocks(diagnostics or Diagnostics())

    def report(self) -> dict[str, Any]:
        return {
            "format": self.source.format,
            "encoding": self.source.encoding,
            "delimiter": self.source.delimiter,
            "sheet": self.source.sheet,
            "header": self.preamble.line,
            "time": [column.name for column in self.roles.time],
            "name": [column.name for column in self.roles.names],
            "columns": [column.name for column in self.roles.readings],
        }


def sample_columns(source: RowSource, preamble: Preamble) -> list[Column]:
    """The columns, with enough of their cells to tell what they hold, and each name different."""
    cells: list[list[str]] = [[] for _ in preamble.names]
    wanted = min(header.SAMPLE_ROWS, header.SAMPLE_CELLS // max(len(cells), 1))
    with closing(DataRows(source, preamble).blocks(Diagnostics())) as blocks:
        for block in blocks:
            for sample, more in zip(cells, block.columns, strict=True):
                sample += more[: wanted - len(sample)]
            if len(cells[0]) == wanted:
                break
    if not cells or not cells[0]:
        raise header.no_rows()
    columns: dict[str, Column] = {}
    for position, given in enumerate(preamble.names):
        name = given or f"column{position + 1}"
        while name in columns:
            name += f"_{position + 1}"
        columns[name] = Column(position, cells[position], name, has_header=bool(given))
    return list(columns.values())
