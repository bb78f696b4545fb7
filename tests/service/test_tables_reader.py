"""However a table was saved, it gives the same readings, or a message that names the cause."""

import io
import json
import random
import time
from csv import writer
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from densio_service.errors import Problem
from densio_service.formats.cells import read_value
from densio_service.formats.tables import TableOptions, limits, read_table, recognition, sort
from tests.tables import read_streams
from tests.workbooks import xlsx

MOMENTS = [datetime(2024, 3, 11, 9) + timedelta(hours=5 * n) for n in range(24)]
ROWS = [(at, round(n * 1.37 - 9, 2), 900.5 + n * n) for n, at in enumerate(MOMENTS)]
TIMES = [at.replace(tzinfo=UTC).timestamp() for at in MOMENTS]
CLEAN = [[(stamp, row[at]) for stamp, row in zip(TIMES, ROWS, strict=True)] for at in (1, 2)]


def csv(header="time,temp,power", when="%Y-%m-%d %H:%M:%S", gap=",", number=str, rows=ROWS):
    spell = when if callable(when) else lambda at: at.strftime(when)
    lines = [gap.join([spell(at), number(a), number(b)]) for at, a, b in rows]
    return "\n".join([header, *lines] if header else lines) + "\n"


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def opened(tmp_path):
    def open_table(content, one=False, numeric=False, progress=lambda _: None, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableOptions(**options), progress, one=one, numeric=numeric)

    return open_table


@pytest.fixture
def read(opened):
    """Each stream's readings, as (time, value) or without a time as the value, and the report."""

    def read_all(content, **options):
        with opened(content, **options) as table:
            return read_streams(table), table.report()

    return read_all


def unix(at):
    return at.replace(tzinfo=UTC).timestamp()


