"""What a table's first rows show: where its data starts, and what each column is for."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from densio_service.formats.tables import header
from densio_service.formats.tables.columns import Column
from densio_service.formats.tables.header import Heading
from densio_service.formats.tables.kinds import Kind
from densio_service.formats.tables.remarks import Remarks
from densio_service.formats.tables.roles import Roles
from densio_service.formats.tables.rows import Data, DataRows
from densio_service.formats.tables.source import Source


@dataclass(frozen=True)
class Layout:
    source: Source
    heading: Heading
    columns: list[Column]
    roles: Roles

    def blocks(self, remarks: Remarks | None = None) -> Generator[Data, None, None]:
        """All rows of data, from the start. `remarks` is told of the other rows."""
        rows = DataRows(
            self.source,
            self.heading,
            text_columns={column.position for column in self.columns if column.kind is Kind.TEXT},
            time_column=self.roles.time[0].position if self.roles.time else None,
        )
        return rows.blocks(remarks or Remarks())

    def report(self) -> dict[str, Any]:
        return {
            "format": self.source.format,
            "encoding": self.source.encoding,
            "delimiter": self.source.delimiter,
            "sheet": self.source.sheet,
            "header": self.heading.line,
            "time": [column.name for column in self.roles.time],
            "name": [column.name for column in self.roles.names],
            "columns": [column.name for column in self.roles.readings],
        }


def sample_columns(source: Source, heading: Heading) -> list[Column]:
    """The columns, with enough of their cells to tell what they hold, and each name different."""
    cells: list[list[str]] = [[] for _ in heading.names]
    wanted = min(header.SAMPLE_ROWS, header.SAMPLE_CELLS // max(len(cells), 1))
    with closing(DataRows(source, heading).blocks(Remarks())) as blocks:
        for block in blocks:
            for sample, more in zip(cells, block.columns, strict=True):
                sample += more[: wanted - len(sample)]
            if len(cells[0]) == wanted:
                break
    if not cells or not cells[0]:
        raise header.no_rows()
    columns: dict[str, Column] = {}
    for position, given in enumerate(heading.names):
        name = given or f"column{position + 1}"
        while name in columns:
            name += f"_{position + 1}"
        columns[name] = Column(position, cells[position], name, has_header=bool(given))
    return list(columns.values())
