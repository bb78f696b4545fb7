"""Workbooks that are put together from XML, so that they can hold what no library would write."""

import io
import zipfile
from datetime import datetime

import openpyxl

SHEET, TEXTS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
STYLES, CONTENTS = "xl/styles.xml", "xl/workbook.xml"


def _parts():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["time", "value", "state"])
    for day in range(1, 4):
        book.active.append([datetime(2024, 3, day, day - 1), day / 3, day > 1])
    book.save(file)
    with zipfile.ZipFile(file) as zipped:
        parts = {name: zipped.read(name) for name in zipped.namelist()}
    return parts | {"docProps/core.xml": b"<coreProperties/>"}  # It has the time of saving.


PARTS = _parts()
"""Those of a small table of times, numbers and booleans. Its style 1 shows a date."""


def workbook(changes, compression=zipfile.ZIP_DEFLATED):
    """The small workbook, with these parts added or replaced."""
    return archive(PARTS | changes, compression)


def archive(parts, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        for name, content in parts.items():
            zipped.writestr(zipfile.ZipInfo(name), content, compression, compresslevel=1)
    return file.getvalue()


def sheet(*xml):
    return {SHEET: b"".join([b"<worksheet><sheetData>", *xml, b"</sheetData></worksheet>"])}


def shared_texts(*xml):
    links = "xl/_rels/workbook.xml.rels"
    link = b'<Relationship Id="texts" Type="/sharedStrings" Target="sharedStrings.xml"/>'
    return {
        TEXTS: b"".join([b"<sst>", *xml, b"</sst>"]),
        links: PARTS[links].replace(b"</Relationships>", link + b"</Relationships>"),
    }