SPELLINGS = {
    "plain": csv(),
    "BOM and CRLF": csv().replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": csv("time\ttemp\tpower", gap="\t").encode("utf-16"),
    "German": csv("Zeit;Außen °C;P", "%d.%m.%Y %H:%M", ";", german).encode("cp1252"),
    "German, no header": csv("", "%d.%m.%Y %H:%M", ";", german),
    "quoted thousands": csv(number=lambda x: f'"{x:,}"'),
    "padded quotes": csv(gap=" , ", number=lambda x: f'"{x}" '),
    "end before start": csv("End,Start,a,b", lambda at: f"{at + timedelta(hours=5)},{at}"),
    "units in cells": csv(number=lambda x: f"{x} kW"),
    "no header": csv(""),
    "title": "Boiler 3, March\n\nExported,2024-04-01\nSerial,1234\n\n" + csv(),
    "date as a title": "2024-04-01,,\n" + csv(),
    "units": csv("time,temp,power\nUTC,°C,kW\n,Avg,Avg"),
    "commented header": "# made by a script\n" + csv("# time temp power", "%Y-%m-%dT%H:%M", " "),
    "blank rows, total": csv().replace("\n", "\n\n,,\n") + "Total,3,4\n",
    "joined files": csv(rows=ROWS[:9]) + csv(rows=ROWS[9:]),
    "trailing delimiter": csv().replace("\n", ",\n"),
    "spaces": csv("time temp power", gap="   "),
    "spaces in names": csv("time   air temp   power", "%Y-%m-%dT%H:%M", "   "),
    "spaces, decimal commas": csv("date time a b", gap=" ", number=german),
    "month first": csv(when="%m/%d/%y %I:%M %p"),
    "month's name": csv(when='"%a, %d %b %Y %H:%M:%S GMT"'),
    "offset": csv(when=lambda at: f"{at + timedelta(hours=2):%d/%m/%Y %H:%M} GMT+2"),
    "two columns": csv("Date,Time,temp,power", "%d/%m/%Y,%H:%M"),
    "compact": csv(when="%Y%m%d%H%M"),
    "milliseconds": csv(when=lambda at: f"{unix(at) * 1000:.0f}"),
    "Unix, no header": csv("", lambda at: f"{unix(at):.0f}"),
    "serial days": csv(when=lambda at: str(unix(at) / 86_400 + 25_569)),
    "newest first": csv(rows=ROWS[::-1]),
    "shuffled": csv(rows=random.Random(0).sample(ROWS, len(ROWS))),
    "R's row names": csv(when=lambda at: f'"{MOMENTS.index(at) + 1}","{at}"'),
    "pandas' index": csv(",time,temp,power", lambda at: f"{MOMENTS.index(at)},{at}"),
    "long": "entity_id,state,last_changed\n"
    + "".join(f"s{n},{row[n]},{row[0]}Z\n" for n in (1, 2) for row in ROWS),
    "long, any headers": "when,where,how much\n"
    + "".join(f"{row[0]},s{n},{row[n]}\n" for row in ROWS for n in (1, 2)),
    "long, with remarks": "time,remark,unit,v\n"
    + "".join(f"{row[0]},{'ok' * (n - 1)},u{n},{row[n]}\n" for row in ROWS for n in (1, 2)),
    "long, numbered": "time,mote,temp\n"
    + "".join(f"{row[0]},{n},{row[n]}\n" for row in ROWS for n in (1, 2)),
    "JSON Lines": "".join(
        json.dumps({"ts": unix(at), "data": {"a": a, "b": b}}) + "\n" for at, a, b in ROWS
    ),
    "xlsx": xlsx(cover=[["Report"]], data=[["Boiler"], [], [None, "time", "a", "b"]]
                 + [[None, *row] for row in ROWS]),
}  # fmt: skip


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_readings(read, spelling):
    assert list(read(SPELLINGS[spelling])[0].values()) == CLEAN


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("v\n1,5\n2,25\n3\n", {}, {"v": [1.5, 2.25, 3]}),
        ("1,5\n2,25\n", {"decimal": ","}, {"column1": [1.5, 2.25]}),
        ("7,5\n2,25\n", {"delimiter": "comma"}, {"column1": [7, 2], "column2": [5, 25]}),
        ("# step=1\n4\nNA\nunavailable\n5", {}, {"column1": [4, None, None, 5]}),
        ("v\nERR\n1\n2\n1_0\n", {}, {"v": ["ERR", 1, 2, "1_0"]}),
        ("v\n1\n-9999\n", {"missing": "-9999"}, {"v": [1, None]}),
        ("door\nopen\nshut\nopen\n", {"prefix": "a/"}, {"a/door": ["open", "shut", "open"]}),
        ("on,T\nTRUE,20\nFALSE,21\n", {}, {"on": ["true", "false"], "T": [20, 21]}),
        ("lap,time\n4,61.5\n9,60.2\n2,63\n", {"value": "TIME"}, {"time": [61.5, 60.2, 63]}),
        ("a,a\n1.5,2\n", {}, {"a": [1.5], "a_2": [2]}),
        ("x\n10,20\n1.5,2\n", {"header": 2}, {"10": [1.5], "20": [2]}),
        ("name,value\na,1\nb,2\na,3\n", {"only": "a"}, {"a": [1, 3]}),
        ("name,value\ndoor,open\nx,1\nx,3\n", {}, {"door": ["open"], "x": [1, 3]}),
        ("a,b\n1,\n2,\nx,y\n3,4\n", {}, {"a": [1, 2, "x", 3], "b": [None, None, "y", 4]}),
        ("a,b\n1.234,1\n120,5\n", {}, {"a": [1.234, 120], "b": [1, 5]}),
        ("x y\n1 2\n3\n4 5\n", {}, {"x": [1, 4], "y": [2, 5]}),
        ("v\n1 234.5\n987\n2 000\n", {}, {"v": [1234.5, 987, 2000]}),
        ("v\n２１.５\n−3\n(4)\n", {}, {"v": [21.5, -3, -4]}),
        ("device,t1,rh\nx,1,2\nx,3,4\n", {}, {"x/t1": [1, 3], "x/rh": [2, 4]}),
        ("time (ms),v\n0,7\n500,8\n", {}, {"v": [(0, 7), (0.5, 8)]}),
        ("date,v\n01/02/1970,7\n", {"dayfirst": False}, {"v": [(86_400, 7)]}),
        ("d,v\n70.002,7\n", {"time": "1", "date_format": "%y.%j"}, {"v": [(86_400, 7)]}),
        ("time,v\n2,1\n1,2\n1,3\n0,4\n", {}, {"v": [(0, 4), (1, 3), (1, 2), (2, 1)]}),
        ("имя\n1\n".encode("cp1251"), {"encoding": "cp1251"}, {"имя": [1]}),
    ],
)
def test_small_tables(read, content, options, expected):
    assert read(content, **options)[0] == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("t,v\n01/02/2024,1\n02/02/2024,2\n", {}, "Line 2: '01/02/2024'.*dayfirst"),
        ("t,v\n13/02/2024,1\n02/14/2024,2\n", {}, "Line 3: '02/14/2024' has the month first"),
        ("t,v\n13/02/2024,1\n", {"dayfirst": False}, "Line 2.*dayfirst"),
        ("t,v\n24/01/13,1\n24/01/14,2\n", {}, "year first or last.*date_format"),
        ("t,v\n2024-01-13 10:00 CST,1\n", {}, "Line 2.*timezone"),
        ("t,v\n13 Mär 2024 10:00,1\n", {}, "Line 2: '13 Mär 2024 10:00'.*date_format"),
        ("a;b\n1.234;5\n987;6\n", {}, "Line 2: '1.234' may be 1.234 or 1234.*decimal"),
        ("a;b\n1,5;5\n2.5;6\n", {}, "Line 3: '2.5'.*decimal"),
        ("1,5\n2,25\n", {}, "one number or two"),
        ("time,v\n2024-01-13,1,5\n2024-01-14,2,5\n", {}, "2 names.*3 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', {}, "Line 3.*quotation"),
        ('{"a": 1}\n{"a": \n', {}, "Line 2 is not a JSON object"),
        ("air,id=1 t=2.5 17\n", {}, "line protocol"),
        ("time,value\n", {}, "no rows"),
        ("", {}, "no rows"),
        (b"PK\x03\x04junk", {}, "cut short, damaged"),
        (b"v\n\xff1\n", {"encoding": "utf-8"}, "not utf-8"),
        (csv(), {"value": "heat"}, "no column 'heat', only 'time', 'temp', 'power'"),
        (csv(), {"one": True}, "'temp', 'power'. Choose one with `value`"),
        (SPELLINGS["long"], {"one": True}, "'s1', 's2'.*`only`"),
        (SPELLINGS["xlsx"], {"sheet": "3"}, "only 'cover', 'data'"),
        ("1.5," * limits.COLUMNS + "1\n", {}, "4,000 columns"),
        ("v\n" + "1" * (limits.LINE_BYTES + 1), {}, "lines may have at most"),
    ],
    ids=lambda given: str(given)[:30],
)
def test_a_refusal_names_its_cause(read, content, options, message):
    with pytest.raises(Problem, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2016-12-31T23:59:60Z", {}),
        ("20161231T235960Z", {}),
        ("20161231235960", {}),
        ("31.12.2016 23:59:60", {}),
        ("12/31/2016 11:59:60 PM", {}),
        ("2017-01-01 00:59:60", {"timezone": "Europe/Paris"}),
        ("366 2016 23.59.60", {"date_format": "%j %Y %H.%M.%S"}),
    ],
)
def test_a_leap_second_is_the_first_of_the_next_minute(read, cell, options):
    streams, _ = read(f"timestamp,v\n{cell},1\n", **options)
    assert streams == {"v": [(unix(datetime(2017, 1, 1)), 1)]}


