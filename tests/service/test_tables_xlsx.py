"""Workbooks: their cells are read as openpyxl reads them, and none costs more than a real one."""

import io
import random
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from densio_service.errors import Problem
from densio_service.formats.tables import TableOptions, read_table
from densio_service.formats.tables.xlsx.parts import Parts
from densio_service.formats.tables.xlsx.workbook import Workbook
from tests.workbooks import CONTENTS, PARTS, SHEET, STYLES, archive, shared_texts, sheet, workbook


def rows_of(content):
    book = Workbook(Parts(io.BytesIO(content), len(content)), decimal=".")
    return dict(book.rows(book.sheets[0]))


VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**15), 10**15),
    st.floats(-1e300, 1e300).map(lambda x: x or 0.0),  # openpyxl drops the sign of -0.
    st.text("a1 <&é温\n", max_size=5),
    st.dates(date(1905, 1, 1)),
    st.datetimes(datetime(1905, 1, 1), datetime(2200, 1, 1)),
    st.times(),
    st.timedeltas(timedelta(), timedelta(days=9)),
)


@settings(deadline=None, max_examples=50)
@given(st.lists(st.lists(VALUES, max_size=5)), st.sampled_from([WINDOWS_EPOCH, MAC_EPOCH]))
def test_cells_are_read_as_openpyxl_reads_them(rows, epoch):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    for row in rows:
        book.active.append(row)
    book.save(file)
    expected = {}
    for cell in (cell for row in openpyxl.load_workbook(file).active for cell in row):
        is_day = isinstance(cell.value, datetime) and cell.value.time() == time()
        if cell.value is not None and str(cell.value).strip():
            text = str(cell.value.date() if is_day else cell.value)
            text = "24:00:00" if cell.value == timedelta(days=1) else text
            expected.setdefault(cell.row, {})[cell.column] = text
    assert rows_of(file.getvalue()) == expected


def test_what_other_programs_write():
    texts = shared_texts(
        b"<si><t>flow</t></si><si/>",
        b"<si><r><rPr><b/></rPr><t>m</t></r>\n <r><t>3</t></r><rPh><t>hint</t></rPh></si>",
    )
    rows = sheet(
        b'<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c><c t="s"><v>2</v></c></row>',
        b'<x:row r="3"><x:c r="B3"><x:f>1/3</x:f><x:v>0.33333333333333331</x:v></x:c></x:row>',
        b'<row><c t="e"><v>#DIV/0!</v></c><c t="d"><v>2024-03-01T10:00:00Z</v></c>',
        b'<c s="1"><v>1e9</v></c><c s="1"/><c t="str"><f>A1</f><v>on</v></c></row>',
    )
    assert rows_of(workbook(texts | rows)) == {
        1: {1: "flow", 3: "m3"},
        3: {2: "0.3333333333333333"},
        4: {1: "#DIV/0!", 2: "2024-03-01 10:00:00", 3: "#VALUE!", 5: "on"},
    }


def test_escaped_characters_are_restored():
    texts = shared_texts(b"<si><t>heat_x000D_\nkW</t></si>")
    inline = b'<c t="inlineStr"><is><t>a_x005F_x0041_ _xD800_</t></is></c>'
    rows = sheet(b"<row>", SHARED, inline, b"</row>")
    assert rows_of(workbook(texts | rows)) == {1: {1: "heat\r\nkW", 2: "a_x0041_ _xD800_"}}


@pytest.mark.parametrize(
    ("built_in_format", "days", "text"),
    [
        (31, 46023, "2026-01-01"),  # 2026年1月1日
        (32, 0.5, "12:00:00"),  # 12时00分
        (20, 1, "00:00:00"),  # h:mm, filled down past midnight
        (20, 1.25, "06:00:00"),
        (20, 46023.25, "2026-01-01 06:00:00"),
        (46, 1, "24:00:00"),  # [h]:mm:ss, as meters end a day
    ],
)
def test_dates_and_times_of_day(built_in_format, days, text):
    styles = {STYLES: b'<s><cellXfs><xf numFmtId="%d"/></cellXfs></s>' % built_in_format}
    assert rows_of(workbook(styles | sheet(b"<row><c><v>%a</v></c></row>" % days))) == {
        1: {1: text}
    }


@pytest.mark.parametrize(
    ("awaits_calculation", "saved", "read"),
    [
        (True, ["0", "0"], [None, None]),  # by xlsxwriter
        (True, ["", ""], [None, None]),  # by openpyxl
        (True, ["3", "0"], ["3", "0"]),
        (False, ["0", "0"], ["0", "0"]),
    ],
)
def test_formulas_that_were_never_calculated_are_missing(tmp_path, awaits_calculation, saved, read):
    contents = PARTS[CONTENTS].replace(b'OnLoad="1"', b'OnLoad="%d"' % awaits_calculation)
    rows = (f"<row><c><v>0</v></c><c><f>A1</f><v>{result}</v></c></row>" for result in saved)
    content = workbook({CONTENTS: contents} | sheet(*map(str.encode, rows)))
    assert [(row[1], row.get(2)) for row in rows_of(content).values()] == [("0", x) for x in read]
    (path := tmp_path / "book").write_bytes(content)
    with read_table(path, TableOptions()) as table:
        assert ("never calculated" in str(table.report()["notes"])) == (None in read)


