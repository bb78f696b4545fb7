"""The decimal mark of a column whose first cells, such as 1,234, fit either."""

from contextlib import closing

from densio_service.formats.tables.infer.columns import Column
from densio_service.formats.tables.infer.layout import TableLayout
from densio_service.formats.tables.parse.kinds import CellKind
from densio_service.formats.tables.parse.numbers import proven_mark


class DecimalMarks:
    """Evidence from the rest of the table: its other columns, and its later rows."""

    def __init__(self, layout: TableLayout) -> None:
        self._layout = layout
        self._proven: dict[Column, str] | None = None
        marks = {c.mark for c in layout.columns if c.mark and c not in layout.roles.time}
        by_format = "." if layout.source.is_sheet or layout.source.format == "jsonl" else None
        self.usual = marks.pop() if len(marks) == 1 else by_format

    def search(self, column: Column) -> str | None:
        """The mark that a later cell proves. One pass through the file serves all columns."""
        if self._proven is None:
            self._proven = self._search_all()
        return self._proven.get(column)

    def _search_all(self) -> dict[Column, str]:
        proven, columns = {}, [*self._layout.roles.readings, *self._layout.roles.time[:1]]
        columns = [column for column in columns if column.kind is not CellKind.DATE]
        with closing(self._layout.blocks()) as blocks:
            for data in blocks:
                for column in columns:
                    if mark := proven_mark(data.columns[column.position], column.unit):
                        proven[column] = mark
                if not (columns := [column for column in columns if column not in proven]):
                    break
        return proven