def test_a_fleet_of_2000_sensors_fits_beside_its_times(read):
    header = "time," + ",".join(f"sensor {n}" for n in range(2000))
    streams, _ = read(header + "".join(f"\n2024-03-1{day}" + ",1.5" * 2000 for day in range(3)))
    assert len(streams) == 2000


def test_nested_keys_are_not_multiplied(read):
    with pytest.raises(Problem, match="Nested keys"):
        read(json.dumps({"k" * 2000: {"a": 1}}) + '\n{"b": 1}')
    with pytest.raises(Problem, match="Nested keys"):
        read('{"key": ' * 400 + "1" + "}" * 400)


def test_runs_of_white_space_take_no_backtracking(read):
    """Each of these took minutes."""
    assert recognition.is_table("", b"a\n" + b"\n" * 300_000 + b"1")
    assert read("a;b\n" + f"1:00{' ' * 100_000}x;1\n" * 20)[1]["rows"] == 20


@pytest.mark.parametrize(
    ("cells", "unreadable"),
    [(["45310.041666", "45311.041666", "1e308"], [4]), (["9999-12-31 24:00"], [])],
)
def test_times_at_the_end_of_the_calendar(opened, cells, unreadable):
    content = "date,v\n" + "".join(f"{cell},1\n" for cell in cells)
    with opened(content, timezone="Europe/Paris") as table:
        assert list(table.unreadable_times) == unreadable


