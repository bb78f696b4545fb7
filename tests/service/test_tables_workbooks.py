"""Workbooks: every format gives the same readings, and no file costs more than its size allows."""

import io
import json
import resource
import struct
import sys
from datetime import UTC, date, datetime, time, timedelta

import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from densio_service import Client
from densio_service.cli import main
from densio_service.errors import Problem
from densio_service.formats.tables import TableOptions, limits, read_table
from tests.tables import read_streams
from tests.workbooks import (
    CONTENTS,
    PARTS,
    SHEET,
    STYLES,
    archive,
    ods,
    shared_texts,
    sheet,
    workbook,
    xls,
    xlsb,
    xlsx,
)


def unix(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "book.xls").write_bytes(content)  # The name must not count.
        with read_table(path, TableOptions(**options)) as table:
            return read_streams(table), table.report()

    return read


ROWS = [
    ["Boiler"],
    ["time", "temp", "state"],
    [datetime(2024, 3, 1), 1.234, "on"],
    [datetime(2024, 3, 1, 9, 30, 1), 120, "温"],
]
FORMATS = {"xlsx": xlsx(data=ROWS), "xls": xls(ROWS), "xlsb": xlsb(ROWS), "ods": ods(ROWS)}
MEDIA_TYPES = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "xls": "application/vnd.ms-excel",
    "xlsb": "application/vnd.ms-excel.sheet.binary.macroEnabled.12",
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
}


@pytest.fixture
def server(embedded):
    """A file is read before its readings meet the back end."""
    return embedded


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_readings(http, name, form, is_typed):
    headers = {"content-type": MEDIA_TYPES[form]} if is_typed else {}
    reply = http.post(f"/v1/observations?prefix={name}", content=FORMATS[form], headers=headers)
    table = reply.json()["table"]
    assert (table["format"], table["sheet"], table["header"]) == (form, "data", 2)
    temp, state = (http.get(f"/v1/streams/{s}/observations").json() for s in table["streams"])
    assert temp["times"] == [unix(2024, 3, 1), unix(2024, 3, 1, 9, 30, 1)]
    assert (temp["values"], state["values"]) == ([1.234, 120], ["on", "温"])


