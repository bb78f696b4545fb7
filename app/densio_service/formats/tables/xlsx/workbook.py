"""A workbook's sheets, and their cells as text.

A row of a sheet looks like this. Cell A2 is a number whose style, `s`, may make it a date. The
type, `t`, of B2 says that its value is an index into the workbook's shared texts.

    <row r="2"><c r="A2" s="1"><v>45310.5</v></c><c r="B2" t="s"><v>7</v></c></row>
"""

import posixpath
import re
from array import array
from collections.abc import Iterable, Iterator
from string import digits
from typing import NamedTuple

from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601

from densio_service.formats.tables import limits
from densio_service.formats.tables.xlsx import calendar
from densio_service.formats.tables.xlsx.parts import Element, Parts, plain_name, require_at_most

LAST_ROW, LAST_COLUMN = 2**20, 2**14
"""Excel's own limits."""

TRUE = "1", "true"

NO_RESULT = "", "0"
"""What libraries save for a formula, which they leave to a spreadsheet program to calculate."""

ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
"""How a text holds a character that XML cannot, such as _x000D_ for a carriage return."""

SparseRow = dict[int, str]
"""The cells that are not blank, by their column, from 1."""


class Sheet(NamedTuple):
    title: str
    part: str
    is_visible: bool


class Link(NamedTuple):
    """From one part to another. The standard calls it a relationship."""

    kind: str
    part: str


class Workbook:
    def __init__(self, parts: Parts, decimal: str) -> None:
        """Fractions will be written with the mark `decimal`."""
        self._parts, self._decimal = parts, decimal
        if "_rels/.rels" not in parts.sizes:
            raise ValueError("it is a zip archive of something else")
        main = dict(self._links_from("").values())["officeDocument"]
        links = self._links_from(main)
        self._epoch, self._awaits_calculation = WINDOWS_EPOCH, False
        self.sheets = self._read_contents(main, links)
        self.uncalculated: set[Sheet] = set()
        """The sheets in which `rows` has met a formula that has no result."""
        part_of = dict(links.values())
        styles, texts = part_of.get("styles"), part_of.get("sharedStrings")
        self._date_styles = calendar.date_styles(self._small_part(styles) if styles else ())
        self._shared = _SharedTexts(parts.elements(texts) if texts else ())

    def rows(self, sheet: Sheet) -> Iterator[tuple[int, SparseRow]]:
        """The rows that are not blank, each with its number."""
        row: SparseRow = {}
        line, column, value, is_formula = 0, 0, "", False
        calculated: set[int] = set()  # The columns in which a formula has had a result.
        for name, attributes, text, parent in self._parts.elements(sheet.part):
            if name == "v" or (name == "t" and parent != "rPh"):
                value = (value + text)[: limits.TEXT_LENGTH]
            elif name == "c":
                place = attributes.get("r")
                column = column_index_from_string(place.rstrip(digits)) if place else column + 1
                if column > LAST_COLUMN:
                    require_at_most(LAST_COLUMN, column, "columns")
                if is_formula and self._awaits_calculation and column not in calculated:
                    if value in NO_RESULT:
                        self.uncalculated.add(sheet)
                        value = ""
                    else:
                        calculated.add(column)
                if value and (cell := self._cell(value, attributes)).strip():
                    row[column] = cell
                value, is_formula = "", False
            elif name == "f":
                is_formula = True
            elif name == "row":
                line = _row_number(attributes, line)
                if row:
                    yield line, row
                row, column = {}, 0
            elif name == "sheetData":
                return

    def _cell(self, value: str, attributes: dict[str, str]) -> str:
        match attributes.get("t", "n"):
            case "n" if (style := attributes.get("s", "0")) in self._date_styles:
                return calendar.spell_days(float(value), self._date_styles[style], self._epoch)
            case "n" if value.lstrip("-").isdecimal():
                return value
            case "n":
                return str(float(value)).replace(".", self._decimal)
            case "s":
                return self._shared[int(value)]
            case "b":
                return str(bool(int(value)))
            case "d":
                return calendar.spell(from_ISO8601(value))
            case _:  # a text of its own, or an error such as #DIV/0!
                return _unescaped(value)

    def _read_contents(self, main: str, links: dict[str, Link]) -> list[Sheet]:
        """Take in the workbook's settings, and return the sheets that have cells."""
        sheets = {}
        for name, attributes, _, _ in self._small_part(main):
            if name == "workbookPr" and attributes.get("date1904") in TRUE:
                self._epoch = MAC_EPOCH
            elif name == "calcPr":
                self._awaits_calculation = attributes.get("fullCalcOnLoad") in TRUE
            elif name == "sheet":
                link = links.get(next((attributes[key] for key in attributes if ":id" in key), ""))
                if link and link.kind == "worksheet":
                    is_visible = attributes.get("state", "visible") == "visible"
                    title = attributes["name"][: limits.TEXT_LENGTH]
                    sheets[link.part] = Sheet(title, link.part, is_visible)
        return list(sheets.values())

    def _links_from(self, part: str) -> dict[str, Link]:
        """By their ids. Those of the part "" are the archive's own."""
        folder, file = posixpath.split(part)
        links = {}
        for name, link, _, _ in self._small_part(posixpath.join(folder, "_rels", f"{file}.rels")):
            if name == "Relationship":
                target = plain_name(posixpath.join(folder, link["Target"]))
                if target in self._parts.sizes:
                    links[link["Id"]] = Link(posixpath.basename(link["Type"]), target)
        return links

    def _small_part(self, part: str) -> Iterator[Element]:
        size = self._parts.sizes[part]
        require_at_most(limits.XLSX_SMALL_PART_BYTES, size, "bytes of styles, names or links")
        return self._parts.elements(part)


class _SharedTexts:
    """Kept end to end as UTF-8. As objects, millions of short texts would take gigabytes."""

    def __init__(self, elements: Iterable[Element]) -> None:
        self._bytes, self._bounds = bytearray(), array("I", [0])
        for name, _, text, parent in elements:
            if name == "t" and parent != "rPh":  # The latter holds a hint on pronunciation.
                self._bytes += _unescaped(text).encode()
            elif name == "si":
                self._bounds.append(len(self._bytes))

    def __getitem__(self, index: int) -> str:
        start, stop = self._bounds[index : index + 2]
        return self._bytes[start : min(stop, start + limits.TEXT_LENGTH)].decode(errors="ignore")


def _unescaped(text: str) -> str:
    return ESCAPE.sub(lambda code: chr(int(code[1], 16)), text) if "_x" in text else text


def _row_number(attributes: dict[str, str], previous: int) -> int:
    number = int(float(attributes.get("r", previous + 1)))
    if number <= previous:
        raise ValueError(f"row {number} comes after row {previous}")
    require_at_most(LAST_ROW, number, "rows")
    return number