LINE_ENDS = ["\n", "\r\n", "\r"]
LABELS = st.text('aé ,"\n\x0c\x85', max_size=3).filter(lambda label: '" ' not in label)
"""Spaces after a quotation mark may be taken for padding."""


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(LABELS, min_size=1, max_size=2), min_size=1), st.sampled_from(LINE_ENDS))
def test_rows_are_split_as_the_csv_module_wrote_them(read, rows, line_end):
    rows = [[f"<{label}>" for label in row] for row in rows]
    file = io.StringIO()
    writer(file, lineterminator="\r\n").writerows([["n", "a", "b"], *([1, *row] for row in rows)])
    content = file.getvalue().replace("\r\n", line_end)
    streams, _ = read(
        content, delimiter=",", header=1, columns="a,b", name="none", encoding="utf-8"
    )
    assert streams == {"a": [row[0] for row in rows], "b": [[*row, None][1] for row in rows]}


def test_the_report_names_all_that_was_left_out(read):
    content = "Boiler\nid,time,v,w\n1,2024-01-13,5,6\n# checked\n2,2024-01-14,5,6,7\n"
    _, report = read(content + "3,2024-01-15,5\n3,2024-01-16,5,6\n", columns="v,w")
    assert report["skipped"] == [
        "Column 'id': not asked for.",
        "Line 1: above the data, and not the header.",
        "Line 4: a comment.",
        "Line 5: more than the table's 4 cells.",
    ]
    assert "Line 6: short, so the last cells are missing." in report["notes"]
    assert (report["header"], report["rows"], report["time"]) == (2, 3, ["time"])


def test_late_rows_settle_what_the_first_leave_open(read):
    early = "01/02/2024\t1,234\tok\n" * 20_000
    streams, report = read(f"date\tv\ts\n{early}13/02/2024\t1,234.5\tgeöffnet\n")
    assert streams["v"][0] == (unix(datetime(2024, 2, 1)), 1234)
    assert (streams["s"][-1][1], report["decimal"]) == ("geöffnet", ".")


def test_a_late_row_settles_the_decimal_mark_of_each_column(read):
    streams, _ = read(("1,234\t" * 30 + "1\n") * 2000 + "1,234.5\t" * 29 + "1,5\t1\n")
    assert [readings[0] for readings in streams.values()] == [1234] * 29 + [1.234, 1]


