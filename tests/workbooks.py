"""Workbooks of every format, and xlsx from raw XML, which can hold what no library would write."""

import io
import struct
import zipfile
from datetime import datetime, timedelta

import openpyxl
import xlwt

SHEET, TEXTS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
STYLES, CONTENTS = "xl/styles.xml", "xl/workbook.xml"
LINKS = "xl/_rels/workbook.xml.rels"
ODS_TYPES = {str: ("string", "string-value"), datetime: ("date", "date-value")}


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


def xlsx(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        added = book.create_sheet(title)
        for row in rows:
            added.append(row)
    book.save(file)
    return file.getvalue()


def xls(data):
    book, file = xlwt.Workbook(), io.BytesIO()
    added = book.add_sheet("data")
    for line, row in enumerate(data):
        for column, cell in enumerate(row):
            shown = "m/d/yy h:mm" if isinstance(cell, datetime) else "General"
            added.write(line, column, cell, xlwt.easyxf(num_format_str=shown))
    book.save(file)
    return file.getvalue()


def xlsb(data):
    """The fewest records of [MS-XLSB] that make a workbook of texts, numbers and dates."""

    def record(kind, body=b""):
        head = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
        return bytes([*head, len(body)]) + body

    def text(string):
        return struct.pack("<I", len(string)) + string.encode("utf-16-le")

    def cell(column, value):
        if isinstance(value, str):
            return record(6, struct.pack("<II", column, 0) + text(value))
        is_date = isinstance(value, datetime)
        number = (value - datetime(1899, 12, 30)) / timedelta(days=1) if is_date else value
        return record(5, struct.pack("<IId", column, is_date, number))

    rows = b"".join(
        record(0, struct.pack("<I13x", line)) + b"".join(map(cell, range(len(row)), row))
        for line, row in enumerate(data)
    )
    styles = b"".join(record(47, struct.pack("<2xH12x", shown)) for shown in (0, 22))
    entry = record(156, struct.pack("<II", 0, 1) + text("rId1") + text("data"))
    parts = {
        "xl/workbook.bin": record(131) + entry + record(144) + record(132),
        "xl/styles.bin": record(617, struct.pack("<I", 2)) + styles,
        "xl/worksheets/sheet1.bin": record(148, bytes(16)) + record(145) + rows + record(146),
        "xl/_rels/workbook.bin.rels": PARTS[LINKS].replace(b"/xl/", b"").replace(b".xml", b".bin"),
        "_rels/.rels": PARTS["_rels/.rels"].replace(b"workbook.xml", b"workbook.bin"),
    }
    return archive(parts)


def ods(data, repeats=1):
    """Each row is there `repeats` times. A cell of bytes is its XML attributes."""

    def cell(value):
        if isinstance(value, bytes):
            return f"<table:table-cell {value.decode()}/>"
        kind, attribute = ODS_TYPES.get(type(value), ("float", "value"))
        spelled = value.isoformat() if kind == "date" else value
        return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{spelled}"/>'

    start = f'<table:table-row table:number-rows-repeated="{repeats}">'
    rows = "".join(f"{start}{''.join(map(cell, row))}</table:table-row>" for row in data)
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="data">{rows}</table:table>',
    }
    return archive(parts)


def sheet(*xml):
    return {SHEET: b"".join([b"<worksheet><sheetData>", *xml, b"</sheetData></worksheet>"])}


def shared_texts(*xml):
    link = b'<Relationship Id="texts" Type="/sharedStrings" Target="sharedStrings.xml"/>'
    return {
        TEXTS: b"".join([b"<sst>", *xml, b"</sst>"]),
        LINKS: PARTS[LINKS].replace(b"</Relationships>", link + b"</Relationships>"),
    }