@pytest.mark.parametrize("write", [xlsx, xls, xlsb, ods])
def test_the_client_and_the_commands_take_every_format(server, name, tmp_path, capsys, write):
    values = [n * n % 41 / 4 for n in range(40)]
    (path := tmp_path / "book").write_bytes(write(data=[["v"], *([x] for x in values)]))
    with Client(server.url) as client:
        assert client.upload(path, name).accepted == 40
    assert main(["send", str(path), "--prefix", name, "--url", server.url, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["table"]["format"] == write.__name__


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_cells_keep_their_values_and_their_lines(read, epoch):
    values = [True, -7, 10**15 + 1, 1e-300, 1e300, 0.1, "a <&é", " ", "#DIV/0!", "2,5"]
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch
    book.active["C3"], book.active["D3"] = "time", "v"
    for second, value in enumerate(values):
        book.active.append([None, None, datetime(2024, 3, 1, 0, 0, second, 250_000), value])
    book.save(file)
    streams, report = read(file.getvalue(), decimal=",")
    expected = ["true", *values[1:7], None, "#DIV/0!", 2.5]
    assert streams == {"v": [(unix(2024, 3, 1) + n + 0.25, x) for n, x in enumerate(expected)]}
    assert report["header"] == 3


def test_what_other_programs_write(read):
    texts = shared_texts(
        b"<si><t>heat_x000D_\nkW</t></si>",
        b"<si><r><rPr><b/></rPr><t>m</t></r>\n <r><t>3</t></r><rPh><t>hint</t></rPh></si>",
    )
    rows = sheet(
        b'<row><c t="inlineStr"><is><t>time</t></is></c>',
        b'<c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>',
        b'<x:row xmlns:x="x" r="3"><x:c t="d"><x:v>2024-03-01T10:00:00Z</x:v></x:c>',
        b"<x:c><x:f>1/3</x:f><x:v>0.33333333333333331</x:v></x:c>",
        b'<x:c t="str"><x:f>A1</x:f><x:v>on</x:v></x:c></x:row>',
    )
    parts = PARTS | texts | rows
    shouted = {name.upper().replace("/", "\\"): part for name, part in parts.items()}
    at = unix(2024, 3, 1, 10)
    for content in archive(parts), archive(shouted):
        assert read(content)[0] == {"heat kW": [(at, 1 / 3)], "m3": [(at, "on")]}


@pytest.mark.parametrize(
    ("clock_format", "days", "hours"),
    [
        (32, [0.25, 0.5], [6, 12]),  # 12时00分
        (20, [0.75, 1, 1.25], [18, 0, 6]),  # h:mm, filled down past midnight
        (46, [0.5, 1], [12, 24]),  # [h]:mm:ss, as meters end a day
    ],
)
def test_a_date_is_joined_to_its_time_of_day(read, clock_format, days, hours):
    styles = b'<xf numFmtId="0"/><xf numFmtId="31"/><xf numFmtId="%d"/>' % clock_format
    styles = b"<styleSheet><cellXfs>%b</cellXfs></styleSheet>" % styles
    row = b'<row><c s="1"><v>%d</v></c><c s="2"><v>%a</v></c><c><v>5</v></c></row>'
    rows = sheet(*(row % (46023 + n, day) for n, day in enumerate(days)))
    streams, _ = read(workbook({STYLES: styles} | rows))
    assert streams == {
        "column3": [(unix(2026, 1, 1 + n) + 3600 * h, 5) for n, h in enumerate(hours)]
    }


def test_early_dates_are_no_times_of_day(read):
    rows = [
        ["date", "v", "at"],
        [date(1901, 5, 1), 1, time(6)],
        [date(1904, 5, 1), 2, timedelta(0.5)],
    ]
    assert read(xlsx(data=rows))[0] == {"v": [(unix(1901, 5, 1, 6), 1), (unix(1904, 5, 1, 12), 2)]}


def test_an_ods_time_of_day_is_joined_to_its_date(read):
    day = b'office:value-type="date" office:date-value="2024-03-01"'
    clock = b'office:value-type="time" office:time-value="PT09H30M00S"'
    streams, _ = read(ods([["date", "time", "v"], [day, clock, 1.5]]))
    assert streams == {"v": [(unix(2024, 3, 1, 9, 30), 1.5)]}


ZERO = "<f>A1</f><v>0</v>"


@pytest.mark.parametrize(
    ("awaits_calculation", "cells", "expected"),
    [
        pytest.param(True, [ZERO, ZERO, "<v>0</v>"], [None, None, 0], id="by xlsxwriter"),
        pytest.param(True, ["<f>A1</f><v/>", "<f>A1</f>"], [None, None], id="by openpyxl"),
        pytest.param(
            True,
            ['<f t="array" ref="B1:B2">A1:A2</f><v>0</v>', "<v>0</v>", "<v>0</v>"],
            [None, None, 0],
            id="an array",
        ),
        pytest.param(True, ["<f>A1</f><v>3</v>", ZERO], [3, 0], id="with results"),
        pytest.param(False, [ZERO, ZERO], [0, 0], id="by Excel"),
    ],
)
def test_formulas_that_were_never_calculated_are_missing(read, awaits_calculation, cells, expected):
    contents = PARTS[CONTENTS].replace(b'OnLoad="1"', b'OnLoad="%d"' % awaits_calculation)
    rows = (f"<row><c><v>0</v></c><c>{cell}</c><c><v>0</v></c></row>".encode() for cell in cells)
    streams, report = read(workbook({CONTENTS: contents} | sheet(*rows)), columns="1,2,3")
    assert list(streams.values()) == [[0] * len(cells), expected, [0] * len(cells)]
    assert ("never calculated" in str(report["notes"])) == (None in expected)


@pytest.mark.parametrize(
    "content",
    [
        xlsx(cover=[["Report"], ["=1+1"]], data=[["a", "b"], [1.5, "=A2"], [2.5, 0]]),
        xls([["a", "b"], [1.5, xlwt.Formula("A2")], [2.5, 0]]),
        ods([["a", "b"], [1.5, b'table:formula="of:=[.A2]"'], [2.5, 0]]),
    ],
    ids=["xlsx", "xls", "ods"],
)
def test_a_formula_that_a_library_wrote_is_no_zero(read, content):
    assert read(content)[0] == {"a": [1.5, 2.5], "b": [None, 0]}


def test_a_hidden_sheet_is_read_only_if_named(read):
    content = workbook({CONTENTS: PARTS[CONTENTS].replace(b"visible", b"hidden")})
    assert read(content, sheet="1")[1]["rows"] == 3
    with pytest.raises(Problem, match="no visible sheet"):
        read(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (archive({"README.md": b"1\n2\n"}), "holds no table"),
        (workbook({SHEET: PARTS[SHEET][:-300]}), "damaged"),
        (FORMATS["xls"][:2000], "damaged"),
        (workbook(sheet()), "no rows"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_refusal_names_its_cause(read, content, cause):
    with pytest.raises(Problem, match=cause):
        read(content)


def far_cell(place):
    return workbook(sheet(b'<row><c><v>1</v></c><c r="%b"><v>1</v></c></row>' % place))


def understated(content):
    """The archive, with its directory saying that the sheet inflates to 1,000 bytes."""
    size_at = content.rindex(SHEET.encode()) - 22
    return content[:size_at] + struct.pack("<I", 1000) + content[size_at + 4 :]


SHARED = b'<c t="s"><v>0</v></c>'
BOMBS = {
    "a far cell": (lambda: far_cell(b"CQ1048576"), "memory"),
    "the farthest cell": (lambda: far_cell(b"XFD1048576"), "memory"),
    "a far cell in xls": (lambda: xls([[1], *[[]] * 65_534, [1] * 256]), "memory"),
    "repeated rows in ods": (lambda: ods([[1] * 90], repeats=10**6), "memory"),
    "a far margin in ods": (
        lambda: ods([[b'table:number-columns-repeated="3000"', 1]], repeats=10**6),
        "The text",
    ),
    "a zip bomb": (lambda: workbook(sheet(b" " * 2**26)), "inflate"),
    "a zip bomb that lies": (lambda: understated(workbook(sheet(b" " * 2**26))), "damaged"),
    "one text in every cell": (
        lambda: workbook(
            shared_texts(b"<si><t>%b</t></si>" % (b"a" * 30_000))
            | sheet(b"<row>%b</row>" % (SHARED * 100) * 1000)
        ),
        "memory",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux caps the memory.")
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_stands_for_a_huge_one_is_refused_quickly(read, name):
    make, cause = BOMBS[name]
    content, before = make(), resource.getrusage(resource.RUSAGE_CHILDREN)
    with pytest.raises(Problem, match=cause):
        read(content)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime < 3


def test_a_stray_cell_in_the_last_row_is_affordable(read):
    assert read(far_cell(b"A1048576"))[1]["rows"] == 2


def test_a_slow_workbook_is_stopped(read, monkeypatch):
    monkeypatch.setattr(limits, "CHILD_CPU_SECONDS", limits.Allowance(0, 0, 0))
    with pytest.raises(Problem, match="at most 0 s"):
        read(ods([[0.5] * 2], repeats=10**6))