def test_many_ambiguous_columns_cost_little_more_than_plain_ones(read):
    """A search of the file for each column's decimal mark would take ten times as long."""

    def cpu_seconds(cell):
        content = ("\t".join([cell] * 100) + "\n") * 2000 + "\t".join(["1,234.5"] * 100)
        start = time.process_time()
        read(content)
        return time.process_time() - start

    assert cpu_seconds("1,234") < 4 * cpu_seconds("1,234.5")


@pytest.mark.parametrize("order", ["%d-%m-%Y %H:%M", "%m-%d-%Y %H:%M"])
def test_readings_through_midnight_settle_the_order(read, order):
    moments = [datetime(2022, 1, 10, 20) + timedelta(hours=n) for n in range(8)]
    streams, report = read(csv(when=order, rows=[(at, 1, 2) for at in moments]))
    assert streams["temp"] == [(unix(at), 1) for at in moments]
    assert "through midnight" in report["notes"][0]


def test_streams_that_follow_each_other_are_told_apart(read):
    rows = (f"{1_700_000_000 + n},{room},{n % 7}\n" for room in "AB" for n in range(1500))
    streams, _ = read("time,room,temp\n" + "".join(rows))
    assert {name: len(readings) for name, readings in streams.items()} == {"A": 1500, "B": 1500}


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("step", [1, -1])
def test_the_hour_that_happens_twice(read, minutes, step):
    times = [unix(datetime(2024, 10, 26, 22)) + 60 * minutes * n for n in range(24)]
    rows = [(datetime.fromtimestamp(t, ZoneInfo("Europe/Paris")), t, 0) for t in times[::step]]
    assert read(csv(rows=rows), timezone="Europe/Paris")[0]["temp"] == [(t, t) for t in times]


def test_an_unnamed_clock_is_no_channel(opened):
    values, fractions = np.random.default_rng(0).normal(size=(50, 3)).round(4), []
    lines = (f"{n * 0.004:10.4f}{a:10}{b:10}{c:10}" for n, (a, b, c) in enumerate(values))
    with opened("\n".join(lines), progress=fractions.append) as table:
        signals = table.signals()
    assert table.channels == ["column2", "column3", "column4"]
    assert np.array_equal(signals.values, values)
    assert (signals.times[1], fractions[-1]) == (0.004, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("v\n1\n2\noops\n", "Line 4: 'oops' is not a number"),
        ("name,value,time\na,1,1700000000\nb,1,1700000001\n", "same times"),
    ],
)
def test_signals_are_numbers_at_common_times(opened, content, message):
    with opened(content) as table, pytest.raises(Problem, match=message):
        table.signals()


@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1), st.integers(1, 20))
def test_the_external_sort_keeps_equal_times_together(blocks, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sort, "RECORDS_PER_RUN", 8)
        patch.setattr(sort, "RECORDS_PER_PAGE", 3)
        on_disk = sort.ExternalSort(sort.TEMPORARY_FOLDER)
        for times in blocks:
            records = np.zeros(len(times), sort.RECORD)
            records["time"] = times
            on_disk.add(records)
        on_disk.flush()
        groups = [sorted(group["time"]) for group in on_disk.in_time_order(size)]
        on_disk.close()
    assert [stamp for group in groups for stamp in group] == sorted(np.concatenate(blocks))
    assert sum(len(set(group)) for group in groups) == len(set(np.concatenate(blocks)))


CELLS = st.floats().map(repr) | st.sampled_from(["", "NA", "+1", "1;2", "1_2", "on", "[1]"])


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CELLS, min_size=1))
def test_cells_mean_what_they_mean_in_json(read, cells):
    content = "n,v\n" + "".join(f"1,{cell}\n" for cell in cells)
    streams, _ = read(content, delimiter=",", header=1, value="v")
    assert streams["v"] == [None if x != x else x for x in map(read_value, cells)]
