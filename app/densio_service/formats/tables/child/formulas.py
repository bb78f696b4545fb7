"""The formulas of an xlsx sheet that were never calculated, which calamine would read as 0.

A library that writes a formula cannot calculate it. It saves 0 or nothing as the result, and marks
the workbook with `fullCalcOnLoad`. A row with such a cell looks like this:

    <row r="2"><c r="A2"><v>7</v></c><c r="B2"><f>A2*2</f><v>0</v></c></row>
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

NO_RESULT = ("", "0")
FORMULA_TAG = re.compile(rb"[<:]f[\s/>]")


def find_uncalculated(path: Path, sheet: str) -> dict[int, list[int]]:
    """Their columns from 0, by their row from 1.

    Libraries keep the mark even if they are given results. So below a column's first real result,
    a 0 is taken as one too.
    """
    with ZipFile(path) as archive:
        xml = _sheet_if_marked(archive, sheet)
    uncalculated, calculated_columns = defaultdict(list), set()
    for line, column, result in _formula_cells(xml) if FORMULA_TAG.search(xml) else ():
        if result not in NO_RESULT:
            calculated_columns.add(column)
        elif column not in calculated_columns:
            uncalculated[line].append(column)
    return uncalculated


def part_name(path: str) -> str:
    """A part's name in one spelling. Its letter case is free, and some programs use backslashes."""
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/").lower()


def _sheet_if_marked(archive: ZipFile, sheet: str) -> bytes:
    """The sheet's XML, or nothing if the workbook does not await calculation."""
    parts = {part_name(name): name for name in archive.namelist()}

    def target(source: str, attribute: str, value: str) -> str:
        """The part that a relationship of `source` leads to."""
        folder, file = posixpath.split(source)
        links = fromstring(archive.read(parts[posixpath.join(folder, "_rels", f"{file}.rels")]))
        link = next(link for link in links if posixpath.basename(link.attrib[attribute]) == value)
        return part_name(posixpath.join(folder, link.attrib["Target"]))

    main = target("", "Type", "officeDocument")
    workbook = fromstring(archive.read(parts[main]))
    if not any(e.get("fullCalcOnLoad") in ("1", "true") for e in workbook.iterfind("{*}calcPr")):
        return b""
    entry = next(e for e in workbook.iterfind("{*}sheets/*") if e.get("name") == sheet)
    link_id = next(value for key, value in entry.items() if key.endswith("}id"))
    return archive.read(parts[target(main, "Id", link_id)])


def _formula_cells(xml: bytes) -> Iterator[tuple[int, int, str]]:
    """The row, the column and the saved result of each cell that a formula fills."""
    last_line_of: dict[int, int] = {}  # by column. Only an array's first cell has its formula.
    for line, column, cell in _cells(xml):
        children = {child.tag.rpartition("}")[2]: child for child in cell}
        if (formula := children.get("f")) is not None:
            last_line, last_column = line, column
            if formula.get("t") == "array":
                last_line, last_column = _position(formula.attrib["ref"].rpartition(":")[2])
            last_line_of |= dict.fromkeys(range(column, last_column + 1), last_line)
        if line <= last_line_of.get(column, 0):
            yield line, column, "".join(children["v"].itertext()) if "v" in children else ""


def _cells(xml: bytes) -> Iterator[tuple[int, int, Element]]:
    """A row or a cell without the attribute `r` follows the one before."""
    line = 0
    for _, row in iterparse(BytesIO(xml)):
        if row.tag.rpartition("}")[2] == "row":
            line, column = int(row.get("r", line + 1)), -1
            for cell in row:
                own_line, column = _position(r) if (r := cell.get("r")) else (line, column + 1)
                yield own_line, column, cell
            row.clear()


def _position(reference: str) -> tuple[int, int]:
    """B7 is row 7 and column 1."""
    letters, column = reference.rstrip("0123456789"), 0
    for letter in letters.upper():
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]), column - 1