def test_parts_may_be_named_in_capitals_and_with_backslashes():
    content = archive({name.upper().replace("/", "\\"): part for name, part in PARTS.items()})
    assert rows_of(content) == rows_of(workbook({}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (archive({"readings.csv": b"1\n2\n"}), "xlsx: it is a zip archive of something else"),
        (workbook({SHEET: PARTS[SHEET][:-300]}), "cannot be read as xlsx"),
        (workbook(sheet(b'<row r="2"/><row r="1"/>')), "row 1 comes after row 2"),
        (workbook({SHEET: b'<!DOCTYPE a [<!ENTITY b "c">]>' + PARTS[SHEET]}), "DOCTYPE"),
        (workbook({}, zipfile.ZIP_BZIP2), "compressed"),
        (workbook({CONTENTS: PARTS[CONTENTS].replace(b"visible", b"hidden")}), "no visible sheet"),
        (workbook({"padding": b" " * 10**7}), "may inflate to at most"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_refusal_names_its_cause(tmp_path, content, cause):
    (path := tmp_path / "book").write_bytes(content)
    with pytest.raises(Problem, match=cause):
        read_table(path, TableOptions())


CAPPED_READER = """
import resource, sys
from pathlib import Path
import openpyxl, psutil
from densio_service.errors import Problem
from densio_service.formats.tables import TableOptions, read_table

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
try:
    with read_table(Path(sys.argv[1]), TableOptions()) as table:
        print(f"Read {table.report()['rows']:,} rows.")
except Problem as refusal:
    print(refusal.detail)
"""

ONE, FAR = b"<c><v>1</v></c>", b'<c r="XFD1"><v>1</v></c>'
SHARED = b'<c t="s"><v>0</v></c>'


def inserted(part, before, xml):
    return {part: PARTS[part].replace(before, xml + before)}


DEAR_WORKBOOKS = {
    "too much inflated": (lambda: sheet(b" " * 2**28), "inflate"),
    "many shared texts": (lambda: shared_texts(b"<si><t>ab</t></si>" * 10**6), "Read 3 rows"),
    "too many elements": (lambda: shared_texts(b"<si/>" * 21 * 10**6), "20,000,000 XML elements"),
    "one long text": (lambda: shared_texts(b"<si><t>", b"a" * 10**8, b"</t></si>"), "one tag"),
    "one long tag": (lambda: sheet(b'<row a="', b"a" * 10**8, b'"/>'), "one tag"),
    "one text in every cell": (
        lambda: (
            shared_texts(b"<si><t>%b</t></si>" % (b"a" * 30_000))
            | sheet(b"<row>%b</row>" % (SHARED * 100) * 10**4)
        ),
        "bytes of text",
    ),
    "deep nesting": (lambda: sheet(b"<a><b/>" * 9 * 10**6), "levels"),
    "endless names": (lambda: sheet(*(b"<a%d/>" % n for n in range(10**5))), "different XML names"),
    "an endless row": (lambda: sheet(b"<row>", ONE * 9 * 10**6, b"</row>"), "16,384 columns"),
    "the last row": (
        lambda: sheet(b'<row>%b</row><row r="1048576">%b</row>' % (ONE, ONE)),
        "Read 2 rows",
    ),
    "far cells": (lambda: sheet(b"<row>%b</row>" % FAR * 10**6), "33,554,432 cells"),
    "far empty cells": (
        lambda: sheet(b'<row>%b<c r="XFD1"/></row>' % ONE * 10**5),
        "Read 100,000 rows",
    ),
    "short rows under a wide one": (
        lambda: (
            sheet(b"<row>%b</row>" % (SHARED * 2000), b"<row>%b</row>" % ONE * 10**6)
            | shared_texts(b"<si><t>a</t></si>")
        ),
        "33,554,432 cells",
    ),
    "endless styles": (lambda: inserted(STYLES, b"</cellXfs>", b"<xf/>" * 6 * 10**6), "styles"),
    "endless names of ranges": (
        lambda: inserted(CONTENTS, b"<calcPr", b"<definedName/>" * 10**7),
        "bytes of styles, names or links",
    ),
    "one sheet many times": (
        lambda: inserted(CONTENTS, b"</sheets>", b'<sheet name="a" r:id="rId1"/>' * 10**5),
        "Read 3 rows",
    ),
    "endless merged cells": (
        lambda: inserted(SHEET, b"<pageMargins", b'<mergeCell ref="A1:XFD9"/>' * 5 * 10**6),
        "Read 3 rows",
    ),
    "endless parts": (lambda: {str(n): b"" for n in range(20_000)}, "10,000 parts"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Caps a process's memory.")
@pytest.mark.parametrize("name", DEAR_WORKBOOKS)
def test_a_padded_workbook_is_cheap_or_refused(tmp_path, name):
    """The padding does not deflate, so it takes each past the limit on the ratio of inflation."""
    changes, outcome = DEAR_WORKBOOKS[name]
    padding = {"padding": random.Random(0).randbytes(3 * 10**6)}
    (path := tmp_path / "book").write_bytes(workbook(changes() | padding))
    assert outcome in subprocess.check_output(
        [sys.executable, "-c", CAPPED_READER, path], text=True
    )
